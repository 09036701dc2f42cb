"""A launch that is about to be made, as the observer is shown it."""

import os
from typing import Any, NamedTuple

from .. import _core
from .._core import View
from .._guard.caller import callers_line
from .._watch.state import Line


class Operand(NamedTuple):
    name: str
    view: View
    is_read: bool  # Both are true if there is no code to tell.
    is_written: bool
    is_gathered: bool


class Flag(NamedTuple):
    """One of the judge's findings."""

    argument: str
    rule: str
    message: str
    is_witnessed: bool


class Launch(NamedTuple):
    kernel: str
    library: str  # Empty unless it is an extension's.
    operands: list[Operand]
    flags: list[Flag]
    is_seen_whole: bool  # The judge knows each access, and the tensor of each pointer.
    has_finite_scalars: bool
    audit_options: dict[str, str]  # These two are empty unless launches are dumped.
    code: str
    row: _core.Row
    line: Line

    @classmethod
    def of(cls, described: Any, row: _core.Row) -> "Launch":
        kernel, library, operands, flags, is_seen_whole, is_finite, options, code = described
        return cls(
            kernel,
            os.fsdecode(library),
            [Operand(*each) for each in operands],
            [Flag(*each) for each in flags],
            is_seen_whole,
            is_finite,
            options,
            code,
            row,
            callers_line(),
        )
