"""Wrappers with heuristics, autotuners, or more than one launch."""

import torch
import triton
import triton.language as tl

from ..parameters import (
    one_of,
    read,
    written,
)
from .registry import wrapper
from .specialization import jit


def _bench_once(call, quantiles):
    """Stands for Triton's benchmark, which needs a GPU and would not always choose alike."""
    call()
    return [1.0] * len(quantiles)


_CONFIGS = [triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 256}, num_warps=2)]


@triton.autotune(_CONFIGS, key=["n"], restore_value=["x"], do_bench=_bench_once)
@jit(full="n")
def accumulate_kernel(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@wrapper(lambda x, y: x.add_(y), x=written("*"), y=read("*"))
def autotuned_in_place(x, y):
    n = x.numel()
    accumulate_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, n)
    return x


@triton.autotune(_CONFIGS, key=["columns"], reset_to_zero=["out"], do_bench=_bench_once)
@jit(full="pitch")
def atomic_columns_kernel(x, out, n, columns, pitch, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    row, column = i // columns, i % columns
    tl.atomic_add(out + column, tl.load(x + row * pitch + column, i < n), i < n)


@wrapper(lambda x: x.sum(0), x=read("mn"))
def autotuned_atomics(x):
    out, n = torch.zeros(x.size(1), device=x.device), x.numel()
    atomic_columns_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](
        x, out, n, x.size(1), x.stride(0)
    )
    return out


@triton.autotune([triton.Config({"BLOCK": 512}, pre_hook=lambda args: args["y"].add_(1))], key=[])
@jit(full="n")
def hooked_kernel(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) - tl.load(y + i, i < n), i < n)


@wrapper(lambda x, y: x - y.add_(1), x=read("*"), y=written("*"))
def autotuned_with_a_hook(x, y):
    out = torch.empty_like(x)
    hooked_kernel[(1,)](x, y, out, x.numel())
    return out


@triton.heuristics({"HAS_BIAS": lambda args: args["bias"] is not None})
@jit(ones="pitch")
def bias_kernel(
    x, bias, out, rows, columns, pitch, bias_step, HAS_BIAS: tl.constexpr, BLOCK: tl.constexpr
):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (column < columns)
    value = tl.load(x + row * pitch + column, mask)
    if HAS_BIAS:
        value += tl.load(bias + column * bias_step, column < columns)
    tl.store(out + row * columns + column, value, mask)


@wrapper(
    lambda x, bias, has_bias: x + bias * has_bias,
    x=read("mn"),
    bias=read("n"),
    has_bias=one_of(False, True),
)
def heuristic_optional_bias(x, bias, has_bias):
    bias = bias if has_bias else None
    out = torch.empty(x.shape, device=x.device)
    bias_kernel[(1,)](
        x, bias, out, *x.shape, x.stride(0), bias.stride(0) if bias is not None else 0, BLOCK=16
    )
    return out


@triton.heuristics({"IS_DENSE": lambda args: args["x"].is_contiguous()})
@jit(ones="x_column")
def fast_path_kernel(
    x, out, rows, columns, x_row, x_column, IS_DENSE: tl.constexpr, BLOCK: tl.constexpr
):
    i = tl.arange(0, BLOCK)
    at = i if IS_DENSE else i // columns * x_row + i % columns * x_column
    tl.store(out + i, tl.load(x + at, i < rows * columns) - 1, i < rows * columns)


@wrapper(lambda x: x - 1, x=read("mn"))
def heuristic_layout_flag(x):
    out = torch.empty_like(x)
    fast_path_kernel[(1,)](x, out, *x.shape, *x.stride(), BLOCK=256)
    return out


@jit(full="n")
def square_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    value = tl.load(x + i, i < n)
    tl.store(out + i, value * value, i < n)


@jit(ones="x_column x_row")
def row_total_kernel(x, out, rows, columns, x_row, x_column, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK), tl.arange(0, BLOCK)[None, :]
    mask = (row[:, None] < rows) & (column < columns)
    value = tl.load(x + row[:, None] * x_row + column * x_column, mask, 0.0)
    tl.store(out + row, tl.sum(value, 1), row < rows)


@wrapper(lambda x: x.square().sum(1), x=read("mn"))
def two_launches_with_a_temporary(x):
    squares, out = torch.empty_like(x), x.new_empty(len(x))
    square_kernel[(1,)](x, squares, x.numel(), BLOCK=256)
    row_total_kernel[(1,)](squares, out, *x.shape, *squares.stride(), BLOCK=16)
    return out


@wrapper(lambda x: x.square_().sum(1), x=written("mn"))
def two_launches_in_place(x):
    out, pitch = x.new_empty(len(x)), x.stride(0)
    square_kernel[(1,)](x, x, x.numel(), BLOCK=256)
    row_total_kernel[(1,)](x, out, *x.shape, pitch, 1, BLOCK=16)
    return out
