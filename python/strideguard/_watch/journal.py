"""Reads the journal that a program's processes write. src/watch/journal.hpp has its form."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from .. import _core
from .._core import Count
from .state import Line

VERDICTS = ("safe", "undecided", "suspect", "wrong")
# Each launch has exactly one of these. The worst comes first.
OUTCOMES = ("wrong", "suspect", "waived", "undecided", "safe", "declared", "unjudged")

# The events, the cells of each row, and whether the journal has overflowed.
Snapshot: TypeAlias = tuple[bytes, Sequence[Sequence[int]], bool]


class Sighting(NamedTuple):
    """A finding, and a line that launched it."""

    argument: str
    rule: str
    verdict: str
    file: str
    line: int
    waived: bool
    repaired: bool

    @property
    def is_error(self) -> bool:
        return self.verdict in ("suspect", "wrong")


@dataclass
class KernelRecord:
    name: str
    defined_at: Line  # For a kernel of a library, the library and 0.
    counts: Counter[str] = field(default_factory=Counter)  # By outcome, and by the other cells.
    unjudged: Counter[str] = field(default_factory=Counter)  # By reason.
    sightings: dict[Sighting, str] = field(default_factory=dict)  # With the text of each.
    details: dict[Sighting, dict[str, Any]] = field(default_factory=dict)  # Of those of the modes.
    trials: int = 0  # The variants that --provoke has tried, if this is a function.
    # For each of its arguments: the layouts that it has always handled, and if it needs alignment.
    handled: dict[str, tuple[list[str], bool]] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    # For each compiled kernel and pointer: its worst verdict, and whether loaded values move it.
    pointers: dict[tuple[int, str], tuple[str, bool]] = field(default_factory=dict)
    latest: int = 0  # The higher this is, the later a launch ran that was not proved.


@dataclass
class Report:
    kernels: dict[tuple[str, Line], KernelRecord] = field(default_factory=dict)
    unwatched: dict[str, str] = field(default_factory=dict)  # Libraries and programs, with why.
    untried: dict[str, str] = field(default_factory=dict)  # Functions, with why.
    faults: list[str] = field(default_factory=list)

    def counts(self) -> Counter[str]:
        return sum((each.counts for each in self.kernels.values()), Counter())


def _counts_of(cells: Sequence[int]) -> Counter[str]:
    return Counter({each.name.lower(): cells[each.value] for each in Count if each != Count.LATEST})


def _events_in(text: bytes) -> Iterable[dict[str, Any]]:
    for line in text.splitlines():
        with suppress(ValueError):  # Its writer is not done, or was killed.
            yield json.loads(line)


def _add_row(report: Report, event: dict[str, Any], cells: Sequence[int]) -> KernelRecord:
    key = (event["kernel"], (event["file"], event["line"]))
    record = report.kernels.setdefault(key, KernelRecord(*key))
    counts = _counts_of(cells)
    if event["reason"] and counts["undecided"]:
        counts["unjudged"] = counts.pop("undecided")
        record.unjudged[event["reason"]] += counts["unjudged"]
    record.counts += counts
    record.latest = max(record.latest, cells[Count.LATEST.value])
    return record


def _add_detail(record: KernelRecord, event: dict[str, Any]) -> None:
    if event["event"] == "note":
        record.notes[event["text"]] = None
    elif event["event"] == "finding":
        sighting = Sighting(*(event[each] for each in Sighting._fields))
        record.sightings.setdefault(sighting, f"{event['subject']}: {event['message']}")
        if "details" in event:
            record.details.setdefault(sighting, event["details"])
    elif event["event"] == "provoked":
        record.trials += event["trials"]
        for argument, new in event["handled"].items():
            layouts, is_aligned = record.handled.get(argument, (new["layouts"], False))
            common = [each for each in layouts if each in new["layouts"]]
            record.handled[argument] = (common, is_aligned or new["is_aligned"])
    else:
        key, verdict = (event["code"], event["argument"]), event["verdict"]
        worst = max(verdict, record.pointers.get(key, (verdict,))[0], key=VERDICTS.index)
        record.pointers[key] = (worst, event["is_gathered"])


def report_of(snapshots: Iterable[Snapshot], family: str | None = None) -> Report:
    """With `family`, it has only the kernels of those processes."""
    report = Report()
    for events, rows, has_overflowed in snapshots:
        records: dict[int, KernelRecord] = {}
        for event in _events_in(events):
            if event["event"] == "row":
                if family in (None, event["family"]) and event["row"] not in records:
                    records[event["row"]] = _add_row(report, event, rows[event["row"]])
            elif event["event"] == "unwatched":
                report.unwatched[event["name"]] = event["reason"]
            elif event["event"] == "untried":
                report.untried[event["name"]] = event["reason"]
            elif event["event"] == "fault":
                report.faults.append(event["error"])
            elif event["row"] in records:
                _add_detail(records[event["row"]], event)
        if has_overflowed:
            report.unwatched["the rest of the program"] = "the report has no more room"
    return report


def launches() -> Counter[str]:
    """The sums of the counts so far, in which a launch that was not judged is undecided."""
    return _counts_of(
        [sum(each) for each in zip(*_core.read_journal()[1], [0] * len(Count), strict=True)]
    )
