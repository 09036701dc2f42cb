"""Shares the cases of a run among worker processes, and gathers their report."""

import functools
import logging

import stand_in
import torch
import triton

from .memory import DEVICE
from .report import Report
from .trial import Outcome, run_trial
from .workers import Lost, run_batches

# This many seconds cover a worker's imports and one case's compilations on a busy machine.
_PATIENCE = 120


def run(names, seeds, processes):
    """Runs each named wrapper with each seed."""
    # A wrapper stays in one process if there are enough wrappers, so that it is compiled once.
    parts = max(1, processes // len(names))
    batches = [
        [(name, seed) for seed in seeds[part::parts]] for name in names for part in range(parts)
    ]
    report = Report()
    for (name, seed), outcome in run_batches(_work, batches, processes, _PATIENCE):
        if isinstance(outcome, Lost):
            outcome = Outcome([("worker lost", outcome.reason)])
        report.add(name, seed, outcome)
    return report


@functools.cache
def _prepare_worker():
    torch.set_num_threads(1)
    # The guard logs each kind of repair, which would bury the report.
    logging.getLogger("strideguard").setLevel(logging.ERROR)
    if DEVICE == "cpu" and not triton.knobs.runtime.interpret:
        stand_in.install()


def _work(name, seed):
    _prepare_worker()
    return run_trial(name, seed)
