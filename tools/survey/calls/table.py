"""Counts the records into the survey's table, and gives a line to each notable call."""

from collections.abc import Callable, Iterator, Sequence

from .records import Record, Run

_BAD = ("wrong", "fault")


def _outcome(record: Record, policy: str) -> str | None:
    return record["runs"].get(policy, {}).get("outcome")


def _is_wrong(record: Record) -> bool:
    return _outcome(record, "off") in _BAD


def _is_flagged(record: Record) -> bool:
    return _outcome(record, "refuse") == "refused"


def _is_spoilt_by_copy(record: Record) -> bool:
    """A miss is wrong under every policy, so it counts here only if something was copied."""
    is_touched = _is_flagged(record) or record["runs"]["copy"].get("repairs", 0) > 0
    return _outcome(record, "copy") in _BAD and (is_touched or not _is_wrong(record))


def _has_guard_error(record: Record) -> bool:
    return "error" in (_outcome(record, "refuse"), _outcome(record, "copy"))


def _was_only_safe(record: Record) -> bool:
    return list(record["runs"]["refuse"].get("verdicts", {})) == ["safe"]


def _wrote_own_copy(record: Record) -> bool:
    """The library made a contiguous copy, wrote to it and dropped it. No launch shows that."""
    off = record["runs"]["off"]
    return off.get("is_unwritten", False) and not any(off["launched"].values())


def _key(record: Record) -> tuple[str, str]:
    return record["library"], record["function"]


class _Groups:
    """The records by what became of them. A function counts only if its truth is steady."""

    def __init__(self, records: Sequence[Record]) -> None:
        dense = [each for each in records if not each["arguments"]]
        self.dense = [each for each in dense if _outcome(each, "off") == "right"]
        self.left_out = [each for each in dense if _outcome(each, "off") != "right"]
        steady = set(map(_key, self.dense))
        strided = [each for each in records if each["arguments"] and _key(each) in steady]
        self.rejected = [each for each in strided if _outcome(each, "off") == "error"]
        self.strided = [each for each in strided if _outcome(each, "off") != "error"]
        self.wrong = [each for each in self.strided if _is_wrong(each)]
        self.right = [each for each in self.strided if not _is_wrong(each)]
        self.flagged = [each for each in self.strided if _is_flagged(each)]
        self.missed = [each for each in self.wrong if not _is_flagged(each)]


def _count(records: Sequence[Record], holds: Callable[[Record], bool]) -> str:
    return str(sum(map(holds, records)))


def _share(records: Sequence[Record], holds: Callable[[Record], bool]) -> str:
    part = sum(map(holds, records))
    return f"{part} of {len(records)}" + (f" ({part / len(records):.1%})" if records else "")


def _functions(records: Sequence[Record], holds: Callable[[Record], bool]) -> str:
    """A function that is called in several ways counts once."""
    names = {(each["library"], each["function"].split(":")[0]) for each in records if holds(each)}
    return str(len(names))


def _column(records: Sequence[Record]) -> dict[str, str]:
    groups = _Groups(records)
    refused = {_key(each) for each in groups.dense if _is_flagged(each)}
    return {
        "functions": _functions(groups.dense, lambda _: True),
        "strided calls": str(len(groups.strided)),
        "more that the library itself rejects": str(len(groups.rejected)),
        "wrong strided calls that are flagged": _share(groups.wrong, _is_flagged),
        "  unflagged, with only `safe` verdicts": _count(groups.missed, _was_only_safe),
        "  unflagged, as the library wrote to its own copy": _count(groups.missed, _wrote_own_copy),
        "flagged calls that `copy` makes right": _share(
            groups.flagged, lambda each: _outcome(each, "copy") == "right"
        ),
        "wrong results under `copy`": _count(groups.strided, _is_spoilt_by_copy),
        "right strided calls that are flagged": _share(groups.right, _is_flagged),
        "  in functions refused on dense inputs too": _count(
            groups.right, lambda each: _is_flagged(each) and _key(each) in refused
        ),
        "functions refused on dense inputs": _functions(groups.dense, _is_flagged),
        "functions changed by `copy` on dense inputs": _functions(groups.dense, _is_spoilt_by_copy),
        "calls that raise only when guarded": _count(
            groups.dense + groups.strided, _has_guard_error
        ),
    }


def table(records: Sequence[Record]) -> Iterator[str]:
    """A column for all the libraries, and one for each."""
    columns = {"all": _column(records)}
    for library in sorted({each["library"] for each in records}):
        columns[library] = _column([each for each in records if each["library"] == library])
    rows = [["", *columns]]
    rows += [[label, *(each[label] for each in columns.values())] for label in columns["all"]]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def finding_text(run: Run) -> str:
    return f"{run.get('kernel')}: {' '.join(run.get('findings') or [run.get('message', '')])}"


def reason_text(run: Run) -> str:
    """Why `copy` refused: what the refusal says of the repair, or else what it found."""
    reason = " ".join(run["message"].split()).partition("cannot repair it: ")[2]
    return f"{run['kernel']}: {reason}" if reason else finding_text(run)


def _launched_text(run: Run) -> str:
    launched = run.get("launched", {})
    return ", ".join(f"{kernel}({'; '.join(strided)})" for kernel, strided in launched.items())


def _notes(record: Record) -> Iterator[tuple[str, str]]:
    off, refuse, copy = (record["runs"][each] for each in ("off", "refuse", "copy"))
    if _is_wrong(record) and not _is_flagged(record):
        yield "miss", f"{_launched_text(off)}: verdicts {refuse.get('verdicts')}; {off['message']}"
    if _is_flagged(record) and not _is_wrong(record):
        yield "false alarm" if record["arguments"] else "refused when dense", finding_text(refuse)
    if copy["outcome"] == "refused":
        yield "refused under copy", reason_text(copy)
    if _is_spoilt_by_copy(record):
        cause = finding_text(refuse) if _is_flagged(record) else _launched_text(copy)
        yield "wrong repair", f"{cause} After the repair, {copy['message']}."
    if _has_guard_error(record):
        yield "raised when guarded", (refuse if refuse["outcome"] == "error" else copy)["message"]


def line(kind: str, record: Record, text: str) -> str:
    call = f"{record['library']}.{record['function']}({', '.join(record['arguments'])})"
    return f"{kind}: {call}, {record['layout']}: {' '.join(text.split())}"


def notable(records: Sequence[Record]) -> list[str]:
    """Sorted by kind, and then by function."""
    groups = _Groups(records)
    lines = [line("left out", each, each["runs"]["off"]["message"]) for each in groups.left_out]
    for record in groups.dense + groups.strided:
        lines += [line(kind, record, text) for kind, text in _notes(record)]
    return sorted(lines)
