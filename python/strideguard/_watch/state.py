"""What a guard needs to know while every kernel of the program is watched."""

import json
import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeAlias

from .. import _core

Line: TypeAlias = tuple[str, int]


class Waiver(NamedTuple):
    """Globs for a kernel's name and for an argument's."""

    kernel: str
    argument: str

    def __str__(self) -> str:
        return f"{self.kernel}:{self.argument}"

    def covers(self, kernel: str, argument: str) -> bool:
        names = (argument, argument.partition(".")[0])
        return fnmatchcase(kernel, self.kernel) and any(
            fnmatchcase(each, self.argument) for each in names
        )


class Modes(NamedTuple):
    """The checks that repeat calls or wait for the GPU, and so run only when they are asked for."""

    verifies: bool = False
    provokes: bool = False
    provokes_torch: bool = False
    dumps: str | None = None  # The folder for the launches that --verify names.
    is_worker: bool = False  # This process only makes another's trials.

    @classmethod
    def of(cls, verifies: bool, provokes: bool, with_torch: bool, dumps: object) -> "Modes":
        """From the options, some of which imply another."""
        folder = None if dumps is None else os.path.abspath(str(dumps))
        return cls(verifies or folder is not None, provokes or with_torch, with_torch, folder)

    @property
    def are_on(self) -> bool:
        return self.verifies or self.provokes or self.is_worker


modes = Modes()
waivers: Sequence[Waiver] = ()
# Whether a launch is judged before it is made. If it is only to be reported, that comes after.
judges_first = False
_rows: dict[tuple[str, Line, str], _core.Row] = {}


def waivers_of(kernel: str) -> list[str]:
    """The globs of the arguments that the program's options waive."""
    return [each.argument for each in waivers if fnmatchcase(kernel, each.kernel)]


def is_waived(kernel: str, argument: str) -> bool:
    return any(each.covers(kernel, argument) for each in waivers)


def row_of(kernel: str, defined_at: Line | None, reason: str = "") -> _core.Row:
    """The journal's row for a kernel. With a reason, it is for launches that are not judged."""
    file, line = defined_at or ("", 0)
    key = (kernel, (file, line), reason)
    if key not in _rows:
        _rows[key] = _core.Row(_core.printable(kernel), os.fsencode(file), line, reason)
    return _rows[key]


def write_event(event: str, **fields: Any) -> None:
    text = json.dumps({"event": event, **fields}, ensure_ascii=False)
    _core.write_event(text.encode(errors="replace").decode())
