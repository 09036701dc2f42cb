"""Times work beside its peers, prints it, and adds it to the record that summary.py reads."""

import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

Works = Mapping[str, Callable[[], Any]]
WARM_UP_ROUNDS = 3


class Timing(NamedTuple):
    """Seconds: the median of the rounds, and the quartiles on either side of it."""

    low: float
    median: float
    high: float

    @property
    def spread(self) -> float:
        return (self.high - self.low) / self.median


def summarise(seconds: Mapping[str, list[float]]) -> dict[str, Timing]:
    return {
        who: Timing(*statistics.quantiles(rounds[WARM_UP_ROUNDS:]))
        for who, rounds in seconds.items()
    }


def on_gpu(works: Works, rounds: int = 31) -> dict[str, Timing]:
    """Each round times one call of each, after a read that leaves nothing of it in the L2 cache.

    That read also keeps the GPU busy while the call is being queued.
    """
    import torch

    ballast = torch.zeros(2**28, device="cuda")
    events: dict[str, list[Any]] = {who: [] for who in works}
    for _ in range(WARM_UP_ROUNDS + rounds):
        for who, work in works.items():
            begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            ballast.sum()
            begin.record()
            work()
            end.record()
            events[who].append((begin, end))
    torch.cuda.synchronize()
    return summarise({who: [a.elapsed_time(b) / 1e3 for a, b in events[who]] for who in works})


def on_host(
    works: Works, rounds: int, calls: int = 1, wait: Callable[[], Any] = lambda: None
) -> dict[str, Timing]:
    """Each round times some calls of each by the clock, until `wait` returns."""
    seconds: dict[str, list[float]] = {who: [] for who in works}
    for _ in range(WARM_UP_ROUNDS + rounds):
        for who, work in works.items():
            start = time.perf_counter()
            for _ in range(calls):
                work()
            wait()
            seconds[who].append((time.perf_counter() - start) / calls)
    return summarise(seconds)


class Table:
    def __init__(self, record: Path, name: str) -> None:
        self.record, self.name = record, name
        print(f"\n{name:58} microseconds (spread), and each peer's time over ours")

    def add(self, work: str, timings: Mapping[str, Timing]) -> None:
        cells = []
        with self.record.open("a") as record:
            for who, timing in timings.items():
                print(self.name, work, who, *timing, sep="\t", file=record)
                ratio = "" if who == "ours" else f" {timing.median / timings['ours'].median:5.2f}"
                cells.append(f"{who} {timing.median * 1e6:6.1f} ({timing.spread:5.1%}){ratio}")
        print(f"{work:58}", " | ".join(cells), flush=True)
