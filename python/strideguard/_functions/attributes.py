"""What a tensor has besides its values: its class, its attributes and its `.grad`.

A function such as an optimiser's step reads and sets them, so a copy has to have them too.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from .._arrays.libraries.torch import PLAIN_TYPES
from .._core import View, contiguous_strides
from .plan import Stage
from .torch_metadata import real_view
from .torch_stage import TorchStage


def _grad_of(tensor: torch.Tensor) -> torch.Tensor | None:
    if tensor.is_leaf or tensor.retains_grad:
        return tensor.grad
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns that a tensor which is no leaf has none.
        return tensor.grad


def _stage_for_grad(name: str, grad: torch.Tensor, copy: torch.Tensor) -> Stage | None:
    """A kernel may walk a tensor and its gradient in step, so both get the same layout."""
    view = real_view(grad)
    if view is None or (not view.needs_copy and copy.is_contiguous()):
        return None
    strides = contiguous_strides(view.shape) if copy.is_contiguous() else copy.stride()
    model = View(0, view.dtype, view.shape, strides, view.device)
    return TorchStage.of_one(f"{name}.grad", grad, model, 16)


class Attributes:
    """Lends them to the copies of one call. `stages` has the copies of the gradients."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages: list[Stage] = []
        self._lent: list[tuple[torch.Tensor, torch.Tensor, Any]] = []
        copies = {id(given): new for stage in stages for given, new in stage.pairs}
        for stage in stages:
            for given, new in stage.pairs:
                if type(given) in PLAIN_TYPES and type(new) in PLAIN_TYPES:
                    self._lend(stage.name, given, new, copies)

    def _lend(self, name: str, given: Any, new: Any, copies: dict[int, Any]) -> None:
        new.__class__, new.__dict__ = type(given), vars(given)
        grad = _grad_of(given)
        if grad is not None and (new.dtype, new.shape) == (given.dtype, given.shape):
            if id(grad) not in copies and (stage := _stage_for_grad(name, grad, new)):
                self.stages.append(stage)
                copies[id(grad)] = stage.pairs[0][1]
            new.grad = copies.get(id(grad), grad)
        self._lent.append((given, new, _grad_of(new)))

    def hand_back(self, stages: Sequence[Stage]) -> None:
        originals = {id(new): given for stage in stages for given, new in stage.pairs}
        for given, new, before in self._lent:
            after = _grad_of(new)
            if after is not before:
                given.grad = originals.get(id(after), after)
        for _, new, _ in self._lent:
            new.grad = None  # A copy that is saved for the backward pass need not hold it.


def hand_back_new_grad(given: torch.Tensor, copy: torch.Tensor) -> None:
    """For a copy of a tensor that had no gradient."""
    if (grad := _grad_of(copy)) is not None:
        given.grad = grad
