"""Prints each target beside what a run measured, and the charts' data: summary.py RECORD [CHART]

A line of the record has, between tabs: table, work, whose time it is, and that time's quartiles.
"""

import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rounds import Timing

Rows = dict[str, dict[str, Timing]]
STEPPED = "stepped"


class Target(NamedTuple):
    """The least that `combine` may make of a peer's time over ours, in the chosen rows."""

    name: str
    table: str
    peer: str
    least: float | None
    chosen: Callable[[str], bool] = lambda work: True
    combine: Callable[[Sequence[float]], float] = min
    who: str = "ours"


def targets() -> Iterator[Target]:
    def is_dense(work: str) -> bool:
        return STEPPED not in work

    def reads_what_it_writes(work: str) -> bool:
        return is_dense(work) and "expanded" not in work

    mean, median = statistics.geometric_mean, statistics.median
    yield Target("12 copies, geometric mean", "copies", "memcpy", 0.97, combine=mean)
    yield Target(
        "  but the expanded and stepped", "copies", "memcpy", None, reads_what_it_writes, mean
    )
    for who in ("eager", "torch.compile"):
        yield Target(f"  all 12 by {who}", "copies", "memcpy", None, combine=mean, who=who)
    yield Target("  worst but the stepped one", "copies", "memcpy", 0.70, is_dense)
    yield Target("  worst write-back but that", "copies", "ours", 0.90, is_dense, who="write-back")
    yield Target("57 permutations, median", "permutations", "memcpy", 0.90, combine=median)
    yield Target("  worst", "permutations", "memcpy", 0.70)
    yield Target("  worst write-back", "permutations", "ours", 0.90, who="write-back")
    for work, least in {
        "exact dot, float32": 1.0,
        "exact dot, float64": 1.0,
        "exact dot, bfloat16": 1.15,
        "exact dot, float32, 100% second pass": 0.33,
        "exact dot, float64, 100% second pass": 0.15,
        "exact dot, float32, in float pairs": None,
        "exact dot, bfloat16, in float pairs": None,
    }.items():
        yield Target(work, "reductions", "cuBLAS", least, work.__eq__)
    for work in ("[33554432, 8], axis 1", "[65536, 4096], axis 1", "[65536, 4096], axis 0"):
        yield Target(f"exact dot, {work}", "along an axis", "torch.compile", 1.0, work.__eq__)
    for work in ("copy", "row dot"):
        yield Target(f"{work} of [2048, 8]", "small work", "eager", 1.0, work.__eq__)
    for cores in ("all cores", "one core"):
        table = f"host, {cores}"
        yield Target(f"{table}: exact dot, 2^26 float32", table, "numpy", 0.7, "dot".__eq__)
        yield Target(
            f"{table}: transpose, 8192 x 8192", table, "numpy", 4.0, "transpose 8192 x 8192".__eq__
        )
    for work in ("columns", "rows of 10"):
        name = f"host, one core: exact dot, {work}"
        yield Target(name, "host, one core", "numpy", 0.7, work.__eq__)


def drawn_targets() -> Iterator[Target]:
    """The targets for the work that a seed draws."""

    def tenth_percentile(speeds: Sequence[float]) -> float:
        return statistics.quantiles(speeds, n=10)[0]

    def starts_with(kind: str) -> Callable[[str], bool]:
        return lambda work: work.startswith(f"{kind}:")

    reductions = partial(Target, table="model reductions", peer="torch.compile")
    mean = statistics.geometric_mean
    yield reductions("model reductions, geometric mean", least=1.0, combine=mean)
    yield reductions("  median", least=None, combine=statistics.median)
    yield reductions("  worst", least=0.7)
    for kind, least in {
        "transposed": 0.9,
        "cancelling": 0.7,
        "short or odd rows": 0.9,
        "mixed, weights, images": 0.95,
        "decoding": 1.0,
    }.items():
        yield reductions(f"  {kind}, worst", least=least, chosen=starts_with(kind))
        yield reductions("    geometric mean", least=None, chosen=starts_with(kind), combine=mean)

    copies = partial(Target, table="random copies", peer="memcpy")
    yield copies("random copies, median", least=0.95, combine=statistics.median)
    yield copies("  tenth percentile", least=0.85, combine=tenth_percentile)
    yield copies("  worst", least=0.6)
    conversions = partial(Target, table="conversions", peer="memcpy")
    yield conversions("conversions, worst", least=0.8)
    yield conversions("  worst dense one", least=0.8, chosen=lambda work: work.endswith("dense"))
    yield conversions("  median", least=None, combine=statistics.median)


def read(record: Path) -> dict[str, Rows]:
    tables: dict[str, Rows] = defaultdict(lambda: defaultdict(dict))
    for line in record.read_text().splitlines():
        table, work, who, *seconds = line.split("\t")
        tables[table][work][who] = Timing(*map(float, seconds))
    return tables


def print_row(name: str, peer: str, measured: str, spread: str, target: str) -> None:
    print(f"{name:42} {peer:14} {measured:>8} {spread:>8}  {target}".rstrip())


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def print_target(target: Target, rows: Rows) -> None:
    pairs = [
        (timings[target.who], timings[target.peer])
        for work, timings in rows.items()
        if target.chosen(work) and target.who in timings
    ]
    peer = "the copy in" if target.peer == "ours" else target.peer
    if not pairs:
        return print_row(target.name, peer, "", "", "not measured")
    ratio = target.combine([theirs.median / ours.median for ours, theirs in pairs])
    spread = max(timing.spread for pair in pairs for timing in pair)
    goal = f">= {target.least:.2f} {verdict(ratio >= target.least)}" if target.least else ""
    return print_row(target.name, peer, f"{ratio:.3f}", f"{spread:.1%}", goal)


def print_launches(rows: Rows) -> None:
    if not rows:
        print_row("a valid launch", "a raw launch", "", "", "not measured")
    for work, timings in rows.items():
        low, median, high = (seconds * 1e9 for seconds in timings["ours"])
        goal = f"<= 100 {verdict(median <= 100)}"
        print_row(work, "a raw launch", f"{median:+.0f} ns", f"{high - low:.0f} ns", goal)


def write_chart_data(tables: dict[str, Rows], path: Path) -> None:
    """Two blocks for copies.gnuplot, of speeds over a memcpy's."""

    def speed(timings: dict[str, Timing], who: str = "ours") -> float:
        return timings["memcpy"].median / timings[who].median

    with path.open("w") as data:
        for work, timings in tables["copies"].items():
            speeds = (speed(timings, who) for who in ("ours", "torch.compile", "eager"))
            print(f'"{work}"', *speeds, file=data)
        print("\n", *sorted(map(speed, tables["permutations"].values())), sep="\n", file=data)


def main(record: Path, chart: Path | None = None) -> None:
    tables = read(record)
    print()
    print_row("Targets, as our speed over the peer's", "peer", "measured", "spread", "target")
    for target in (*targets(), *drawn_targets()):
        print_target(target, tables[target.table])
    print_launches(tables["launch"])
    if chart and tables["permutations"]:
        write_chart_data(tables, chart)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
