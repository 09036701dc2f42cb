"""The report for a program to read: JSON, or SARIF 2.1.0 for a service that annotates code."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .. import _core
from .declarations import guard_for
from .journal import OUTCOMES, Report
from .state import Waiver

Json = dict[str, Any]


def _findings(report: Report) -> Iterator[Json]:
    for record in report.kernels.values():
        for each, text in record.sightings.items():
            if each.is_error:
                details = record.details.get(each, {})
                yield {"kernel": record.name, **each._asdict(), "message": text, **details}


def _unjudged(report: Report) -> Iterator[Json]:
    for record in report.kernels.values():
        for reason, count in record.unjudged.items():
            file = record.defined_at[0]
            yield {"kernel": record.name, "launches": count, "reason": reason, "file": file}
    for name, reason in report.unwatched.items():
        yield {"kernel": name, "launches": 0, "reason": reason, "file": name}
    for name, reason in report.untried.items():
        yield {
            "kernel": name,
            "launches": 0,
            "reason": f"it was not called again: {reason}",
            "file": "",
        }


def as_json(report: Report, unused: Sequence[Waiver]) -> Json:
    findings, counts = list(_findings(report)), report.counts()
    return {
        "version": 1,
        "findings": [each for each in findings if not each["waived"]],
        "unjudged": list(_unjudged(report)),
        "waived": [each for each in findings if each["waived"]],
        "unused_waivers": [str(each) for each in unused],
        "launches": {each: counts[each] for each in OUTCOMES},
        "kernels": [
            {
                "kernel": record.name,
                "file": record.defined_at[0],
                "line": record.defined_at[1],
                "launches": {each: record.counts[each] for each in OUTCOMES},
            }
            for record in report.kernels.values()
            if any(record.counts[each] for each in OUTCOMES)
        ],
        "provoked": [
            {"function": record.name, "layouts": record.trials, "guard": guard_for(record)}
            for record in report.kernels.values()
            if record.trials
        ],
        "faults": report.faults,
    }


def _location(file: str, line: int, root: Path) -> Json:
    path = root / file
    uri = quote(path.relative_to(root).as_posix()) if path.is_relative_to(root) else path.as_uri()
    region = {"region": {"startLine": line}} if line > 0 else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}


def _message(text: str) -> Json:
    """SARIF takes braces for placeholders, and square brackets for links."""
    for mark, escaped in {"{": "{{", "}": "}}", "](": "] ("}.items():
        text = text.replace(mark, escaped)
    return {"text": text}


def _result(finding: Json, root: Path) -> Json:
    level = "note" if finding["repaired"] else {"wrong": "error"}.get(finding["verdict"], "warning")
    return {
        "ruleId": finding["rule"],
        "level": level,
        "message": _message(f"{finding['kernel']}: {finding['argument']} {finding['message']}"),
        "locations": [_location(finding["file"], finding["line"], root)] if finding["file"] else [],
        "suppressions": [{"kind": "external"}] * finding["waived"],
        "properties": {each: finding[each] for each in ("kernel", "argument", "verdict")},
    }


def as_sarif(report: Report, unused: Sequence[Waiver], root: Path) -> Json:
    """Paths inside `root` are relative to it."""
    results = [_result(each, root) for each in _findings(report)]
    notes = [
        f"{each['kernel']} was not judged, since {each['reason']}." for each in _unjudged(report)
    ]
    notes += [f"The waiver {each} matches no finding." for each in unused]
    rules = [{"id": each} for each in sorted({result["ruleId"] for result in results})]
    notifications = [{"level": "note", "message": _message(each)} for each in notes]
    run = {
        "tool": {"driver": {"name": "strideguard", "version": _core.VERSION, "rules": rules}},
        "results": results,
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [run]}


def write(path: Path, report: Report, unused: Sequence[Waiver], root: Path) -> None:
    is_sarif = path.suffix.lower() == ".sarif"
    content = as_sarif(report, unused, root) if is_sarif else as_json(report, unused)
    path.write_text(json.dumps(content, indent=1) + "\n")
