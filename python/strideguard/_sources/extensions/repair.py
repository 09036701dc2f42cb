"""Repairs a call of an extension's function, under the policy `copy`.

A launch's strides are fixed by the time that it is seen, so the whole call is made with contiguous
tensors. A function that follows its strides needs no copies, and may even insist on a layout. So
the first call with some kind of layouts is tried as it is, with its tensors saved beforehand. If a
launch is then stopped, they are put back, and that call and all like it get copies.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

import torch

from ... import _core
from ..._arrays.libraries import library_named
from ..._arrays.libraries.torch import PLAIN_TYPES
from ..._core import HOST, Count
from ..._errors import InvalidArgument, Refusal
from ..._guard import policy
from ..._watch.importing import uncompiled
from .errors import Stopped

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class _Flagged(NamedTuple):
    kernel: str
    row: _core.Row


_torch = library_named("torch")
# By function and kind of layouts: the kernel that was stopped, or None if the call passed.
_outcomes: dict[Any, _Flagged | None] = {}


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if type(value) in PLAIN_TYPES:
        yield value
    elif isinstance(value, list | tuple):
        for member in value:
            yield from _tensors_in(member)


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_mapped(member, change) for member in value)
    return change(value)


def _needs_copy(view: _core.View) -> bool:
    return not view.is_contiguous or view.address % 16 != 0


def _kind_of(view: _core.View) -> tuple[Any, ...]:
    """The order of the axes and the gaps between them, whatever the sizes."""
    axes = sorted((view.strides[i], size, i) for i, size in enumerate(view.shape) if size > 1)
    ends = [1, *(stride * size for stride, size, _ in axes)]
    gaps = [
        (i, stride == 0, stride == end) for (stride, _, i), end in zip(axes, ends, strict=False)
    ]
    return (view.dtype, view.address % 16 == 0, *gaps) if _needs_copy(view) else ()


def _place_of(view: _core.View) -> tuple[Any, ...]:
    return view.address, view.dtype, view.shape, view.strides


def _size_of(tensor: torch.Tensor) -> int:
    return int(tensor.numel() * tensor.element_size())


def _overlaps_itself(tensor: torch.Tensor) -> bool:
    return _core.overlaps_itself(_torch.view(tensor))


def _can_copy(views: list[_core.View]) -> bool:
    """A copy would no longer see what is written through another view of its memory."""
    return not any(each.is_lazy for each in views) and not any(
        (_needs_copy(a) or _needs_copy(b)) and _place_of(a) != _place_of(b) and _core.overlaps(a, b)
        for a, b in combinations(views, 2)
    )


def _is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


class _Saved:
    """The tensors of a call and the random state, as they were before it."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        # With `data`, autograd does not take a tensor that is put back for one that has changed.
        self._pairs = [
            (each.data, each.data.clone()) for each in tensors if not _overlaps_itself(each)
        ]
        self._host_state = torch.get_rng_state()
        has_state = torch.cuda.is_initialized() and not _is_capturing()
        self._gpu_state = torch.cuda.get_rng_state() if has_state else None

    def restore(self) -> None:
        for tensor, saved in self._pairs:
            with torch.inference_mode(tensor.is_inference()):
                tensor.copy_(saved)
        torch.set_rng_state(self._host_state)
        if self._gpu_state is not None:
            torch.cuda.set_rng_state(self._gpu_state)


def _write_back(tensor: torch.Tensor, copy: torch.Tensor, baseline: torch.Tensor) -> None:
    """It stores only what has changed, so a tensor that was only read is left alone."""
    if copy.shape != tensor.shape:  # The function has resized it.
        tensor.resize_(copy.shape).data.copy_(copy.data)
        return
    views = [_torch.view(each) for each in (tensor, copy, baseline)]
    device = views[0].device
    with _torch.on(device):
        if device == HOST or _core.has_gpu():
            _core.copy_changes(views[0], views[1], views[2], _torch.stream(device))
        else:
            _torch.copy_changes(*views)


def _has_changed(copy: torch.Tensor, baseline: torch.Tensor) -> bool:
    return not torch.equal(*(each.data.flatten().view(torch.uint8) for each in (copy, baseline)))


def _call_with_copies(
    function: _core.ExtensionFunction,
    args: Args,
    kwargs: Kwargs,
    flagged: _Flagged,
    refusal: Refusal | None,
) -> Any:
    """`refusal` is given at the first such call, which makes sure that no broadcast is written."""
    stages: dict[Any, tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = {}

    def staged(value: Any) -> Any:
        if type(value) not in PLAIN_TYPES or not _needs_copy(view := _torch.view(value)):
            return value
        if _place_of(view) not in stages:
            copy = value.clone(memory_format=torch.contiguous_format)
            stages[_place_of(view)] = (value, copy, copy.data.clone())
        return stages[_place_of(view)][1]

    keywords = {name: _mapped(each, staged) for name, each in kwargs.items()}
    result = function.attempt(_mapped(args, staged), keywords, False)
    broadcasts = [each for each in stages.values() if _overlaps_itself(each[0])]
    if refusal and not _is_capturing() and any(_has_changed(*each[1:]) for each in broadcasts):
        flagged.row.fail_repair()
        raise refusal
    for stage in stages.values():
        if not _overlaps_itself(stage[0]):
            _write_back(*stage)
    size = sum(_size_of(copy) for _, copy, _ in stages.values())
    _core.count_copies(flagged.kernel, _is_capturing(), len(stages), size)
    flagged.row.add(Count.COPIED_BYTES, size)
    flagged.row.add(Count.REPAIRED, refusal is None)
    originals = {id(copy): tensor for tensor, copy, _ in stages.values()}
    return _mapped(result, lambda value: originals.get(id(value), value))


def _views_to_repair(tensors: list[torch.Tensor]) -> list[_core.View] | None:
    """None if the policy does not ask for copies, or if they would not do."""
    name, limit = policy.current()
    if name != "copy":
        return None
    try:
        views = [_torch.view(each) for each in tensors]
    except InvalidArgument:
        return None
    sizes = (_size_of(x) for x, view in zip(tensors, views, strict=True) if _needs_copy(view))
    return views if _can_copy(views) and (limit is None or max(sizes, default=0) <= limit) else None


@uncompiled
def call(function: _core.ExtensionFunction, args: Args, kwargs: Kwargs) -> Any:
    """For a call with a tensor that is not contiguous, or not aligned."""
    tensors = list(_tensors_in([args, *kwargs.values()]))
    if (views := _views_to_repair(tensors)) is None:
        return function.attempt(args, kwargs, False)
    key = (function.identity, *map(_kind_of, views))
    if flagged := _outcomes.get(key):
        return _call_with_copies(function, args, kwargs, flagged, None)
    if key in _outcomes:
        return function.attempt(args, kwargs, False)
    try:
        saved = _Saved(tensors)
    except torch.OutOfMemoryError:
        saved = None
    try:
        result = function.attempt(args, kwargs, saved is not None)
        _outcomes[key] = None
        return result
    except Stopped as stop:
        refusal, flagged = stop.refusal, _Flagged(stop.refusal.kernel or "", stop.row)
    assert saved is not None
    saved.restore()
    del saved
    result = _call_with_copies(function, args, kwargs, flagged, refusal)
    _outcomes[key] = flagged
    return result
