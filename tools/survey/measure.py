"""One workload of the survey, or "times". It runs under python -m strideguard, and prints JSON."""

import json
import sys
import timeit
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import strideguard as sg
import trials
from strideguard._sources.triton.source import TritonSource
from strideguard._watch import journal, start
from workloads import WORKLOADS, Workload

REPEATS = 5


def times() -> dict[str, Any]:
    """Of every workload, each the best of a few."""
    summary_ms: dict[Any, float] = {}
    shape_us: dict[Any, float] = {}

    def best_of_a_few(work: Callable[[], object]) -> float:
        return min(timeit.repeat(work, number=1, repeat=REPEATS))

    def timed(source: TritonSource, kernel: Any, args: Any, kwargs: Any, grid: Any) -> None:
        code, compiled, _ = source.code(kernel, args, kwargs)
        assert code is not None, source.name
        call, blocks = source.bind(args, kwargs), (*grid, 1, 1)[:3]
        contract, facts = source.resolver.resolve(call), call.facts()
        summary_ms[compiled] = 1e3 * best_of_a_few(lambda: source.code(kernel, args, kwargs))
        shape_us[compiled] = 1e6 * best_of_a_few(lambda: code.judge(contract, facts, blocks))

    with mock.patch.object(TritonSource, "report_on", timed):
        for make in WORKLOADS.values():
            trials.forward_and_backward(make(), lambda _: trials.dense)
    return {"summary_ms": list(summary_ms.values()), "shape_us": list(shape_us.values())}


def dense_run(workload: Workload) -> dict[str, Any]:
    trials.forward_and_backward(workload, lambda _: trials.dense)
    report = journal.report_of([start.snapshot()])
    return {
        "kernels": [name for name, _ in report.kernels],
        "launches": report.counts(),
        "pointers": [
            [record.name, name, *each]
            for record in report.kernels.values()
            for (_, name), each in record.pointers.items()
        ],
    }


def variants(workload: Workload) -> Iterator[tuple[str, trials.Layout, set[int]]]:
    """Each input and the gradient in turn, and then all of them, in each layout."""
    places = range(-1, len(workload.inputs))
    for name, layout in trials.LAYOUTS.items():
        for which in [*({each} for each in places), set(places)]:
            yield f"{name} {sorted(which)}", layout, which


def strided_runs(workload: Workload) -> dict[str, Any]:
    def flags() -> int:
        counts = journal.launches()
        return counts["wrong"] + counts["suspect"]

    def repairs() -> int:
        return sum(each.launches for each in sg.stats().values())

    counts: Counter[str] = Counter()
    notable: list[str] = []
    seen = [flags(), repairs()]

    def tell(kernel: str, is_wrong: bool) -> None:
        before, seen[:] = list(seen), [flags(), repairs()]
        treatment = (
            "repaired" if seen[1] > before[1] else "flagged" if seen[0] > before[0] else "passed"
        )
        outcome = f"{'wrong' if is_wrong else 'right'} and {treatment}"
        counts[outcome] += 1
        if outcome in ("wrong and passed", "wrong and repaired", "right and flagged"):
            notable.append(f"{outcome}: {kernel}, {variant}")

    for variant, layout, which in variants(workload):
        try:
            trials.trial(workload, layout, which, tell)
        except sg.Refusal as refusal:
            counts["refused"] += 1
            reason = (
                " ".join(str(refusal).split()).partition("cannot repair it: ")[2].partition(". ")[0]
            )
            notable.append(f"refused: {refusal.kernel}, {variant}: {reason}")
        except RuntimeError as error:
            if "view size is not compatible" not in str(error):
                raise
            counts["stopped by view()"] += 1
        seen[:] = [flags(), repairs()]
    return {"strided": counts, "notable": notable}


def main() -> None:
    assert sg._core.has_journal(), "run it with python -m strideguard"
    trials.keep_two_configs()
    if sys.argv[1] == "times":
        print(json.dumps(times()))
        return
    workload = WORKLOADS[sys.argv[1]]()
    result = dense_run(workload) | strided_runs(workload)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
