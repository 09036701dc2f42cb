"""The command line, which exits with 1 if a case fails or a share is below its floor."""

import argparse
import fnmatch
import math
import os
import sys
import time

import torch


def _parser():
    parser = argparse.ArgumentParser(
        prog="python -m differential",
        description="Compares guarded calls on random layouts with calls on contiguous tensors.",
        epilog="Without a GPU, kernels are interpreted, or with TRITON_INTERPRET=0 are compiled "
        "and launched through a stand-in driver. With DIFFERENTIAL_SPECIALIZE=few, they are "
        "specialised as little as they are under pytest.",
    )
    add = parser.add_argument
    add("--cases", type=int, default=1000, help="how many in all, shared among the wrappers")
    add("--seed", type=int, default=0, help="the first seed of each wrapper")
    add("--processes", type=int, default=len(os.sched_getaffinity(0)), help="how many workers")
    add("--only", nargs="+", default=["*"], metavar="PATTERN", help="wrappers, such as 'matmul*'")
    add("--show", type=int, default=1, help="how many failures to print for a wrapper and kind")
    return parser


def main():
    parser = _parser()
    options = parser.parse_args()
    if options.cases < 1 or options.processes < 1:
        parser.error("--cases and --processes must be at least 1")

    # Triton reads this when it is imported.
    os.environ.setdefault("TRITON_INTERPRET", "0" if torch.cuda.is_available() else "1")
    from .run import run
    from .wrappers import WRAPPERS

    for pattern in options.only:
        if not fnmatch.filter(WRAPPERS, pattern):
            parser.error(f"no wrapper matches {pattern!r}; there are {', '.join(WRAPPERS)}")
    names = [name for name in WRAPPERS if any(fnmatch.fnmatch(name, p) for p in options.only)]
    seeds = range(options.seed, options.seed + math.ceil(options.cases / len(names)))

    start = time.monotonic()
    report = run(names, seeds, options.processes)
    # The floors hold for the whole mixture. Some wrappers are never wrong, or cannot be repaired.
    shortfalls = report.shortfalls() if len(names) == len(WRAPPERS) else []
    print(report.table(), report.examples(options.show), *shortfalls, sep="\n")
    seconds = time.monotonic() - start
    print(f"{report.total['cases']} cases, {len(report.failures)} failures, {seconds:.0f} s")
    return 1 if report.failures or shortfalls else 0


if __name__ == "__main__":
    sys.exit(main())
