"""What an extension's function raises when one of its launches was stopped."""

import os

from ... import _core
from ..._errors import Finding, Refusal


class Stopped(Exception):
    """The call is to be made again with copies. If that cannot be done, `refusal` is raised."""

    def __init__(self, refusal: Refusal, row: _core.Row) -> None:
        super().__init__()
        self.refusal, self.row = refusal, row


def error_for(
    message: str,
    findings: list[Finding],
    kernel: str,
    file: bytes,
    line: int,
    row: _core.Row | None,
) -> Exception:
    """`row` is the kernel's, if copies may mend the launch."""
    refusal = Refusal(message, findings)
    refusal.kernel, refusal.filename, refusal.lineno = kernel, os.fsdecode(file), line
    return refusal if row is None else Stopped(refusal, row)
