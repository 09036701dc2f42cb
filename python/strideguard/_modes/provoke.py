"""Makes the trials of one call, and reports what they show."""

import itertools
from collections.abc import Sequence

from .._trials.job import LAYOUTS, Job, NotTried, Result, results_of
from .._trials.remote import results_from_worker
from .._watch import state
from .._watch.state import Line
from . import findings, reproduce
from .findings import Place
from .targets import Target


def _results(job: Job, target: Target, *, may_fault: bool) -> list[Result]:
    """The program has had the real layouts without a fault, so those can be tried here too."""
    if may_fault:
        try:
            return results_from_worker(job, target.reference)
        except NotTried:
            if job.layouts is None:
                raise
    return list(results_of(job))


def _sentences(result: Result) -> str:
    judged = f" {result.flagged.rstrip('.')}." if result.flagged else ""
    return f"it {result.text}.{judged}"


def _handled(results: Sequence[Result]) -> dict[str, object]:
    """The freest layout in which every variant of an argument has passed, and at least one has."""

    def has_passed(each: Result) -> bool:
        return each.kind == "same" and not each.flagged

    tried = [each for each in results if each.kind != "unknown"]
    strided = [each for each in tried if each.layout != "misaligned"]
    layouts: list[str] = []
    for index, layout in enumerate(LAYOUTS):
        meeting = [each for each in strided if layout in each.meets]
        # Something has to show that it handles more than the next stricter layout.
        is_shown = any(not {*LAYOUTS[index + 1 :]} & {*each.meets} for each in meeting)
        if layouts or (is_shown and all(map(has_passed, meeting))):
            layouts.append(layout)
    takes_any_address = any(has_passed(each) for each in tried if each.layout == "misaligned")
    return {"layouts": layouts, "is_aligned": not takes_any_address}


def _hides_a_stride(job: Job, name: str) -> bool:
    """A batch of one cannot show whether the function follows the stride of that axis."""
    return 1 in getattr(job.arrays.get(name), "shape", ())


def _report_provoked(job: Job, target: Target, place: Place, results: Sequence[Result]) -> None:
    by_argument = {
        names[0]: list(group) for names, group in itertools.groupby(results, lambda x: x.arguments)
    }
    handled = {
        name: _handled(own)
        for name, own in by_argument.items()
        if not job.is_pytorchs and (any(x.is_fault for x in own) or not _hides_a_stride(job, name))
    }
    state.write_event(
        "provoked",
        row=place.row.index,
        trials=sum(each.kind != "unknown" for each in results),
        handled=handled,
        call=f"{place.line}{[str(each.view) for each in results[:1]]}",
    )
    for argument, own in by_argument.items():
        if not (faults := [each for each in own if each.is_fault]):
            continue
        first, others = faults[0], ", ".join(each.layout for each in faults[1:])
        message = f"wrong when {first.layout.replace('with ', 'it has ')}: {_sentences(first)}"
        message += f" These layouts fail too: {others}." if others else ""
        if argument.startswith("the gradient of"):
            message += " A guard for it goes on the autograd.Function or the operator that gets it."
        findings.report(
            place,
            argument,
            "alignment" if first.layout == "misaligned" else "layout",
            first.view,
            message,
            layouts=[each.layout for each in faults],
            reproduce=reproduce.lines_for(job, target, first.layout),
        )


def _report_verified(place: Place, results: Sequence[Result]) -> None:
    """The first result is of all the real layouts. The others show which argument is at fault."""
    if not results or not results[0].is_fault:
        return
    for each in [each for each in results[1:] if each.is_fault] or results[:1]:
        message = f"wrong: beside the same call on contiguous tensors, {_sentences(each)}"
        findings.report(place, ", ".join(each.arguments), "layout", each.view, message)


def try_job(job: Job, target: Target, line: Line, *, may_fault: bool) -> None:
    results = _results(job, target, may_fault=may_fault)
    place = Place(target.name, state.row_of(target.name, target.defined_at), line)
    if job.layouts is None:
        _report_provoked(job, target, place, results)
    else:
        _report_verified(place, results)
