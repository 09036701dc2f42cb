"""Measures inference on unchanged libraries, call by call, on a GPU."""

import argparse
import asyncio
import json
import os
import sys
import time
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path

from calls import libraries, table
from calls.pool import Pool


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--libraries",
        nargs="+",
        choices=libraries.NAMES,
        default=libraries.OF_TRITON,
        help="which (default: those with Triton kernels)",
    )
    parser.add_argument(
        "--functions", nargs="+", default=["*"], metavar="GLOB", help="only those that match"
    )
    parser.add_argument("--json", type=Path, metavar="PATH", help="write every record there")
    parser.add_argument(
        "--forget-kernels",
        action="store_true",
        help="before each call, clear the compiled kernels that a library keeps to launch directly",
    )
    parser.add_argument(
        "--processes",
        type=int,
        default=min(len(os.sched_getaffinity(0)), 16),
        help="how many share the functions (default: %(default)s)",
    )
    parser.add_argument(
        "--seconds", type=float, help="stop after this long, and report what has been measured"
    )
    return parser.parse_args()


def main() -> None:
    options, start = parse_options(), time.monotonic()

    def is_chosen(name: str) -> bool:
        names = (name, name.split(":")[0])
        return any(fnmatchcase(each, glob) for each in names for glob in options.functions)

    pool = Pool(options.libraries + ["--forget-kernels"] * options.forget_kernels, is_chosen)
    asyncio.run(pool.run(options.processes, options.seconds))
    for failure in set(pool.failures):
        print(f"A process could not start:\n{failure}", file=sys.stderr)
    if not pool.tasks:
        raise SystemExit("No function was run.")

    records = sorted(pool.records, key=lambda each: (each["library"], each["function"]))
    if options.json:
        tasks = [asdict(each) for each in pool.tasks]
        saved = {"machine": pool.machine, "tasks": tasks, "records": records}
        options.json.write_text(json.dumps(saved, indent=1))
    print(*table.notable(records), sep="\n")
    unfinished = [each for each in pool.tasks if each.unfinished is not None]
    for task in unfinished:
        print(f"unfinished: {task.library}.{task.function}: {task.unfinished}")
    print(f"\n{pool.machine}; {time.monotonic() - start:.0f} s")
    print(*table.table(records), sep="\n")
    if unfinished:
        raise SystemExit(f"The table lacks calls of {len(unfinished)} unfinished workloads.")


if __name__ == "__main__":
    main()
