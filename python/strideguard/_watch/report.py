"""What was found of every Triton kernel of a program."""

import os
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TypeAlias

from .. import _core
from .._errors import Finding
from .._guard.caller import callers_line
from .._guard.stats import stats

VERDICTS = ("safe", "undecided", "suspect", "wrong")
_MAX_LINES = 3

Line: TypeAlias = tuple[str, int]


def _line_text(line: Line) -> str:
    return f"{os.path.basename(line[0])}:{line[1]}"


@dataclass
class Sighting:
    """The first finding of its kind, and some of the lines that launched such a call."""

    text: str
    lines: list[Line] = field(default_factory=list)


@dataclass
class KernelRecord:
    name: str
    defined_at: Line | None
    # By verdict. A launch that is held to a declared contract has none, and counts as "declared".
    counts: Counter[str] = field(default_factory=Counter)
    faulty: int = 0  # Launches with an error of another kind, such as overlap.
    # For each compiled kernel and pointer: its worst verdict, and whether loaded values move it.
    pointers: dict[int, dict[str, tuple[str, bool]]] = field(default_factory=dict)
    sightings: dict[tuple[str, str], Sighting] = field(default_factory=dict)

    def count(self, verdict: str, is_faulty: bool) -> None:
        self.counts[verdict] += 1
        self.faulty += is_faulty

    def add(
        self,
        code: _core.Code | None,
        verdicts: Sequence[tuple[str, str, Finding | None, bool, bool]],
        errors: Sequence[Finding],
    ) -> None:
        """The details of a launch that is unlike any before. `errors` are those of its contract."""
        for each in errors:
            self._see("wrong", f"{each.argument} ({each.rule})", f"{each.subject}: {each.message}")
        if code is None:
            return
        pointers = self.pointers.setdefault(code.serial, {})
        for name, verdict, finding, is_gathered, is_waived in verdicts:
            worst = max(verdict, pointers.get(name, (verdict,))[0], key=VERDICTS.index)
            pointers[name] = (worst, is_gathered)
            if finding is not None:
                note = " It is waived." if is_waived else ""
                self._see(verdict, name, f"{finding.subject}: {finding.message}{note}")
        if code.blind_spot is not None:
            self._see("undecided", "", code.blind_spot)

    def add_unreadable(self, reason: str) -> None:
        self._see("undecided", "", f"undecided: {reason}.")

    def _see(self, verdict: str, name: str, text: str) -> None:
        lines = self.sightings.setdefault((verdict, name), Sighting(text)).lines
        if len(lines) < _MAX_LINES and (line := callers_line()) not in lines:
            lines.append(line)

    def worst(self) -> int:
        if self.faulty:
            return len(VERDICTS) - 1
        return max((i for i, each in enumerate(VERDICTS) if self.counts[each]), default=0)

    def details(self) -> Iterator[str]:
        """Tensors that are undecided for one reason share a line."""
        doubts: dict[str, list[str]] = {}
        for (verdict, name), seen in sorted(
            self.sightings.items(), key=lambda item: -VERDICTS.index(item[0][0])
        ):
            if verdict == "undecided" and name:
                doubts.setdefault(seen.text.rpartition(": ")[2], []).append(name)
            else:
                lines = ", ".join(map(_line_text, seen.lines))
                yield f"{name} {seen.text} Launched at {lines}.".strip()
        for reason, names in doubts.items():
            yield f"{', '.join(names)}: undecided: {reason}"


def _counts_text(counts: Counter[str]) -> str:
    words = {each: each for each in reversed(VERDICTS)} | {"declared": "under a declared contract"}
    return ", ".join(f"{counts[key]} {text}" for key, text in words.items() if counts[key])


class Report:
    """`waivers` has patterns for a kernel's name and for an argument's."""

    def __init__(self, waivers: Sequence[tuple[str, str]]) -> None:
        self._waivers = waivers
        self.refusals: Counter[str] = Counter()
        self.kernels: dict[tuple[str, Line | None], KernelRecord] = {}

    def waivers_of(self, kernel: str) -> list[str]:
        return [argument for name, argument in self._waivers if fnmatchcase(kernel, name)]

    def record_of(self, name: str, defined_at: Line | None) -> KernelRecord:
        key = (name, defined_at)
        return self.kernels.get(key) or self.kernels.setdefault(key, KernelRecord(*key))

    def launches(self) -> Counter[str]:
        return sum((record.counts for record in self.kernels.values()), Counter())

    def text(self) -> str:
        """The worst kernels come last, where a terminal leaves them in sight."""
        copied = stats()
        lines = []
        for record in sorted(self.kernels.values(), key=lambda each: (each.worst(), each.name)):
            counts = _counts_text(record.counts)
            counts += f"; {record.faulty} with other errors" if record.faulty else ""
            place = f" ({_line_text(record.defined_at)})" if record.defined_at else ""
            lines.append(f"{record.name}{place}: {counts}")
            for detail in record.details():
                lines += textwrap.wrap(
                    _core.printable(detail),
                    100,
                    initial_indent="  ",
                    subsequent_indent="    ",
                    break_on_hyphens=False,
                )
        for name, each in copied.items():
            launches, size = (
                each.launches + each.captured.launches,
                each.bytes + each.captured.bytes,
            )
            lines.append(f"{name}: {launches} repaired, by copying {size:,} bytes")
        lines += [f"{name}: {count} refused" for name, count in self.refusals.items()]
        total = _counts_text(self.launches())
        total += f"; {self.refusals.total()} refused" if self.refusals else ""
        lines.append(f"strideguard: Triton launches judged in this process: {total or 'none'}")
        return "\n".join(map(_core.printable, lines))


active: Report | None = None  # Set while every kernel is guarded.
