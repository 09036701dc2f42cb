"""Runs a function with its inputs in other layouts, and tells what that changes."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from .._arrays.libraries import find_library, is_tensor
from .._arrays.libraries.dlpack import Dlpack
from .._errors import InvalidArgument
from .trial import Outcome, Trial, contents_of, remains_of
from .twins import Layout, odd_layouts, twin

Values: TypeAlias = dict[str, Any]
Variant: TypeAlias = Mapping[int, Layout]  # The layouts of some inputs, by their positions.
Noise: TypeAlias = Sequence[tuple[Values, float]]  # As for difference().

# How many times the change that a nudge makes is allowed, where a broadcast's values may cancel.
NUDGES = 16


def is_array(value: Any) -> bool:
    """Not so a NumPy scalar."""
    library = find_library(value)
    if isinstance(library, Dlpack):
        raise TypeError(f"{type(value).__name__} cannot be given other strides")
    return library is not None and hasattr(value, "__setitem__")


def dense(values: Sequence[Any]) -> list[Any]:
    return [twin(each) if is_array(each) else each for each in values]


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: " + str(error).partition("\n")[0]


def is_broadcast(variant: Variant) -> bool:
    return any(0 in each.strides for each in variant.values())


def _can_want_gradient(forward: Trial, arguments: Sequence[Any], position: int) -> bool:
    """Not so running statistics, say."""
    tensor = arguments[position]
    if not is_tensor(tensor) or not (tensor.is_floating_point() or tensor.is_complex()):
        return False
    try:
        forward._replace(differentiated=[position]).run(dense(arguments))
    except RuntimeError:
        return False
    return True


def with_gradients(
    forward: Trial, arguments: Sequence[Any], scratch: Collection[int] = ()
) -> tuple[Trial, Outcome]:
    """The trial with its backward pass, and its first run. If no argument requires a gradient, all
    that can have one do."""
    positions = [each for each in range(len(arguments)) if each not in scratch]
    if wanted := [i for i in positions if getattr(arguments[i], "requires_grad", False)]:
        trial = forward._replace(differentiated=wanted, backward=True)
        return trial, trial.run(dense(arguments))
    outcome = forward.run(dense(arguments))
    able = [i for i in positions if _can_want_gradient(forward, arguments, i)]
    trial = forward._replace(differentiated=able, backward=True)
    try:
        both = trial.run(dense(arguments))
    except RuntimeError as error:
        warnings.warn(
            f"only the forward pass is checked, since the backward raises {first_line(error)}",
            stacklevel=3,
        )
        return forward, outcome
    return (trial, both) if both.gradients else (forward, outcome)


class Search:
    """Its *inputs* are the arguments, and then the gradients of the results. What is left in an
    argument that is `scratch` is not compared."""

    def __init__(
        self,
        trial: Trial,
        first: Outcome,
        arguments: Sequence[Any],
        tolerance: tuple[float | None, float | None] = (None, None),
        scratch: Collection[int] = (),
    ) -> None:
        from . import difference  # It needs NumPy.

        self._module, self._tolerance, self._trial = difference, tolerance, trial
        self._gradients = list(first.gradients)
        self.first = first.values
        self.inputs = [*arguments, *first.gradients.values()]
        self.names = [*trial.names, *(f"the gradient of {name}" for name in first.gradients)]
        positions = range(len(arguments))
        self.written = {each for each in positions if self.is_written(each, arguments, self.first)}
        self._ignored = {contents_of(trial.names[each]) for each in scratch}
        # A backward pass may use what was saved for its results, and nobody can rely on that.
        self._ignored |= {remains_of(trial.names[each]) for each in {*scratch, *self.written}}
        unchanged = {
            title(trial.names[each])
            for each in {*positions} - self.written
            for title in (contents_of, remains_of)
        }
        made = (x for name, x in self.first.items() if name not in unchanged | self._ignored)
        if all(each is None or difference.is_all_nan(each) for each in made):
            raise InvalidArgument(
                "the function leaves nothing but NaN, if anything, in its results and its arguments"
            )

    def is_written(self, position: int, inputs: Sequence[Any], values: Values) -> bool:
        left = (values.get(title(self.names[position])) for title in (contents_of, remains_of))
        differs = self._module.difference
        return any(each is not None and differs(each, inputs[position], 0, 0) for each in left)

    def variants(self) -> Iterator[tuple[int, Layout]]:
        for position, value in enumerate(self.inputs):
            for layout in odd_layouts(value) if is_array(value) else ():
                # No function could write to a broadcast.
                if 0 not in layout.strides or position not in self.written:
                    yield position, layout

    def laid_out(self, variant: Variant, make: Callable[..., Any] = twin) -> list[Any]:
        """New inputs. A broadcast has other values than the caller's."""
        return [
            make(each, variant.get(position)) if is_array(each) else each
            for position, each in enumerate(self.inputs)
        ]

    def run(self, inputs: list[Any]) -> Values:
        """It takes the inputs over."""
        count = len(self._trial.names)
        gradients = dict(zip(self._gradients, inputs[count:], strict=True))
        return self._trial.run(inputs[:count], gradients).values

    def run_nudged(self, inputs: Sequence[Any]) -> Values:
        """With contiguous copies whose floats are moved by a step, to show what rounding can do."""
        copies = dense(inputs)
        self._module.nudge(filter(is_array, copies))
        return self.run(copies)

    def change(self, new: Values, old: Values, noise: Noise = ()) -> str | None:
        """The end of a sentence about an input, such as "changes the result in ..."."""
        for name, value in old.items():
            others = [(each[name], times) for each, times in noise if each.get(name) is not None]
            if name not in self._ignored and (
                how := self._module.difference(new.get(name), value, *self._tolerance, others)
            ):
                return f"changes {name} {how}"
        return None

    def has_new_nan(self, new: Values, old: Values) -> bool:
        return any(self._module.has_new_nan(new.get(name), each) for name, each in old.items())
