"""Views for tensors that have no memory to read, such as those that a compiler traces."""

import itertools
from functools import lru_cache
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensor

from .._arrays.libraries import library_named
from .._arrays.libraries.torch import device_number, dtype_of
from .._core import Other, View
from .._errors import InvalidArgument

_torch = library_named("torch")
_functorch = torch._C._functorch
_numbers = itertools.count()


def hint(number: Any) -> Any:
    """The value that a symbol has in the call that is being traced. It adds no guard."""
    if not isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
        return number
    return 2 if number.node.hint is None else number.node.hint


@lru_cache(4096)
def _made_up_address(_storage: int) -> int:
    return (next(_numbers) % (1 << 16) + 1) << 44


def levels_of(tensor: torch.Tensor) -> list[torch.Tensor]:
    """The tensor and those that torch.func has wrapped in it, down to a functional one if any."""
    tensor = tensor.elem if isinstance(tensor, FunctionalTensor) else tensor
    if torch._is_functional_tensor(tensor) or not _functorch.is_functorch_wrapped_tensor(tensor):
        return [tensor]
    return [tensor, *levels_of(_functorch.get_unwrapped(tensor))]


def storage_of(tensor: torch.Tensor) -> int:
    """A number that is the same for all views of one storage."""
    tensor = levels_of(tensor)[-1]
    base = tensor if tensor._base is None else tensor._base
    try:
        return int(base.untyped_storage()._cdata)
    except (NotImplementedError, RuntimeError):
        return id(base)


def real_view(tensor: torch.Tensor) -> View | None:
    try:
        return _torch.view(tensor)
    except InvalidArgument:
        return None


def describe(tensor: torch.Tensor) -> View | Other:
    """A sparse, nested or quantized tensor has no strides to mend, and passes as it is."""
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return Other.PLAIN
    if (view := real_view(tensor)) is not None:
        return view
    tensor.is_contiguous()  # A compiler then guards its graph on the answer.
    offset = hint(tensor.storage_offset()) * tensor.element_size()
    return View(
        _made_up_address(storage_of(tensor)) + offset,
        dtype_of(tensor),
        [hint(each) for each in tensor.shape],
        [hint(each) for each in tensor.stride()],
        device_number(tensor.device),
        conj=tensor.is_conj(),
        neg=tensor.is_neg(),
    )
