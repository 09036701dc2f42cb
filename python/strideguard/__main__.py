"""Runs a Python program with every kernel guarded, and reports on them when it ends."""

import argparse
import atexit
import builtins
import os
import runpy
import shutil
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from . import _core, _startup
from ._errors import Error
from ._watch import start as _watch
from ._watch import state


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m strideguard",
        usage="%(prog)s [options] (SCRIPT | -m MODULE) [ARGUMENT ...]\n       %(prog)s --doctor",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument("--policy", choices=_watch.POLICIES, help=_watch.POLICY_HELP)
    parser.add_argument(
        "--waive",
        action="append",
        default=[],
        metavar="KERNEL:ARGUMENT",
        help=_watch.WAIVE_HELP,
    )
    parser.add_argument("--verify", action="store_true", help=_watch.VERIFY_HELP)
    parser.add_argument("--dump", type=Path, metavar="FOLDER", help=_watch.DUMP_HELP)
    parser.add_argument("--provoke", action="store_true", help=_watch.PROVOKE_HELP)
    parser.add_argument("--provoke-torch", action="store_true", help=_watch.PROVOKE_TORCH_HELP)
    parser.add_argument("--report", type=Path, metavar="FILE", help=_watch.REPORT_HELP)
    parser.add_argument(
        "--exit-zero",
        action="store_true",
        help="keep the program's exit status, even if there are findings",
    )
    parser.add_argument(
        "--doctor",
        action="store_true",
        help="run no program, and print what is installed, what works here and what is missing",
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as python -m does"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _run(command: list[str], *, is_module: bool) -> None:
    """In a __main__ that stays, unlike runpy's: exit handlers and threads pickle its classes."""
    sys.argv = command
    sys.modules["strideguard.__main__"] = sys.modules["__main__"]
    program = sys.modules["__main__"] = ModuleType("__main__")
    vars(program)["__builtins__"] = builtins
    _startup.hand_over(None if is_module else os.path.dirname(os.path.realpath(command[0])))
    try:
        if is_module:
            runpy._run_module_as_main(command[0])  # type: ignore[attr-defined]
        else:
            path = program.__file__ = os.path.abspath(command[0])
            loader = program.__loader__ = SourceFileLoader("__main__", path)
            exec(loader.source_to_code(loader.get_data(path), path), vars(program))
    except Exception as error:
        own = error.__traceback__.tb_next if error.__traceback__ else None  # Without our frames.
        sys.excepthook(type(error), error.with_traceback(own), own)
        sys.exit(1)


def _find_script(name: str) -> str | None:
    """A file of that name, or else a Python program on the PATH, such as torchrun."""
    if os.path.isfile(name):
        return name
    if (path := shutil.which(name)) is None:
        return None
    with open(path, "rb") as file:
        head = file.read(512)
    return path if head.startswith(b"#!") and b"python" in head else None


def _report_at_end(path: Path | None, root: Path, *, fails: bool) -> None:
    """At exit, so that it follows any traceback and the program's own threads; not in a fork."""
    process, exit_at_once = os.getpid(), os._exit

    def report() -> bool:
        """Returns whether the run has failed."""
        if os.getpid() != process:
            return False
        print(f"\n{_watch.finish(path, root)}", file=sys.__stderr__, flush=True)
        return fails and _core.failures() > 0

    def report_and_exit(status: int) -> None:
        try:
            if report() and status == 0:
                status = 1
        finally:
            exit_at_once(status)

    def reporting_first(execute: Callable[..., None]) -> Callable[..., None]:
        def report_and_execute(program: Any, *rest: Any, **keywords: Any) -> None:
            if os.getpid() == process and os.path.isfile(program):
                reason = "the program has replaced itself with this one"
                state.write_event("unwatched", name=str(program), reason=reason)
                report()
            execute(program, *rest, **keywords)

        return report_and_execute

    _core.prepare_to_fail_at_exit()
    atexit.register(lambda: _core.fail_at_exit() if report() else None)
    vars(os).update(
        _exit=report_and_exit, execv=reporting_first(os.execv), execve=reporting_first(os.execve)
    )


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if options.doctor:
        if command:
            parser.error("--doctor runs no program")
        from ._doctor.report import print_report

        return print_report()
    if not command:
        parser.error("name a script or a module")
    if not options.is_module:
        command[0] = _find_script(command[0]) or parser.error(f"there is no script {command[0]!r}")
    root = Path.cwd()
    path = options.report and root / options.report
    try:
        modes = state.Modes.of(options.verify, options.provoke, options.provoke_torch, options.dump)
        _watch.start(options.policy, options.waive, root, modes)
        if path:
            _watch.claim(path)
    except Error as error:
        parser.error(str(error))

    _report_at_end(path, root, fails=not options.exit_zero)
    _run(command, is_module=options.is_module)


if __name__ == "__main__":
    main()
