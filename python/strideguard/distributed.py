"""Exact sums of tensors that are sharded over the ranks of torch.distributed.

Every rank gets the bits of one exact reduction over all the shards, however they are split. Each
makes one all-reduce of 1,088 bytes, on the device of its shard, and on a GPU does not wait for it.
"""

from functools import cache
from typing import Any

from . import _core
from ._arrays.libraries import dtype_name
from ._arrays.operands import operands

__all__ = ["dot", "sum"]


def dot(x: Any, y: Any, *, group: Any = None, dtype: Any = None) -> Any:
    """sum(x * y) over every rank's shards, which may be empty. A rank's gradients are its own."""
    return _function().apply(group, dtype, x, y)


def sum(x: Any, *, group: Any = None, dtype: Any = None) -> Any:
    """As dot(), for the sum of one tensor."""
    return _function().apply(group, dtype, x)


def _all_reduce(ctx: Any, group: Any, dtype: Any, *shards: Any) -> Any:
    import torch

    from ._arrays.torch_autograd import needed_for_gradients

    if not all(isinstance(shard, torch.Tensor) for shard in shards):
        raise TypeError("a shard is a tensor of PyTorch's")
    ctx.save_for_backward(*needed_for_gradients(shards))
    with operands(*shards) as given:
        library, sums = given.library, given.sums(None)
        result = _core.reducible(sums.dtype if dtype is None else dtype_name(dtype))
        state = library.empty([_core.STATE_WORDS], "int64", given.device).zero_()
        _core.accumulate(library.view(state), sums)
        torch.distributed.all_reduce(state, group=group)
        value = library.empty([], result, given.device)
        _core.round_into(library.view(value), library.view(state), given.stream)
    return value


def _backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    from ._arrays.torch_autograd import gradients

    return None, None, *gradients(ctx.saved_tensors, ctx.needs_input_grad[2:], gradient)


@cache
def _function() -> Any:
    """Made when it is first needed, since this module imports without PyTorch."""
    import torch

    steps = {"forward": staticmethod(_all_reduce), "backward": staticmethod(_backward)}
    return type("ShardedSum", (torch.autograd.Function,), steps)
