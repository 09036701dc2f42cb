"""Wrappers that multiply or transpose matrices."""

import torch
import triton.language as tl

from ..parameters import (
    read,
    written,
)
from .registry import wrapper
from .specialization import jit


@jit(ones="a_k b_n")
def matmul_kernel(a, b, c, M, N, K, a_m, a_k, b_k, b_n, c_m, c_n, BLOCK: tl.constexpr):
    m, n, k = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :], tl.arange(0, BLOCK)
    # As in Triton's tutorial, rows and columns wrap around in place of being masked.
    a_tile = a + m % M * a_m + k[None, :] * a_k
    b_tile = b + k[:, None] * b_k + n % N * b_n
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for step in range(tl.cdiv(K, BLOCK)):
        left = tl.load(a_tile, k[None, :] < K - step * BLOCK, 0.0)
        right = tl.load(b_tile, k[:, None] < K - step * BLOCK, 0.0)
        total = tl.dot(left, right, total)
        a_tile += BLOCK * a_k
        b_tile += BLOCK * b_k
    tl.store(c + m * c_m + n * c_n, total, (m < M) & (n < N))


@wrapper(lambda a, b: a @ b, a=read("mk"), b=read("kn"))
def matmul_all_strides(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = torch.empty((M, N), device=a.device)
    matmul_kernel[(1,)](
        a,
        b,
        c,
        M,
        N,
        K,
        a.stride(0),
        a.stride(1),
        b.stride(0),
        b.stride(1),
        c.stride(0),
        c.stride(1),
        BLOCK=16,
    )
    return c


@jit(ones="N", full="K")
def dense_matmul_kernel(a, b, c, M, N, K, BLOCK: tl.constexpr):
    batch, i, j = tl.program_id(0), tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    left = tl.load(a + batch * M * K + i * K + j, (i < M) & (j < K), 0.0)
    right = tl.load(b + batch * K * N + i * N + j, (i < K) & (j < N), 0.0)
    tl.store(c + batch * M * N + i * N + j, tl.dot(left, right), (i < M) & (j < N))


@wrapper(lambda a, b: a @ b, a=read("mk"), b=read("kn"))
def matmul_no_strides(a, b):
    c = a.new_empty((a.shape[0], b.shape[1]))
    dense_matmul_kernel[(1,)](a, b, c, *c.shape, a.shape[1], BLOCK=16)
    return c


@wrapper(lambda a, b: a @ b, a=read("bmk"), b=read("bkn"))
def matmul_batched_no_strides(a, b):
    batch, M, K = a.shape
    N = b.size(-1)
    c = a.new_empty((batch, M, N))
    dense_matmul_kernel[(batch,)](a, b, c, M, N, K, BLOCK=16)
    return c


@jit(ones="pitch", full="columns")
def matvec_kernel(a, x, y, rows, columns, pitch, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK), tl.arange(0, BLOCK)[None, :]
    tile = tl.load(
        a + row[:, None] * pitch + column, (row[:, None] < rows) & (column < columns), 0.0
    )
    product = tl.sum(tile * tl.load(x + column, column < columns, 0.0), 1)
    tl.store(y + row, tl.load(y + row, row < rows) + product, row < rows)


@wrapper(lambda a, x, y: y.add_(a @ x), a=read("mn"), x=read("n"), y=written("m"))
def matvec_accumulated(a, x, y):
    matvec_kernel[(1,)](a, x, y, *a.shape, a.stride(0), BLOCK=16)
    return y


@jit(ones="x_step columns")
def outer_kernel(x, y, out, rows, columns, x_step, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    product = tl.load(x + row * x_step, row < rows) * tl.load(y + column, column < columns)
    tl.store(out + row * columns + column, product, (row < rows) & (column < columns))


@wrapper(lambda x, y, out: out.copy_(x.outer(y)), x=read("m"), y=read("n"), out=written("mn"))
def outer_product(x, y, out):
    outer_kernel[(1,)](x, y, out, len(x), len(y), x.stride(0), BLOCK=16)
    return out


@jit(ones="x_pitch out_pitch", full="x")
def transpose_kernel(x, out, rows, columns, x_pitch, out_pitch, BLOCK: tl.constexpr):
    i, j = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    tile = tl.load(x + i * x_pitch + j, (i < rows) & (j < columns))
    tl.store(out + i * out_pitch + j, tl.trans(tile), (i < columns) & (j < rows))


@wrapper(lambda x, out: out.copy_(x.t()), x=read("mn"), out=written("nm"))
def transpose_no_strides(x, out):
    rows, columns = x.shape
    transpose_kernel[(1,)](x, out, rows, columns, columns, rows, BLOCK=16)
    return out


@wrapper(lambda x: x.t(), x=read("nn"))
def transpose_square(x):
    out = torch.empty_like(x)
    transpose_kernel[(1,)](x, out, *x.shape, x.stride(0), out.stride(0), BLOCK=16)
    return out


@jit(full="n")
def skew_kernel(x, out, n, BLOCK: tl.constexpr):
    i, j = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (i < n) & (j < n)
    tl.store(out + i * n + j, tl.load(x + i * n + j, mask) - tl.load(x + j * n + i, mask), mask)


@wrapper(lambda x: x - x.t(), x=read("nn"))
def minus_own_transpose(x):
    out = torch.empty(x.shape, device=x.device)
    skew_kernel[(1,)](x, out, len(x), BLOCK=16)
    return out
