"""The kernels, and the inner functions that launch them. These rely on their callers."""

import torch
import triton
import triton.language as tl

BLOCK = tl.constexpr(64)


@triton.jit
def _row(x, pitch, cols, other):
    col = tl.arange(0, BLOCK)
    return tl.load(x + tl.program_id(0) * pitch + col, col < cols, other=other)


@triton.jit
def _put_row(out, pitch, cols, values):
    col = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0) * pitch + col, values, col < cols)


@triton.jit
def product_kernel(x, y, out, x_pitch, y_pitch, cols):
    _put_row(out, cols, cols, _row(x, x_pitch, cols, 0.0) * _row(y, y_pitch, cols, 0.0))


@triton.jit
def softmax_kernel(x, out, pitch, cols):
    row = _row(x, pitch, cols, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    _put_row(out, cols, cols, powers / tl.sum(powers))


@triton.jit
def lookup_kernel(table, ids, out, cols):
    col = tl.arange(0, BLOCK)
    _put_row(
        out, cols, cols, tl.load(table + tl.load(ids + tl.program_id(0)) * cols + col, col < cols)
    )


@triton.jit
def matmul_kernel(a, b, out, a_row, a_col, b_row, b_col, depth, cols):
    col, total = tl.arange(0, BLOCK), tl.zeros([BLOCK], tl.float32)
    for k in range(depth):
        left = tl.load(a + tl.program_id(0) * a_row + k * a_col)
        total += left * tl.load(b + k * b_row + col * b_col, col < cols, other=0.0)
    _put_row(out, cols, cols, total)


@triton.jit
def column_sum_kernel(x, out, cols):
    col = tl.arange(0, BLOCK)
    tl.atomic_add(out + col, _row(x, cols, cols, 0.0), col < cols)


@triton.jit
def dropout_kernel(x, out, seed, cols):
    kept = tl.rand(seed, tl.program_id(0) * cols + tl.arange(0, BLOCK)) < 0.5
    _put_row(out, cols, cols, tl.where(kept, 2 * _row(x, cols, cols, 0.0), 0.0))


@triton.jit
def pad_kernel(x, out, out_pitch, cols):
    _put_row(out, out_pitch, cols, _row(x, cols, cols, 0.0))


def new_like(x):
    return torch.empty(x.shape, device=x.device, dtype=x.dtype)


def rows_of(x):
    return (x.numel() // x.shape[-1],)


def product(x, y, out=None, x_pitch=None, y_pitch=None):
    out, cols = new_like(x) if out is None else out, x.shape[-1]
    pitches = (cols if each is None else each for each in (x_pitch, y_pitch))
    product_kernel[rows_of(x)](x, y, out, *pitches, cols)
    return out


def softmax(x):
    softmax_kernel[rows_of(x)](x, out := new_like(x), x.stride(-2), x.shape[-1])
    return out


def lookup(table, ids):
    out = table.new_empty(len(ids), table.shape[1])
    lookup_kernel[(len(ids),)](table, ids, out, table.shape[1])
    return out


def matmul(a, b, b_strides):
    out = a.new_empty(len(a), b.shape[1])
    matmul_kernel[(len(a),)](a, b, out, *a.stride(), *b_strides, *b.shape)
    return out
