"""Turns the modes on once the program has imported PyTorch, and ends them."""

import functools
import sys
from types import ModuleType

from .. import _core
from .._watch import state
from .._watch.importing import after_import
from . import owners

_started: set[str] = set()


def _once(step: str, is_wanted: bool) -> bool:
    is_due = is_wanted and step not in _started
    _started.update([step] * is_due)
    return is_due


def _with_torch(_: ModuleType) -> None:
    from .._trials import allocations
    from . import boundaries, memory, observer, pytorch

    modes = state.modes
    if _once("observer", True):
        _core.set_observer(observer.Observer())
    if _once("poison", modes.verifies):
        allocations.start_filling(memory.poison)
    if _once("boundaries", not modes.is_worker):
        boundaries.start()
    if _once("pytorch", modes.provokes_torch):
        pytorch.start()


@functools.cache
def _follow_kernels() -> None:
    after_import("triton", lambda module: owners.follow_triton(module.JITFunction))
    after_import(
        "triton.runtime.interpreter",
        lambda module: owners.follow_triton(module.InterpretedFunction),
    )


def start() -> None:
    _follow_kernels()
    after_import("torch", _with_torch)


def settle() -> None:
    """Judges what has waited for the end of a test or of the program."""
    if "poison" in _started and not _core.find_device_fault():
        from . import unwritten

        unwritten.settle(only_dropped=False)


def finish() -> None:
    settle()
    if "boundaries" in _started:
        from . import boundaries

        if boundaries.is_displaced():
            reason = "a profiler has taken the place of the hook that sees calls"
            state.write_event("untried", name="the rest of the program", reason=reason)
    elif (
        state.modes.are_on and not state.modes.is_worker and {"cupy", "numba"} & sys.modules.keys()
    ):
        reason = "these modes need PyTorch, and the program has not imported it"
        state.write_event("untried", name="the program", reason=reason)
