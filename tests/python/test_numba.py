"""The guard of a Numba kernel."""

import numpy as np
import pytest
import strideguard as sg
import torch

from kernels import randn, refused, transposed

pytestmark = [pytest.mark.gpu, pytest.mark.llvm, pytest.mark.filterwarnings("ignore:Grid size")]


@pytest.fixture
def double():
    cuda = pytest.importorskip("numba.cuda")

    @cuda.jit
    def double(x, out, rows, factor):
        row, col = cuda.blockIdx.x, cuda.threadIdx.x
        if row < rows and col < x.shape[1]:
            out[row, col] = factor * x[row, col]

    return double


def test_every_layout_passes(double):
    guarded = sg.guard(double)
    for x in (randn(5, 9), transposed(5, 9), randn(5, 27)[:, 9:18], randn(5, 18)[:, ::2]):
        guarded[8, 32](x, out := randn(5, 9), 5, 2.0)
        assert torch.equal(out, 2 * x)


def test_arrays_of_the_host_pass(double):
    x, out = np.arange(45.0).reshape(5, 9), np.zeros((5, 9))
    with pytest.warns(Warning, match="Host array"):
        sg.guard(double)[5, 32](x, out, 5, 2.0)
    assert (out == 2 * x).all()


def test_bounds_and_overlap_are_judged(double):
    guarded, x, out = sg.guard(double), randn(6, 9), randn(5, 9)
    before = out.clone()
    assert refused(lambda: guarded[8, 32](x, out, 6, 2.0)) == [("out", "out_of_bounds")]
    assert torch.equal(out, before)
    assert refused(lambda: guarded[8, 32](x[:5], x[1:], 5, 2.0)) == [("x", "aliasing")]
    sg.guard(double, waive="out")[8, 32](x, randn(6, 9)[:5], 6, 2.0)


def test_a_grid_stride_loop_is_followed():
    cuda = pytest.importorskip("numba.cuda")

    @sg.guard
    @cuda.jit
    def fill(out, count):
        for i in range(cuda.grid(1), count, cuda.gridsize(1)):
            out[i] = 1

    fill[4, 64](out := randn(9000), 9000)
    assert out.sum() == 9000
    assert refused(lambda: fill[4, 64](out, 9001)) == [("out", "out_of_bounds")]


def test_there_is_nothing_to_declare(double):
    with pytest.raises(TypeError, match="nothing to declare"):
        sg.guard(double, x=sg.in_())
    with pytest.raises(TypeError, match="no contract"):
        sg.check(sg.guard(double))
