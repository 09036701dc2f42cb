"""Times what python -m strideguard adds to a program: watch.py FOLDER

FOLDER has the tests' extension, as tests/python/watched/build.py leaves it. The workers share one
core, and half of them are watched. They take turns, so that all meet the same noise. There are
several pairs, since two runs of one program can differ by as much as watching costs.
"""

import importlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

BURST, PAIRS = 50, 4
# The rounds, and the target.
WORKS = {
    "an extension's launch": (501, "0.5 us"),
    "a pybind11 call with one launch": (501, ""),
    "an operator's call with one launch": (501, "8 us"),
    "an operator of PyTorch's": (501, "nothing"),
    "a training step that the host limits": (401, "2%"),
    "a training step that the GPU limits": (31, "2%"),
}


def repeated(call: Callable[[], object]) -> Callable[[], None]:
    def burst() -> None:
        for _ in range(BURST):
            call()

    return burst


def work() -> None:
    """Answers each name on its input with the microseconds that one call took."""
    import torch

    transformer = importlib.import_module("watched.transformer")
    step, large_step = transformer.training_step(), transformer.training_step(batch=256)
    extension = importlib.import_module("extension")
    x, out = torch.randn(24, 40, device="cuda"), torch.empty(24, 40, device="cuda")
    operator = torch.ops.watched.flat_into.default
    bursts: list[tuple[Callable[[], object], int]] = [
        (lambda: extension.flat_into(x, out, BURST), BURST),
        (repeated(lambda: extension.flat_into(x, out, 1)), BURST),
        (repeated(lambda: operator(x, out, 1)), BURST),
        (repeated(lambda: torch.neg(x, out=out)), BURST),
        (lambda: step().item(), 1),
        (lambda: large_step().item(), 1),
    ]
    by_name = dict(zip(WORKS, bursts, strict=True))
    step()
    large_step()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for line in sys.stdin:
        burst, calls = by_name[line.strip()]
        burst()  # The other worker has had the core and the GPU.
        torch.cuda.synchronize()
        begin = time.perf_counter()
        burst()
        seconds = time.perf_counter() - begin
        torch.cuda.synchronize()
        print(seconds * 1e6 / calls, flush=True)


def ask(worker: Any, name: str) -> float:
    print(name, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def main(folder: Path) -> None:
    path = [folder.resolve() / "ptx", Path(__file__).parents[2] / "tests/python", *sys.path]
    workers = [
        subprocess.Popen(
            [sys.executable, *options, __file__, "--work"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for options in ([], ["-m", "strideguard"]) * PAIRS
    ]
    print(f"{'Under python -m strideguard, in us':40}{'alone':>10}{'added':>10}  over the pairs")
    for name, (rounds, target) in WORKS.items():
        times = [[ask(each, name) for each in workers] for _ in range(rounds)]
        alone = statistics.median(each for turn in times for each in turn[::2])
        by_pair = [
            statistics.median(turn[first + 1] - turn[first] for turn in times)
            for first in range(0, len(workers), 2)
        ]
        low, added, high = min(by_pair), statistics.mean(by_pair), max(by_pair)
        aim = f"  target {target}" if target else ""
        print(f"{name:40}{alone:10.2f}{added:+10.2f}  {low:+.2f} to {high:+.2f}{aim}", flush=True)
    for each in workers:
        each.communicate()


if __name__ == "__main__":
    work() if sys.argv[1] == "--work" else main(Path(sys.argv[1]))
