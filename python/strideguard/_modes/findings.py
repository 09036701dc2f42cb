"""Adds a finding of --provoke or --verify to the report, and prints it."""

import os
from typing import Any, NamedTuple

from .. import _core
from .._watch import state, text
from .._watch.state import Line

_reported: set[tuple[Any, ...]] = set()


class Place(NamedTuple):
    """The kernel or the function that a finding is on, and the line that has called it."""

    name: str
    row: _core.Row
    line: Line


def report(
    place: Place, argument: str, rule: str, subject: str, message: str, **details: Any
) -> bool:
    """Returns whether it is new, and not waived."""
    is_waived = any(each.covers(place.name, argument) for each in state.waivers)
    file, line = place.line
    key = (place.row.index, argument, rule, file, line)
    if not is_waived:
        place.row.count_failure()
    if key in _reported:
        return False
    _reported.add(key)
    finding = {"argument": argument, "rule": rule, "verdict": "wrong", "file": file, "line": line}
    state.write_event(
        "finding",
        row=place.row.index,
        **finding,
        waived=is_waived,
        repaired=False,
        subject=subject,
        message=message,
        details=details,
    )
    if not is_waived:
        head = f"strideguard: {place.name}: wrong result ({os.path.basename(file)}:{line})"
        lines = [head, *text.indented(f"{argument} ({rule}) {subject}: {message}")]
        os.write(2, "".join(f"{_core.printable(each)}\n" for each in lines).encode())
    return not is_waived


def is_new(place: Place, argument: str, rule: str) -> bool:
    return (place.row.index, argument, rule, *place.line) not in _reported
