"""Finds the argument and the layout that change a function's result."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from .._arrays.libraries import find_library, library_of
from .._arrays.libraries.dlpack import Dlpack
from .._errors import InvalidArgument, Refusal
from .._guard.containers import leaves, with_leaves
from ._trial import Outcome, Trial, contents_of, is_tensor
from ._twins import Layout, odd_layouts, twin


def _names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    return [
        f"argument {i} ({named[i]})" if i < len(named) else f"argument {i}" for i in range(count)
    ]


def _is_array(value: Any) -> bool:
    """Not so a NumPy scalar."""
    library = find_library(value)
    if isinstance(library, Dlpack):
        raise TypeError(f"{type(value).__name__} cannot be given other strides")
    return library is not None and hasattr(value, "__setitem__")


def _dense(values: Sequence[Any]) -> list[Any]:
    return [twin(each) if _is_array(each) else each for each in values]


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: " + str(error).partition("\n")[0]


def _can_want_gradient(forward: Trial, arguments: Sequence[Any], position: int) -> bool:
    """Not so running statistics, say."""
    tensor = arguments[position]
    if not is_tensor(tensor) or not (tensor.is_floating_point() or tensor.is_complex()):
        return False
    try:
        forward._replace(differentiated=[position]).run(_dense(arguments))
    except RuntimeError:
        return False
    return True


def _first_run(forward: Trial, arguments: Sequence[Any]) -> tuple[Trial, Outcome]:
    """If no argument requires a gradient, all that can have one do."""
    positions = range(len(arguments))
    if wanted := [i for i in positions if getattr(arguments[i], "requires_grad", False)]:
        trial = forward._replace(differentiated=wanted, backward=True)
        return trial, trial.run(_dense(arguments))
    outcome = forward.run(_dense(arguments))
    able = [i for i in positions if _can_want_gradient(forward, arguments, i)]
    trial = forward._replace(differentiated=able, backward=True)
    try:
        both = trial.run(_dense(arguments))
    except RuntimeError as error:
        warnings.warn(
            f"only the forward pass is checked, since the backward raises {_first_line(error)}",
            stacklevel=4,
        )
        return forward, outcome
    return (trial, both) if both.gradients else (forward, outcome)


class _Search:
    def __init__(
        self,
        forward: Trial,
        arguments: Sequence[Any],
        tolerance: tuple[float | None, float | None],
        allow_refusal: bool,
    ) -> None:
        from ._difference import difference, is_all_nan  # It needs NumPy.

        self._differs = partial(difference, rtol=tolerance[0], atol=tolerance[1])
        self._has_default_tolerance = tolerance == (None, None)
        self._allow_refusal = allow_refusal
        self._trial, first = _first_run(forward, arguments)
        self._gradients = list(first.gradients)
        # The arguments, and then the gradients of the results.
        self._inputs = [*arguments, *first.gradients.values()]
        self._names = [*self._trial.names, *(f"the gradient of {name}" for name in first.gradients)]

        contents = dict(zip(map(contents_of, self._trial.names), arguments, strict=True))
        self._written = {
            name
            for name, before in contents.items()
            if name in first.values and difference(first.values[name], before, 0, 0)
        }
        made = (
            each
            for name, each in first.values.items()
            if name not in contents or name in self._written
        )
        if all(each is None or is_all_nan(each) for each in made):
            raise InvalidArgument("the function returns and writes nothing but NaN, if anything")
        if change := self._change(self._run(_dense(self._inputs)), first.values):
            raise AssertionError(f"the function is not repeatable: running it again {change}")

    def _run(self, inputs: list[Any]) -> dict[str, Any]:
        count = len(self._trial.names)
        gradients = dict(zip(self._gradients, inputs[count:], strict=True))
        return self._trial.run(inputs[:count], gradients).values

    def _change(
        self, new: dict[str, Any], old: dict[str, Any], nudged: dict[str, Any] | None = None
    ) -> str | None:
        for name, value in old.items():
            if how := self._differs(new.get(name), value, nudged=(nudged or {}).get(name)):
                return f"changes {name} {how}"
        return None

    def _run_nudged(self, inputs: list[Any]) -> dict[str, Any]:
        from ._difference import nudge

        dense = _dense(inputs)
        nudge(filter(_is_array, dense))
        return self._run(dense)

    def _fault(self, position: int, layout: Layout) -> str | None:
        odd = _dense(self._inputs)
        odd[position] = twin(self._inputs[position], layout)
        view = library_of(odd[position]).view(odd[position])
        # A broadcast has other values than the caller's. They may make a matrix singular, or
        # cancel so that a result is nothing but rounding.
        has_other_values = 0 in layout.strides
        try:
            expected = self._run(_dense(odd))
            is_lenient = has_other_values and self._has_default_tolerance
            nudged = self._run_nudged(odd) if is_lenient else None
        except Exception:
            if has_other_values:
                return None
            raise
        try:
            change = self._change(self._run(odd), expected, nudged)
        except Refusal:
            change = None if self._allow_refusal else "is refused"
        except Exception as error:
            change = f"raises {_first_line(error)}"
        return change and f"{self._names[position]} {layout.name}: {view}, {change}"

    def variants(self) -> Iterator[tuple[int, Layout]]:
        for position, (name, value) in enumerate(zip(self._names, self._inputs, strict=True)):
            for layout in odd_layouts(value) if _is_array(value) else ():
                # No function could write to a broadcast.
                if 0 not in layout.strides or contents_of(name) not in self._written:
                    yield position, layout

    def faults(self) -> list[str]:
        variants = list(self.variants())
        if not variants:
            raise InvalidArgument("there is no array among the arguments, or each is empty")
        faults: list[str] = []
        for variant in variants:
            try:
                fault = self._fault(*variant)
            except Exception as error:
                if not faults:
                    raise
                # A kernel that faults leaves the GPU unusable. Which layout did that must be told.
                return [*faults, f"after that, nothing more could be tried: {_first_line(error)}"]
            if fault:
                faults.append(fault)
        return faults


def assert_layout_invariant(
    function: Callable[..., Any],
    /,
    *arguments: Any,
    rtol: float | None = None,
    atol: float | None = None,
    allow_refusal: bool = True,
) -> None:
    """Runs function(*arguments), forward and backward, with each array in each odd layout.

    Each argument, and each gradient that comes in, is transposed, padded, stepped, broadcast and
    misaligned in turn. So is each array in a tuple, list, dict or dataclass. Results, gradients,
    those of the function's own parameters too, and what is left in the arguments must be as for
    contiguous arrays of the same values. The caller's arrays are not touched.

    By default floats may differ by the rounding that another order of additions brings: 32 steps of
    their dtype at the largest value, or 2 below float32. rtol=0 asks for equal values. A guard's
    Refusal is no wrong result, and passes unless `allow_refusal` is False.
    """
    __tracebackhide__ = True
    named = zip(_names(function, len(arguments)), arguments, strict=True)
    flat = dict(leaf for name, argument in named for leaf in leaves(name, argument))
    forward = Trial(lambda *each: function(*with_leaves(arguments, iter(each))), list(flat))
    if faults := _Search(forward, list(flat.values()), (rtol, atol), allow_refusal).faults():
        raise AssertionError("\n  ".join(["the result depends on layout:", *faults]))
