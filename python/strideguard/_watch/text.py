"""The report for a terminal."""

import os
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from .. import _core
from .declarations import guard_for
from .journal import OUTCOMES, VERDICTS, KernelRecord, Report, Sighting
from .state import Line, Waiver

_MAX_LINES, _MAX_NAMES, _MAX_SUSPECTS, _MAX_NAME_LENGTH = 3, 8, 5, 120
_WORDS = {"declared": "under a declared contract", "unjudged": "not judged"}


def _line_text(line: Line) -> str:
    name = os.path.basename(line[0])
    return f"{name}:{line[1]}" if line[1] else name


def _tail(path: str) -> str:
    return os.sep.join(path.split(os.sep)[-3:])


def _short(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[:_MAX_NAME_LENGTH]}..."


def _title(record: KernelRecord) -> str:
    place = f" ({_line_text(record.defined_at)})" if record.defined_at[0] else ""
    return f"{_short(record.name)}{place}"


def _launches(count: int) -> str:
    return f"{count:,} launch{'' if count == 1 else 'es'}"


def _counts_text(counts: Counter[str]) -> str:
    parts = (f"{counts[each]:,} {_WORDS.get(each, each)}" for each in OUTCOMES if counts[each])
    return ", ".join(parts)


def indented(text: str) -> list[str]:
    return textwrap.wrap(
        _core.printable(text),
        100,
        initial_indent="  ",
        subsequent_indent="    ",
        break_on_hyphens=False,
        break_long_words=False,
    )


def _has_launches(record: KernelRecord) -> bool:
    return any(record.counts[each] for each in OUTCOMES)


def _errors(record: KernelRecord) -> Iterator[str]:
    """A finding that was launched from several lines is given once."""
    groups: dict[Sighting, list[Sighting]] = {}
    for each in sorted(record.sightings, key=lambda each: -VERDICTS.index(each.verdict)):
        if each.is_error:
            groups.setdefault(each._replace(file="", line=0), []).append(each)
    for kind, group in groups.items():
        lines = [_line_text((each.file, each.line)) for each in group if each.file]
        text = record.sightings[group[0]]
        rule = "" if f": {kind.verdict}" in text else f" ({kind.rule})"
        note = " It is waived." if kind.waived else " It was repaired." if kind.repaired else ""
        verb = "Launched" if _has_launches(record) else "Called"
        place = f" {verb} at {', '.join(lines[:_MAX_LINES])}." if lines else ""
        yield from indented(f"{kind.argument}{rule} {text}{note}{place}".strip())
        if (code := record.details.get(group[0], {}).get("reproduce")) and not kind.waived:
            yield "    To reproduce it:"
            yield from (f"      {line}" for line in code)


def _doubts(record: KernelRecord) -> Iterator[str]:
    """Tensors that are undecided for one reason share a line."""
    names: dict[str, list[str]] = {}
    for each, text in record.sightings.items():
        if not each.is_error:
            names.setdefault(text.rpartition(": ")[2], []).append(each.argument)
    yield from (f"{', '.join(each)}: undecided: {reason}" for reason, each in names.items())
    yield from record.notes


def error_lines(record: KernelRecord) -> Iterator[str]:
    tried = [f"{record.trials:,} layouts tried"] * bool(record.trials)
    counts = ", ".join(filter(None, [_counts_text(record.counts), *tried]))
    yield f"{_title(record)}{': ' * bool(counts)}{counts}"
    yield from _errors(record)
    if guard := guard_for(record):
        yield f"  {guard}"


def _kernel_lines(record: KernelRecord) -> Iterator[str]:
    yield from error_lines(record)
    for doubt in _doubts(record):
        yield from indented(doubt)


def _treatments(record: KernelRecord) -> Iterator[str]:
    name, counts = _short(record.name), record.counts
    if counts["repaired"]:
        size = counts["copied_bytes"]
        yield f"{name}: {counts['repaired']:,} repaired, by copying {size:,} bytes"
    if counts["refused"]:
        yield f"{name}: {counts['refused']:,} refused"


def _fault_lines(report: Report) -> Iterator[str]:
    if not report.faults:
        return
    unproved = sorted(report.kernels.values(), key=lambda each: -each.latest)
    names = [_title(each) for each in unproved[:_MAX_SUSPECTS] if each.latest]
    yield f"The GPU stopped with {', '.join(dict.fromkeys(report.faults))}. " + (
        "These were launched last without being proved, the latest first:"
        if names
        else "Every launch that was seen had been proved or declared."
    )
    yield from (f"  {name}" for name in names)


def _unjudged_lines(report: Report) -> Iterator[str]:
    groups: dict[tuple[Line, str], Counter[str]] = {}
    for record in report.kernels.values():
        for reason, count in record.unjudged.items():
            groups.setdefault((record.defined_at, reason), Counter())[record.name] += count
    if groups or report.unwatched:
        yield "Not judged:"
    for (place, reason), counts in groups.items():
        names = [f"{_short(name)} ({count:,})" for name, count in counts.most_common(_MAX_NAMES)]
        names += [f"and {len(counts) - _MAX_NAMES} more"] * (len(counts) > _MAX_NAMES)
        origin = f" from {_line_text(place)}" if place[0] else ""
        yield from indented(
            f"{', '.join(names)}: {_launches(counts.total())}{origin}, since {reason}."
        )
    for reason in dict.fromkeys(report.unwatched.values()):
        paths = (name for name, each in report.unwatched.items() if each == reason)
        yield from indented(f"{', '.join(map(_tail, paths))}: {reason}.")


def _untried_lines(report: Report) -> Iterator[str]:
    if report.untried:
        yield "Not called again:"
    for reason in dict.fromkeys(report.untried.values()):
        names = (name for name, each in report.untried.items() if each == reason)
        yield from indented(f"{', '.join(names)}, since {reason}.")


def _modes_text(report: Report) -> str:
    """The end of the summary, for what --provoke and --verify have done."""
    records = report.kernels.values()
    trials = [each.trials for each in records if each.trials]
    found = sum(not each.waived for record in records for each in record.details)
    text = f"; {len(trials):,} provoked, in {sum(trials):,} layouts" if trials else ""
    return text + (f"; {found:,} wrong result{'s' * (found != 1)}" if found else "")


def _badness(record: KernelRecord) -> tuple[int, str]:
    if any(not each.waived for each in record.details):
        return 0, record.name
    ranks = (i for i, each in enumerate(OUTCOMES) if record.counts[each])
    return -min(ranks, default=len(OUTCOMES)), record.name


def text_of(report: Report, unused: Sequence[Waiver]) -> str:
    """The worst kernels come last, where a terminal leaves them in sight."""
    judged = [
        record
        for record in report.kernels.values()
        if any(record.counts[each] for each in OUTCOMES if each != "unjudged")
        or record.details
        or record.handled
    ]
    lines = [line for record in sorted(judged, key=_badness) for line in _kernel_lines(record)]
    lines += [line for record in judged for line in _treatments(record)]
    lines += [f"The waiver {each} matches no finding." for each in unused]
    lines += _fault_lines(report)
    counts = report.counts()
    total = sum(counts[each] for each in OUTCOMES)
    summary = f"{_launches(total)}: {_counts_text(counts)}" if total else "no launch was seen"
    summary += f"; {counts['refused']:,} refused" if counts["refused"] else ""
    summary += _modes_text(report)
    lines += [f"strideguard: {summary}", *_unjudged_lines(report), *_untried_lines(report)]
    return "\n".join(map(_core.printable, lines))
