"""Finds the launches that turn finite inputs into NaN or infinity."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .. import _core
from .._arrays.libraries import library_named
from .._guard.containers import leaves, values_in
from .._trials.tensors import has_memory
from .._watch import state
from . import dumps, findings, memory, owners
from .findings import Place
from .launch import Launch, Operand

_torch = library_named("torch")

# The kernels that have been named for an infinity. From then on, a -inf may be theirs and no mask.
_named_infinities: set[str] = set()


class _Before(NamedTuple):
    operand: Operand
    tensor: torch.Tensor
    may_change: bool  # The launch may write it, be that through another argument.
    # What it held, if it may change, and if that was not all finite or is to be dumped.
    saved: torch.Tensor | None


def is_finite(tensor: torch.Tensor) -> bool:
    if not tensor.is_floating_point() or tensor.element_size() < 2 or tensor.numel() == 0:
        return True
    return all(math.isfinite(each) for each in torch.stack(tensor.aminmax()).tolist())


def _new_faults(each: _Before, kernel: str) -> torch.Tensor:
    """An infinity that the kernel's own source spells out is a mask's, and is meant."""
    tensor = each.tensor
    faults = tensor.isnan() if kernel in owners.spelling_infinity else ~tensor.isfinite()
    faults &= ~memory.is_poison(tensor)
    if each.saved is not None:
        faults &= each.saved.isfinite() | memory.is_poison(each.saved) | (not each.operand.is_read)
        word = {2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()]
        faults &= tensor.view(word) != each.saved.view(word)
    return faults


def _nonfinite_input(each: _Before) -> torch.Tensor | None:
    """What the launch was given to read, unless that was all finite."""
    if not each.operand.is_read or (each.may_change and each.saved is None):
        return None
    held = each.tensor if each.saved is None else each.saved
    return None if is_finite(held) else held


def _was_finite(each: _Before, *, may_be_masked: bool) -> bool:
    """With no code to read, memory that was never written and now is counts as an output."""
    if (held := _nonfinite_input(each)) is None:
        return True
    is_output = memory.is_poison(held) & ~memory.is_poison(each.tensor)
    return bool((held.isfinite() | is_output | (held.isneginf() & may_be_masked)).all())


def _has_mask(each: _Before) -> bool:
    held = _nonfinite_input(each)
    return held is not None and bool(held.isneginf().any())


def _message(tensor: torch.Tensor, faults: torch.Tensor) -> str:
    count, first = memory.where(faults)
    value = tensor[tuple(first)].item()
    return (
        f"wrong: the launch has turned finite inputs into NaN or infinity, in {count:,} of "
        f"{tensor.numel():,} elements. The first is {first}, which is {value}."
    )


def _report(
    launch: Launch, name: str, tensor: torch.Tensor, faults: torch.Tensor, saved: Any
) -> None:
    place, message = Place(launch.kernel, launch.row, launch.line), _message(tensor, faults)
    dumped = dumps.save(launch, saved) if findings.is_new(place, name, "values") else {}
    message += f" The launch is dumped in {dumped['dump']}." if dumped else ""
    findings.report(place, name, "values", str(_torch.view(tensor)), message, **dumped)


def watch(launch: Launch) -> Callable[[], bool]:
    """Looks at the tensors before the launch. What it returns looks at them after it, and says
    whether it has found something."""
    before, outputs = [], [each.view for each in launch.operands if each.is_written]
    for operand in launch.operands:
        tensor = memory.values_of(operand.view)
        if tensor is not None and tensor.is_floating_point():
            may_change = operand.is_written or any(_core.overlaps(operand.view, x) for x in outputs)
            is_saved = may_change and (state.modes.dumps or not is_finite(tensor))
            before.append(
                _Before(operand, tensor, may_change, tensor.clone() if is_saved else None)
            )

    def after() -> bool:
        written = (
            each for each in before if each.operand.is_written and not is_finite(each.tensor)
        )
        for each in written if launch.has_finite_scalars else ():
            faults = _new_faults(each, launch.kernel)
            # The -inf of a mask explains an infinity, and does not explain a NaN.
            is_masked = not _named_infinities and any(map(_has_mask, before))
            faults &= each.tensor.isnan() | (not is_masked)
            if faults.any() and all(_was_finite(x, may_be_masked=is_masked) for x in before):
                if each.tensor[faults].isinf().any():
                    _named_infinities.add(launch.kernel)
                saved = {
                    x.operand.name: x.saved
                    for x in before
                    if x.saved is not None and x.operand.is_read
                }
                _report(launch, each.operand.name, each.tensor, faults, saved)
                return True
        return False

    return after


def are_finite(value: Any) -> bool:
    numbers = (each for each in values_in(value) if isinstance(each, float))
    tensors = filter(has_memory, values_in(value))
    return all(map(math.isfinite, numbers)) and all(map(is_finite, tensors))


def are_finite_or_new(value: Any) -> bool:
    """An output that the caller has made, and never written, is no input."""
    tensors = (each for each in values_in(value) if has_memory(each) and not is_finite(each))
    numbers = [each for each in values_in(value) if isinstance(each, float)]
    return are_finite(numbers) and all(bool(memory.is_poison(each).all()) for each in tensors)


def check_results(launch: Launch, result: Any) -> None:
    """For a call on finite inputs, whose last launch had a pointer of no known tensor."""
    for name, tensor in leaves("the result", result):
        if has_memory(tensor) and not is_finite(tensor):
            faults = ~tensor.isfinite() & ~memory.is_poison(tensor)
            if faults.any():
                return _report(launch, name, tensor.detach(), faults, {})
