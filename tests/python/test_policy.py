"""Policies, the log and the counters."""

import _thread
import asyncio
import logging
import os
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import strideguard as sg
import torch

from kernels import add, add_into, randn, transposed


def outcome(kernel):
    x, y = transposed(9, 7), randn(9, 7)
    try:
        out = add_into(kernel, x, y, randn(9, 7))
    except sg.Refusal:
        return "refused"
    return "repaired" if torch.equal(out, x + y) else "wrong"


@pytest.mark.parametrize(
    ("policy", "expected", "logged"),
    [
        ("refuse", "refused", []),
        ("copy", "repaired", ["add: launch repaired by copying 252 bytes (kernels.py"]),
        ("warn", "wrong", ["add: launched against its contract (kernels.py"]),
        ("off", "wrong", []),
    ],
)
def test_each_policy_and_what_it_logs_once(policy, expected, logged, caplog):
    kernel = sg.guard(add)
    with sg.policy(policy):
        assert [outcome(kernel), outcome(kernel)] == [expected, expected]
    assert outcome(kernel) == "refused"
    records = [each for each in caplog.record_tuples if each[0] == "strideguard"]
    assert [text.partition("\n")[0].rpartition(":")[0] for _, _, text in records] == logged
    assert all(level == logging.WARNING for _, level, _ in records)


def test_the_nearest_policy_wins():
    with sg.policy("off"):
        with sg.policy("copy"):
            assert outcome(sg.guard(add)) == "repaired"
            assert outcome(sg.guard(add, policy="refuse")) == "refused"
            assert outcome(sg.guard(add, x=sg.in_(policy="copy"), policy="refuse")) == "repaired"
        assert outcome(sg.guard(add)) == "wrong"


def test_a_block_ends_on_an_exception_and_can_decorate():
    with pytest.raises(ZeroDivisionError), sg.policy("copy"):
        raise ZeroDivisionError
    assert outcome(sg.guard(add)) == "refused"
    assert sg.policy("copy")(outcome)(sg.guard(add)) == "repaired"


def test_a_copy_can_be_capped():
    assert outcome(sg.guard(add, policy="copy", max_copy_bytes=252)) == "repaired"
    assert outcome(sg.guard(add, policy="copy", max_copy_bytes=np.int64(251))) == "refused"
    with sg.policy("refuse", max_copy_bytes=251), sg.policy("copy"):
        assert outcome(sg.guard(add)) == "refused"


def test_the_environment_sets_the_default():
    program = "import strideguard as sg, test_policy as t; print(t.outcome(sg.guard(t.add)))"
    done = subprocess.run(
        [sys.executable, "-B", "-c", program],
        env={**os.environ, "STRIDEGUARD_POLICY": "copy"},
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == "repaired\n"
    assert "launch repaired" in done.stderr


def on_a_thread_like_autograds(work):
    """Python's threading module did not start it."""
    future = Future()
    _thread.start_new_thread(lambda: future.set_result(work()), ())
    return future.result(timeout=120)


def during_backward(work):
    results = []
    x = torch.zeros((), requires_grad=True)
    x.register_hook(lambda gradient: results.append(work()))
    x.backward()
    return results[0]


def test_a_block_holds_for_its_thread_and_its_backward_passes_alone():
    kernel = sg.guard(add)
    launch = lambda: outcome(kernel)  # noqa: E731
    with sg.policy("copy"), ThreadPoolExecutor() as pool:
        assert pool.submit(launch).result() == "refused"
        assert during_backward(lambda: pool.submit(launch).result()) == "refused"
        assert on_a_thread_like_autograds(launch) == "refused"
        assert during_backward(lambda: on_a_thread_like_autograds(launch)) == "repaired"


def test_backward_passes_under_different_policies_get_the_safest():
    kernel, waiting, done = sg.guard(add), threading.Event(), threading.Event()

    def other():
        with sg.policy("off"):
            during_backward(lambda: (waiting.set(), done.wait(120)))

    with sg.policy("copy"), ThreadPoolExecutor() as pool:
        pool.submit(other)
        waiting.wait(120)
        seen = during_backward(lambda: on_a_thread_like_autograds(lambda: outcome(kernel)))
        done.set()
    assert seen == "refused"


def test_a_block_belongs_to_its_task():
    kernel = sg.guard(add)

    async def main():
        entered, ended = asyncio.Event(), asyncio.Event()

        async def lax():
            with sg.policy("off"):
                await entered.wait()
                seen = outcome(kernel)
            ended.set()
            return seen

        async def repairing():
            with sg.policy("copy"):
                entered.set()
                await ended.wait()
                return outcome(kernel), await asyncio.to_thread(outcome, kernel)

        async def without():
            launch = lambda: outcome(kernel)  # noqa: E731
            return launch(), during_backward(lambda: on_a_thread_like_autograds(launch))

        return await asyncio.gather(lax(), repairing(), without())

    assert asyncio.run(main()) == ["wrong", ("repaired", "repaired"), ("refused", "refused")]


def test_a_block_cannot_decorate_what_runs_later():
    for function in (asyncio.sleep, inside):
        with pytest.raises(TypeError, match="put it inside"):
            sg.policy("copy")(function)


def inside(policy):
    with sg.policy(policy):
        yield


def test_blocks_may_end_in_any_order():
    kernel, first, second = sg.guard(add), inside("off"), inside("copy")
    next(first), next(second)
    first.close()
    assert outcome(kernel) == "repaired"
    second.close()
    assert outcome(kernel) == "refused"


def test_a_block_that_is_left_on_another_thread_holds_nowhere():
    kernel, block = sg.guard(add), inside("off")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(next, block).result()
        assert (pool.submit(outcome, kernel).result(), outcome(kernel)) == ("wrong", "refused")
        block.close()
        assert pool.submit(outcome, kernel).result() == "refused"
    with ThreadPoolExecutor(1) as pool:  # Its thread may well get the same number.
        assert pool.submit(outcome, kernel).result() == "refused"


def test_stats_add_up_until_they_are_reset():
    kernel = sg.guard(add, policy="copy")
    outcome(kernel)
    add_into(kernel, randn(9, 7), randn(9, 7), transposed(9, 7))
    assert sg.stats() == {"add": sg.CopyStats(launches=2, copies=3, bytes=3 * 252)}
    sg.reset_stats()
    assert sg.stats() == {}
