"""Times what python -m strideguard adds to a program: watch.py FOLDER

FOLDER has the tests' extension, as tests/python/watched/build.py leaves it.
"""

import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from strideguard._watch import start

ROUNDS, BURST, TRAININGS = 1001, 50, 3
TRANSFORMER = Path(__file__).parents[2] / "tests/python/watched/transformer.py"


def microseconds(call: Callable[[], object], calls: int) -> float:
    """The median, for each launch of a burst."""
    times = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()  # So that no launch waits for room in the queue.
        begin = time.perf_counter()
        for _ in range(calls):
            call()
        times.append((time.perf_counter() - begin) * 1e6 / BURST)
    return statistics.median(times)


def print_launches(extension: Any) -> None:
    x, out = torch.randn(24, 40, device="cuda"), torch.empty(24, 40, device="cuda")
    operator = torch.ops.watched.flat_into.default
    works = {
        "an extension's launch (target 0.5)": (lambda: extension.flat_into(x, out, BURST), 1),
        "a pybind11 call with one launch": (lambda: extension.flat_into(x, out, 1), BURST),
        "an operator's call with one launch (target 8)": (lambda: operator(x, out, 1), BURST),
        "an operator of PyTorch's (target 0)": (lambda: torch.neg(x, out=out), BURST),
    }
    alone = {name: microseconds(*work) for name, work in works.items()}
    start.start(None, [], Path.cwd())
    for name, work in works.items():
        watched = microseconds(*work)
        print(f"{name:50} {alone[name]:6.2f} us alone, {watched - alone[name]:+6.2f} us watched")


def print_training(folder: Path) -> None:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    steps: dict[str, list[float]] = {"": [], "strideguard": []}
    for module in [*steps] * TRAININGS:
        command = [sys.executable, *["-m", module] * bool(module), str(TRANSFORMER), "timed"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        steps[module].append(1e3 * statistics.median(json.loads(done.stdout)["seconds"]))
    alone, watched = map(statistics.median, steps.values())
    name = "a training step (target 2%)"
    print(f"{name:50} {alone:6.2f} ms alone, {watched / alone - 1:+6.1%} watched")


def main() -> None:
    if not torch.cuda.is_available():
        print("The cost of watching is not measured, since there is no GPU.")
        return
    folder = Path(sys.argv[1], "ptx").resolve()
    print_training(folder)
    sys.path.append(str(folder))
    print_launches(importlib.import_module("extension"))


if __name__ == "__main__":
    main()
