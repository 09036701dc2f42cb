"""Runs a Python program with every Triton kernel guarded, and reports on them when it ends."""

import argparse
import atexit
import builtins
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

from . import _startup
from ._errors import Error
from ._watch import start as _watch


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m strideguard",
        usage="%(prog)s [options] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument("--policy", choices=_watch.POLICIES, help=_watch.POLICY_HELP)
    parser.add_argument(
        "--waive",
        action="append",
        default=[],
        type=_watch.waiver,
        metavar="KERNEL:ARGUMENT",
        help=_watch.WAIVE_HELP,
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


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        parser.error("name a script or a module")
    if not options.is_module and not os.path.isfile(command[0]):
        parser.error(f"there is no script {command[0]!r}")
    try:
        report = _watch.start(options.policy, options.waive)
    except Error as error:
        parser.error(str(error))

    # At exit, so that it follows any traceback and the program's own threads; not in a fork.
    process = os.getpid()

    @atexit.register
    def print_report() -> None:
        if os.getpid() == process:
            print(f"\n{report.text()}", file=sys.stderr)

    _run(command, is_module=options.is_module)


if __name__ == "__main__":
    main()
