"""What an extension's function raises when one of its launches was stopped."""

import os

from ... import _core
from ..._errors import Refusal


class Stopped(Exception):
    """The call is to be made again with copies."""

    def __init__(self, stop: _core.Stop) -> None:
        super().__init__()
        self.stop = stop


def with_obstacle(message: str, obstacle: str) -> str:
    return (
        f"{message}\n  Copies cannot repair the call: {_core.printable(obstacle)}.\n"
        '  Try @sg.guard(policy="copy") on the Python function that makes the call.'
    )


def refusal_of(stop: _core.Stop, obstacle: str | None = None) -> Refusal:
    refusal = Refusal(
        with_obstacle(stop.message, obstacle) if obstacle else stop.message, stop.findings
    )
    refusal.kernel, refusal.filename, refusal.lineno = (
        stop.kernel,
        os.fsdecode(stop.file),
        stop.line,
    )
    return refusal


def error_for(stop: _core.Stop) -> Exception:
    return Stopped(stop) if stop.wants_copies else refusal_of(stop)
