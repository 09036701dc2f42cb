"""Holds any kernel's result, and its gradients, to the accuracy of a reference implementation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import _core
from .._arrays.libraries import dtype_name, find_library, is_tensor
from .._arrays.operands import operands
from .._errors import InvalidArgument
from .._guard.containers import leaves, swapped, values_in
from ._reference import Runner, is_float_array


def _runner(
    reference: Callable[..., Any], inputs: Sequence[Any], result: Any, tf32: bool
) -> Runner:
    if any(is_tensor(each) for each in values_in((inputs, result))):
        from ._torch_reference import TorchRunner

        return TorchRunner(reference, inputs, tf32)
    return Runner(reference, inputs, tf32)


def _longest_sum(arrays: Sequence[Any]) -> int:
    """A kernel sums along the last axis of an array, or along all the others."""
    shapes = [tuple(each.shape) for each in arrays if is_float_array(each)]
    return max((max(each[-1], math.prod(each[:-1])) for each in shapes if each), default=0)


class _Expectation:
    """The truth and the baseline of each result, and then of each gradient."""

    def __init__(self, runner: Runner, results: Sequence[Any], cotangents: Sequence[Any]) -> None:
        self.runner = runner
        self.truths = runner.run("float64", cotangents)
        floats = [each for each in results if is_float_array(each)]
        if all(dtype_name(each.dtype) == "float64" for each in floats):
            # No finer run can show the errors of float64, so those of float32 are scaled down.
            self.baselines = [
                truth + (coarse - truth) * 2.0**-29 if is_float_array(truth) else truth
                for truth, coarse in zip(
                    self.truths, runner.run("float32", cotangents), strict=True
                )
            ]
        else:
            self.baselines = runner.run(None, cotangents)

    def compare(self, position: int, name: str, actual: Any) -> _core.Accuracy:
        truth, baseline = self.truths[position], self.baselines[position]
        if not is_float_array(actual) or find_library(truth) is None:
            kind = getattr(actual, "dtype", type(actual).__name__)
            raise InvalidArgument(
                f"{name} is {kind}, and the reference's is "
                f"{getattr(truth, 'dtype', type(truth).__name__)}. Both must be arrays of floats"
            )
        if tuple(actual.shape) != tuple(truth.shape):
            raise AssertionError(
                f"{name} has shape {list(actual.shape)}, "
                f"and the reference's has {list(truth.shape)}"
            )
        terms = _longest_sum([actual, *values_in(self.runner.inputs)])
        with operands(actual, truth, baseline) as given:
            given.require_kernels()
            first, second, third = given.views
            matmul_terms = self.runner.matmul_terms
            return _core.compare_accuracy(first, second, third, terms, matmul_terms, given.stream)


def _flat_read_cause(runner: Runner, position: int, results: Sequence[Any]) -> str | None:
    """Names the input, if any, that the kernel has read as if it were contiguous."""
    for name, array in _named_inputs(runner):
        if (flat := runner.read_flat(array)) is None:
            continue
        misread = type(runner)(
            runner.function, swapped(runner.inputs, [(array, flat)]), runner.tf32
        )
        try:
            accuracy = _Expectation(misread, results, ()).compare(position, "", results[position])
        except InvalidArgument:
            continue
        if accuracy.explanation == "rounding only":
            return f"The kernel read {name} flat, as if it were contiguous. It ignores its strides."
    return None


def _named_inputs(runner: Runner) -> list[tuple[str, Any]]:
    return [each for i, given in enumerate(runner.inputs) for each in leaves(f"input {i}", given)]


def assert_accurate(
    result: Any, reference: Callable[..., Any], /, *inputs: Any, products: str | None = None
) -> None:
    """A kernel's result is about as accurate as `reference(*inputs)` is in the same precision.

    The reference runs twice, on copies of the inputs: in float64 for the truth, and as it is for
    the error to expect. The result may be an array, or a tuple, list or dict of them. If it has a
    gradient function, the gradient of each input that requires one is judged too, and no `.grad`
    changes. `products="tf32"` says that the kernel's matrix products are meant to be TF32.
    """
    __tracebackhide__ = True
    if not callable(reference):
        raise TypeError(
            f"the reference must be a function of the inputs, not a {type(reference).__name__}"
        )
    if products not in (None, "tf32"):
        raise InvalidArgument(f'products is "tf32" or None, not {products!r}')
    runner = _runner(reference, inputs, result, products == "tf32")
    named = list(leaves("the result", result))
    results = [each for _, each in named]
    if not any(each is not None for each in results):
        raise InvalidArgument("the result has no array")
    cotangents = runner.cotangents(results)
    expectation = _Expectation(runner, results, cotangents)
    differentiable = runner.differentiable() if cotangents else []
    if len(expectation.truths) != len(results) + len(differentiable):
        raise InvalidArgument(
            f"the result has {len(results)} values, and the reference returns another number"
        )

    faults = []
    for position, (name, actual) in enumerate(named):
        if actual is None and expectation.truths[position] is None:
            continue
        accuracy = expectation.compare(position, name, actual)
        if accuracy.explanation != "rounding only":
            accuracy.cause = _flat_read_cause(runner, position, results) or accuracy.cause
            faults.append(f"{name} is {accuracy}")
    if cotangents and not faults:
        names = {id(array): name for name, array in reversed(_named_inputs(runner))}
        gradients = zip(differentiable, runner.gradients(results, cotangents), strict=True)
        for position, (array, actual) in enumerate(gradients, len(results)):
            name = f"the gradient of {names[id(array)]}"
            accuracy = expectation.compare(position, name, actual)
            if accuracy.explanation != "rounding only":
                faults.append(f"{name} is {accuracy}")
    if faults:
        raise AssertionError("\n".join(faults))
