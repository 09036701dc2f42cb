"""The values that a launch's views hold, and the poison that marks memory as never written."""

import math
import weakref
from typing import Any

import torch

from .. import _core
from .._arrays.libraries import library_named
from .._arrays.libraries.torch import tensor_of, torch_device
from .._core import HOST, View
from .._trials.allocations import has_host_kernels

# A float's poison is a NaN that no arithmetic makes. An integer's is far from any count or index.
_POISONS = {
    torch.float16: (torch.int16, 0x7EA5),
    torch.bfloat16: (torch.int16, 0x7FE5),
    torch.float32: (torch.int32, 0x7FE5A5A5),
    torch.float64: (torch.int64, 0x7FFDA5A5A5A5A5A5),
    torch.int32: (torch.int32, -0x5A5A5A5B),
    torch.int64: (torch.int64, -0x5A5A5A5A5A5A5A5B),
}
_DTYPES = {str(each).removeprefix("torch.") for each in _POISONS}

# The storages that were poisoned, by address.
poisoned: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def wait_for(device: int) -> None:
    """For all its streams."""
    if device != HOST:
        torch.cuda.synchronize(torch_device(device))


def poison(tensor: torch.Tensor) -> None:
    if (
        tensor.dtype not in _POISONS
        or _core.is_in_trial()
        or not (tensor.is_cuda or has_host_kernels())
    ):
        return
    word, pattern = _POISONS[tensor.dtype]
    storage = tensor.untyped_storage()
    tensor.data.as_strided([storage.nbytes() // word.itemsize], [1], 0).view(word).fill_(pattern)
    poisoned[storage.data_ptr()] = storage
    if tensor.is_cuda:  # The program may go on to write it on another stream.
        torch.cuda.current_stream(tensor.device).synchronize()


def values_of(view: View) -> torch.Tensor | None:
    """A tensor over a view's memory, if it has elements of a dtype that is looked at."""
    is_readable = view.dtype in _DTYPES and math.prod(view.shape) > 0 and view.address != 0
    if not is_readable or not view.is_in_bounds or min(view.strides, default=0) < 0:
        return None
    return tensor_of(View(view.address, view.dtype, view.shape, view.strides, view.device))


def is_poison(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype not in _POISONS:
        return torch.zeros_like(tensor, dtype=torch.bool)
    word, pattern = _POISONS[tensor.dtype]
    return tensor.detach().resolve_neg().view(word) == pattern


def where(mask: torch.Tensor) -> tuple[int, list[int]]:
    """How many elements are set, and the index of the first."""
    rest = int(mask.flatten().view(torch.uint8).argmax())
    index: list[int] = []
    for size in reversed(mask.shape):
        rest, own = divmod(rest, size)
        index.insert(0, own)
    return int(mask.count_nonzero()), index


def bytes_of(view: View) -> bytes:
    """For a view of bytes."""
    wait_for(view.device)
    return library_named("torch").to_host(view)
