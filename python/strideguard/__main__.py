"""Runs a Python program with every Triton kernel guarded, and reports on them when it ends."""

import argparse
import atexit
import os
import runpy
import sys

from . import _watch
from ._errors import Error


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


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        parser.error("name a script or a module")
    if not options.is_module and not os.path.exists(command[0]):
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

    sys.argv = command
    if options.is_module:
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
    else:
        if not getattr(sys.flags, "safe_path", False):
            sys.path[0] = os.path.dirname(os.path.realpath(command[0]))
        runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    main()
