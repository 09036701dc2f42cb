"""A quick share of the differential test, and tests that its harness can fail.

The package `differential` says what is compared, and has a command line for long runs.
"""

import os
import signal
import time
from dataclasses import replace

import numpy as np
import pytest
import strideguard as sg
import torch
from differential import memory, trial
from differential.cases import Operand, draw_case
from differential.layouts import Layout
from differential.report import Report
from differential.run import run
from differential.workers import Lost, run_batches
from differential.wrappers import WRAPPERS

_SEEDS = range(12)


@pytest.mark.llvm
def test_guarded_calls_are_refused_or_match_contiguous_ones(monkeypatch):
    monkeypatch.setenv("DIFFERENTIAL_SPECIALIZE", "few")
    report = run(list(WRAPPERS), _SEEDS, processes=min(8, len(os.sched_getaffinity(0))))
    print(report.table())
    if report.failures:
        pytest.fail(f"With DIFFERENTIAL_SPECIALIZE=few:\n{report.examples(1)}", pytrace=False)
    assert report.total["cases"] == len(WRAPPERS) * len(_SEEDS)
    assert report.shortfalls() == []


def report_on_a_bad_guard(monkeypatch, refuses, guards_functions=True):
    """The report on a guard that refuses a call if refuses(case, policy), or else runs it bare."""

    class BadlyGuardedCall(trial.Call):
        def __init__(self, wrapper, case, policy=None):
            if policy == "function":
                super().__init__(wrapper, case, policy if guards_functions else None)
                return
            is_refused = policy is not None and refuses(case, policy)
            super().__init__(replace(wrapper, function=refuse) if is_refused else wrapper, case)

    def refuse(**_):
        raise sg.Refusal("refused")

    monkeypatch.setattr(trial, "Call", BadlyGuardedCall)
    report = Report()
    for seed in range(20):
        report.add("row_sum_constexpr_size", seed, trial.run_trial("row_sum_constexpr_size", seed))
    return report


@pytest.mark.parametrize(
    ("refuses", "kind"),
    [
        (lambda _case, _policy: False, "wrong under refuse"),
        (lambda case, policy: policy == "refuse" and not case.is_contiguous, "wrong repair"),
        (lambda _case, _policy: True, "contiguous call refused"),
    ],
)
def test_a_bad_guard_has_failures(monkeypatch, refuses, kind):
    report = report_on_a_bad_guard(monkeypatch, refuses)
    assert {each.kind for each in report.failures} == {kind}


def test_a_function_guard_that_does_nothing_has_failures(monkeypatch):
    report = report_on_a_bad_guard(monkeypatch, lambda case, _: not case.is_contiguous, False)
    assert {each.kind for each in report.failures} == {"wrong or refused under a function guard"}


def test_a_guard_that_refuses_every_strided_call_is_below_the_floors(monkeypatch):
    report = report_on_a_bad_guard(monkeypatch, lambda case, _policy: not case.is_contiguous)
    assert report.failures == []
    shortfalls = "\n".join(report.shortfalls())
    assert "right strided calls pass" in shortfalls
    assert "made right by copy" in shortfalls


@pytest.mark.parametrize(("position", "strays"), [(0, 1), (1, 0), (2, 1), (3, 0)])
def test_a_store_beside_the_elements_is_seen(position, strays):
    room = memory.Memory({"x": Operand(np.zeros(2, np.float32), Layout((2,), (2,), offset=1))})
    room.tensors["x"].as_strided((), (), position).fill_(5)
    room.download()
    memory.wait()
    assert room.stray_stores() == strays


def test_a_new_tensor_keeps_its_layout_and_lies_amid_margins():
    x = torch.zeros(3, 4, device=memory.DEVICE).t()
    with memory.Memory({}) as room:
        out = torch.empty_like(x)
    room.download()
    memory.wait()
    assert out.stride() == (1, 4)
    assert room.values(out).min() > 1000


def test_elements_share_memory_only_where_a_wrapper_allows_it():
    overlapping = set()
    for wrapper in WRAPPERS.values():
        for seed in _SEEDS:
            for name, operand in draw_case(wrapper, seed).operands.items():
                positions = operand.layout.view(np.arange(operand.layout.end))
                if len(np.unique(positions)) < positions.size:
                    overlapping.add(wrapper.parameters[name].may_overlap)
    assert overlapping == {True}


def test_a_crash_is_reported_and_the_batch_goes_on():
    batch = [(signal.SIGCONT,), (signal.SIGKILL,), (signal.SIGCHLD,)]
    results = list(run_batches(signal.raise_signal, [batch], processes=1, patience=60))
    expected = [None, Lost("the worker ended with status -9"), None]
    assert results == list(zip(batch, expected, strict=True))


def test_a_hang_is_reported():
    results = list(run_batches(time.sleep, [[(600,)]], processes=1, patience=1))
    assert results == [((600,), Lost("the worker gave no answer for 1 s"))]
