"""The context of a guarded autograd.Function under torch.compile.

A backward pass may write to an input that the forward pass has kept, such as an accumulator. If
that is a copy, contexts.py writes it back. A graph cannot, so it refuses such a backward pass.
"""

from typing import Any

import torch
from torch.autograd.function import FunctionCtx

from .._guard.source import Args, Kwargs
from .._watch.importing import only_inlined
from .torch_writes import writes_so_far

_COPIES = "_strideguard_copies"  # The attribute of a context that has the copies it may have kept.
_COUNT = "_strideguard_writes"  # That of a copy which has its writes before the backward pass.


@only_inlined
def note_copies(args: Args, result: Any, copied: list[tuple[Any, Any]]) -> None:
    """A tensor that requires a gradient is left out, since it can only be a workspace."""
    for each in (*args[:1], result):
        if isinstance(each, FunctionCtx):
            copies = [new for old, new in copied if not old.requires_grad]
            setattr(each, _COPIES, getattr(each, _COPIES, []) + copies)


@only_inlined
def call_backward(site: str, function: Any, args: Args, kwargs: Kwargs) -> Any:
    copies = getattr(args[0], _COPIES, []) if args and isinstance(args[0], FunctionCtx) else []
    if not copies:
        return function(*args, **kwargs)
    _before_backward(copies)
    result = function(*args, **kwargs)
    _after_backward(site, copies)
    return result


@torch.compiler.allow_in_graph
def _before_backward(copies: list[torch.Tensor]) -> None:
    _count_writes(copies)


@torch.compiler.disable
def _count_writes(copies: list[torch.Tensor]) -> None:
    for each in copies:
        setattr(each, _COUNT, writes_so_far(each))


@torch.compiler.allow_in_graph
def _after_backward(site: str, copies: list[torch.Tensor]) -> None:
    _refuse_written(site, copies)


@torch.compiler.disable
def _refuse_written(site: str, copies: list[torch.Tensor]) -> None:
    reason = (
        "the backward pass writes to the copy of an input that the forward pass has kept, and a "
        "compiled graph cannot write that back."
    )
    for each in {id(each): each for each in copies}.values():
        if vars(each).pop(_COUNT) != writes_so_far(each):
            fix = "pass a contiguous tensor for that input"
            torch.ops.strideguard.refuse_call([each.detach()], site, "ctx", reason, fix)


torch.fx.node.has_side_effect(_before_backward)
torch.fx.node.has_side_effect(_after_backward)
