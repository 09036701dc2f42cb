"""What a reference says of each result of a kernel, and then of each gradient."""

import math
from collections.abc import Sequence
from typing import Any

from .. import _core
from .._arrays.libraries import dtype_name, is_tensor
from .._arrays.operands import operands
from .._guard.containers import values_in
from ._reference import Runner, is_float_array

_FURTHER_DRAWS = 3


def _longest_sum(arrays: Sequence[Any]) -> int:
    """A kernel sums along the last axis of an array, or along all the others."""
    shapes = [tuple(each.shape) for each in arrays if is_float_array(each)]
    return max((max(each[-1], math.prod(each[:-1])) for each in shapes if each), default=0)


def largest(array: Any) -> float:
    """The largest magnitude, which is NaN if any is."""
    array = array.detach() if is_tensor(array) else array
    return float(abs(array).max()) if math.prod(array.shape) else 0.0


def _is_wide(array: Any) -> bool:
    return dtype_name(array.dtype) in ("float32", "float64")


class Expectation:
    def __init__(self, runner: Runner, results: Sequence[Any], cotangents: Sequence[Any]) -> None:
        self.runner, self.results, self.cotangents = runner, results, cotangents
        self.truths = runner.run("float64", cotangents)
        floats = [each for each in results if is_float_array(each)]
        if all(dtype_name(each.dtype) == "float64" for each in floats):
            # No finer run can show the errors of float64, so those of float32 are scaled down.
            coarse = runner.run("float32", cotangents)
            self.baselines = [
                truth + (each - truth) * 2.0**-29 if is_float_array(truth) else truth
                for truth, each in zip(self.truths, coarse, strict=True)
            ]
        else:
            self.baselines = runner.run(None, cotangents)
        self._draws: dict[int, Expectation] = {}

    def compare(self, position: int, actual: Any) -> _core.Accuracy:
        """The baseline's errors are one draw, and may be small by luck. That matters where there
        are few rows, or where just a few elements fail. Such a result is held to further draws."""
        accuracy = self._against(position, actual, self.baselines[position])
        has_few_rows = math.prod(actual.shape[:-1]) < 64
        has_outliers = 0 < 100 * accuracy.not_explained < math.prod(actual.shape)
        draws = _FURTHER_DRAWS if has_few_rows or has_outliers else int(_is_wide(actual))
        for seed in range(draws if accuracy.explanation != "rounding only" else 0):
            again = self._against(position, actual, self._drawn_baseline(position, seed))
            if again.explanation == "rounding only":
                return again
        return accuracy

    def _drawn_baseline(self, position: int, seed: int) -> Any:
        """The truth, with the errors of a run whose inputs were moved by about one step."""
        if seed not in self._draws:
            self._draws[seed] = Expectation(self.runner.nudged(seed), self.results, self.cotangents)
        draw, truth = self._draws[seed], self.truths[position]
        moved = draw.truths[position] - truth
        # A float32 kernel is right if it is exact for inputs one step away. A larger move comes
        # from a jump in the function, or from 16-bit inputs, and excuses nothing.
        inputs = [each for each in values_in(self.runner.inputs) if is_float_array(each)]
        if all(map(_is_wide, inputs)) and largest(moved) < 2.0**-12 * largest(truth):
            return draw.baselines[position]
        return draw.baselines[position] - moved

    def _against(self, position: int, actual: Any, baseline: Any) -> _core.Accuracy:
        terms = _longest_sum([actual, *values_in(self.runner.inputs)])
        with operands(actual, self.truths[position], baseline) as given:
            given.require_kernels()
            first, second, third = given.views
            matmul_terms = self.runner.matmul_terms
            return _core.compare_accuracy(first, second, third, terms, matmul_terms, given.stream)
