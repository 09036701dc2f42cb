"""Verdicts on the code that Triton compiles. Nothing is launched."""

import os

import inferred_kernels as kernels
import pytest
import strideguard as sg
import torch
import triton
from strideguard._core import HOST, View
from strideguard._sources.triton.code import compile_for
from triton.tools.tensor_descriptor import TensorDescriptor

from kernels import add, double_tiles

pytestmark = [
    pytest.mark.llvm,
    pytest.mark.skipif(
        os.environ["TRITON_INTERPRET"] == "1", reason="the interpreter compiles nothing"
    ),
]


def judged(kernel, grid, *args, facts=None, strides=None, **kwargs):
    """The launch's verdict, and a row for each pointer.

    `facts` replaces arguments by position, and `strides` has declarations.
    """
    source = sg.guard(kernel, **(strides or {}))._source
    code, *_ = source.code(kernel, args, kwargs)
    call = source.bind(args, kwargs)
    values = [(facts or {}).get(position, each) for position, each in enumerate(call.facts())]
    return code.judge(source.resolver.resolve(call), values, (*grid, 1, 1)[:3])


def strides_of(tensor, *names):
    """Declares that these parameters are the tensor's strides, from its first axis on."""
    return {name: sg.stride_of(tensor, axis) for axis, name in enumerate(names)}


def verdicts(kernel, grid, *args, **kwargs):
    return " ".join(row[1] for row in judged(kernel, grid, *args, **kwargs)[1])


def dense(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype)


def test_flat_add():
    def of(x, y):
        return verdicts(add, (16,), x, y, dense(2048, 8), 16384, BLOCK=1024)

    assert of(dense(2048, 8), dense(2048, 8)) == "safe safe safe"
    assert of(dense(2048, 1).expand(2048, 8), dense(2048, 8)) == "wrong safe safe"
    assert of(dense(2048, 8), dense(8, 2048).t()) == "safe suspect safe"


@pytest.mark.parametrize("shape", [(1024, 8), (8, 1024), (1024, 1024), (33, 7)])
def test_a_transpose_is_suspect_though_the_block_equals_a_stride(shape):
    x, n = dense(*reversed(shape)).t(), shape[0] * shape[1]
    assert (
        verdicts(add, (triton.cdiv(n, 1024),), x, dense(n), dense(n), n, BLOCK=1024)
        == "suspect safe safe"
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_operands_in_one_other_order(dtype):
    x = dense(2, 32, 8, 8, dtype=dtype).to(memory_format=torch.channels_last)
    assert verdicts(add, (4,), x, x, x, 4096, BLOCK=1024) == "safe safe safe"
    assert verdicts(kernels.gelu, (4,), x, x, 4096, BLOCK=1024) == "safe safe"
    assert verdicts(kernels.swap_pairs, (4,), x, x, BLOCK=1024) == "suspect suspect"


@pytest.mark.parametrize("tokens", [50, 64])
def test_a_kernel_that_takes_its_strides(tokens):
    out = dense(2, tokens, 4, 64)

    def of(x, strides):
        declared = strides_of("x", "batch_stride", "token_stride", "head_stride")
        arguments = (x, out, *strides[:3], tokens, 4, 64)
        return verdicts(kernels.copy_heads, (4, 8), *arguments, strides=declared)

    q, k, _ = dense(2, tokens, 3, 4, 64).unbind(2)
    heads_first = dense(2, 4, tokens, 64).transpose(1, 2)
    shared_head = dense(2, tokens, 1, 64).expand(out.shape)
    for x in (out, q, k, heads_first, shared_head):
        assert of(x, x.stride()) == "safe safe"
    assert of(q, out.stride()) == "wrong safe"
    assert of(out, q.stride()) == "wrong safe"
    assert of(heads_first, out.stride()) == "suspect safe"


@pytest.mark.parametrize(
    ("x", "verdict"),
    [
        (dense(100, 4, 64), "undecided"),
        (dense(100, 3, 4, 64)[:, 0], "suspect"),
        (dense(4, 100, 64).transpose(0, 1), "suspect"),
        (dense(100, 1, 64).expand(100, 4, 64), "suspect"),
    ],
)
def test_a_variable_length_kernel_that_assumes_dense_rows(x, verdict):
    starts, out = dense(4, dtype=torch.int32), dense(3, 4, 64)
    assert (
        verdicts(kernels.packed_sums, (3, 4), x, starts, out, HEADS=4, DIM=64)
        == f"{verdict} safe safe"
    )


@pytest.mark.parametrize("n", [1000, 4096, 1_000_003])
def test_a_grid_stride_loop_with_a_masked_tail(n):
    assert verdicts(kernels.grid_stride, (7,), dense(n), dense(n - 1), n, BLOCK=512) == "safe wrong"


@pytest.mark.parametrize(
    "x", [dense(50, 48), dense(48, 50).t(), dense(50, 100)[:, :96:2], dense(64, 32).t()]
)
def test_division_and_remainder(x):
    arguments = (x, dense(x.numel()), *x.stride(), x.shape[1])
    declared = strides_of("x", "row_stride", "col_stride")
    assert (
        verdicts(kernels.gather_flat, (10,), *arguments, x.numel(), 256, strides=declared)
        == "safe safe"
    )
    assert verdicts(kernels.gather_flat, (10,), *arguments, x.numel() + 1, BLOCK=256).endswith(
        "wrong"
    )


@pytest.mark.parametrize("x", [dense(50, 48), dense(48, 50).t(), dense(50, 144)[:, :48]])
def test_block_pointers(x):
    try:
        compile_for(kernels.copy_blocks, (x, x, 50, 48, 48, 1), {})
    except triton.CompilationError as error:
        pytest.skip(f"this Triton has no block pointers: {error.__cause__}")
    arguments, declared = (
        (x, dense(50, 48), 50, 48, *x.stride()),
        strides_of("x", "row_stride", "col_stride"),
    )
    assert verdicts(kernels.copy_blocks, (2, 2), *arguments, strides=declared) == "safe safe"
    assert verdicts(kernels.copy_blocks, (2, 2), x, dense(50, 48), 51, 48, *x.stride()).endswith(
        "wrong"
    )


@pytest.mark.parametrize(("m", "n", "k"), [(512, 512, 512), (400, 208, 176), (333, 77, 91)])
@pytest.mark.parametrize("stages", [2, 4])
def test_a_pipelined_matmul(m, n, k, stages):
    def of(a, b, c):
        grid = (triton.cdiv(m, 64) * triton.cdiv(n, 64),)
        arguments = (a, b, c, m, n, k, *a.stride(), *b.stride())
        options = {"TILE": 64, "DEPTH": 32, "num_stages": stages}
        is_pipelined = "cp.async" in compile_for(kernels.matmul, arguments, options).asm["llir"]
        assert is_pipelined or k % 16 != 0
        declared = strides_of("a", "a_row", "a_col") | strides_of("b", "b_row", "b_col")
        return verdicts(kernels.matmul, grid, *arguments, strides=declared, **options)

    a, b = dense(m, k, dtype=torch.float16), dense(k, n, dtype=torch.float16)
    assert of(a, b, dense(m, n)) == "safe safe safe"
    assert of(a, dense(n, k, dtype=torch.float16).t(), dense(m, n)) == "safe safe safe"
    assert of(a[:-1], b[:-1], dense(m - 1, n)) == "wrong wrong wrong"


def test_a_persistent_kernel_with_bands_of_tiles():
    assert verdicts(kernels.persistent_fill, (132,), dense(1000, 768), 1000, 768, TILE=32) == "safe"
    assert verdicts(kernels.persistent_fill, (132,), dense(999, 768), 1000, 768, TILE=32) == "wrong"


def test_a_padded_window():
    assert (
        verdicts(kernels.pool, (3,), dense(6, 7, 9), dense(378), 7, 9, 378, BLOCK=128)
        == "safe safe"
    )


@pytest.mark.parametrize(("heads", "dim"), [(4, 8), (32, 64)])
def test_constants_that_equal_the_strides_of_a_transpose_excuse_nothing(heads, dim):
    x, out = dense(5, dim, heads).transpose(1, 2), dense(5, heads, dim)
    assert verdicts(kernels.rotate_halves, (5,), x, out, heads * dim, heads, dim) == "suspect safe"


def test_two_tensors_that_share_their_strides():
    def of(k, v):
        return verdicts(
            kernels.add_alike,
            (2, 3, 5),
            k,
            v,
            dense(2, 3, 5, 64),
            *k.stride()[:3],
            3,
            5,
            64,
            strides=strides_of("k", "batch_stride", "head_stride", "token_stride"),
        )

    _, k, v = dense(2, 5, 3, 3, 64).transpose(1, 3).unbind(2)
    assert of(k, v) == "safe safe safe"
    assert of(dense(2, 5, 3, 64).transpose(1, 2), dense(2, 3, 5, 64)) == "safe suspect safe"


def test_programs_that_rewrite_one_element():
    x, out = dense(8, 64), dense(64)
    assert verdicts(kernels.column_sums, (8,), x, out, COLS=64, ATOMIC=False) == "safe suspect"
    assert verdicts(kernels.column_sums, (8,), x, out, COLS=64, ATOMIC=True) == "safe safe"


def test_an_offset_that_wraps():
    x, out = torch.empty(1 << 16, 1 << 16, dtype=torch.int8, device="meta"), dense(1 << 16, 16)
    arguments = (dense(1, dtype=torch.int8), out, 1 << 16, 16)
    facts = {0: View(256, "int8", x.shape, x.stride(), HOST)}

    def of_x(blocks):
        return judged(kernels.scale_rows, (blocks,), *arguments, facts=facts, BLOCK=16)[1][0]

    assert of_x(1 << 15)[1] == "safe"
    assert of_x(1 << 16)[2].rule == "index_overflow"


def test_only_a_descriptor_from_the_host_is_undecided():
    assert verdicts(kernels.describes, (1,), dense(16, 16), dense(16), 16) == "safe safe"
    tiles = TensorDescriptor.from_tensor(dense(32, 16), [16, 16])
    assert judged(double_tiles, (2,), tiles, tiles)[0] == "undecided"
