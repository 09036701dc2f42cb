"""The contiguous copies that one call of an extension's function gets, and their write-back."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from ... import _core
from ..._arrays.libraries import library_named
from ..._arrays.libraries.torch import PLAIN_TYPES
from ..._core import HOST
from ..._guard.call import tuple_like

_torch = library_named("torch")


def leaves_of(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(member)
    else:
        yield value


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [each for each in leaves_of(value) if type(each) in PLAIN_TYPES]


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """The value with its leaves changed. It is the very same object if none of them is."""
    if not isinstance(value, list | tuple | dict):
        return change(value)
    old = list(value.values() if isinstance(value, dict) else value)
    new = [mapped(member, change) for member in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return value
    if isinstance(value, dict):
        return dict(zip(value, new, strict=True))
    return new if isinstance(value, list) else tuple_like(value, new)


def place_of(view: _core.View) -> tuple[Any, ...]:
    return view.address, view.dtype, view.shape, view.strides


def overlaps_itself(tensor: torch.Tensor) -> bool:
    return _core.overlaps_itself(_torch.view(tensor))


def _count_of_owners(tensor: torch.Tensor) -> int:
    return int(tensor._use_count() + torch._C._storage_Use_Count(tensor.untyped_storage()._cdata))


class Stage:
    def __init__(self, original: torch.Tensor) -> None:
        self.original = original
        self.copy = original.clone(memory_format=torch.contiguous_format)
        self.bytes = int(original.numel() * original.element_size())
        self._baseline, self._history = self.copy.data.clone(), self.copy.grad_fn
        self._owners = _count_of_owners(self.copy)

    def is_written_broadcast(self) -> bool:
        """It waits for the GPU."""
        pair = (each.data.flatten().view(torch.uint8) for each in (self.copy, self._baseline))
        return overlaps_itself(self.original) and not torch.equal(*pair)

    def is_kept(self, results: list[torch.Tensor]) -> bool:
        """Whether the function has returned a view of the copy, or holds on to it. Autograd may."""
        if not any(each.requires_grad for each in results):
            return _count_of_owners(self.copy) > self._owners
        memory = self.copy.untyped_storage()._cdata
        others = (
            each for each in results if each is not self.copy and each.layout == torch.strided
        )
        return any(each.untyped_storage()._cdata == memory for each in others)

    def write_back(self) -> None:
        """It stores only what has changed, so a tensor that was only read is left alone."""
        if overlaps_itself(self.original):
            return
        if self.copy.shape != self.original.shape:  # The function has resized it.
            self.original.resize_(self.copy.shape).data.copy_(self.copy.data)
        elif self.copy.grad_fn is not self._history:  # Autograd knows of work in place.
            self.original.copy_(self.copy)
        else:
            self._store_changes()

    def _store_changes(self) -> None:
        views = [_torch.view(each) for each in (self.original, self.copy, self._baseline)]
        device = views[0].device
        with _torch.on(device):
            if device == HOST or _core.has_gpu():
                _core.copy_changes(views[0], views[1], views[2], _torch.stream(device))
            else:
                _torch.copy_changes(*views)
