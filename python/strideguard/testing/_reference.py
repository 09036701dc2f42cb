"""Runs a reference implementation in a chosen precision, on copies of a kernel's inputs."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from .._arrays.libraries import dtype_name, find_library
from .._errors import InvalidArgument
from .._guard.containers import mapped, values_in


def is_float_array(value: Any) -> bool:
    return find_library(value) is not None and "float" in dtype_name(value.dtype)


class Runner:
    """This class serves NumPy and CuPy. PyTorch's subclass adds gradients."""

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Any], tf32: bool) -> None:
        self.function = function
        self.inputs = tuple(inputs)
        self.tf32 = tf32
        self.matmul_terms = 0  # The longest matrix product that a run has shown.
        self.result_count = 0  # Of the values that the reference returns.

    def with_inputs(self, inputs: Sequence[Any]) -> "Runner":
        return type(self)(self.function, inputs, self.tf32)

    def nudged(self, seed: int) -> "Runner":
        """The same, with each value of each floating input moved by about one step at random."""
        arrays = {id(each): each for each in values_in(self.inputs) if is_float_array(each)}
        moved = {key: self._nudge(each, seed) for key, each in arrays.items()}
        return self.with_inputs(mapped(self.inputs, lambda each: moved.get(id(each), each)))

    def _nudge(self, array: Any, seed: int) -> Any:
        module = sys.modules[type(array).__module__.partition(".")[0]]
        steps = module.random.default_rng(seed).integers(-1, 2, array.shape)
        return (array * (1 + steps * float(module.finfo(array.dtype).eps))).astype(array.dtype)

    def run(self, dtype: str | None, cotangents: Sequence[Any] = ()) -> list[Any]:
        """Each value of the reference's result. A `dtype` of None leaves the inputs' as they are.

        With a cotangent or None for each of those, the gradients of differentiable() follow.
        """
        try:
            return self._run(dtype, cotangents)
        except Exception as error:
            precision = dtype or "the inputs' own precision"
            raise InvalidArgument(
                f"the reference cannot run in {precision}: {type(error).__name__}: {error}"
            ) from error

    def _run(self, dtype: str | None, cotangents: Sequence[Any]) -> list[Any]:
        if self.tf32:
            raise TypeError("only PyTorch's operators can be run as TF32")

        def copy(value: Any) -> Any:
            if not hasattr(value, "astype"):
                return value
            return value.astype(dtype if dtype and is_float_array(value) else value.dtype)

        results = values_in(self.function(*mapped(self.inputs, copy)))
        self.result_count = len(results)
        return results

    def expects_gradients(self) -> bool:
        """Whether a result that was computed now from these inputs should have a gradient."""
        return False

    def differentiable(self) -> list[Any]:
        """The inputs whose gradients are judged."""
        return []

    def cotangents(self, results: Sequence[Any]) -> list[Any]:
        """A random gradient or None for each result. It is empty if there is nothing to judge."""
        return []

    def gradients(self, results: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        """The kernel's own, for each of differentiable(). One that it does not give is None."""
        return []

    def read_flat(self, array: Any) -> Any:
        """What a kernel that ignores strides would see. It is None if that is the array itself."""
        if not hasattr(array, "flags") or array.flags.c_contiguous:
            return None
        return array.ravel("K").reshape(array.shape)
