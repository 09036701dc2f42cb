"""What PyTorch knows of the writes to a tensor, where there are no values to compare."""

from typing import Any

import torch
from torch.autograd import forward_ad

from .._arrays.libraries.torch import is_traced
from .torch_metadata import levels_of

_functorch = torch._C._functorch


def is_functional(tensor: torch.Tensor) -> bool:
    """Whether it is being functionalized, which shows every write, even a Triton kernel's."""
    return bool(torch._is_functional_tensor(levels_of(tensor)[-1]))


def writes_so_far(tensor: torch.Tensor) -> int:
    """A number that grows when PyTorch knows of a write to the tensor or to a view of its base."""
    levels = levels_of(tensor)
    if is_functional(levels[-1]):
        return int(torch._functionalize_mutation_counter(levels[-1]))
    return sum(each._version for each in levels if not each.is_inference())


def has_uncounted_values(tensor: torch.Tensor) -> bool:
    """Whether it has values, and no version in which a write to them could show."""
    inner = levels_of(tensor)[-1]
    return inner.is_inference() and not (inner.is_meta or is_traced(inner))


def _autograd_levels(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Those at which autograd may be at work. It does not see the wrappers of vmap and
    functionalize, but the tensors in them."""
    if not _functorch.is_functorch_wrapped_tensor(tensor):
        return [tensor]
    if torch._is_functional_tensor(tensor):
        torch._sync(tensor)  # This applies the writes to its views.
    inner = _autograd_levels(_functorch.get_unwrapped(tensor))
    return [tensor, *inner] if _functorch.is_gradtrackingtensor(tensor) else inner


def history_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    """Its `grad_fn` at each level. They change when autograd records work in place."""
    return tuple(each.grad_fn for each in _autograd_levels(tensor))


def requires_grad(tensor: torch.Tensor) -> bool:
    return any(each.requires_grad for each in _autograd_levels(tensor))


def may_differ_in_tangent(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether forward-mode AD is on, and does not know two aliases as views of one tensor."""
    if forward_ad._current_level < 0:
        return False
    ours, theirs = (
        [x if x._base is None else x._base for x in _autograd_levels(y)] for y in (a, b)
    )
    return [*map(id, ours)] != [*map(id, theirs)]


def has_tangent(tensor: torch.Tensor) -> bool:
    """Only a tensor that torch.func has not wrapped can be asked."""
    is_wrapped = _functorch.is_functorch_wrapped_tensor(tensor)
    return not is_wrapped and forward_ad.unpack_dual(tensor).tangent is not None
