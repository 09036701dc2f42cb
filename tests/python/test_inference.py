"""A guard with no declarations: what it lets through, refuses and repairs."""

import gc
import inspect
import logging
import weakref

import inferred_kernels as kernels
import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl
from strideguard._sources.triton.code import CodeReader

from kernels import (
    DEVICE,
    add,
    add_into,
    autotuned,
    bench_twice,
    double_rows,
    increment,
    randn,
    refused,
    transposed,
)

pytestmark = pytest.mark.llvm


def scaled(kernel, x, pitch=None):
    out = randn(*x.shape)
    kernel[(len(x),)](x, out, x.stride(0) if pitch is None else pitch, x.shape[1], BLOCK=64)
    return out


def test_a_refusal_shows_the_thread_and_both_lines():
    guarded, grad, out = sg.guard(add), randn(2048, 1).expand(2048, 8), randn(2048, 8)
    before = out.clone()
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(sg.Refusal) as caught:
        guarded[(16,)](grad, before, out, 16384, BLOCK=1024)
    assert (caught.value.kernel, caught.value.filename, caught.value.lineno) == (
        "add",
        __file__,
        line,
    )
    (finding,) = caught.value.findings
    assert (finding.argument, finding.rule, finding.cause) == ("x", "layout", "broadcast")
    load = inspect.getsourcelines(add.fn)[1] + 4
    assert finding.message.startswith(f"wrong at kernels.py:{load}: thread ")
    byte = int(finding.message.partition("at byte ")[2].partition(",")[0])
    assert byte >= 8192
    assert hex(grad.data_ptr() + byte) in finding.message
    assert torch.equal(out, before)


def test_what_the_kernel_handles_is_not_copied():
    guarded = sg.guard(kernels.scale_rows, policy="copy")
    for x in (randn(9, 144)[:, 48:96], randn(48).expand(9, 48)):
        assert torch.equal(scaled(guarded, x), 2 * x)
    x, y = transposed(90, 7), transposed(90, 7)
    assert torch.equal(add_into(sg.guard(add), x, y, torch.empty_like(x)), x + y)
    sg.guard(double_rows)[(5,)](
        wide := randn(5, 32)[:, :16], out := randn(5, 16), wide.stride(0), 16
    )
    assert torch.equal(out, 2 * wide)
    assert sg.stats() == {}


def test_a_broadcast_passes_again_and_again_only_if_it_is_not_written():
    guarded, row = sg.guard(kernels.scale_rows), randn(48).expand(9, 48)
    for _ in range(3):
        assert torch.equal(scaled(guarded, row), 2 * row)
    for _ in range(3):
        guarded[(1,)](row, out := randn(9, 48), 0, 48, BLOCK=64)
        assert ("out", "self_overlap") in refused(lambda: guarded[(1,)](out, row, 0, 48, BLOCK=64))


def test_a_grid_that_no_gpu_has_is_refused_after_one_that_passed():
    guarded, x = sg.guard(increment), randn(8)
    for _ in range(2):
        guarded[(1,)](x, 8, 8)
    assert refused(lambda: guarded[(1, 1 << 16)](x, 8, 8)) == [("", "launch_config")]


def test_a_launch_seen_before_is_judged_by_its_own_arguments():
    guarded, x = sg.guard(kernels.scale_rows), randn(9, 144)[:, :48]
    for _ in range(2):
        assert torch.equal(scaled(guarded, x), 2 * x)
        assert refused(lambda: scaled(guarded, x, pitch=48)) == [("x", "layout")]
        assert refused(lambda: scaled(guarded, x.contiguous(), pitch=144)) == [
            ("x", "out_of_bounds")
        ]
        assert ("x", "layout") in refused(
            lambda: guarded[(10,)](x, randn(9, 48), 144, 48, BLOCK=64)
        )


@pytest.mark.parametrize(
    "make",
    [
        lambda: transposed(9, 48),
        lambda: transposed(48, 48),
        lambda: randn(9, 96)[:, ::2],
        lambda: randn(1).expand(9, 48),
    ],
)
def test_a_repair_replaces_the_stride(make):
    guarded = sg.guard(kernels.scale_rows, policy="copy")
    for x in (make(), make()):
        assert torch.equal(scaled(guarded, x), 2 * x)
    assert sg.stats()["scale_rows"].copies == 2


def test_a_repair_leaves_no_cycle_that_holds_a_tensor():
    guarded, x = sg.guard(kernels.scale_rows, policy="copy"), transposed(9, 48)
    scaled(guarded, x)  # Compiling leaves cycles of its own.
    gc.disable()
    try:
        alive = weakref.ref(scaled(guarded, x))
        assert alive() is None
    finally:
        gc.enable()


def test_a_constant_that_only_looks_like_a_stride_is_no_obstacle():
    x, y, out = transposed(1024, 3), randn(1024, 3), transposed(1024, 3)
    assert torch.equal(add_into(sg.guard(add, policy="copy"), x, y, out), x + y)


@pytest.mark.parametrize("rows", [9, 3])
def test_a_constexpr_stride_is_never_left_stale(rows):
    x = randn(9, 48)[:, ::3]
    with pytest.raises(sg.Refusal, match=r"cannot\s+repair\s+it"):
        sg.guard(double_rows, policy="copy")[(rows,)](x, randn(rows, 16), 48, 16)


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (2, 32, 8, 8)])
def test_no_copy_breaks_a_kernel_that_is_written_for_channels_last(shape):
    x, bias = randn(*shape).to(memory_format=torch.channels_last), randn(shape[1])
    arguments = (x, bias, out := torch.empty_like(x), x.numel(), shape[1], 128)
    with pytest.raises(sg.Refusal, match=r"may\s+be\s+written\s+for\s+the\s+order"):
        sg.guard(kernels.add_channels_last, policy="copy")[(32,)](*arguments)
    sg.guard(kernels.add_channels_last, waive=["x", "out"])[(32,)](*arguments)
    assert torch.equal(out, x + bias[:, None, None])


def test_a_variable_length_kernel_is_repaired():
    x, out = randn(40, 3, 2, 16)[:, 1], randn(2, 2, 16)
    starts = torch.tensor([0, 23, 40], dtype=torch.int32, device=DEVICE)
    guarded = sg.guard(kernels.packed_sums)
    assert refused(lambda: guarded[(2, 2)](x, starts, out, 2, 16)) == [("x", "layout")]
    with sg.policy("copy"):
        guarded[(2, 2)](x, starts, out, 2, 16)
    torch.testing.assert_close(out, torch.stack([x[:23].sum(0), x[23:].sum(0)]))


def test_what_is_written_atomically_is_not_staged():
    with pytest.raises(sg.Refusal, match=r"out\s+is\s+written\s+atomically"):
        sg.guard(kernels.column_sums, policy="copy")[(4,)](randn(4, 16), randn(32)[::2], 16, True)


def test_an_autotuner_sees_one_repair():
    x = randn(90, 9)[:, :7]
    expected = x + 1
    guarded = sg.guard(autotuned(increment, restore_value=["x"]), policy="copy")
    guarded[lambda meta: (triton.cdiv(630, meta["BLOCK"]),)](x, 630)
    assert torch.equal(x, expected)
    assert sg.stats()["increment"].launches == 1


@triton.jit
def fill(out, n, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)


def test_each_config_is_judged_before_it_runs():
    configs = [triton.Config({"BLOCK": block}) for block in (128, 512)]
    guarded = sg.guard(triton.autotune(configs, key=["n"], do_bench=bench_twice)(fill))
    memory = torch.zeros(1024, device=DEVICE)

    def fill_first(n):
        guarded[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](memory[:n], n)

    assert refused(lambda: fill_first(384)) == [("out", "out_of_bounds")]
    assert not memory[384:].any()
    fill_first(512)
    assert memory.sum() == 512


def test_a_finding_can_be_waived():
    x, y, out = transposed(9, 7), transposed(9, 7), randn(9, 7)
    assert refused(lambda: add_into(sg.guard(add, waive="x"), x, y, out)) == [("y", "layout")]
    add_into(sg.guard(add, waive=["x", "y"]), x, y, out)
    assert torch.equal(out.flatten(), (x + y).t().flatten())
    with pytest.raises(sg.InvalidArgument, match='did you mean "out"'):
        sg.guard(add, waive="outt")


def test_a_declared_contract_wins():
    x, y = transposed(9, 7), randn(9, 7)
    out = add_into(sg.guard(add, x=sg.in_(layout="strided")), x, y, randn(9, 7))
    assert torch.equal(out.flatten(), x.t().flatten() + y.flatten())


def test_unreadable_code_is_a_warning_and_takes_only_contiguous_tensors(monkeypatch, caplog):
    read = CodeReader._read
    monkeypatch.setattr(
        CodeReader, "_read", lambda self, how, ir: read(self, how, f"{ir}\nnonsense")
    )
    guarded, x, y = sg.guard(add), transposed(9, 7), randn(9, 7)
    with caplog.at_level(logging.WARNING, "strideguard"):
        assert torch.equal(add_into(guarded, y, y, randn(9, 7)), 2 * y)
        assert torch.equal(add_into(guarded, y.double(), y, randn(9, 7)), 2 * y)
    assert caplog.text.count("The code of add cannot be read") == 1
    with pytest.raises(sg.Refusal, match=r"layout\s+cannot\s+be\s+judged"), sg.policy("copy"):
        add_into(guarded, x, y, randn(9, 7))
    declared = sg.guard(add, x=sg.in_(), policy="copy")
    assert torch.equal(add_into(declared, x, y, randn(9, 7)), x + y)


def test_a_declaration_turns_no_other_check_off():
    guarded, x = sg.guard(add, BLOCK=sg.scalar(), x=sg.in_()), randn(9, 7)
    assert refused(lambda: guarded[(1,)](x, x[:8], randn(9, 7), 63, 64)) == [("y", "out_of_bounds")]
    assert refused(lambda: guarded[(1,)](x[:8], x, randn(9, 7), 63, 64)) == [("x", "out_of_bounds")]


@triton.jit
def fill_two(first, second, N: tl.constexpr):
    tl.store(first + tl.arange(0, N), 1.0)
    tl.store(second + tl.arange(0, N), 2.0)


def test_overlap_counts_only_between_accesses_that_happen():
    memory = torch.zeros(32, device=DEVICE)
    sg.guard(fill_two)[(1,)](memory, memory[8:], 8)
    assert memory[:16].tolist() == [1] * 8 + [2] * 8
    assert refused(lambda: sg.guard(fill_two)[(1,)](memory, memory[8:], 16)) == [
        ("second", "aliasing")
    ]
    for waived in ("first", "second"):
        sg.guard(fill_two, waive=waived)[(1,)](memory, memory[8:], 16)


@triton.jit
def add_up(x, total, pitch):
    row, col = tl.program_id(0), tl.arange(0, 8)
    tl.atomic_add(total + row * pitch + col, tl.load(x + row * 8 + col))


def test_atomics_may_go_to_a_broadcast():
    x, total = randn(4, 8), torch.zeros(8, device=DEVICE).expand(4, 8)
    sg.guard(add_up)[(4,)](x, total, total.stride(0))
    torch.testing.assert_close(total[0], x.sum(0))


@triton.jit
def shift(before, after, STEPS: tl.constexpr):
    for step in range(STEPS):
        at = step * 128 + tl.arange(0, 128)
        tl.store(after + at, tl.load(before + at) + 1)
        tl.debug_barrier()


def test_an_input_is_not_copied_if_the_kernel_may_read_its_own_writes():
    rows = torch.zeros(4, 128, device=DEVICE)
    with pytest.raises(sg.Refusal, match=r"what\s+it\s+has\s+written"):
        sg.guard(shift, policy="copy")[(1,)](rows[:-1], rows[1:], 3)


@triton.jit
def gather(x, index, out, row_stride, col_stride, picked_stride):
    row, col = tl.program_id(0), tl.arange(0, 8)
    picked = tl.load(index + row * 8 + col)
    value = tl.load(x + row * row_stride + col * col_stride + picked * picked_stride)
    tl.store(out + row * 8 + col, value)


@pytest.mark.parametrize("policy", ["refuse", "copy"])
def test_a_gather_may_restride_its_input(policy):
    x, index, out = randn(6, 40), torch.randint(40, (6, 8), device=DEVICE), randn(6, 8)
    rows = x.as_strided(index.shape, (40, 0))
    sg.guard(gather, policy=policy)[(6,)](rows, index, out, *rows.stride(), x.stride(1))
    assert torch.equal(out, x.gather(1, index))
    assert sg.stats() == {}


def test_write_back_keeps_what_others_store_meanwhile():
    out = torch.zeros(16, 3, device=DEVICE)[:, 0]
    hook = triton.Config({}, pre_hook=lambda _: out[8:].fill_(7))
    kernel = triton.autotune([hook], key=[])(triton.jit(fill.fn))
    sg.guard(kernel, policy="copy")[(1,)](out, 8, 8)
    assert out.tolist() == [1] * 8 + [7] * 8


def test_hooks_run_once_and_their_writes_are_kept():
    seen = []

    def hook(args):
        seen.append(args["x"].requires_grad)
        args["y"].add_(1)

    kernel = triton.autotune([triton.Config({"BLOCK": 16}, pre_hook=hook)], key=[])(
        triton.jit(add.fn)
    )
    x, y, out = randn(16, 3).requires_grad_()[:, 0], torch.zeros(32, device=DEVICE)[::2], randn(16)
    sg.guard(kernel, policy="copy")[(1,)](x, y, out, 16)
    assert seen == [True]
    assert y.tolist() == [1] * 16
    assert torch.equal(out, x + 1)


@triton.jit
def copy_flat(x, out, n):
    at = tl.arange(0, 128)
    tl.store(out + at, tl.load(x + at, at < n), at < n)


@triton.jit
def read_shared_heads(keys, out, GROUP: tl.constexpr):
    head, at = tl.program_id(0), tl.arange(0, 8)
    tl.store(out + head * 8 + at, tl.load(keys + head // GROUP * 8 + at))


def test_a_kernel_that_may_be_written_for_shared_memory_gets_no_copy():
    keys, signal = randn(3, 1, 8).expand(3, 2, 8), randn(12)
    with pytest.raises(sg.Refusal, match=r"one\s+of\s+its\s+strides"):
        sg.guard(read_shared_heads, policy="copy")[(6,)](keys, randn(6, 8), 2)
    with pytest.raises(sg.Refusal, match=r"share\s+memory"):
        sg.guard(copy_flat, policy="copy")[(1,)](signal.unfold(0, 4, 2), randn(12), 12)


def test_a_flat_copy_that_may_be_meant_to_transpose_gets_no_copy():
    guarded, x = sg.guard(copy_flat, policy="copy"), transposed(9, 7)
    with pytest.raises(sg.Refusal, match=r"written\s+for\s+the\s+order"):
        guarded[(1,)](x, randn(7, 9), 63)
    guarded[(1,)](x, out := randn(9, 7), 63)
    assert torch.equal(out, x)


@triton.jit
def read_with_step(x, out, STEP: tl.constexpr):
    at = tl.arange(0, 2)
    tl.store(out + at, tl.load(x + at * STEP))


def test_a_built_in_step_is_held_to_the_stride_of_the_same_axis():
    # 4 is the stride of axis 0 here, and would be that of axis 1 in a copy.
    x = randn(3, 2, 4).transpose(0, 1)
    with pytest.raises(sg.Refusal, match=r"by\s+4,\s+which\s+is\s+one\s+of\s+its\s+strides"):
        sg.guard(read_with_step, policy="copy")[(1,)](x, randn(2), 4)


@triton.jit
def write_slots(cache, slots, rows, page_stride, slot_stride, PAGE: tl.constexpr):
    token, at = tl.program_id(0), tl.arange(0, 8)
    slot = tl.load(slots + token)
    to = cache + slot // PAGE * page_stride + slot % PAGE * slot_stride
    tl.store(to + at, tl.load(rows + token * 8 + at))


@pytest.mark.parametrize("page", [4, 6])
def test_a_loaded_slot_is_split_into_a_page_and_a_row(page):
    cache, rows = randn(5, 2, page, 8)[:, 1], randn(3, 8)
    slots = torch.tensor([9, 2, 17], device=DEVICE)
    sg.guard(write_slots)[(3,)](cache, slots, rows, *cache.stride()[:2], page)
    assert torch.equal(cache[slots // page, slots % page], rows)
