"""Measures inference on Liger-Kernel and flash-linear-attention, on a GPU."""

import json
import os
import statistics
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import triton
from workloads import WORKLOADS

SUMMARY_TARGET_MS, SHAPE_TARGET_US = 50, 200


def measure(name: str, *options: str) -> Any:
    command = [
        sys.executable,
        "-B",
        "-m",
        "strideguard",
        "--exit-zero",
        *options,
        str(Path(__file__).with_name("measure.py")),
        name,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{name} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({100 * part / max(whole, 1):.1f}%)"


def total(results: list[Any], key: str) -> Counter[str]:
    return sum((Counter(each[key]) for each in results), Counter())


def print_dense(results: list[Any]) -> None:
    kernels = sorted({name for each in results for name in each["kernels"]})
    print(f"{len(kernels)} kernels: {', '.join(kernels)}")
    print(f"dense launches: {dict(total(results, 'launches'))}")
    pointers = [pointer for each in results for pointer in each["pointers"]]
    direct = [each for each in pointers if not each[3]]
    for label, chosen in (("with no loaded offset", direct), ("all", pointers)):
        decided = sum(each[2] != "undecided" for each in chosen)
        print(f"pointers decided, {label}: {share(decided, len(chosen))}")
    for kernel, name, verdict, is_gathered in pointers:
        if verdict != "safe" and not (is_gathered and verdict == "undecided"):
            print(f"  {verdict}: {kernel}, {name}")


def print_times(measured: Any) -> None:
    for key, target in (("summary_ms", SUMMARY_TARGET_MS), ("shape_us", SHAPE_TARGET_US)):
        times = measured[key]
        met = share(sum(each < target for each in times), len(times))
        deciles = statistics.quantiles(times, n=10)
        print(
            f"{key}: median {deciles[4]:.1f}, 90th percentile {deciles[8]:.1f}, "
            f"most {max(times):.1f}; under {target}: {met}"
        )


def print_strided(heading: str, results: list[Any]) -> None:
    print(f"\n{heading}: {dict(sorted(total(results, 'strided').items()))}")
    for each in results:
        for line in each["notable"]:
            print(f"  {line}")


def main() -> None:
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {triton.__version__}"
    )
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        reported = list(pool.map(measure, WORKLOADS))
        print_dense(reported)
        print_times(measure("times"))  # Alone, and with the kernels compiled.
        print_strided("strided launches, only reported", reported)
        print_strided(
            "strided launches, under --policy copy",
            list(pool.map(lambda name: measure(name, "--policy=copy"), WORKLOADS)),
        )


if __name__ == "__main__":
    main()
