"""Holds any kernel's result, and its gradients, to the accuracy of a reference implementation."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._arrays.libraries import dtype_name, find_library, is_tensor
from .._errors import InvalidArgument
from .._guard.containers import leaves, swapped, values_in
from ._expectation import Expectation, largest
from ._reference import Runner, is_float_array


def _runner(
    reference: Callable[..., Any], inputs: Sequence[Any], result: Any, tf32: bool
) -> Runner:
    if any(is_tensor(each) for each in values_in((inputs, result))):
        from ._torch_reference import TorchRunner

        return TorchRunner(reference, inputs, tf32)
    return Runner(reference, inputs, tf32)


def _named_inputs(runner: Runner) -> list[tuple[str, Any]]:
    return [each for i, given in enumerate(runner.inputs) for each in leaves(f"input {i}", given)]


def _require_alike(name: str, actual: Any, truth: Any) -> None:
    kinds = [getattr(each, "dtype", type(each).__name__) for each in (actual, truth)]
    if not is_float_array(actual) or not is_float_array(truth):
        raise InvalidArgument(
            f"{name} is {kinds[0]}, and the reference's is {kinds[1]}. "
            "Both must be arrays of floats"
        )
    if dtype_name(truth.dtype) != "float64":
        raise InvalidArgument(
            f"for {name}, the reference returns {kinds[1]} from float64 inputs. "
            "Remove its last cast"
        )
    if tuple(actual.shape) != tuple(truth.shape):
        raise AssertionError(
            f"{name} has shape {list(actual.shape)}, and the reference's has {list(truth.shape)}"
        )


def _flat_read_cause(runner: Runner, position: int, results: Sequence[Any]) -> str | None:
    """Names the input, if any, that the kernel has read as if it were contiguous."""
    for name, array in _named_inputs(runner):
        if (flat := runner.read_flat(array)) is None:
            continue
        misread = runner.with_inputs(swapped(runner.inputs, [(array, flat)]))
        try:
            accuracy = Expectation(misread, results, ()).compare(position, results[position])
        except InvalidArgument:
            continue
        if accuracy.explanation == "rounding only":
            return f"The kernel read {name} flat, as if it were contiguous. It ignores its strides."
    return None


def _result_faults(expectation: Expectation, names: Sequence[str]) -> Iterator[str]:
    results = expectation.results
    for position, (name, actual) in enumerate(zip(names, results, strict=True)):
        if actual is None and expectation.truths[position] is None:
            continue
        _require_alike(name, actual, expectation.truths[position])
        accuracy = expectation.compare(position, actual)
        if accuracy.explanation != "rounding only":
            cause = _flat_read_cause(expectation.runner, position, results)
            accuracy.cause = cause or accuracy.cause
            yield f"{name} is {accuracy}"


def _gradient_faults(expectation: Expectation) -> Iterator[str]:
    runner, first = expectation.runner, len(expectation.results)
    names = {id(array): name for name, array in reversed(_named_inputs(runner))}
    gradients = runner.gradients(expectation.results, expectation.cotangents)
    sizes = [largest(each) for each in expectation.truths[first:]]
    for i, (array, actual) in enumerate(zip(runner.differentiable(), gradients, strict=True)):
        name = names[id(array)]
        # A gradient that is 0 in exact arithmetic has no size of its own to judge its errors by.
        is_zero = sizes[i] <= 2.0**-40 * max(sizes)
        if is_zero and (actual is None or largest(actual) <= 2.0**-14 * max(sizes)):
            continue
        if actual is None:
            yield (
                f"the gradient of {name} is missing: the result was not computed from that tensor, "
                "or the backward pass returns None for it"
            )
            continue
        accuracy = expectation.compare(first + i, actual)
        # Likewise, a gradient that has nearly cancelled is all error, and only has to stay small.
        is_small = max(sizes[i], largest(actual)) <= max(sizes) / 16
        if accuracy.explanation not in ("rounding only", "inconclusive" if is_small else None):
            yield f"the gradient of {name} is {accuracy}"


def assert_accurate(
    result: Any, reference: Callable[..., Any], /, *inputs: Any, products: str | None = None
) -> None:
    """A kernel's result is about as accurate as `reference(*inputs)` is in the same precision.

    The reference runs on copies of the inputs: in float64 for the truth, and as it is for the error
    to expect. The result may be an array, or a tuple, list or dict of them. If it has a gradient
    function, the gradient of each input that requires one is judged too, and no `.grad` changes.
    `products="tf32"` says that the kernel's matrix products are meant to be TF32.
    """
    __tracebackhide__ = True
    if not callable(reference):
        raise TypeError(
            f"the reference must be a function of the inputs, not a {type(reference).__name__}"
        )
    if products not in (None, "tf32"):
        raise InvalidArgument(f'products is "tf32" or None, not {products!r}')
    if not any(find_library(each) for each in values_in(inputs)):
        raise InvalidArgument("no input is an array; pass the kernel's inputs after the reference")
    named = list(leaves("the result", result))
    results = [each for _, each in named]
    if all(each is None for each in results):
        raise InvalidArgument("the result has no array")

    runner = _runner(reference, inputs, result, products == "tf32")
    cotangents = runner.cotangents(results)
    if not cotangents and runner.expects_gradients():
        warnings.warn(
            "No gradient is judged: an input requires one, but the result has no gradient "
            "function. If that is meant, detach the inputs.",
            stacklevel=2,
        )
    expectation = Expectation(runner, results, cotangents)
    if runner.result_count != len(results):
        raise InvalidArgument(
            f"the kernel's values number {len(results)}, and the reference's {runner.result_count}"
        )
    faults = list(_result_faults(expectation, [name for name, _ in named]))
    if cotangents and not faults:
        faults = list(_gradient_faults(expectation))
    if faults:
        raise AssertionError("\n".join(faults))
