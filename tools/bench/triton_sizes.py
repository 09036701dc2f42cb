"""Kernels of several weights, and their launches at any size, as a server makes them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

MAX_SIZE = 8192
HIDDEN, HEADS, DIM = 512, 4, 64


@triton.jit
def add_flat(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def rms_norm(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    x_pitch: tl.tensor,
    out_pitch: tl.tensor,
    cols: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * x_pitch + col, col < cols, 0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / cols + 1e-6)
    tl.store(
        out + row * out_pitch + col, values * scale * tl.load(weight + col, col < cols), col < cols
    )


@triton.jit
def softmax(
    x: tl.tensor, out: tl.tensor, pitch: tl.tensor, cols: tl.tensor, BLOCK: tl.constexpr
) -> None:
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * pitch + col, col < cols, -float("inf")).to(tl.float32)
    powers = tl.exp(values - tl.max(values))
    tl.store(out + row * pitch + col, powers / tl.sum(powers), col < cols)


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    a_row: tl.tensor,
    a_col: tl.tensor,
    b_row: tl.tensor,
    b_col: tl.tensor,
    c_row: tl.tensor,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Tiles go in bands of eight rows, as they do to share the L2 cache."""
    in_band = 8 * tl.cdiv(n, TILE)
    top, within = tl.program_id(0) // in_band * 8, tl.program_id(0) % in_band
    height = min(tl.cdiv(m, TILE) - top, 8)
    row = (top + within % height) * TILE + tl.arange(0, TILE)
    col = within // height * TILE + tl.arange(0, TILE)
    inner = tl.arange(0, DEPTH)
    a += (row % m)[:, None] * a_row + inner[None, :] * a_col
    b += inner[:, None] * b_row + (col % n)[None, :] * b_col
    total = tl.zeros((TILE, TILE), tl.float32)
    for step in range(tl.cdiv(k, DEPTH)):
        left = k - step * DEPTH
        first, second = (
            tl.load(a, inner[None, :] < left, 0.0),
            tl.load(b, inner[:, None] < left, 0.0),
        )
        total = tl.dot(first, second, total)
        a += DEPTH * a_col
        b += DEPTH * b_row
    tl.store(
        c + row[:, None] * c_row + col[None, :], total, (row[:, None] < m) & (col[None, :] < n)
    )


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    head_stride: tl.tensor,
    token_stride: tl.tensor,
    tokens: tl.tensor,
    DIM: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    token, dim = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, DIM)[None, :]
    head = tl.program_id(1) * head_stride
    own = head + token[:, None] * token_stride + dim
    queries = tl.load(q + own, token[:, None] < tokens, 0.0)
    top, weight = tl.full([TILE], -float("inf"), tl.float32), tl.zeros([TILE], tl.float32)
    total = tl.zeros([TILE, DIM], tl.float32)
    for start in range(0, tokens, TILE):
        other = start + tl.arange(0, TILE)
        theirs, is_real = head + other[:, None] * token_stride + dim, other[:, None] < tokens
        scores = tl.dot(queries, tl.trans(tl.load(k + theirs, is_real, 0.0)))
        scores = tl.where(other[None, :] < tokens, scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        powers, fade = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        values = tl.load(v + theirs, is_real, 0.0)
        total = tl.dot(powers.to(values.dtype), values, total * fade[:, None])
        top, weight = new_top, weight * fade + tl.sum(powers, 1)
    tl.store(out + own, total / weight[:, None], token[:, None] < tokens)


@triton.jit
def embed(table: tl.tensor, ids: tl.tensor, out: tl.tensor, COLS: tl.constexpr) -> None:
    row, col = tl.program_id(0), tl.arange(0, COLS)
    tl.store(out + row * COLS + col, tl.load(table + tl.load(ids + row) * COLS + col))


@triton.jit
def running_sums(x: tl.tensor, starts: tl.tensor, out: tl.tensor, COLS: tl.constexpr) -> None:
    """Over the tokens of each of several sequences, which are packed one after another."""
    sequence, col = tl.program_id(0), tl.arange(0, COLS)
    total = tl.zeros([COLS], tl.float32)
    for token in range(tl.load(starts + sequence), tl.load(starts + sequence + 1)):
        total += tl.load(x + token * COLS + col)
        tl.store(out + token * COLS + col, total)


@triton.jit
def gather_columns(
    x: tl.tensor, ids: tl.tensor, out: tl.tensor, cols: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """No range is proved for it, since a loaded index moves along rows whose length varies."""
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    picked = tl.load(x + row * cols + tl.load(ids + col))
    tl.store(out + row * BLOCK + col, picked)


class Workload(NamedTuple):
    name: str
    kernel: Any
    tensors: Callable[[int], tuple[Any, ...]]  # For a size of up to MAX_SIZE.
    launch: Callable[..., None]  # Of a kernel and those tensors, the last of which is its output.


def _add(kernel: Any, x: Any, y: Any, out: Any) -> None:
    n = x.numel()
    kernel[((n + 1023) // 1024,)](x, y, out, n, BLOCK=1024)


def _rms_norm(kernel: Any, x: Any, weight: Any, out: Any) -> None:
    rows, cols = x.shape
    kernel[(rows,)](x, weight, out, x.stride(0), out.stride(0), cols, BLOCK=HIDDEN)


def _rms_norm_of_batch(kernel: Any, x: Any, weight: Any, out: Any) -> None:
    batch, tokens, cols = x.shape
    kernel[(batch * tokens,)](x, weight, out, x.stride(1), out.stride(1), cols, BLOCK=HIDDEN)


def _softmax(kernel: Any, x: Any, out: Any) -> None:
    rows, cols = x.shape
    kernel[(rows,)](x, out, x.stride(0), cols, BLOCK=MAX_SIZE, num_warps=16)


def _matmul(kernel: Any, a: Any, b: Any, c: Any) -> None:
    (m, k), n = a.shape, b.shape[1]
    grid = ((m + 63) // 64 * (n // 64),)
    kernel[grid](a, b, c, m, n, k, *a.stride(), *b.stride(), c.stride(0), TILE=64, DEPTH=32)


def _attention(kernel: Any, q: Any, k: Any, v: Any, out: Any) -> None:
    heads, tokens, dim = q.shape
    grid = ((tokens + 63) // 64, heads)
    kernel[grid](q, k, v, out, q.stride(0), q.stride(1), tokens, DIM=dim, TILE=64)


def _embed(kernel: Any, table: Any, ids: Any, out: Any) -> None:
    kernel[(ids.numel(),)](table, ids, out, COLS=HIDDEN)


def _running_sums(kernel: Any, x: Any, starts: Any, out: Any) -> None:
    kernel[(starts.numel() - 1,)](x, starts, out, COLS=HIDDEN)


def _gather_columns(kernel: Any, x: Any, ids: Any, out: Any) -> None:
    rows, cols = x.shape
    kernel[(rows,)](x, ids, out, cols, BLOCK=HIDDEN)


def workloads(device: str) -> list[Workload]:
    a, b, c, out = torch.randn(4, MAX_SIZE * 3 * HIDDEN, device=device, dtype=torch.float16)
    weight = b[: HIDDEN * HIDDEN].view(HIDDEN, HIDDEN)
    ids = torch.randint(HIDDEN, (MAX_SIZE,), device=device)

    starts, columns = torch.arange(17, device=device, dtype=torch.int32), ids[:HIDDEN] % 16

    def shaped(memory: Any, *shape: int) -> Any:
        return memory[: torch.Size(shape).numel()].view(shape)

    def rows(memory: Any, count: int) -> Any:
        return shaped(memory, count, HIDDEN)

    def sequences(memory: Any, size: int) -> Any:
        return shaped(memory, size % 8 + 1, size // 8, HIDDEN)

    return [
        Workload("elementwise", add_flat, lambda n: (a[: 9 * n], b[: 9 * n], out[: 9 * n]), _add),
        Workload(
            "RMS norm of a third of each row, more or fewer rows",
            rms_norm,
            lambda n: (shaped(a, n, 3 * HIDDEN)[:, :HIDDEN], weight[0], rows(out, n)),
            _rms_norm,
        ),
        Workload(
            "RMS norm of a batch, whose size and length both vary",
            rms_norm,
            lambda n: (sequences(a, n), weight[0], sequences(out, n)),
            _rms_norm_of_batch,
        ),
        Workload(
            "softmax, longer or shorter rows",
            softmax,
            lambda n: (shaped(a, 32, n), shaped(out, 32, n)),
            _softmax,
        ),
        Workload(
            "matmul with transposed weights",
            matmul,
            lambda n: (rows(a, n), weight.t(), rows(out, n)),
            _matmul,
        ),
        Workload(
            "attention",
            attention,
            lambda n: tuple(shaped(each, HEADS, n, DIM) for each in (a, b, c, out)),
            _attention,
        ),
        Workload(
            "embedding, whose bounds are open",
            embed,
            lambda n: (weight, ids[:n], rows(out, n)),
            _embed,
        ),
        Workload(
            "packed sequences, more or fewer, whose bounds are open",
            running_sums,
            lambda n: (rows(a, n), starts[: 3 + n % 15], rows(out, n)),
            _running_sums,
        ),
        Workload(
            "gather from longer or shorter rows, judged at each launch",
            gather_columns,
            lambda n: (shaped(a, 32, n), columns, rows(out, 32)),
            _gather_columns,
        ),
    ]
