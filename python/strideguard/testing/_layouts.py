"""Finds the argument and the layout that change a function's result."""

import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any

from .._arrays.libraries import library_of
from .._errors import InvalidArgument, Refusal
from .._guard.containers import leaves, with_leaves
from .._trials.search import NUDGES, Search, dense, first_line, is_broadcast, with_gradients
from .._trials.trial import Trial
from .._trials.twins import Layout


def _parameter_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    return [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]


def _is_marked(mark: Any, position: int, names: Sequence[str], argument: Any, leaf: Any) -> bool:
    if isinstance(mark, str):
        return list(names[position : position + 1]) == [mark]
    return mark == position if isinstance(mark, int) else mark is argument or mark is leaf


def _fault(
    search: Search, position: int, layout: Layout, *, is_lenient: bool, allow_refusal: bool
) -> str | None:
    odd = search.laid_out({position: layout})
    view = library_of(odd[position]).view(odd[position])
    # A broadcast's values may make a matrix singular, or cancel so that a result is nothing but
    # rounding.
    has_other_values = is_broadcast({position: layout})
    try:
        expected = search.run(dense(odd))
        noise = [(search.run_nudged(odd), NUDGES)] if has_other_values and is_lenient else []
    except Exception:
        if has_other_values:
            return None
        raise
    try:
        change = search.change(search.run(odd), expected, noise)
    except Refusal:
        change = None if allow_refusal else "is refused"
    except Exception as error:
        change = f"raises {first_line(error)}"
    return change and f"{search.names[position]} {layout.name}: {view}, {change}"


def _faults(search: Search, variants: Sequence[tuple[int, Layout]], **options: bool) -> list[str]:
    faults: list[str] = []
    for position, layout in variants:
        try:
            fault = _fault(search, position, layout, **options)
        except Exception as error:
            if not faults:
                raise
            # A kernel that faults leaves the GPU unusable. Which layout did that must be told.
            return [*faults, f"after that, nothing more could be tried: {first_line(error)}"]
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
    scratch: Any = (),
    layouts: Collection[str] | None = None,
) -> None:
    """Runs function(*arguments), forward and backward, with each array in each odd layout.

    Each argument, and each gradient that comes in, is transposed, padded, stepped, broadcast and
    misaligned in turn. So is each array in a tuple, list, dict or dataclass. Results, gradients,
    those of the function's own parameters too, and what is left in the arguments must be as for
    contiguous arrays of the same values. The caller's arrays are not touched.

    `scratch` has the arguments whose contents mean nothing, each by its name, by its position or as
    itself. They stay contiguous and are not compared. `layouts` names the only layouts to try.

    By default floats may differ by the rounding that another order of additions brings: 32 steps of
    their dtype at the largest value, or 2 below float32. rtol=0 asks for equal values. A guard's
    Refusal is no wrong result, and passes unless `allow_refusal` is False.
    """
    __tracebackhide__ = True
    names = _parameter_names(function)
    marks = list(scratch) if isinstance(scratch, tuple | list | set) else [scratch]
    flat: dict[str, Any] = {}
    spare: set[int] = set()
    unused = {id(each): each for each in marks}
    for i, argument in enumerate(arguments):
        title = f"argument {i} ({names[i]})" if i < len(names) else f"argument {i}"
        for name, leaf in leaves(title, argument):
            for mark in (each for each in marks if _is_marked(each, i, names, argument, leaf)):
                spare.add(len(flat))
                unused.pop(id(mark), None)
            flat[name] = leaf
    for mark in unused.values():
        shown = repr(mark) if isinstance(mark, str | int) else f"a {type(mark).__name__}"
        raise InvalidArgument(f"scratch has {shown}, which is none of the arguments")

    forward = Trial(lambda *each: function(*with_leaves(arguments, iter(each))), list(flat))
    values = list(flat.values())
    search = Search(*with_gradients(forward, values, spare), values, (rtol, atol), spare)
    if change := search.change(search.run(dense(search.inputs)), search.first):
        raise AssertionError(f"the function is not repeatable: running it again {change}")
    variants = [each for each in search.variants() if each[0] not in spare]
    if not variants:
        raise InvalidArgument("there is no array among the arguments, or each is empty")
    known = {layout.name for _, layout in variants}
    for name in set(layouts or ()) - known:
        raise InvalidArgument(
            f"no layout is called {name!r}; these are: {', '.join(sorted(known))}"
        )
    chosen = [each for each in variants if layouts is None or each[1].name in layouts]
    is_lenient = (rtol, atol) == (None, None)
    if faults := _faults(search, chosen, is_lenient=is_lenient, allow_refusal=allow_refusal):
        raise AssertionError("\n  ".join(["the result depends on layout:", *faults]))
