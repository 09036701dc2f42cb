"""One decision for each launch: its advice, its cache, and the code that it is made for."""

import gc
import logging
import re
import warnings
import weakref

import inferred_kernels as kernels
import numpy as np
import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl
from strideguard import _slower
from strideguard._sources.triton.handles import unguarded
from strideguard._sources.triton.source import TritonSource
from triton.tools.tensor_descriptor import TensorDescriptor

from kernels import (
    DEVICE,
    add,
    add_bias,
    add_into,
    autotuned,
    bench_twice,
    double_rows,
    double_tiles,
    increment,
    randn,
    refused,
    transposed,
)

pytestmark = pytest.mark.llvm
compiled_only = pytest.mark.skipif(
    not isinstance(add, triton.JITFunction), reason="the interpreter compiles nothing"
)


@pytest.fixture
def questions(monkeypatch):
    """The names of what the native side asks Python, from now on."""
    asked = []

    def spy(name, answer):
        return lambda *args: asked.append(name) or answer(*args)

    for name in ("learn", "code", "origins", "roles", "rebuilt", "scratch", "settings", "caller"):
        monkeypatch.setattr(TritonSource, name, spy(name, getattr(TritonSource, name)))
    return asked


FAULTY = {
    "a transposed input": (
        kernels.scale_rows,
        lambda: (transposed(9, 48), randn(9, 48), 1, 48, 64),
    ),
    "an atomic output": (kernels.column_sums, lambda: (randn(9, 16), randn(32)[::2], 16, True)),
    "a constexpr stride": (double_rows, lambda: (randn(9, 48)[:, ::3], randn(9, 16), 48, 16)),
    "a short output too": (
        kernels.scale_rows,
        lambda: (transposed(9, 48), randn(8, 48), 1, 48, 64),
    ),
    "a lazy bit too": (add, lambda: (transposed(9, 7), randn(63)._neg_view(), randn(63), 63, 8)),
}


def guard_of(kernel, **settings):
    """The arguments come from another function, so their origins have to be declared."""
    pitch = {"x_pitch": sg.stride_of("x", 0)} if kernel is kernels.scale_rows else {}
    return sg.guard(kernel, **pitch, **settings)


@pytest.mark.parametrize("case", FAULTY)
def test_a_refusal_advises_a_copy_only_if_the_copy_would_be_made(case):
    kernel, make = FAULTY[case]
    with pytest.raises(sg.Refusal) as caught:
        guard_of(kernel)[(9,)](*make())
    is_advised = any('sg.policy("copy")' in each.fix for each in caught.value.findings)
    assert is_advised == (case == "a transposed input")
    repairing = guard_of(kernel, policy="copy")[(9,)]
    if is_advised:
        repairing(*make())
    else:
        assert refused(lambda: repairing(*make()))


def test_a_guards_own_policy_is_what_the_advice_names():
    kernel, make = FAULTY["a transposed input"]
    with pytest.raises(sg.Refusal) as caught, sg.policy("copy"):
        guard_of(kernel, policy="refuse")[(9,)](*make())
    assert 'launch with sg.guard(policy="copy")' in caught.value.findings[0].fix


@pytest.mark.parametrize("grid", [np.array([1]), (1, 1, 1, 1), [np.int64(1)]])
def test_any_grid_that_triton_takes_is_judged(grid):
    launch = sg.guard(increment)[grid]
    assert refused(lambda: launch(randn(8, 9)[:, :8], 64, 64)) == [("x", "layout")]


@pytest.mark.parametrize("declared", [{}, {"out": sg.out()}], ids=["bare", "declared"])
def test_a_heuristic_that_reads_the_grid_hides_no_role(declared):
    sized = triton.heuristics({"BLOCK": lambda args: 64 // args["grid"][0]})(add)
    x, y, out = randn(1).expand(64), randn(64), randn(64)
    sg.guard(sized, **declared, policy="copy")[(2,)](x, y, out, 64)
    assert torch.equal(out, x + y)
    assert sg.stats()["add"].copies == 1


def test_a_refusal_says_why_a_copy_would_not_help():
    kernel, make = FAULTY["an atomic output"]
    with pytest.raises(sg.Refusal, match=r"cannot\s+repair\s+it:\s+out\s+is\s+written\s+atom"):
        sg.guard(kernel)[(9,)](*make())


@pytest.fixture
def _descriptor_memory():
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=DEVICE))


@pytest.mark.usefixtures("_descriptor_memory")
def test_overlapping_inputs_of_a_descriptor_kernel_are_decided_once(questions):
    guarded, memory, out = sg.guard(kernels.add_described), randn(48, 16), randn(16, 16)
    for turn, first in enumerate((0, 0, 4, 20)):
        if turn == 1:
            questions.clear()
        guarded[(1,)](memory[first:][:16], memory[8:24], out)
        assert torch.equal(out, memory[first:][:16] + memory[8:24])
    assert questions == []
    assert refused(lambda: guarded[(1,)](memory[:16], out, memory[8:24])) == [("x", "aliasing")]


@pytest.mark.parametrize("declared", [{}, {"out": sg.out()}], ids=["bare", "declared"])
def test_a_repair_seen_before_asks_python_only_for_the_policy(declared, questions):
    guarded = sg.guard(add, **declared, policy="copy")
    for _ in range(3):
        questions.clear()
        x, y = randn(2048, 1).expand(2048, 8), randn(2048, 8)
        assert torch.equal(add_into(guarded, x, y, torch.empty_like(y)), x + y)
    assert questions == ["settings"]


def test_each_launch_is_judged_whatever_came_before():
    guarded = sg.guard(kernels.scale_rows)
    x, row, out = randn(9, 144)[:, :48], randn(48).expand(9, 48), randn(9, 48)
    for _ in range(3):
        guarded[(9,)](x, out, x.stride(0), 48, BLOCK=64)
        assert refused(lambda: guarded[(9,)](x, out, 144, 48, BLOCK=64)) == [("x", "layout")]
        assert torch.equal(out, 2 * x)
        guarded[lambda meta: (meta["cols"] - 39,)](row, out, row.stride(0), 48, BLOCK=64)
        assert torch.equal(out, 2 * row)
        assert refused(lambda: guarded[(9,)](x, out, 48, 48, BLOCK=64)) == [("x", "layout")]
        assert ("out", "self_overlap") in refused(lambda: guarded[(1,)](out, row, 0, 48, BLOCK=64))
        too_tall = guarded[lambda _: (1, 1 << 16)]
        assert refused(lambda: too_tall(x, out, 144, 48, BLOCK=64)) == [("", "launch_config")]  # noqa: B023


def test_descriptors_are_checked_at_each_launch():
    guarded, memory = sg.guard(double_tiles), randn(80, 48)[:, :16]
    source = TensorDescriptor.from_tensor(memory[:32], [16, 16])
    for _ in range(3):
        guarded[(2,)](source, TensorDescriptor.from_tensor(memory[32:64], [16, 16]))
        assert torch.equal(memory[32:64], 2 * memory[:32])
        near = TensorDescriptor.from_tensor(memory[16:48], [16, 16])
        assert refused(lambda: guarded[(2,)](source, near)) == [("source", "aliasing")]  # noqa: B023


@triton.jit
def noise(out, seed, n):
    at = tl.arange(0, 128)
    tl.store(out + at, tl.rand(seed, at), at < n)


def test_a_new_seed_needs_no_new_decision(questions):
    guarded, out = sg.guard(noise, policy="copy"), randn(200)[::2]
    for seed in range(3, 25, 2):
        if seed == 5:
            questions.clear()
        guarded[(1,)](out, seed, 100)
    assert set(questions) == {"settings"}  # A new repair would ask for the line to log.
    assert sg.stats()["noise"].launches == 11


@compiled_only
def test_the_code_that_is_judged_is_the_code_that_runs(monkeypatch):
    judged, code = [], TritonSource.code
    monkeypatch.setattr(
        TritonSource, "code", lambda *args: judged.append(code(*args)) or judged[-1]
    )
    guarded, memory, out = sg.guard(add_bias), randn(300), randn(256)
    launches = [
        ((memory, None, out, 64), {}),
        ((memory[1:], None, out, 64), {}),
        ((memory.half(), None, out, 64), {}),
        ((memory, memory, out, 64), {}),
        ((memory, None, out, 63), {}),
        ((memory, None, out, 1), {}),
        ((memory, None, out, -(1 << 40)), {}),
        ((memory, None, out, 64), {"DTYPE": tl.float16}),
        ((memory, None, out, 64), {"num_warps": 2}),
    ]
    ran = [id(unguarded(guarded[(1,)](*args, **kwargs))) for args, kwargs in launches * 2]
    assert ran == [compiled for _, compiled, _ in judged] * 2
    assert len(set(ran)) == len(launches)


@compiled_only
def test_other_code_than_was_judged_is_logged_once(caplog):
    _slower.note.cache_clear()
    kernel = triton.jit(increment.fn)
    guarded, kept = sg.guard(kernel), []
    for _ in range(6):
        kept.append(guarded[(1,)](randn(8), 8, 8))
        kernel.device_caches.clear()
    assert sum("Triton ran other code for increment" in each for each in caplog.messages) == 1


@compiled_only
def test_a_launch_that_failed_to_compile_is_judged_when_it_compiles(monkeypatch):
    guarded, x = sg.guard(triton.jit(increment.fn)), randn(64)
    with monkeypatch.context() as broken:
        broken.setattr(triton.JITFunction, "_do_compile", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            guarded[(1,)](x, 64, 64)
    assert refused(lambda: guarded[(1,)](randn(8, 9)[:, :8], 64, 64)) == [("x", "layout")]


def test_a_pytorch_that_cannot_be_read_natively_is_logged_once(monkeypatch, caplog):
    _slower.note.cache_clear()
    monkeypatch.setattr("strideguard._core.torch_view", lambda _: None)
    x = randn(4, 4)
    assert sg.overlaps(x, x.t())
    assert not sg.overlaps(x[0], x[1])
    [record] = caplog.record_tuples
    assert record[1] == logging.WARNING
    assert re.search("cannot be read natively.*slower", record[2])


def test_an_empty_slice_is_read_natively_though_it_has_no_address(caplog):
    _slower.note.cache_clear()
    x = randn(4)
    assert not sg.overlaps(x[:0], x)
    assert not caplog.records


def test_layers_get_the_grid_as_it_was_given_and_hooks_run_once():
    calls = []
    kernel = triton.jit(increment.fn)
    kernel.add_pre_run_hook(lambda *args, **kwargs: calls.append("hook"))
    sized = triton.heuristics({"BLOCK": lambda args: 64 // args.get("grid", (2,))[0]})(kernel)
    x = randn(64)
    expected = x + 1
    sg.guard(sized)[(2,)](x, 64)
    assert torch.equal(x, expected)
    assert calls == ["hook"]


def test_a_heuristic_that_reads_the_grid_is_repaired():
    sized = triton.heuristics({"BLOCK": lambda args: 64 // args["grid"][0]})(increment)
    x = randn(8, 9)[:, :8]
    expected = x + 1
    sg.guard(sized, policy="copy")[(2,)](x, 64)
    assert torch.equal(x, expected)


def test_a_repair_runs_a_configs_hook_once():
    calls = []
    config = triton.Config({"BLOCK": 64}, pre_hook=lambda args: calls.append(args["x"].stride()))
    sg.guard(triton.autotune([config], [])(increment), policy="copy")[(1,)](randn(8, 9)[:, :8], 64)
    assert calls == [(8, 1)]


def test_a_config_that_is_pruned_is_not_judged():
    def prune(configs, args, **_):
        return [each for each in configs if each.kwargs["COLS"] == args["x"].shape[1]]

    tuned = triton.autotune(
        [triton.Config({"COLS": cols, "PITCH": cols}) for cols in (32, 16)],
        ["x"],
        prune_configs_by={"early_config_prune": prune},
        do_bench=bench_twice,
    )
    guarded = sg.guard(tuned(double_rows), policy="copy")
    for cols in (16, 32, 16):
        x, out = transposed(5, cols), randn(5, cols)
        guarded[(5,)](x, out)
        assert torch.equal(out, 2 * x)


def test_a_wrapper_of_the_users_own_is_repaired():
    class Preset(triton.runtime.KernelInterface):
        fn = increment

        def run(self, *args, **kwargs):
            return self.fn.run(*args, BLOCK=64, **kwargs)

    x = randn(8, 9)[:, :8]
    expected = x + 1
    sg.guard(Preset(), policy="copy")[(1,)](x, 64)
    assert torch.equal(x, expected)


def test_a_wrapper_that_took_the_kernels_run_beforehand_is_checked():
    class Early(triton.runtime.KernelInterface):
        fn = triton.jit(increment.fn)
        run = fn.run

    assert refused(lambda: sg.guard(Early())[(1,)](randn(8, 9)[:, :8], 64, 64)) == [("x", "layout")]


def test_a_bare_launch_of_a_kernel_that_is_guarded_elsewhere_is_not_checked():
    tuned = autotuned(increment)
    x = randn(90, 9)[:, :7]
    assert refused(lambda: sg.guard(tuned)[(5,)](x, 630))
    before = x.sum()
    increment[(5,)](x, 630, 128)
    assert x.sum() > before


def test_a_guard_that_is_dropped_frees_its_kernel():
    def made():
        @triton.jit
        def clear(x, BLOCK: tl.constexpr):
            tl.store(x + tl.arange(0, BLOCK), 0.0)

        return clear

    kernel = made()
    sg.guard(triton.heuristics({"BLOCK": lambda _: 8})(kernel), policy="copy")[(1,)](randn(16)[::2])
    alive, kernel = weakref.ref(kernel), made()  # Triton itself keeps the last of each name.
    gc.collect()
    assert alive() is None


def test_a_backward_pass_inside_a_compiled_function_gives_no_warning():
    with sg.policy("copy"), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        x = randn(4, requires_grad=True)
        torch.compile(lambda x: (2 * x).sum().backward(), backend="eager")(x)
    assert x.grad.tolist() == [2] * 4
