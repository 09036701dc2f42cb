"""The context of a guarded autograd.Function, which may hold copies until the backward pass."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .. import _core
from .._arrays.libraries import library_named
from .._arrays.libraries.torch import cloned
from .._errors import Error
from .._guard.containers import values_in
from .plan import Stage, Writes
from .torch_metadata import real_view

_torch = library_named("torch")


def _refuse_second_derivative(_: Any) -> NoReturn:
    raise Error(
        "a guarded autograd.Function has changed a copy of its input in place and saved it, so it "
        "cannot be differentiated twice. Pass it a contiguous tensor."
    )


def fix_context(context: Any, stages: Sequence[Stage]) -> None:
    """An autograd.Function has to mark its own inputs, and not their copies."""
    given = {id(new): old for stage in stages for old, new in stage.pairs}
    kept = {id(each) for each in values_in([vars(context), context.to_save])}
    for dirty in context.dirty_tensors or ():
        if id(dirty) in given and id(dirty) in kept:
            _state_of(context)
            context._strideguard_has_dirty_copy = True
        if id(dirty) in given and dirty.grad_fn is not None:  # For a backward pass with no guard.
            dirty.grad_fn.register_prehook(_refuse_second_derivative)
    for marks in ("dirty_tensors", "non_differentiable"):
        if marked := getattr(context, marks):
            setattr(context, marks, tuple(given.get(id(each), each) for each in marked))
    for stage in stages:
        for old, new in stage.pairs if stage.writes != Writes.NONE else ():
            if id(new) in kept and _is_state(old, new):
                _state_of(context)[new] = old


def _state_of(context: Any) -> Any:
    """The originals of the kept copies. A context that has this gets its backward pass made by
    with_state()."""
    return vars(context).setdefault("_strideguard_state", WeakIdKeyDictionary())


def _is_state(original: torch.Tensor, copy: torch.Tensor) -> bool:
    """Whether a backward pass may mean to update it, as it does an accumulator. A tensor that
    requires a gradient can only be its workspace."""
    view = real_view(original)
    if original.requires_grad or view is None or _torch.is_recording():
        return False
    is_alike = (original.dtype, original.shape) == (copy.dtype, copy.shape)
    return is_alike and not (view.is_lazy or _core.overlaps_itself(view))


def with_state(call: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
    """Makes the call of a backward pass, and writes back what it changes in the kept copies."""
    # A graph of this pass would take the saved copy for the input as it was before the change.
    if torch.is_grad_enabled() and hasattr(args[0], "_strideguard_has_dirty_copy"):
        _refuse_second_derivative(None)
    pairs = list(args[0]._strideguard_state.items())
    for copy, original in pairs:  # Another backward pass may have updated it since.
        _torch.assign(_torch.view(copy), _torch.view(original))
    baselines = [cloned(copy) for copy, _ in pairs]
    try:
        return call(args, kwargs)
    finally:
        for (copy, original), baseline in zip(pairs, baselines, strict=True):
            if copy.shape == baseline.shape and copy.stride() == baseline.stride():
                _torch.assign(*map(_torch.view, (original, copy, baseline)))
