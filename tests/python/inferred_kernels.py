"""Kernels that say nothing of their layouts but in their address arithmetic."""

import triton
import triton.language as tl


@triton.jit
def scale_rows(x, out, x_pitch, cols, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out + row * cols + col, 2 * tl.load(x + row * x_pitch + col, col < cols), col < cols)


@triton.jit
def copy_heads(
    x, out, batch_stride, token_stride, head_stride, tokens, HEADS: tl.constexpr, DIM: tl.constexpr
):
    batch, head = tl.program_id(1) // HEADS, tl.program_id(1) % HEADS
    token, dim = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None], tl.arange(0, DIM)[None, :]
    source = x + batch * batch_stride + token * token_stride + head * head_stride + dim
    target = out + ((batch * tokens + token) * HEADS + head) * DIM + dim
    tl.store(target, tl.load(source, token < tokens), token < tokens)


@triton.jit
def packed_sums(x, starts, out, HEADS: tl.constexpr, DIM: tl.constexpr):
    sequence, head = tl.program_id(0), tl.program_id(1)
    begin, end = tl.load(starts + sequence), tl.load(starts + sequence + 1)
    dim, total = tl.arange(0, DIM), tl.zeros([DIM], tl.float32)
    for chunk in range(0, end - begin, 16):
        token = chunk + tl.arange(0, 16)[:, None]
        tile = tl.load(
            x + ((begin + token) * HEADS + head) * DIM + dim[None, :], token < end - begin, 0.0
        )
        total += tl.sum(tile, 0)
    tl.store(out + (sequence * HEADS + head) * DIM + dim, total)


@triton.jit
def grid_stride(x, out, n, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        at = start + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at, at < n), at < n)


@triton.jit
def gather_flat(x, out, row_stride, col_stride, cols, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(
        out + at, tl.load(x + at // cols * row_stride + at % cols * col_stride, at < n), at < n
    )


@triton.jit
def swap_pairs(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    even, odd = tl.split(tl.reshape(tl.load(x + at), (BLOCK // 2, 2)))
    tl.store(out + at, tl.reshape(tl.join(odd, even), (BLOCK,)))


@triton.jit
def gelu(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n).to(tl.float32)
    tl.store(out + at, 0.5 * value * (1 + tl.erf(value * 0.7071)) + tl.exp(value), at < n)


@triton.jit
def copy_blocks(x, out, rows, cols, row_stride, col_stride):
    corner = (tl.program_id(0) * 32, tl.program_id(1) * 32)
    source = tl.make_block_ptr(x, (rows, cols), (row_stride, col_stride), corner, (32, 32), (1, 0))
    target = tl.make_block_ptr(out, (rows, cols), (cols, 1), corner, (32, 32), (1, 0))
    tl.store(target, tl.load(source, boundary_check=(0, 1)), boundary_check=(0, 1))


@triton.jit
def matmul(a, b, c, m, n, k, a_row, a_col, b_row, b_col, TILE: tl.constexpr, DEPTH: tl.constexpr):
    """Tiles go in bands of four rows, as they do to share the L2 cache."""
    across = tl.cdiv(n, TILE)
    band, within = tl.program_id(0) // (4 * across), tl.program_id(0) % (4 * across)
    height = min(tl.cdiv(m, TILE) - 4 * band, 4)
    row = (4 * band + within % height) * TILE + tl.arange(0, TILE)
    col = within // height * TILE + tl.arange(0, TILE)
    inner = tl.arange(0, DEPTH)
    a += (row % m)[:, None] * a_row + inner[None, :] * a_col
    b += inner[:, None] * b_row + (col % n)[None, :] * b_col
    total = tl.zeros((TILE, TILE), tl.float32)
    for step in range(tl.cdiv(k, DEPTH)):
        left = k - step * DEPTH
        total = tl.dot(
            tl.load(a, inner[None, :] < left, 0.0), tl.load(b, inner[:, None] < left, 0.0), total
        )
        a += DEPTH * a_col
        b += DEPTH * b_row
    tl.store(c + row[:, None] * n + col[None, :], total, (row[:, None] < m) & (col[None, :] < n))


@triton.jit
def column_sums(x, out, COLS: tl.constexpr, ATOMIC: tl.constexpr):
    col = tl.arange(0, COLS)
    value = tl.load(x + tl.program_id(0) * COLS + col)
    if ATOMIC:
        tl.atomic_add(out + col, value)
    else:
        tl.store(out + col, tl.load(out + col) + value)


@triton.jit
def describes(x, out, rows):
    tiles = tl.make_tensor_descriptor(x, [rows, 16], [16, 1], [16, 16])
    tl.store(out + tl.arange(0, 16), tl.sum(tiles.load([0, 0]), 0))


@triton.jit
def add_channels_last(x, bias, out, n, channels, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(bias + at % channels, at < n), at < n)


@triton.jit
def rotate_halves(x, out, pitch, HEADS: tl.constexpr, DIM: tl.constexpr):
    at = tl.arange(0, HEADS)[:, None] * DIM + tl.arange(0, DIM // 2)[None, :]
    x, out = x + tl.program_id(0) * pitch + at, out + tl.program_id(0) * HEADS * DIM + at
    tl.store(out, -tl.load(x + DIM // 2))
    tl.store(out + DIM // 2, tl.load(x))


@triton.jit
def add_alike(k, v, out, batch_stride, head_stride, token_stride, heads, tokens, DIM: tl.constexpr):
    batch, head, token, dim = (
        tl.program_id(0),
        tl.program_id(1),
        tl.program_id(2),
        tl.arange(0, DIM),
    )
    at = batch * batch_stride + head * head_stride + token * token_stride + dim
    tl.store(
        out + ((batch * heads + head) * tokens + token) * DIM + dim,
        tl.load(k + at) + tl.load(v + at),
    )


@triton.jit
def pool(x, out, height, width, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for tap in tl.static_range(9):
        row, col = at // width % height + tap // 3 - 1, at % width + tap % 3 - 1
        is_inside = (at < n) & (row >= 0) & (row < height) & (col >= 0) & (col < width)
        total += tl.load(x + (at // (width * height) * height + row) * width + col, is_inside, 0.0)
    tl.store(out + at, total, at < n)


@triton.jit
def persistent_fill(out, m, n, TILE: tl.constexpr):
    down, across = tl.cdiv(m, TILE), tl.cdiv(n, TILE)
    for tile in range(tl.program_id(0), down * across, tl.num_programs(0)):
        first = tile // (8 * across) * 8
        height = tl.minimum(down - first, 8)
        row = (first + tile % height) * TILE + tl.arange(0, TILE)[:, None]
        col = tile % (8 * across) // height * TILE + tl.arange(0, TILE)[None, :]
        tl.store(out + row * n + col, 1.0, (row < m) & (col < n))


@triton.jit
def add_described(x, y, out):
    first = tl.make_tensor_descriptor(x, [16, 16], [16, 1], [16, 16]).load([0, 0])
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + at, first + tl.load(y + at))
