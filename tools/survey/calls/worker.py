"""One process of the survey. It runs under python -m strideguard --policy refuse.

It reads one task a line, and answers in lines of JSON. It names each step before it takes it, so
that the pool knows which one faulted if it dies.
"""

import argparse
import importlib
import itertools
import json
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
import triton

from . import launches, steady
from .records import Record
from .trial import Trial


def load(names: list[str]) -> dict[str, ModuleType]:
    """Prepares the process, and imports those files of workloads."""
    torch.set_num_threads(1)
    steady.keep_one_config()
    launches.start_noting()
    libraries = {}
    for name in names:
        torch.manual_seed(0)
        libraries[name] = importlib.import_module(f"calls.libraries.{name}")
    steady.zero_fresh_tensors()
    return libraries


def _run_task(task: Any, library: ModuleType, forget: bool, send: Callable[..., None]) -> None:
    def may_run(step: str) -> bool:
        send(step=step)
        return step not in task["faults"]

    trial = Trial(library.WORKLOADS[task["function"]], torch.device("cuda"), may_run=may_run)
    if forget and hasattr(library, "forget_kernels"):
        trial.before_call = library.forget_kernels
    for arguments, layout in itertools.islice(trial.variants(), task["done"], None):
        send(
            record=Record(
                library=task["library"],
                function=task["function"],
                arguments=arguments,
                layout=layout,
                runs=trial.runs(arguments, layout),
            )
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+")
    parser.add_argument("--forget-kernels", action="store_true")
    options = parser.parse_args()
    # The answers get a descriptor of their own, since libraries and kernels print too.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(**message: Any) -> None:
        print(json.dumps(message), file=answers, flush=True)

    libraries = load(options.libraries)
    # The allocator keeps these blocks once they are freed. They put mapped memory after the outputs
    # that a library makes, which have no margins of their own.
    blocks = [torch.empty(1 << 20, dtype=torch.uint8, device="cuda") for _ in range(32)]
    del blocks
    send(
        functions=[[name, each] for name in libraries for each in libraries[name].WORKLOADS],
        machine=f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, "
        f"Triton {triton.__version__}",
    )
    for line in sys.stdin:
        task = json.loads(line)
        _run_task(task, libraries[task["library"]], options.forget_kernels, send)
        send(finished=True)


if __name__ == "__main__":
    main()
