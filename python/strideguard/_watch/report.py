"""What was found of every Triton kernel of a program."""

import os
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

from .. import _core
from .._errors import Finding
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
    defined_at: Line
    # For each compiled kernel and pointer: its worst verdict, and whether loaded values move it.
    pointers: dict[_core.Judge, dict[str, tuple[str, bool]]] = field(default_factory=dict)
    unreadable: int = 0
    faulty: int = 0  # Launches with an error of another kind, such as overlap.
    sightings: dict[tuple[str, str], Sighting] = field(default_factory=dict)

    def add(
        self,
        judge: _core.Judge,
        rulings: Sequence[tuple[str, str, Finding | None, bool]],
        waived: Sequence[str],
        line: Line,
    ) -> None:
        pointers = self.pointers.setdefault(judge, {})
        for name, verdict, finding, is_gathered in rulings:
            worst = max(verdict, pointers.get(name, (verdict,))[0], key=VERDICTS.index)
            pointers[name] = (worst, is_gathered)
            if finding is not None:
                note = " It is waived." if name in waived else ""
                self._see(verdict, name, f"{finding.subject}: {finding.message}{note}", line)
        if judge.blind_spot is not None:
            self._see("undecided", "", judge.blind_spot, line)

    def add_errors(self, findings: Sequence[Finding], line: Line) -> None:
        """Those that are no verdict are listed with the worst."""
        self.faulty += bool(findings)
        for each in findings:
            self._see(
                "wrong", f"{each.argument} ({each.rule})", f"{each.subject}: {each.message}", line
            )

    def add_unreadable(self, reason: str, line: Line) -> None:
        self.unreadable += 1
        self._see("undecided", "", f"undecided: {reason}.", line)

    def _see(self, verdict: str, name: str, text: str, line: Line) -> None:
        lines = self.sightings.setdefault((verdict, name), Sighting(text)).lines
        if line not in lines and len(lines) < _MAX_LINES:
            lines.append(line)

    def launches(self) -> dict[str, int]:
        counts = {
            verdict: sum(judge.launches[i] for judge in self.pointers)
            for i, verdict in enumerate(VERDICTS)
        }
        counts["undecided"] += self.unreadable
        return counts

    def worst(self) -> int:
        if self.faulty:
            return len(VERDICTS) - 1
        return max((i for i, count in enumerate(self.launches().values()) if count), default=0)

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


def _counts_text(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in reversed(counts.items()) if count)


class Report:
    """`waivers` has patterns for a kernel's name and for an argument's."""

    def __init__(self, waivers: Sequence[tuple[str, str]]) -> None:
        self._waivers = waivers
        self.refusals: Counter[str] = Counter()
        self.kernels: dict[tuple[str, Line], KernelRecord] = {}

    def waivers_of(self, kernel: str) -> list[str]:
        return [argument for name, argument in self._waivers if fnmatchcase(kernel, name)]

    def record_of(self, function: Any) -> KernelRecord:
        key = (function.__name__, (function.__code__.co_filename, function.__code__.co_firstlineno))
        return self.kernels.setdefault(key, KernelRecord(*key))

    def launches(self) -> dict[str, int]:
        each = [record.launches() for record in self.kernels.values()]
        return {verdict: sum(counts[verdict] for counts in each) for verdict in VERDICTS}

    def text(self) -> str:
        """The worst kernels come last, where a terminal leaves them in sight."""
        copied = stats()
        lines = []
        for record in sorted(self.kernels.values(), key=lambda each: (each.worst(), each.name)):
            counts = _counts_text(record.launches())
            counts += f"; {record.faulty} with other errors" if record.faulty else ""
            lines.append(f"{record.name} ({_line_text(record.defined_at)}): {counts}")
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
        lines.append(f"strideguard: Triton launches judged in this process: {total or 'none'}")
        return "\n".join(map(_core.printable, lines))


def count_refusal(kernel: str) -> None:
    if active is not None:
        active.refusals[kernel] += 1


# Set while every kernel is guarded. A guard with a contract then marks its launches with the
# bystander, so that they are not judged as well.
active: Report | None = None
bystander: object | None = None
