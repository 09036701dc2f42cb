"""What a tensor has besides its values: its class, its attributes and its `.grad`.

A function such as an optimiser's step reads and sets them, so a copy has to have them too.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from .._arrays.libraries.torch import PLAIN_TYPES
from .._core import View, contiguous_strides
from .aliases import frames_to_copy
from .plan import Plan, Planned, Stage, Writes
from .torch_metadata import real_view


def _grad_of(tensor: torch.Tensor) -> torch.Tensor | None:
    if tensor.is_leaf or tensor.retains_grad:
        return tensor.grad
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns that a tensor which is no leaf has none.
        return tensor.grad


def _passes_grad_on(tensor: torch.Tensor) -> bool:
    """Whether it is a view whose gradient goes to its base. If such a view was made with gradients
    off, PyTorch raises when it is asked for `.grad` after a write."""
    return tensor._base is not None and tensor._base.requires_grad and not tensor.retains_grad


def _plan_for_grad(owner: Planned, grad: torch.Tensor, position: int) -> Planned | None:
    """A kernel may walk a tensor and its gradient in step, so both get the same layout."""
    view, like = real_view(grad), owner.copy
    is_converted = like and (like.dtype, like.shape) != (owner.view.dtype, owner.view.shape)
    if view is None or is_converted:
        return None
    is_contiguous = like is None or like.is_contiguous
    strides = contiguous_strides(view.shape) if like is None or is_contiguous else like.strides
    model = View(0, view.dtype, view.shape, strides, view.device)
    copy = model if view.needs_copy or not is_contiguous else None
    name = f"{owner.name}.grad"
    return Planned(position, name, view, copy, 16, Writes.CHANGES, is_contiguous, False)


def with_gradients(plan: Plan, leaves: Sequence[Any]) -> tuple[Plan, list[Any]]:
    """The call with one more leaf for the `.grad` of each tensor that gets a copy. A gradient then
    follows the rules for arguments, such as those for one that overlaps another."""
    tensors, values = list(plan.tensors), list(leaves)
    plain = (each for each in tensors if type(leaves[each.position]) in PLAIN_TYPES)
    waiting = {x.position: g for x in plain if (g := _grad_of(leaves[x.position])) is not None}
    # A new leaf may draw more arguments into a shared copy, and those have gradients too.
    while waiting:
        copied = [each for frame in frames_to_copy(tensors) for each, _ in frame.members]
        if not (owners := [each for each in copied if each.position in waiting]):
            break
        seen = {id(values[each.position]) for each in copied}
        for owner in owners:
            grad = waiting.pop(owner.position)
            if id(grad) not in seen and (planned := _plan_for_grad(owner, grad, len(values))):
                seen.add(id(grad))
                tensors.append(planned)
                values.append(grad)
    return plan._replace(tensors=tensors), values


class _Loan:
    """A tensor and its copy, with their gradients as they are when the function is called."""

    def __init__(self, name: str, original: torch.Tensor, copy: torch.Tensor) -> None:
        self.name, self.original, self.copy = name, original, copy
        self._grad, self._grad_of_copy = _grad_of(original), _grad_of(copy)
        self._has_accumulated, self._hook = False, None
        if self._grad is not None and original.is_leaf and original.requires_grad:
            self._hook = original.register_post_accumulate_grad_hook(self._note_accumulation)

    def _note_accumulation(self, _: torch.Tensor) -> None:
        self._has_accumulated = True

    def is_stale(self) -> bool:
        """Whether the original's gradient has changed in a way that the copy has not seen."""
        if _passes_grad_on(self.original):
            return False
        now = _grad_of(self.original)
        return (self._has_accumulated or now is not self._grad) and _grad_of(self.copy) is not now

    def end(self, originals: dict[int, Any]) -> None:
        if self._hook is not None:
            self._hook.remove()
        if (after := _grad_of(self.copy)) is not self._grad_of_copy:
            self.original.grad = originals.get(id(after), after)
        self.copy.grad = None  # A copy that is saved for the backward pass need not hold it.


class Attributes:
    """Lends them to the copies of one call. A tensor that is passed twice has one loan."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._lent: list[_Loan] = []
        pairs = {id(given): (x.name, given, new) for x in stages for given, new in x.pairs}
        copies = {key: new for key, (_, _, new) in pairs.items()}
        for name, given, new in pairs.values():
            if type(given) in PLAIN_TYPES and type(new) in PLAIN_TYPES:
                self._lend(name, given, new, copies)

    def _lend(self, name: str, given: Any, new: Any, copies: dict[int, Any]) -> None:
        new.__class__, new.__dict__ = type(given), vars(given)
        grad = _grad_of(given)
        if grad is not None and (new.dtype, new.shape) == (given.dtype, given.shape):
            new.grad = copies.get(id(grad), grad)
        self._lent.append(_Loan(name, given, new))

    def hand_back(self, stages: Sequence[Stage]) -> list[str]:
        """Returns the names of the tensors whose copies have had a stale gradient."""
        originals = {id(new): given for stage in stages for given, new in stage.pairs}
        stale = [each.name for each in self._lent if each.is_stale()]
        for each in self._lent:
            each.end(originals)
        return stale


def hand_back_new_grad(given: torch.Tensor, copy: torch.Tensor) -> bool:
    """For a copy of a tensor that had no gradient. Returns whether the copy's has been stale."""
    is_stale = not _passes_grad_on(given) and _grad_of(given) is not None
    if (grad := _grad_of(copy)) is not None:
        given.grad = grad
    return is_stale
