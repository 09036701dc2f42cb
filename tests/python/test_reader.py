"""Code that Triton writes for descriptors and for changes of layout. Nothing is launched.

Each kernel covers its tensors exactly, so a tensor that is a row short must be `wrong`.
"""

import pytest
import torch
import triton
import triton.language as tl
from test_verdicts import dense, judged, pytestmark, strides_of, verdicts  # noqa: F401


@triton.jit
def copies_tiles(x, out, rows, columns, pitch, ADDS: tl.constexpr = False):
    corner = [tl.program_id(0) * 32, tl.program_id(1) * 64]
    tile = tl.make_tensor_descriptor(x, [rows, columns], [pitch, 1], [32, 64]).load(corner)
    target = tl.make_tensor_descriptor(out, [rows, columns], [columns, 1], [32, 64])
    if ADDS:
        target.atomic_add(corner, tile)
    else:
        target.store(corner, tile)


@pytest.mark.parametrize(
    "dtype", [torch.int8, torch.float16, torch.bfloat16, torch.int32, torch.float32, torch.float64]
)
def test_a_descriptor_is_held_to_its_tensor(dtype):
    def of(x_rows, out_rows):
        x, out = dense(x_rows, 80, dtype=dtype), dense(out_rows, 80, dtype=dtype)
        return verdicts(copies_tiles, (2, 2), x, out, 50, 80, 80)

    assert of(50, 50) == "safe safe"
    assert of(49, 50) == "wrong safe"
    assert of(50, 49) == "safe wrong"


@pytest.mark.parametrize("adds", [False, True])
def test_a_descriptor_needs_the_pitch_of_a_slice(adds):
    x, out = dense(50, 240)[:, :80], dense(50, 80)
    assert (
        judged(
            copies_tiles,
            (2, 2),
            x,
            out,
            50,
            80,
            x.stride(0),
            ADDS=adds,
            strides=strides_of("x", "pitch"),
        )[0]
        == "safe"
    )
    assert verdicts(copies_tiles, (2, 2), x, out, 50, 80, 80, ADDS=adds) == "wrong safe"


@triton.jit
def doubles_in_place(x, batches, rows):
    tiles = tl.make_tensor_descriptor(x, [batches, rows, 32], [rows * 32, 32, 1], [1, 16, 32])
    corner = [tl.program_id(0), tl.program_id(1) * 16, 0]
    tiles.store(corner, 2 * tiles.load(corner))


def test_a_descriptor_of_three_axes_may_be_read_and_written():
    assert verdicts(doubles_in_place, (3, 3), dense(3, 40, 32), 3, 40) == "safe"
    assert verdicts(doubles_in_place, (3, 3), dense(3, 39, 32), 3, 40) == "wrong"


@triton.jit
def multiplies(a, b, out, m, n, k):
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [64, 64])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [64, 64])
    row, column, total = (
        tl.program_id(0) * 64,
        tl.program_id(1) * 64,
        tl.zeros((64, 64), tl.float32),
    )
    for step in range(0, k, 64):
        total = tl.dot(left.load([row, step]), right.load([step, column]), total)
    tl.make_tensor_descriptor(out, [m, n], [n, 1], [64, 64]).store([row, column], total)


def test_descriptors_in_a_pipelined_loop():
    def of(b_rows):
        a, b = dense(100, 400, dtype=torch.half), dense(b_rows, 96, dtype=torch.half)
        return verdicts(multiplies, (2, 2), a, b, dense(100, 96), 100, 96, 400)

    assert of(400) == "safe safe safe"
    assert of(399) == "safe wrong safe"


@triton.jit
def picks(table, labels, out, N: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)[None, :]
    at = (tl.program_id(0) + tl.arange(0, 1)[:, None]) * N + i
    label = tl.load(labels + at, i < N, 0)
    tl.store(out + at, tl.load(table + label * N + i, i < N), i < N)


def test_a_gather_hides_no_pointer():
    labels = dense(6, 160, dtype=torch.int64)
    _, rows = judged(picks, (6,), dense(24, 160), labels, dense(6, 160), N=160, BLOCK=256)[:2]
    assert [row[1] for row in rows] == ["undecided", "safe", "safe"]
    assert "an integer that the kernel loads" in str(rows[0])


@triton.jit
def follows_a_transpose(x, out, pitch, N: tl.constexpr):
    i = tl.arange(0, N)
    at = i[:, None] * pitch + i[None, :]
    # Triton cannot work out again what this returns, so it has to move the values themselves.
    at = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [at], tl.int32, False, 1)
    tl.store(out + i[:, None] * N + i[None, :], tl.load(x + tl.trans(at)))


@pytest.mark.parametrize("size", [8, 32, 64])
def test_an_index_is_followed_through_a_change_of_layout(size):
    def of(rows):
        x, out = dense(rows, size), dense(size, size)
        return verdicts(follows_a_transpose, (1,), x, out, size, N=size)

    assert of(size) == "safe safe"
    assert of(size - 1) == "wrong safe"
