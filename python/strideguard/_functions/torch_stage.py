"""The copy that a guarded function gets of a tensor of PyTorch's, and its write-back."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch

from .. import _core
from .._arrays.libraries import library_named
from .._arrays.libraries.opaque import is_opaque
from .._arrays.libraries.torch import PLAIN_TYPES, carried, cloned, device_number
from .._core import View
from .._watch.importing import uncompiled
from .aliases import Frame, alone
from .plan import WRITTEN_BROADCAST, CannotCopy, Planned, Stage, Writes
from .rivals import Written, require_no_clash
from .torch_geometry import Geometry
from .torch_metadata import real_view, storage_of
from .torch_writes import (
    has_tangent,
    has_uncounted_values,
    history_of,
    is_functional,
    may_differ_in_tangent,
    requires_grad,
    writes_so_far,
)

_torch = library_named("torch")
_HOST_ALIGNMENT = 64
_alias = torch.ops.aten.alias.default._op
_VIEW_TRACKING = torch._C.DispatchKeySet(torch._C.DispatchKey.ADInplaceOrView)


@uncompiled
def linked(original: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """A tensor with the memory of `values`, whose gradient flows to the original.

    It is linked even with gradients off, as they are in an autograd.Function. The function may ask
    whether it requires one, or save it for a second derivative.
    """
    if not torch.is_grad_enabled():
        torch._C._set_grad_enabled(True)
        try:
            return linked(original, values)
        finally:
            torch._C._set_grad_enabled(False)
    shape = values.shape
    if original.dtype != values.dtype or original.shape != shape:
        original = original.to(values.dtype).expand(shape)
    # An alias passes any gradient on as it is, even a sparse one. Autograd must not take it for a
    # view, or it would count a write to the copy as one to the original.
    with torch._C._ExcludeDispatchKeyGuard(_VIEW_TRACKING):
        result: torch.Tensor = _alias(original)
    result.data = values
    return result


def _is_followed(tensor: torch.Tensor) -> bool:
    """Whether something other than autograd has to see the copy being made."""
    return (
        type(tensor) not in PLAIN_TYPES or not real_view(tensor) or _core.may_torch_be_recording()
    )


def _usual_strides(shape: Sequence[Any]) -> list[Any]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _dtype_of_copy(tensor: torch.Tensor, model: View) -> torch.dtype:
    """Opaque bits are never converted."""
    return tensor.dtype if is_opaque(model.dtype) else getattr(torch, model.dtype)


def _copy_by_torch(tensor: torch.Tensor, model: View) -> torch.Tensor:
    """It names no size that a tracer may hold as a symbol."""
    dtype = _dtype_of_copy(tensor, model)
    with torch.enable_grad():
        tensor = carried(tensor if tensor.dtype == dtype else tensor.to(dtype))
        sizes = zip(tensor.shape, model.shape, strict=True)
        if any(isinstance(own, int) and own != size for own, size in sizes):
            tensor = tensor.expand(model.shape)
        if model.is_contiguous:
            copy = tensor.clone(memory_format=torch.contiguous_format)
        else:
            copy = tensor.new_empty_strided(tensor.shape, model.strides).copy_(tensor)
        return copy if copy.dtype == dtype else copy.view(dtype)


def _copy_natively(tensor: torch.Tensor, model: View, align: int) -> torch.Tensor:
    copy = tensor.new_empty_strided(model.shape, model.strides, dtype=_dtype_of_copy(tensor, model))
    if align > _HOST_ALIGNMENT:
        memory = copy.new_empty(copy.untyped_storage().nbytes() // model.itemsize + align)
        offset = -memory.data_ptr() % align // model.itemsize
        copy = memory.as_strided(model.shape, model.strides, offset).detach()
    if tensor.dtype != copy.dtype or tensor.is_neg():
        return copy.copy_(tensor)
    _torch.assign(_torch.view(copy), _torch.view(tensor.expand(model.shape)))
    return copy


def _require_exact(converted: torch.Tensor, source: torch.Tensor) -> None:
    """It waits for the GPU if the conversion is to integers."""
    is_integral = not (converted.is_floating_point() or converted.is_complex())
    if converted.dtype != source.dtype and is_integral and real_view(source):
        wide = torch.float64 if source.is_floating_point() else torch.int64
        if not torch.equal(converted.to(wide), source.to(wide).expand(converted.shape)):
            raise CannotCopy(f"a value does not fit {converted.dtype}.", "pass another dtype")


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return carried(tensor).contiguous().view(-1).view(torch.uint8)


class Before(NamedTuple):
    """A tensor that the function gets, as it is when the function is called."""

    version: int
    history: tuple[Any, ...]
    geometry: Geometry


class TorchStage(Stage):
    def __init__(
        self,
        name: str,
        writes: Writes,
        buffers: tuple[torch.Tensor, torch.Tensor, torch.Tensor | None],
        pairs: list[tuple[torch.Tensor, torch.Tensor]],
        before: list[Before],
    ) -> None:
        """`buffers` are the original, the copy and its baseline."""
        self.name, self.writes, self.pairs, self._before = name, writes, pairs, before
        self._original, self._copy, self._baseline = buffers
        self.is_in_graph = False  # Dynamo has made it, and a later pass will see each write.
        self.writes_to_original = writes_so_far(self._original)
        self.has_own_storage = False  # No other argument is a view of the original's storage.

    @staticmethod
    def can_share(frame: Frame, values: Sequence[Any]) -> bool:
        """A tracer has to see each member as a view of the leader, which has all the gradient."""
        leader, *others = (values[each.position] for each, _ in frame.members)
        if not any(map(_is_followed, (leader, *others))):
            return True
        has_own_gradient = any(each is not leader and requires_grad(each) for each in others)
        has_own_tangent = any(may_differ_in_tangent(leader, each) for each in others)
        return frame.is_leader and not has_own_gradient and not has_own_tangent

    @classmethod
    def of(cls, frame: Frame, values: Sequence[Any]) -> "TorchStage":
        """Only an inference tensor's copy is one, since those have no version to show a write."""
        leader = values[frame.leader.position]
        if not torch.is_inference_mode_enabled() or _is_followed(leader) or leader.is_inference():
            return cls._made(frame, values)
        with torch.inference_mode(False):
            return cls._made(frame, values)

    @classmethod
    def _made(cls, frame: Frame, values: Sequence[Any]) -> "TorchStage":
        leader, model = values[frame.leader.position], frame.copy
        is_followed, original = _is_followed(leader), leader
        if not frame.is_leader:
            shift = (frame.view.address - frame.leader.view.address) // model.itemsize
            offset = leader.storage_offset() + shift
            original = leader.detach().as_strided(frame.view.shape, frame.view.strides, offset)
        if is_followed:
            copy = _copy_by_torch(original, model)
        else:
            copy = _copy_natively(original.detach(), model, frame.leader.align)
        _require_exact(copy, original)
        is_real = real_view(copy) is not None and not _torch.is_recording()
        baseline = cloned(copy) if is_real and frame.writes == Writes.CHANGES else None

        made: dict[int, torch.Tensor] = {}
        is_shared = len({id(values[each.position]) for each, _ in frame.members}) > 1
        for each, first in frame.members:
            given, part = values[each.position], copy
            if each.view.place != frame.view.place:
                part = copy.view(-1)[first : first + given.numel()].view(given.shape)
            if is_opaque(model.dtype) and part.dtype != given.dtype:
                part = part.view(given.dtype)
            # Each tensor gets an object of its own, and no gradient that it did not have.
            if is_shared and (
                not is_followed or (requires_grad(part) and not requires_grad(given))
            ):
                part = part.detach()
            is_linked = given.requires_grad and not is_followed
            made.setdefault(id(given), linked(given, part) if is_linked else part)
        givens = (values[each.position] for each, _ in frame.members)
        pairs = [(each, made[id(each)]) for each in givens]
        before = [Before(writes_so_far(x), history_of(x), Geometry.of(x)) for _, x in pairs]
        stage = cls(frame.leader.name, frame.writes, (original, copy, baseline), pairs, before)
        stage.bytes = math.prod(model.shape) * model.itemsize if is_real else 0
        return stage

    @classmethod
    def of_one(cls, name: str, tensor: torch.Tensor, model: View, align: int) -> "TorchStage":
        """For a tensor that is in no plan, and that may be written."""
        planned = Planned(0, name, _torch.view(tensor), model, align, Writes.CHANGES, True, False)
        return cls.of(alone(planned), [tensor])

    def _with_new_history(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """The pairs on which autograd has recorded work in place."""
        histories = zip(self.pairs, self._before, strict=True)
        return [pair for pair, before in histories if history_of(pair[1]) != before.history]

    def _is_changed_by_torch(self) -> bool:
        versions = zip(self.pairs, self._before, strict=True)
        return any(writes_so_far(new) != before.version for (_, new), before in versions)

    def _is_original_changed_by_torch(self) -> bool:
        return writes_so_far(self._original) != self.writes_to_original

    def is_whole_write(self) -> bool:
        """Only PyTorch's own copy carries a history or a tangent."""
        if self._baseline is None or self._with_new_history():
            return True
        return self._is_changed_by_torch() and has_tangent(self._copy)

    def is_written(self) -> bool:
        """As far as can be told with no look at the values."""
        if self.writes == Writes.ALL or self._is_changed_by_torch():
            return True
        return self._may_hide_writes() and not self._repeats()

    def _may_hide_writes(self) -> bool:
        """Whether a write could leave no trace. Tracers other than torch.compile do not show what
        a kernel writes, and a wrapper in inference mode has neither a baseline nor a version."""
        if self.writes != Writes.CHANGES or requires_grad(self._original):
            return False
        if self._baseline is not None or is_functional(self._copy):
            return False
        return has_uncounted_values(self._copy) or (_torch.is_recording() and not self.is_in_graph)

    def _repeats(self) -> bool:
        view = real_view(self._original)
        if self._original.shape != self._copy.shape:
            return True
        if view is not None:
            return _core.overlaps_itself(view)
        axes = zip(self._original.shape, self._original.stride(), strict=True)
        return any(stride == 0 and size > 1 for size, stride in axes)

    def write_back(self) -> None:
        geometries = zip(self.pairs, (each.geometry for each in self._before), strict=True)
        changed = [(given, new, old) for (given, new), old in geometries if not old.fits(new)]
        if not changed:
            self._write_values_back()
            return
        is_wrapped = any(old.view is None or has_tangent(new) for _, new, old in changed)
        if is_wrapped or self._with_new_history() or _torch.is_recording():
            raise CannotCopy(
                "the function changes its shape or strides in place, and autograd or a tracer "
                "cannot follow that from a copy.",
                "pass a contiguous tensor, or use a view such as unsqueeze() for unsqueeze_()",
            )
        _, new, old = changed[0]
        is_only_user = all(each is new for _, each in self.pairs)
        copy = old.restored(new) if is_only_user else self._copy
        if copy is not None and copy.untyped_storage().nbytes():
            self._copy = copy
            self._write_values_back()
        for given, new, old in changed:
            old.hand_back(given, new)

    def _write_values_back(self) -> None:
        # A function may also reach the original by another way, such as a global variable.
        if self.has_rival or (self.has_own_storage and self._is_original_changed_by_torch()):
            require_no_clash(self, self._written())
        if self._repeats():
            if self.is_written() or self._differs():
                raise CannotCopy(*WRITTEN_BROADCAST)
        elif recorded := self._with_new_history():
            if any(new is not self.pairs[0][1] for _, new in self.pairs):
                raise CannotCopy(
                    "the function changes it in place under autograd, and it shares memory with "
                    "another argument.",
                    "pass contiguous tensors",
                )
            recorded[0][0].copy_(recorded[0][1])
        elif self._baseline is not None and not self.is_whole_write():
            self._store_changes(self._baseline)
        elif self.is_written():
            # The order matters, since inference_mode(False) turns gradients on.
            with torch.inference_mode(self._original.is_inference()), torch.no_grad():
                _require_exact(self._copy.to(self._original.dtype), self._copy)
                with self._counting_as_the_copy_did():
                    carried(self._original).copy_(carried(self._copy))

    def _counting_as_the_copy_did(self) -> Any:
        """A graph shows some writes that have no version, such as batch_norm's to its statistics.
        If the write-back had one, autograd would reject the saved views of the original's base."""
        is_uncounted = (
            self.is_in_graph and not self._copy.is_inference() and not self._copy._version
        )
        if is_uncounted and not self._original.is_inference():
            return torch.autograd._unsafe_preserve_version_counter(self._original)
        return nullcontext()

    def _differs(self) -> bool:
        """It waits for the GPU, which a graph's capture cannot."""
        if self._baseline is None or _torch.is_capturing(device_number(self._copy.device)):
            return False
        return not torch.equal(_bits(self._copy.detach()), _bits(self._baseline))

    def _written(self) -> Written:
        """It compares values if there are any, and waits for the GPU to do so."""
        baseline, to_copy = self._baseline, self.is_written()
        to_original = self._is_original_changed_by_torch() or self._may_hide_writes()
        if baseline is None or _torch.is_capturing(device_number(self._copy.device)):
            return Written(to_copy, to_original)
        now = _copy_by_torch(self._original.detach(), _torch.view(baseline))
        here, there = (
            (_bits(each) != _bits(baseline)).view(-1, baseline.element_size()).any(1)
            for each in (self._copy.detach(), now)
        )
        changed = Written(*torch.stack([x.any() for x in (here, there, here & there)]).tolist())
        return changed._replace(
            copy=to_copy or changed.copy, original=to_original or changed.original
        )

    def _as_stored(self, tensor: torch.Tensor) -> torch.Tensor:
        """The values as the original's memory would hold them."""
        stored = tensor.detach().to(self._original.dtype)
        stored = stored.conj_physical() if self._original.is_conj() else stored
        stored = stored.neg() if self._original.is_neg() else stored
        return carried(stored).contiguous().view(stored.dtype)

    def _store_changes(self, baseline: torch.Tensor) -> None:
        copy, view = self._copy, _torch.view(self._original)
        if view.is_lazy or copy.dtype != self._original.dtype or copy.stride() != baseline.stride():
            copy, baseline = self._as_stored(copy), self._as_stored(baseline)
            _require_exact(copy, self._copy.detach())
            view = View(view.address, view.dtype, view.shape, view.strides, view.device)
        _torch.assign(view, _torch.view(copy), _torch.view(baseline))
        if self._is_changed_by_torch() and not self._original.is_inference():
            torch.autograd.graph.increment_version(self._original)


def mark_own_storages(stages: Sequence[Stage], values: Sequence[Any]) -> None:
    """Sets `has_own_storage`. `values` are the leaves of the call."""
    users = Counter(storage_of(each) for each in values if isinstance(each, torch.Tensor))
    for stage in stages:
        if isinstance(stage, TorchStage):
            stage.has_own_storage = users[storage_of(stage.pairs[0][0])] == len(stage.pairs)


class UsualStrides(Stage):
    """A view of a contiguous tensor, with the usual strides on its axes of size 1."""

    def __init__(self, name: str, tensor: torch.Tensor) -> None:
        self.name, self.writes = name, Writes.CHANGES
        with torch.enable_grad():
            view = tensor.as_strided(tensor.shape, _usual_strides(tensor.shape))
        self.pairs = [(tensor, view)]

    def write_back(self) -> None:
        """The view has the tensor's own memory."""
