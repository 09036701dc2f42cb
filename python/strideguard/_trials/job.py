"""The trials of one call of a watched program. They may run in its process or in a worker's."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from .. import _core
from .._arrays.libraries import dtype_name, library_of
from .._errors import Error, InvalidArgument
from .._guard.containers import leaves, mapped
from .isolation import Isolation, isolated
from .search import NUDGES, Search, Values, Variant, dense, first_line, is_broadcast, with_gradients
from .trial import Trial
from .twins import Layout, twin

# How many times the change that a nudge makes is allowed, and that between two contiguous runs.
_FEW_NUDGES, _RERUNS = 4, 16


class StrideOf:
    """Stands for an argument that the caller has taken from a stride of one of the job's arrays."""

    def __init__(self, array: Any, axis: int, scale: int) -> None:
        self.array, self.axis, self.scale = array, axis, scale


@dataclass
class Job:
    function: Any
    package: str  # The one that has the function.
    args: list[tuple[str, Any]]  # Each with its name. The arrays are contiguous copies.
    kwargs: dict[str, Any]
    arrays: dict[str, Any]  # Those arrays, each once, by name.
    # The layouts that the call really had, if only they are to be tried.
    layouts: dict[str, Layout] | None = None
    has_gradients: bool = False
    is_pytorchs: bool = False
    scratch: list[str] = field(default_factory=list)
    autocast: list[tuple[str, torch.dtype]] = field(default_factory=list)


class Result(NamedTuple):
    """One variant. Its kind is "same", "differs", "faults", "raises" or "unknown"."""

    arguments: tuple[str, ...]
    layout: str
    view: str
    meets: tuple[str, ...]  # The layouts of a declaration that it has.
    kind: str = "unknown"
    text: str = ""  # The end of a sentence about the argument.
    flagged: str = ""  # What the judge has said of a launch.

    @property
    def is_fault(self) -> bool:
        return self.kind in ("differs", "faults")


class NotTried(Exception):
    """The call cannot be made again. The text is a clause that says why."""


# It is told the result that stands if the process dies now.
Announce = Callable[[Result], None]
LAYOUTS = ("strided", "unit_stride", "rows")  # Those that a declaration may have, the freest first.


def arrays_in(named: list[tuple[str, Any]], is_array: Callable[[Any], bool]) -> dict[str, Any]:
    found: dict[int, tuple[str, Any]] = {}
    for title, value in named:
        for name, leaf in leaves(title, value):
            if is_array(leaf):
                found.setdefault(id(leaf), (name, leaf))
    return dict(found.values())


@functools.cache
def _contract_with(layout: str) -> _core.Contract:
    declared = f'{{"name": "x", "role": "in", "layout": "{layout}"}}'
    return _core.Contract("", [_core.parse_parameter(declared, "").replace(any_memory=True)], 0)


def _call(job: Job, *arrays: Any) -> Any:
    swaps = dict(zip(map(id, job.arrays.values()), arrays, strict=True))

    def swap_leaf(leaf: Any) -> Any:
        if not isinstance(leaf, StrideOf):
            return swaps.get(id(leaf), leaf)
        array = swaps[id(leaf.array)]
        return library_of(array).view(array).strides[leaf.axis] * leaf.scale

    def swap(value: Any) -> Any:
        return mapped(value, swap_leaf)

    with ExitStack() as stack:
        for device, dtype in job.autocast:
            stack.enter_context(torch.autocast(device, dtype, cache_enabled=False))
        return job.function(*(swap(each) for _, each in job.args), **swap(job.kwargs))


def _search_for(job: Job, isolation: Isolation) -> Search:
    forward = Trial(functools.partial(_call, job), list(job.arrays), around=isolation.one_run)
    arrays = list(job.arrays.values())
    scratch = [i for i, name in enumerate(job.arrays) if name in job.scratch]
    try:
        trial = None
        if job.has_gradients:
            try:
                trial, first = with_gradients(forward, arrays, scratch)
            except Exception:  # The program may never run that backward pass.
                trial = None
        if trial is None:
            trial, first = forward, forward.run(dense(arrays))
    except Exception as error:
        cause = isolation.notes.stopped or first_line(error)
        raise NotTried(f"it fails when it is called again on contiguous copies ({cause})") from None
    try:
        return Search(trial, first, arrays, scratch=scratch)
    except InvalidArgument as error:
        raise NotTried(str(error).replace("the function", "it")) from None


def _variants(job: Job, search: Search) -> list[Variant]:
    if job.layouts is not None:
        real = {search.names.index(name): each for name, each in job.layouts.items()}
        return [real, *({position: each} for position, each in real.items() if len(real) > 1)]

    def is_worth_trying(position: int, layout: Layout) -> bool:
        """A list of offsets or of slots means nothing if its values are all alike."""
        array = search.inputs[position]
        return 0 not in layout.strides or array.ndim > 1 or "int" not in dtype_name(array.dtype)

    return [{each[0]: each[1]} for each in search.variants() if is_worth_trying(*each)]


class _Comparison:
    def __init__(self, search: Search, isolation: Isolation, variant: Variant, announce: Announce):
        self._search, self._isolation, self._variant = search, isolation, variant
        self._announce, self._inputs = announce, self._new_inputs()
        position, layout = next(iter(variant.items()))
        view = library_of(self._inputs[position]).view(self._inputs[position])
        meets = (each for each in LAYOUTS if not _core.check(_contract_with(each), [view]))
        names = tuple(search.names[each] for each in variant)
        self._blank = Result(names, layout.name, str(view), tuple(meets))

    def _new_inputs(self) -> list[Any]:
        return self._search.laid_out(self._variant, functools.partial(twin, has_valid_gaps=True))

    def _contiguous(self, *, is_nudged: bool = False) -> Values:
        self._announce(self._blank)
        search = self._search
        return search.run_nudged(self._inputs) if is_nudged else search.run(dense(self._inputs))

    def _odd(self) -> Values:
        self._announce(self._blank._replace(kind="faults", text="ends the process"))
        return self._search.run(self._new_inputs())

    def _after_error(self, error: Exception) -> Result:
        notes = self._isolation.notes
        if fault := _core.find_device_fault():
            return self._blank._replace(kind="faults", text=f"makes the GPU fault with {fault}")
        if notes.stopped:
            text = "would make a launch leave its tensor"
            return self._blank._replace(kind="faults", text=text, flagged=notes.stopped)
        # A function that checks a result by itself has seen it go wrong.
        kind = "differs" if notes.flagged and isinstance(error, AssertionError) else "raises"
        return self._blank._replace(
            kind=kind, text=f"raises {first_line(error)}", flagged=notes.flagged
        )

    def result(self) -> Result:
        search = self._search
        try:
            expected = self._contiguous()
        except Exception:  # It cannot take a broadcast's values.
            return self._blank
        flagged_anyway = self._isolation.notes.flagged
        if is_broadcast(self._variant) and any(
            search.is_written(each, self._inputs, expected) for each in self._variant
        ):
            return self._blank
        try:
            actual = self._odd()
            notes = self._isolation.notes
            if notes.stopped:  # The function has caught the refusal.
                raise Error(notes.stopped)
            found = self._blank._replace(
                kind="same", flagged="" if flagged_anyway else notes.flagged
            )
            if search.change(actual, expected) is None:
                return found
            again = self._odd()
        except Exception as error:
            return self._after_error(error)
        # PyTorch draws its numbers in the order of memory, so a right result may well differ.
        if notes.has_drawn and not found.flagged and not search.has_new_nan(actual, expected):
            return self._blank
        return self._confirmed(found, expected, [actual, again])

    def _confirmed(self, found: Result, expected: Values, actuals: list[Values]) -> Result:
        """A change counts if it comes each time, and is more than atomics or rounding can make."""
        try:
            noise = [(self._contiguous(), _RERUNS) for _ in range(2)]
            if is_broadcast(self._variant) or not found.flagged:
                times = NUDGES if is_broadcast(self._variant) else _FEW_NUDGES
                noise.append((self._contiguous(is_nudged=True), times))
        except Exception:
            return self._blank
        changes = [self._search.change(each, expected, noise) for each in actuals]
        return found._replace(kind="differs", text=str(changes[0])) if all(changes) else found


def results_of(job: Job, skipped: int = 0, announce: Announce = lambda _: None) -> Iterator[Result]:
    """One for each variant after those that are skipped. It ends early if the GPU has faulted."""
    roots = [job.function, *(each for _, each in job.args), job.kwargs]
    with isolated(roots, job.package) as isolation, torch.set_grad_enabled(job.has_gradients):
        search = _search_for(job, isolation)
        for variant in _variants(job, search)[skipped:]:
            yield _Comparison(search, isolation, variant, announce).result()
            if _core.find_device_fault():
                return
