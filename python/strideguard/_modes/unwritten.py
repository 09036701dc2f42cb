"""Finds the outputs that launches leave partly unwritten.

New memory is poisoned, and an output that still has poison after a launch is *open*: a later launch
or operator may yet fill it. It is judged when the outermost call into the kernel's package returns
it. One that was made outside any such call is judged when the program drops it, or when the test or
the program ends. A call's own workspace is never judged, unless its result has a NaN.
"""

from typing import Any, NamedTuple

import torch

from .._arrays.libraries import library_named
from .._guard.containers import leaves, values_in
from .._trials.tensors import has_memory
from . import dumps, findings, memory, nonfinite
from .findings import Place
from .launch import Launch

_torch = library_named("torch")

_WORKSPACE = (
    " It is a workspace, and is named because the call's result has a NaN. If the NaN is there "
    "without --verify too, it may have another cause."
)


class _Open(NamedTuple):
    launch: Launch  # The last that may have written it.
    name: str
    tensor: torch.Tensor
    storage: Any
    dumped: dict[str, str]


_open: dict[int, _Open] = {}  # By the address of the storage.


def _report(
    launch: Launch, name: str, tensor: torch.Tensor, dumped: dict[str, str], caveat: str = ""
) -> bool:
    is_unwritten = memory.is_poison(tensor)
    if not is_unwritten.any():
        return False
    count, first = memory.where(is_unwritten)
    message = (
        f"wrong: the launch has left {count:,} of {tensor.numel():,} elements unwritten, and "
        f"nothing else has written them. The first is {first}.{caveat}"
    )
    message += f" The launch is dumped in {dumped['dump']}." if dumped else ""
    place = Place(launch.kernel, launch.row, launch.line)
    findings.report(place, name, "unwritten", str(_torch.view(tensor)), message, **dumped)
    return True


def after_launch(launch: Launch) -> list[int]:
    """Returns the storages that it has left open. A scatter is meant to be partial."""
    opened = []
    for operand in launch.operands:
        start = (operand.view.storage or (0, 0))[0]
        storage, tensor = memory.poisoned.get(start), memory.values_of(operand.view)
        if storage is None or tensor is None or not operand.is_written or operand.is_gathered:
            continue
        is_unwritten = memory.is_poison(tensor)
        if is_unwritten.any() and (launch.is_seen_whole or not is_unwritten.all()):
            earlier = _open.get(start)
            dumped = earlier.dumped if earlier else dumps.save_for_later(launch, operand.name)
            _open[start] = _Open(launch, operand.name, tensor, storage, dumped)
            opened.append(start)
    return opened


def _judge(start: int) -> None:
    if (each := _open.pop(start, None)) is not None:
        _report(each.launch, each.name, each.tensor, each.dumped)


def settle(*, only_dropped: bool) -> None:
    for start, each in list(_open.items()):
        if not only_dropped or torch._C._storage_Use_Count(each.storage._cdata) == 1:
            _judge(start)


def _storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def after_call(
    arguments: Any, result: Any, opened: list[int], last: Launch, *, had_finite_inputs: bool
) -> None:
    """`opened` has what the call's launches have left open. What the caller has passed stays so."""
    passed = {_storage_of(each) for each in values_in(arguments) if has_memory(each)}
    own = {start: _open.pop(start) for start in opened if start in _open and start not in passed}
    results = [(name, each) for name, each in leaves("the result", result) if has_memory(each)]
    is_reported = False
    for name, tensor in results:
        start = _storage_of(tensor)
        if (each := own.get(start)) is not None:
            is_reported |= _report(each.launch, each.name, tensor, each.dumped)
        elif start not in passed and start in memory.poisoned and not last.is_seen_whole:
            is_reported |= _report(last, name, tensor, {})
    returned = {_storage_of(each) for _, each in results}
    if had_finite_inputs and not is_reported and not nonfinite.are_finite(result):
        for start, each in own.items():
            if start not in returned:
                _report(each.launch, each.name, each.tensor, each.dumped, _WORKSPACE)
