"""Prints the table of docs/precision-model.md, and each wrong verdict."""

import argparse
import multiprocessing
import re
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

import torch

from .trials import RIGHT, is_wrong_verdict, outcomes, settings


def print_table(found):
    by_fault = defaultdict(list)
    for outcome in found:
        by_fault[outcome.fault].append(outcome)
    print("| result | cases | strideguard fails | assert_close | FlashAttention's rule | smaller |")
    for fault, cases in sorted(by_fault.items(), key=lambda item: item[0].split(":")[0]):
        is_right = fault.endswith(f": {RIGHT}")
        counted = [each for each in cases if is_right or each.exceeds_rounding]
        smaller = [each for each in cases if not (is_right or each.exceeds_rounding)]
        print(
            f"| {fault} | {len(counted)} | {sum(bool(each.message) for each in counted)}"
            f" | {sum(each.fails_assert_close for each in counted)}"
            f" | {sum(each.fails_twice_the_baseline for each in counted)}"
            f" | {sum(bool(each.message) for each in smaller)} of {len(smaller)} |"
        )


def main():
    parser = argparse.ArgumentParser(prog="python -m precision", description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[64, 256, 1024, 4096, 16384])
    parser.add_argument("--seed", type=int, default=0, help="the first; the faults use it alone")
    parser.add_argument("--seeds", type=int, default=5, help="how many, for the right kernels")
    parser.add_argument("--only", default="", help="a pattern for the names of the kernels to try")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    chosen = settings(device, options.sizes, range(options.seed, options.seed + options.seeds))
    chosen = [each for each in chosen if re.search(options.only, each.kernel)]
    jobs = [(each, each.seed == options.seed) for each in chosen]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(options.processes, context, torch.set_num_threads, [1]) as pool:
        found = [each for some in pool.map(outcomes, *zip(*jobs, strict=True)) for each in some]
    wrong = [each for each in found if is_wrong_verdict(each)]
    for each in wrong:
        print(f"{each.fault}, {tuple(each.setting[:5])}: {each.message or 'it passed'}")
    print_table(found)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
