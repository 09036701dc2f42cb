"""Wrappers whose kernels work on rows, and take the elements of a row to be adjacent."""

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


@jit(ones="x_pitch", full="x columns")
def softmax_kernel(out, x, x_pitch, out_pitch, columns, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    scores = tl.load(x + row * x_pitch + column, column < columns, -float("inf")) / 64
    weights = tl.exp(scores - tl.max(scores, 0))
    tl.store(out + row * out_pitch + column, weights / tl.sum(weights, 0), column < columns)


@wrapper(lambda x: (x / 64).softmax(1), x=read("mn"), tolerance=1e-5)
def softmax(x):
    rows, columns = x.shape
    out = torch.empty_like(x)
    softmax_kernel[(rows,)](out, x, x.stride(0), out.stride(0), columns, BLOCK=16)
    return out


@jit(full="x pitch columns")
def rms_norm_kernel(x, weight, out, pitch, columns, epsilon, BLOCK: tl.constexpr):
    row, column = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    mask = column < columns
    x += row * pitch
    value = tl.load(x + column, mask, 0.0)
    scale = tl.rsqrt(tl.sum(value * value) / columns + epsilon)
    tl.store(out + row * columns + column, value * scale * tl.load(weight + column, mask), mask)


def _rms_norm(x, weight):
    return x * (x.square().mean(-1, keepdim=True) + 0.5).rsqrt() * weight


@wrapper(_rms_norm, x=read("btn"), weight=read("n"), sizes={"b": (1, 2, 3)}, tolerance=1e-5)
def rms_norm_reshaped(x, weight):
    shape = x.shape
    x = x.reshape(-1, shape[-1])
    out = torch.empty(x.shape, device=x.device)
    rms_norm_kernel[(len(x),)](x, weight, out, x.stride(0), shape[-1], 0.5, BLOCK=128, num_warps=1)
    return out.view(shape)


@jit(ones="x_pitch out_pitch", full="columns")
def scan_kernel(x, out, rows, columns, x_pitch, out_pitch, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    column = tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (column < columns)
    value = tl.load(x + row * x_pitch + column, mask, 0.0)
    tl.store(out + row * out_pitch + column, tl.cumsum(value, 1), mask)


def _scan(x):
    return x.cumsum(-1)


@wrapper(_scan, x=read("mn"))
def scan_pitch_by_size(x):
    rows, columns = x.shape
    out = torch.empty_like(x)
    scan_kernel[(1,)](x, out, rows, columns, columns, columns, BLOCK=16)
    return out


@wrapper(_scan, x=read("btn"))
def scan_merged_axes(x):
    out = torch.empty(x.shape, device=x.device)
    rows = x.numel() // x.size(-1)
    grid = (triton.cdiv(rows, 16),)
    scan_kernel[grid](x, out, rows, x.size(-1), x.stride(-2), out.stride(-2), BLOCK=16)
    return out


@wrapper(_scan, x=read("mn"))
def scan_stride_before_contiguous(x):
    pitch = x.stride(0)
    x = x.contiguous()
    out = torch.empty_like(x)
    scan_kernel[(1,)](x, out, *x.shape, pitch, out.stride(0), BLOCK=16)
    return out


@wrapper(_scan, x=read("mn"))
def scan_contiguous_if_needed(x):
    if x.stride(-1) != 1:
        x = x.contiguous()
    out = torch.empty(x.shape, device=x.device)
    scan_kernel[(1,)](x, out, *x.shape, x.stride(0), out.stride(0), BLOCK=16)
    return out


@wrapper(_scan, x=read("mn"))
def scan_output_borrows_pitch(x):
    out = torch.empty_like(x)
    pitch = x.stride(0)
    scan_kernel[(1,)](x, out, x.shape[0], x.shape[1], pitch, pitch, BLOCK=16)
    return out


@wrapper(lambda x: x.copy_(x.cumsum(1)), x=written("mn"))
def scan_in_place(x):
    scan_kernel[(1,)](x, x, *x.shape, x.stride(0), x.stride(0), BLOCK=16)
    return x


@wrapper(lambda x: x[::2].cumsum(1), x=read("mn"))
def scan_even_rows(x):
    out = x.new_empty(((len(x) + 1) // 2, x.shape[1]))
    scan_kernel[(1,)](x, out, *out.shape, 2 * x.stride(0), out.stride(0), BLOCK=16)
    return out


def _launch_scan(x, out, x_pitch, out_pitch):
    scan_kernel[(1,)](x, out, *out.shape, x_pitch, out_pitch, BLOCK=16)
    return out


@wrapper(lambda x, out: out.copy_(x.cumsum(1)), x=read("mn"), out=written("mn"))
def scan_helper_given_strides(x, out):
    return _launch_scan(x, out, x.stride(0), out.stride(0))


@wrapper(lambda x, out: out.copy_(x.cumsum(1)), x=read("mn"), out=written("mn"))
def scan_helper_given_sizes(x, out):
    return _launch_scan(x, out, x.size(1), out.size(1))


@jit()
def row_sum_kernel(x, out, rows, columns, PITCH: tl.constexpr, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK), tl.arange(0, BLOCK)[None, :]
    mask = (row[:, None] < rows) & (column < columns)
    tl.store(
        out + row, tl.sum(tl.load(x + row[:, None] * PITCH + column, mask, 0.0), 1), row < rows
    )


@wrapper(lambda x: x.sum(1), x=read("mn"), sizes={"m": (2, 4), "n": (2,)})
def row_sum_constexpr_pitch(x):
    out = x.new_empty(len(x))
    row_sum_kernel[(1,)](x, out, *x.shape, PITCH=x.stride(0), BLOCK=4)
    return out


@wrapper(lambda x: x.sum(1), x=read("mn"), sizes={"m": (1, 2, 3, 4), "n": (2, 4)})
def row_sum_constexpr_size(x):
    out = x.new_empty(len(x))
    row_sum_kernel[(1,)](x, out, *x.shape, PITCH=x.shape[1], BLOCK=4)
    return out


@jit(ones="pitch", full="columns")
def column_sum_kernel(x, out, rows, columns, pitch, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    pointers = x + column
    total = tl.zeros((BLOCK,), tl.float32)
    for _ in range(rows):
        total += tl.load(pointers, column < columns, 0.0)
        pointers += pitch
    tl.store(out + column, total, column < columns)


@wrapper(lambda x: x.sum(0), x=read("mn"))
def column_sum_moving_pointers(x):
    out = x.new_empty(x.size(1))
    column_sum_kernel[(1,)](x, out, x.size(0), x.size(1), x.stride(0), BLOCK=16)
    return out


@jit(ones="pitch half")
def gate_kernel(x, out, pitch, half, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    gate = tl.load(x + row * pitch + column, column < half)
    up = tl.load(x + row * pitch + half + column, column < half)
    tl.store(out + row * half + column, gate * up, column < half)


@wrapper(lambda x: torch.mul(*x.chunk(2, 1)), x=read("mn"), sizes={"n": (2, 4, 4, 6, 8)})
def gate_fused_halves(x):
    out = x.new_empty((len(x), x.shape[1] // 2))
    gate_kernel[(len(x),)](x, out, x.stride(0), out.shape[1], BLOCK=16)
    return out


@jit(ones="pitch sign")
def rotate_kernel(q, pitch, heads, half, sign, BLOCK: tl.constexpr):
    head, d = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (head < heads) & (d < half)
    at = q + tl.program_id(0) * pitch + head * 2 * half + d
    first, second = tl.load(at, mask), tl.load(at + half, mask)
    tl.debug_barrier()
    tl.store(at, -sign * second, mask)
    tl.store(at + half, sign * first, mask)


def _rotate(q, sign):
    first, second = q.chunk(2, -1)
    q.copy_(sign * torch.cat([-second, first], -1))


@wrapper(_rotate, q=written("thd"), sign=one_of(1, -1), sizes={"d": (2, 4, 4, 8)})
def rotate_heads_in_place(q, sign):
    tokens, heads, d = q.shape
    rotate_kernel[(tokens,)](q, q.stride(0), heads, d // 2, sign, BLOCK=16)
