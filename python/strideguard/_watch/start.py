"""Starts to watch every kernel of this process, and ends with the report."""

import atexit
import functools
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import _core, _startup
from .._errors import Error, InvalidArgument
from .._guard import policy as blocks
from .._modes import start as _modes
from .._sources.extensions import libraries
from . import children, files, journal, state, text, waivers
from .importing import after_import

POLICIES = ("refuse", "copy", "warn")
POLICY_HELP = (
    "what to do about a wrong or suspect launch (default: STRIDEGUARD_POLICY, or only report)"
)
WAIVE_HELP = "let one argument's findings through; both names may be globs, and it may be repeated"
REPORT_HELP = "also write the report there: as SARIF if the name ends in .sarif, and else as JSON"
VERIFY_HELP = "read indices and values, and repeat strided calls; this waits for the GPU"
PROVOKE_HELP = "call each function that launches kernels again, with its tensors in other layouts"
PROVOKE_TORCH_HELP = "provoke PyTorch's own functions too"
DUMP_HELP = "verify, and save each launch that makes a NaN or leaves an output unwritten there"

# A module of the program's, and the module and function of ours that is then called with it.
_PATCHES = (
    ("triton", "triton.everywhere", "patch_compiled"),
    ("triton.runtime.interpreter", "triton.everywhere", "patch_interpreted"),
    ("torch._inductor.runtime.triton_heuristics", "triton.inductor", "patch"),
    ("cupy", "cupy.everywhere", "patch"),
    ("numba.cuda.dispatcher", "numba.everywhere", "patch"),
)


def _patch(ours: str, function: str, theirs: ModuleType) -> None:
    getattr(importlib.import_module(f"strideguard._sources.{ours}"), function)(theirs)


@functools.cache
def _patch_everything() -> None:
    libraries.watch_all()
    for theirs, ours, function in _PATCHES:
        after_import(theirs, functools.partial(_patch, ours, function))


def _apply(policy: str | None, waived: Sequence[state.Waiver], modes: state.Modes) -> None:
    state.modes = state.Modes._make(new or old for new, old in zip(modes, state.modes, strict=True))
    blocks.of_program = policy or blocks.of_program
    state.judges_first = blocks.of_program is not None or state.modes.are_on
    state.waivers = list(dict.fromkeys([*state.waivers, *waived]))
    _core.set_watch_settings(blocks.of_program is not None, state.waivers)
    children.pass_on(blocks.of_program)
    _patch_everything()
    if state.modes.are_on:
        _modes.start()


def start(policy: str | None, waived: Sequence[str], project: Path, modes: state.Modes) -> None:
    """If the process is being watched already, the policy, the waivers and the modes are added."""
    if not _core.can_read_ir():
        raise Error("this strideguard was built without LLVM, and cannot read a kernel's IR")
    all_waivers = [*map(waivers.parse, waived), *waivers.of_project(project)]
    if policy is None and os.environ.get("STRIDEGUARD_POLICY"):
        policy = _core.default_policy()
    if not _core.has_journal():
        children.create_journal()
    _apply(policy, all_waivers, modes)


def start_in_child(inherited: dict[str, Any]) -> None:
    children.join_journal(inherited)
    waived = [state.Waiver(*each) for each in inherited["waivers"]]
    _apply(inherited["policy"], waived, state.Modes(*inherited["modes"]))
    atexit.register(last_look)
    _startup.forget_rivals_of_program()


def last_look() -> None:
    """Adds to the journal what can be known only at a process's end."""
    libraries.note_unwatched()
    _modes.finish()
    if fault := _core.find_device_fault():
        state.write_event("fault", error=fault)


def snapshot() -> journal.Snapshot:
    events, rows, has_overflowed = _core.read_journal()
    return events + children.late_events(), rows, has_overflowed


def claim(path: Path) -> None:
    """Empties the report's file now. A wrong path then costs no run, and a program that is killed
    leaves no earlier report to be taken for its own."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("")
    except OSError as error:
        raise InvalidArgument(f"the report cannot be written to {path}: {error.strerror}") from None


def finish(path: Path | None, root: Path, others: Sequence[journal.Snapshot] = ()) -> str:
    """Writes the report's file, and returns its text."""
    last_look()
    report = journal.report_of([snapshot(), *others])
    unused = waivers.unused(state.waivers, report)
    if path is not None:
        try:
            files.write(path, report, unused, root)
        except OSError as error:
            print(f"strideguard: the report cannot be written: {error}", file=sys.stderr)
            _core.fail_at_exit()
    return text.text_of(report, unused)
