"""Stride and size arguments of guarded Triton launches. PyTorch is the oracle."""

from types import SimpleNamespace

import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl

from kernels import (
    DEVICE,
    add,
    double_rows,
    randn,
    refused,
    row_sums,
    transposed,
)


def guarded_row_sums(**options):
    rows = sg.in_(layout="unit_stride")
    return sg.guard(
        row_sums, x=rows, pitch=sg.stride_of("x", 0), cols=sg.size_of("x", 1), **options
    )


def whole_numbers(*shape):
    return torch.randint(-99, 99, shape, device=DEVICE).float()


def test_a_declared_stride_is_checked_filled_in_and_replaced():
    guarded, out = guarded_row_sums(policy="copy"), randn(5)
    padded, odd = whole_numbers(5, 30)[:, :12], whole_numbers(12, 5).t()
    for _ in range(2):
        guarded[(5,)](padded, out, 30, 12, BLOCK=16)
        assert torch.equal(out, padded.sum(1))
        guarded[(5,)](-padded, out, BLOCK=16)
        assert torch.equal(out, -padded.sum(1))
    assert refused(lambda: guarded[(5,)](padded, out, 12, 12, BLOCK=16)) == [
        ("pitch", "layout"),
        ("x", "layout"),
    ]
    assert sg.stats() == {}
    # Triton would have made this stride of 1 a constant.
    guarded[(5,)](odd, out, odd.stride(0), 12, BLOCK=16)
    assert torch.equal(out, odd.sum(1))


def test_a_constexpr_stride_is_replaced():
    guarded = sg.guard(
        double_rows, x=sg.in_(layout="rows"), PITCH=sg.stride_of("x", 0), policy="copy"
    )
    x, out = transposed(5, 16), randn(5, 16)
    guarded[(5,)](x, out, PITCH=x.stride(0), COLS=16)
    assert torch.equal(out, 2 * x)


@triton.jit
def report_stride(x, out, stride):
    tl.store(out, stride)


def test_the_stride_of_one_row_is_one_that_meets_the_contract():
    guarded = sg.guard(
        report_stride, x=sg.in_(layout="rows", pitch_align=16), stride=sg.stride_of("x", 0)
    )
    x, out = randn(1, 33)[:, :6], torch.zeros(1, dtype=torch.int64, device=DEVICE)
    for launch in 2 * [lambda: guarded[(1,)](x, out, 33), lambda: guarded[(1,)](x, out, stride=33)]:
        out.zero_()
        launch()
        assert out.item() == 8


@triton.jit
def gather_rows(x, strides, out, COLS: tl.constexpr):
    row, offsets = tl.program_id(0), tl.arange(0, COLS)
    tl.store(out + row * COLS + offsets, tl.load(x + row * strides[0] + offsets))


def test_a_tuple_of_strides():
    guarded = sg.guard(
        gather_rows, x=sg.in_(layout="rows"), strides=sg.stride_of("x"), policy="copy"
    )
    x, first, second = transposed(5, 16), randn(5, 16), randn(5, 16)
    guarded[(5,)](x, x.stride(), first, 16)
    guarded[(5,)](x, out=second, COLS=16)
    assert torch.equal(first, x)
    assert torch.equal(second, x)


@pytest.mark.parametrize(
    ("kernel", "arguments", "name"),
    [
        (row_sums, lambda x: (x, randn(5), 32, 16, 16), "pitch"),
        (double_rows, lambda x: (x, randn(5, 16), 32, 16), "PITCH"),
        (gather_rows, lambda x: (x, (32, 1), randn(5, 16), 16), r"strides\.0"),
    ],
)
def test_no_copy_leaves_an_undeclared_stride_stale(kernel, arguments, name):
    with pytest.raises(sg.Refusal, match=rf"{name}\s+equals\s+the\s+stride\s+of\s+axis\s+0"):
        sg.guard(kernel, x=sg.tensor(), policy="copy")[(5,)](*arguments(randn(5, 32)[:, :16]))


@triton.jit
def double_with_one_pitch(x, out, pitch):
    offsets = tl.program_id(0) * pitch + tl.arange(0, 16)
    tl.store(out + offsets, 2 * tl.load(x + offsets))


@pytest.mark.llvm
def test_a_stride_of_one_tensor_may_serve_an_undeclared_one():
    x, out = randn(5, 32).chunk(2, 1)
    rows = {"x": sg.in_(layout="rows"), "policy": "copy"}
    guarded = sg.guard(double_with_one_pitch, pitch=sg.stride_of("x", 0), **rows)
    guarded[(5,)](x, out, 32)
    assert torch.equal(out, 2 * x)
    out.zero_()
    sg.guard(double_with_one_pitch, pitch=sg.stride_of(["x", "out"], 0), **rows)[(5,)](x, out, 32)
    assert torch.equal(out, 2 * x)

    x, out = transposed(5, 16), transposed(5, 16)  # The new pitch suits both copies.
    guarded[(5,)](x, out, 1)
    assert torch.equal(out, 2 * x)


def test_a_declared_tensor_is_trusted_to_use_no_other_tensors_stride():
    x, out = randn(5, 32).chunk(2, 1)
    rows = {"x": sg.in_(layout="rows"), "PITCH": sg.stride_of("x", 0)}
    sg.guard(double_rows, **rows, out=sg.out(), policy="copy")[(5,)](x, out, 32, 16)
    assert torch.equal(out, 2 * x)


def test_the_kernels_code_is_read_with_the_sizes_that_were_left_out():
    x, out = randn(1).expand(16), randn(16)
    sg.guard(add, BLOCK=sg.size_of("x", 0), policy="copy")[(1,)](x, x, out, 16)
    assert torch.equal(out, x + x)
    sized = triton.heuristics({"BLOCK": lambda args: triton.next_power_of_2(args["n"])})(add)
    sg.guard(sized, n=sg.size_of("x", 0), policy="copy")[(1,)](x[:9], x[:9], out := randn(9))
    assert torch.equal(out, x[:9] + x[:9])


def test_an_integer_that_only_looks_like_a_stride_can_be_declared():
    x, y, out = transposed(1024, 3), randn(1024, 3), randn(1024, 3)
    block = SimpleNamespace(size=1024).size  # Its origin is not known.
    with pytest.raises(sg.Refusal, match=r"declare\s+BLOCK\s+in\s+sg.guard"):
        sg.guard(add, x=sg.tensor(), policy="copy")[(3,)](x, y, out, 3072, BLOCK=block)
    sg.guard(add, x=sg.tensor(), BLOCK=sg.scalar(), policy="copy")[(3,)](
        x, y, out, 3072, BLOCK=block
    )
    assert torch.equal(out, x + y)
