"""Repairs a call of an extension's function, under the policy `copy`.

A launch's strides are fixed by the time that it is seen, so the whole call is made with contiguous
tensors. A function that follows its strides needs no copies, and may even insist on a layout. So
the first call with some kind of layouts is tried as it is, with its tensors saved beforehand. If a
launch is then stopped, they are put back, and that call and all like it get copies.
"""

import math
import traceback
from itertools import combinations
from typing import Any

import torch

from ... import _core
from ..._arrays.libraries import library_named
from ..._arrays.libraries.torch import PLAIN_TYPES
from ..._core import Count
from ..._errors import InvalidArgument, Refusal
from ..._guard import policy
from ..._guard.caller import callers_frame
from ..._guard.origins.sites import CallSite, Part, site_of
from ..._guard.source import Args, Kwargs
from ..._watch import state
from ..._watch.importing import uncompiled
from .errors import Stopped, refusal_of, with_obstacle
from .staging import Stage, leaves_of, mapped, overlaps_itself, place_of, tensors_in

_torch = library_named("torch")
# By function and kind of layouts: the launch that was stopped, or None if the call passed.
_outcomes: dict[Any, _core.Stop | None] = {}
_sites: dict[Any, CallSite] = {}  # By code and instruction.


class _Obstacle(Exception):
    """Why copies that were made cannot stand for the caller's tensors."""


def _kind_of(view: _core.View) -> tuple[Any, ...]:
    """The order of the axes and the gaps between them, whatever the sizes."""
    axes = sorted((view.strides[i], size, i) for i, size in enumerate(view.shape) if size > 1)
    ends = [1, *(stride * size for stride, size, _ in axes)]
    gaps = [
        (i, stride == 0, stride == end) for (stride, _, i), end in zip(axes, ends, strict=False)
    ]
    return (view.dtype, view.address % 16 == 0, *gaps) if view.needs_copy else ()


def _stale_strides(view: _core.View) -> set[int]:
    """The strides that a copy changes, in elements and in bytes."""
    axes = zip(view.shape, view.strides, _core.contiguous_strides(view.shape), strict=True)
    changed = {stride for size, stride, usual in axes if size > 1 and stride != usual}
    return changed | {each * view.itemsize for each in changed}


def _depends_on_a_layout() -> bool:
    """Whether the caller's source works out an argument from a layout, or chooses the call so."""
    for frame, _ in traceback.walk_stack(callers_frame()):
        key = (frame.f_code, frame.f_lasti)
        site = _sites.get(key) or _sites.setdefault(key, site_of(frame))
        if site.part != Part.PASSES_ON:
            break
    if (launch := site.launch) is None:
        return False
    values = (*launch.args, *launch.keywords.values())
    return bool(launch.chosen_by) or any(each.layouts for each in values)


def _find_obstacle(views: list[_core.View], values: list[Any], limit: int | None) -> str | None:
    copied = [each for each in views if each.needs_copy]
    if any(each.is_lazy for each in views):
        return "a tensor has a conj or neg bit"
    if limit is not None and any(math.prod(each.shape) * each.itemsize > limit for each in copied):
        return "a copy would be larger than max_copy_bytes"
    for a, b in combinations(views, 2):
        if (a.needs_copy or b.needs_copy) and place_of(a) != place_of(b) and _core.overlaps(a, b):
            return "a copy would not see what is written through another argument that it overlaps"
    if _depends_on_a_layout():
        return "the call or one of its arguments is worked out from a layout, and would go stale"
    strides = set().union(*map(_stale_strides, copied))
    stale = (each for each in values if type(each) is int and each in strides)
    return next(
        (f"the argument {each} may be a stride, which would go stale" for each in stale), None
    )


def _is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


class _Saved:
    """The tensors of a call and the random state, as they were before it."""

    def __init__(self, values: list[Any]) -> None:
        self._tensors = [
            (each, each.data.clone(), each.grad_fn)
            for each in tensors_in(values)
            if not overlaps_itself(each)
        ]
        generators = [torch.default_generator, *torch.cuda.default_generators]
        generators += [each for each in values if isinstance(each, torch.Generator)]
        self._states = [
            (each, each.get_state())
            for each in generators
            if each.device.type == "cpu" or not _is_capturing()
        ]

    def restore(self) -> None:
        if any(each.shape != old.shape and old.numel() > 0 for each, old, _ in self._tensors):
            raise _Obstacle("its first try has resized a tensor")
        for tensor, saved, _ in self._tensors:
            # A store through `data` is hidden from autograd, which would take it for a change.
            with torch.inference_mode(tensor.is_inference()):
                if saved.numel() > 0:
                    tensor.data.copy_(saved)
        for generator, saved in self._states:
            generator.set_state(saved)
        if any(tensor.grad_fn is not history for tensor, _, history in self._tensors):
            raise _Obstacle("autograd has recorded its first try")


def _call_with_copies(
    function: _core.ExtensionFunction,
    args: Args,
    kwargs: Kwargs,
    stop: _core.Stop,
    *,
    is_first: bool,
) -> Any:
    named = [*zip(function.names, args, strict=False), *kwargs.items()]
    waived = [
        place_of(_torch.view(tensor))
        for name, value in named
        if any(each.covers(stop.kernel, name) for each in state.waivers)
        for tensor in tensors_in(value)
    ]
    stages: dict[Any, Stage] = {}

    def staged(value: Any) -> Any:
        if type(value) not in PLAIN_TYPES:
            return value
        place = place_of(view := _torch.view(value))
        if not view.needs_copy or place in waived:
            return value
        return (stages.get(place) or stages.setdefault(place, Stage(value))).copy

    try:
        result = function.attempt(mapped(args, staged), mapped(kwargs, staged), False)
    except Refusal:
        raise _Obstacle("a launch is refused with copies too") from None
    except Exception:  # What the function has done until then stands, as it does with no copies.
        for stage in stages.values():
            stage.write_back()
        raise
    results = tensors_in(result)
    for stage in stages.values():
        if stage.is_kept(results):
            raise _Obstacle("the function keeps a tensor that was copied, or returns a view of it")
        if is_first and not _is_capturing() and stage.is_written_broadcast():
            raise _Obstacle("the function writes to a broadcast tensor")
    for stage in stages.values():
        stage.write_back()
    size = sum(each.bytes for each in stages.values())
    _core.count_copies(stop.kernel, _is_capturing(), len(stages), size)
    stop.row.add(Count.COPIED_BYTES, size)
    originals = {id(each.copy): each.original for each in stages.values()}
    return mapped(result, lambda value: originals.get(id(value), value))


def _call_as_it_is(function: _core.ExtensionFunction, args: Args, kwargs: Kwargs, why: str) -> Any:
    try:
        return function.attempt(args, kwargs, False)
    except Refusal as refusal:
        refusal.args = (with_obstacle(str(refusal), why),)
        raise


def _first_call(function: _core.ExtensionFunction, args: Args, kwargs: Kwargs, key: Any) -> Any:
    try:
        saved: _Saved | None = _Saved(list(leaves_of([args, kwargs])))
    except torch.OutOfMemoryError:
        saved = None
    if saved is None:
        return _call_as_it_is(function, args, kwargs, "there is no memory to save its tensors")
    try:
        result = function.attempt(args, kwargs, True)
        _outcomes[key] = None
        return result
    except Stopped as stopped:
        stop = stopped.stop
    is_repaired = True
    try:
        saved.restore()
        result = _call_with_copies(function, args, kwargs, stop, is_first=True)
    except _Obstacle as obstacle:
        is_repaired = False
        raise refusal_of(stop, str(obstacle)) from None
    finally:
        stop.settle(is_repaired)
    _outcomes[key] = stop
    return result


@uncompiled
def call(function: _core.ExtensionFunction, args: Args, kwargs: Kwargs) -> Any:
    """For a call with a tensor that is not contiguous, or not aligned."""
    name, limit = policy.current()
    if name != "copy":
        return function.attempt(args, kwargs, False)
    values = list(leaves_of([args, kwargs]))
    try:
        views = [_torch.view(each) for each in tensors_in(values)]
    except InvalidArgument as error:
        obstacle: str | None = str(error)
    else:
        obstacle = _find_obstacle(views, values, limit)
    if obstacle:
        return _call_as_it_is(function, args, kwargs, obstacle)
    key = (function.identity, *map(_kind_of, views))
    if key not in _outcomes:
        return _first_call(function, args, kwargs, key)
    if (stop := _outcomes[key]) is None:
        why = "such layouts have passed before, so its tensors were not saved"
        return _call_as_it_is(function, args, kwargs, why)
    try:
        result = _call_with_copies(function, args, kwargs, stop, is_first=False)
    except _Obstacle as late:
        stop.settle(False)
        raise refusal_of(stop, str(late)) from None
    stop.row.add(Count.REPAIRED, 1)
    return result
