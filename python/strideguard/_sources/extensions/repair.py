"""Repairs a call of an extension's function, under the policy `copy`.

A launch's strides are fixed by the time that it is seen, so the whole call is made with contiguous
tensors. A function that follows its strides needs no copies, and may even insist on a layout. So
the first call with some kind of layouts is tried as it is, with its tensors saved beforehand. If a
launch is then stopped, they are put back, and that call and all like it get copies.
"""

import math
import traceback
from itertools import combinations
from typing import Any, NoReturn

import torch

from ... import _core
from ..._arrays.layouts import kind_of_layout
from ..._arrays.libraries import is_torch_capturing, library_named
from ..._arrays.libraries.torch import PLAIN_TYPES, carried
from ..._core import Count
from ..._errors import InvalidArgument, Refusal
from ..._functions import staging
from ..._functions.plan import CannotCopy
from ..._functions.torch_stage import TorchStage
from ..._guard import policy
from ..._guard.caller import callers_frame
from ..._guard.containers import mapped, values_in
from ..._guard.origins.sites import CallSite, Part, site_of
from ..._guard.source import Args, Kwargs
from ..._watch import state
from ..._watch.importing import uncompiled
from .errors import Stopped, refusal_of, with_obstacle

_torch = library_named("torch")
# By function and kind of layouts: the launch that was stopped, or None if the call passed.
_outcomes: dict[Any, _core.Stop | None] = {}
_sites: dict[Any, CallSite] = {}  # By code and instruction.


class _Obstacle(Exception):
    """Why copies that were made cannot stand for the caller's tensors."""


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
        if (a.needs_copy or b.needs_copy) and a.place != b.place and _core.overlaps(a, b):
            return "a copy would not see what is written through another argument that it overlaps"
    if _depends_on_a_layout():
        return "the call or one of its arguments is worked out from a layout, and would go stale"
    strides = set().union(*map(_stale_strides, copied))
    stale = (each for each in values if type(each) is int and each in strides)
    reasons = (
        f"an argument equals {each}, and may be a stride that would go stale" for each in stale
    )
    return next(reasons, None)


def _tensors_in(value: Any) -> list[torch.Tensor]:
    return [each for each in values_in(value) if type(each) in PLAIN_TYPES]


class _Saved:
    """The tensors of a call and the random state, as they were before it."""

    def __init__(self, values: list[Any]) -> None:
        self._tensors = [
            (each, carried(each.data).clone(), each.grad_fn)
            for each in _tensors_in(values)
            if not _core.overlaps_itself(_torch.view(each))
        ]
        generators = [torch.default_generator, *torch.cuda.default_generators]
        generators += [each for each in values if isinstance(each, torch.Generator)]
        self._states = [
            (each, each.get_state())
            for each in generators
            if each.device.type == "cpu" or not is_torch_capturing()
        ]

    def restore(self) -> None:
        if any(each.shape != old.shape and old.numel() > 0 for each, old, _ in self._tensors):
            raise _Obstacle("its first try has resized a tensor")
        for tensor, saved, _ in self._tensors:
            # A store through `data` is hidden from autograd, which would take it for a change.
            with torch.inference_mode(tensor.is_inference()):
                if saved.numel() > 0:
                    carried(tensor.data).copy_(saved)
        for generator, saved in self._states:
            generator.set_state(saved)
        if any(tensor.grad_fn is not history for tensor, _, history in self._tensors):
            raise _Obstacle("autograd has recorded its first try")


class _Copy:
    def __init__(self, tensor: torch.Tensor, view: _core.View) -> None:
        model = view.as_strided(view.shape, _core.contiguous_strides(view.shape))
        self.stage = TorchStage.of_one("", tensor, model, 1)
        self.tensor = self.stage.pairs[0][1]
        self._owners = self._count_of_owners()

    def _count_of_owners(self) -> int:
        storage = self.tensor.untyped_storage()._cdata
        return int(self.tensor._use_count() + torch._C._storage_Use_Count(storage))

    def is_kept(self, results: list[torch.Tensor]) -> bool:
        """Whether the function has returned a view of the copy, or holds on to it. Autograd may."""
        if not any(each.requires_grad for each in results):
            return self._count_of_owners() > self._owners
        memory = self.tensor.untyped_storage()._cdata
        others = (x for x in results if x is not self.tensor and x.layout == torch.strided)
        return any(each.untyped_storage()._cdata == memory for each in others)


def _cannot_write_back(_: str, error: CannotCopy) -> NoReturn:
    raise _Obstacle(f"for one of the tensors, {error}".removesuffix(".")) from error


def _call_with_copies(
    function: _core.ExtensionFunction, args: Args, kwargs: Kwargs, stop: _core.Stop
) -> Any:
    named = [*zip(function.names, args, strict=False), *kwargs.items()]
    waived = [
        _torch.view(tensor).place
        for name, value in named
        if any(each.covers(stop.kernel, name) for each in state.waivers)
        for tensor in _tensors_in(value)
    ]
    copies: dict[Any, _Copy] = {}

    def staged(value: Any) -> Any:
        if type(value) not in PLAIN_TYPES:
            return value
        view = _torch.view(value)
        if not view.needs_copy or view.place in waived:
            return value
        copy = (copies.get(view.place) or copies.setdefault(view.place, _Copy(value, view))).tensor
        # Two opaque dtypes of one size have the same place.
        return copy if copy.dtype == value.dtype else copy.view(value.dtype)

    copied_args, copied_kwargs = mapped(args, staged), mapped(kwargs, staged)
    stages = [each.stage for each in copies.values()]
    try:
        result = function.attempt(copied_args, copied_kwargs, False)
    except Refusal:
        raise _Obstacle("a launch is refused with copies too") from None
    except Exception:  # What the function has done until then stands, as it does with no copies.
        staging.write_back(stages, _cannot_write_back, has_failed=True)
        raise
    if any(each.is_kept(_tensors_in(result)) for each in copies.values()):
        raise _Obstacle("the function keeps a tensor that was copied, or returns a view of it")
    staging.write_back(stages, _cannot_write_back)
    size = sum(each.bytes for each in stages)
    _core.count_copies(stop.kernel, is_torch_capturing(), len(stages), size)
    stop.row.add(Count.COPIED_BYTES, size)
    return staging.handed_back(stages, result, ())


def _call_as_it_is(function: _core.ExtensionFunction, args: Args, kwargs: Kwargs, why: str) -> Any:
    try:
        return function.attempt(args, kwargs, False)
    except Refusal as refusal:
        refusal.args = (with_obstacle(str(refusal), why),)
        raise


def _first_call(function: _core.ExtensionFunction, args: Args, kwargs: Kwargs, key: Any) -> Any:
    try:
        saved: _Saved | None = _Saved(values_in([args, kwargs]))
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
        result = _call_with_copies(function, args, kwargs, stop)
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
    values = values_in([args, kwargs])
    try:
        views = [_torch.view(each) for each in _tensors_in(values)]
    except InvalidArgument as error:
        obstacle: str | None = f"one of its arguments cannot be saved for a second try ({error})"
    else:
        obstacle = _find_obstacle(views, values, limit)
    if obstacle:
        return _call_as_it_is(function, args, kwargs, obstacle)
    key = (function.identity, *map(kind_of_layout, views))
    if key not in _outcomes:
        return _first_call(function, args, kwargs, key)
    if (stop := _outcomes[key]) is None:
        why = "such layouts have passed before, so its tensors were not saved"
        return _call_as_it_is(function, args, kwargs, why)
    try:
        result = _call_with_copies(function, args, kwargs, stop)
    except _Obstacle as late:
        stop.settle(False)
        raise refusal_of(stop, str(late)) from None
    stop.row.add(Count.REPAIRED, 1)
    return result
