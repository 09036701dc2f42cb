"""The ways in which a launch can reach a kernel, none of which may leave the guard blind."""

import logging

import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl
from strideguard._sources.triton import compiler
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.tools.ragged_tma import create_ragged_descriptor, load_ragged
from triton.tools.tensor_descriptor import TensorDescriptor

from kernels import add, add_into, autotuned, double_rows, randn, refused, transposed

pytestmark = pytest.mark.llvm
is_compiled = isinstance(add, triton.JITFunction)
compiled_only = pytest.mark.skipif(not is_compiled, reason="the interpreter compiles nothing")


@compiled_only
@pytest.mark.parametrize("how", ["launch", "warmup", "autotuned"])
def test_a_compiled_kernels_own_grid_is_guarded(how):
    x, y, out = transposed(9, 7), randn(9, 7), randn(9, 7)
    if how == "autotuned":
        handle = sg.guard(autotuned(add))[(1,)](y, y, out, 63)
    elif how == "warmup":
        handle = sg.guard(add).warmup(*[torch.float32] * 3, 63, BLOCK=64, grid=(1,))
    else:
        handle = sg.guard(add)[(1,)](y, y, out, 63, BLOCK=64)
    assert isinstance(handle, CompiledKernel)
    assert "llir" in handle.asm
    handle[(1, 1, 1)](y, y, out.zero_(), 63, 64)
    assert torch.equal(out, 2 * y)
    assert refused(lambda: handle[(1, 1, 1)](x, y, out, 63, 64)) == [("x", "layout")]
    with sg.policy("copy"):
        handle[(1, 1, 1)](x, y, out, 63, None)
    assert torch.equal(out, x + y)


@compiled_only
def test_the_handle_of_a_repaired_launch_is_right_for_the_same_call():
    x, out = randn(5, 32)[:, ::2], randn(5, 16)
    handle = sg.guard(double_rows, policy="copy")[(5,)](x, out, x.stride(0), 16)
    handle[(5, 1, 1)](x, out.zero_(), x.stride(0), 16)
    assert torch.equal(out, 2 * x)


@compiled_only
def test_a_repair_starts_no_kernel_early():
    x, y, out = transposed(9, 7), randn(9, 7), randn(9, 7)
    guarded = sg.guard(add, policy="copy")
    assert guarded[(1,)](y, y, out, 63, 64, launch_pdl=True).metadata.launch_pdl
    assert not guarded[(1,)](x, y, out, 63, 64, launch_pdl=True).metadata.launch_pdl
    assert torch.equal(out, x + y)


@compiled_only
def test_a_cache_that_keeps_only_binaries(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_STORE_BINARY_ONLY", "1")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    guarded, y, out = sg.guard(triton.jit(add.fn)), randn(9, 7), randn(9, 7)
    assert "llir" not in guarded[(1,)](y, y, out, 63, 64).asm
    assert refused(lambda: guarded[(1,)](y, y, out, 64, 64))[0] == ("x", "out_of_bounds")


@pytest.mark.parametrize("blocks", [1, 2])
def test_programs_of_several_blocks(blocks):
    guarded, x, out = sg.guard(add), randn(2048), randn(2048)
    guarded[(2,)](x, x, out, 2048, 1024, num_ctas=blocks)
    assert torch.equal(out, 2 * x)
    too_long = refused(lambda: guarded[(2,)](x, x, out[:-4], 2048, 1024, num_ctas=blocks))
    assert too_long == [("out", "out_of_bounds")]


@triton.jit
def add_to_tile(tiles, y, out):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + at, tiles.load([0, 0]) + tl.load(y + at))


@pytest.mark.skipif(is_compiled, reason="only an interpreted kernel can choose its GPU")
@pytest.mark.parametrize("capability", [80, 90])
def test_a_descriptor_hides_no_other_tensor(monkeypatch, caplog, capability):
    monkeypatch.setattr(compiler, "_HOPPER", GPUTarget("cuda", capability, 32))
    guarded, x, out = sg.guard(add_to_tile), randn(16, 16), randn(16, 16)
    tiles = TensorDescriptor.from_tensor(x, [16, 16])
    guarded[(1,)](tiles, x, out)
    assert torch.equal(out, 2 * x)
    assert refused(lambda: guarded[(1,)](tiles, x[:15], out)) == [("y", "out_of_bounds")]
    assert "cannot be read" not in caplog.text


@triton.jit
def first_rows(ragged, out):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + at, load_ragged(ragged, 2, 5, [0, 0]))


@pytest.mark.gpu
def test_a_ragged_descriptor_runs():
    x, out = randn(20, 48)[:, :16], randn(16, 16)
    sg.guard(first_rows)[(1,)](create_ragged_descriptor(x, [16, 16]), out)
    assert torch.equal(out[:5], x[2:7])


def test_a_ragged_descriptor_is_described():
    ragged = create_ragged_descriptor(randn(20, 48)[:, :16], [16, 16])
    assert sg.check(sg.guard(first_rows), ragged, randn(16, 16)) == []
    launch = sg.guard(first_rows)[(1,)]
    assert refused(lambda: launch(ragged, randn(15, 16))) == [("out", "out_of_bounds")]


@pytest.mark.gpu
def test_a_gluon_kernel_is_judged_and_repaired():
    @gluon.jit
    def double(x, out, PITCH: gl.constexpr):
        col = gl.arange(0, 64, gl.BlockedLayout([1], [32], [2], [0]))
        row = gl.program_id(0)
        gl.store(out + row * 64 + col, 2 * gl.load(x + row * PITCH + col))

    guarded, out = sg.guard(double), randn(5, 64)
    for x in (randn(5, 192)[:, :64], randn(64).expand(5, 64)):
        guarded[(5,)](x, out, x.stride(0), num_warps=2)
        assert torch.equal(out, 2 * x)
    x = transposed(5, 64)
    assert refused(lambda: guarded[(5,)](x, out, x.stride(0), num_warps=2)) == [("x", "layout")]
    with sg.policy("copy"):
        guarded[(5,)](x, out, x.stride(0), num_warps=2)
    assert torch.equal(out, 2 * x)


class Pointer:
    """All that Triton asks of a tensor, and its layout."""

    def __init__(self, tensor):
        self.dtype, self.shape, self.device = tensor.dtype, tensor.shape, tensor.device
        self.data_ptr, self.stride = tensor.data_ptr, tensor.stride


def test_the_layout_of_a_pointer_wrapper_is_read():
    x, y = transposed(9, 7), randn(9, 7)
    assert refused(lambda: add_into(sg.guard(add), Pointer(x), y, randn(9, 7))) == [("x", "layout")]
    assert torch.equal(add_into(sg.guard(add, policy="copy"), Pointer(x), y, randn(9, 7)), x + y)


@pytest.mark.gpu
def test_pinned_memory_is_allowed_and_other_host_memory_is_not():
    x, y = torch.randn(9, 7), randn(9, 7)
    assert torch.equal(add_into(sg.guard(add), x.pin_memory(), y, randn(9, 7)), x.cuda() + y)
    assert refused(lambda: add_into(sg.guard(add), x, y, randn(9, 7))) == [("x", "device")]


@triton.jit
def fill(out, unused):
    tl.store(out + tl.arange(0, 8), 1.0)


class Misshapen:
    """A tensor in all but its shape."""

    shape = (-1,)

    def __init__(self, tensor):
        self._tensor = tensor

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._tensor, name)


@pytest.mark.parametrize("policy", ["warn", "off"])
def test_an_argument_that_cannot_be_described_stops_only_a_strict_policy(policy, caplog):
    out, odd = randn(8), Misshapen(randn(8))
    with pytest.raises(sg.InvalidArgument):
        sg.guard(fill)[(1,)](out, odd)
    with caplog.at_level(logging.WARNING, "strideguard"):
        sg.guard(fill, policy=policy)[(1,)](out, odd)
    assert out.tolist() == [1] * 8
    assert ("fill is launched unchecked" in caplog.text) == (policy == "warn")


@triton.jit
def copy_aligned(x, out):
    at = tl.arange(0, 512)
    tl.store(out + at, tl.load(tl.multiple_of(x + at, 16)))


@triton.jit
def total(x, out):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 32))))


def test_an_unguarded_launch_leaves_later_kernels_readable():
    x, out = randn(64), randn(1)
    total[(1,)](x, out)
    assert refused(lambda: sg.guard(total)[(1,)](x[:31], out)) == [("x", "out_of_bounds")]


def test_the_interpreter_is_judged_by_the_vectors_that_a_gpu_would_load():
    x, out = randn(516), randn(512)
    sg.guard(copy_aligned)[(1,)](x[4:], out)
    assert refused(lambda: sg.guard(copy_aligned)[(1,)](x[1:], out)) == [("x", "alignment")]


@compiled_only
def test_a_handle_keeps_the_types_that_it_was_compiled_for():
    x, y, out = randn(9, 7), randn(9, 7), randn(9, 7)
    launch = sg.guard(add)[(1,)](y, y, out, 63, BLOCK=64)[(1, 1, 1)]
    assert refused(lambda: launch(x.data_ptr(), y, out[:8], 63, 64)) == [("out", "out_of_bounds")]
    if x.is_cuda:  # The stand-in's interpreter goes by the tensors' own types.
        launch(x.view(torch.int32), y, out, 63, 64)
        assert torch.equal(out, x + y)
        launch(x.data_ptr(), x, out, 63, 64)
        assert torch.equal(out, 2 * x)
