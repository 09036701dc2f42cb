"""A copy whose shape, strides or memory the function has changed in place.

`unsqueeze_`, `t_`, `resize_` and an assignment to `data` do that. The values are then written back
as they lay at first, and the caller's tensor gets the new geometry afterwards.
"""

from typing import NamedTuple

import torch

from .._core import View
from .torch_metadata import real_view


class Geometry(NamedTuple):
    """A copy's shape and memory when the function is called."""

    shape: torch.Size
    dtype: torch.dtype
    view: View | None  # A tensor that is wrapped or traced has none.

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Geometry":
        return cls(tensor.shape, tensor.dtype, real_view(tensor))

    def fits(self, tensor: torch.Tensor) -> bool:
        if tensor.shape != self.shape:
            return False
        if self.view is None:
            return True
        return (now := real_view(tensor)) is not None and now.place == self.view.place

    def restored(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """The tensor with this geometry, or None if its storage no longer has that memory."""
        if (view := self.view) is None:
            return None
        storage = tensor.untyped_storage()
        first = view.address - storage.data_ptr()
        reach = sum((size - 1) * step for size, step in zip(view.shape, view.strides, strict=True))
        if first < 0 or first + (reach + 1) * view.itemsize > storage.nbytes():
            return None
        # A detached tensor shares the version, which tells whether PyTorch has written to it.
        restored = tensor.detach()
        restored.data = tensor.new_empty(0, dtype=self.dtype).set_(
            storage, first // view.itemsize, view.shape, view.strides
        )
        return restored

    def hand_back(self, original: torch.Tensor, copy: torch.Tensor) -> None:
        """Gives the original the copy's new geometry, in its own memory if that can be done."""
        twin = self._same_view_of(original.detach(), copy.detach())
        original.data = copy.data if twin is None else twin

    def _same_view_of(self, original: torch.Tensor, copy: torch.Tensor) -> torch.Tensor | None:
        """There may be one if the copy has only been reshaped and permuted."""
        before, now = self.view, real_view(copy)
        if before is None or now is None or now.address != before.address:
            return None
        order = sorted(range(copy.ndim), key=lambda axis: -copy.stride(axis))
        reshaped = copy.permute(order)
        is_alike = (original.dtype, original.numel()) == (copy.dtype, copy.numel())
        if not (is_alike and before.is_contiguous and reshaped.is_contiguous()):
            return None
        try:
            return original.view(reshaped.shape).permute([*map(order.index, range(copy.ndim))])
        except RuntimeError:  # No strides give the original that shape.
            return None
