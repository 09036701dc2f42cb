"""Write-back of changes by an array library, which serves where strideguard's kernels cannot."""

import itertools

import numpy as np
import pytest
import torch
from libraries import on_gpu, to_numpy
from strideguard._arrays.libraries import library_of
from strideguard._core import View


def in_cupy(array):
    return pytest.importorskip("cupy").asarray(array)


@pytest.fixture(
    params=[
        pytest.param(torch.from_numpy, id="torch"),
        pytest.param(on_gpu, id="torch-gpu", marks=pytest.mark.gpu),
        pytest.param(in_cupy, id="cupy", marks=pytest.mark.gpu),
    ]
)
def convert(request):
    return request.param


def view_in(memory, dtype, shape, strides, byte_offset=0):
    whole = library_of(memory).view(memory)
    return View(whole.address + byte_offset, dtype, shape, strides, whole.device)


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64", "complex128"])
@pytest.mark.parametrize(
    ("shape", "strides"),
    [((), ()), ((7,), (3,)), ((4, 5), (1, 6)), ((2, 3, 4), (5, 20, 1)), ((3, 0), (1, 3))],
)
def test_only_changed_elements_are_stored(convert, dtype, shape, strides):
    random, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    indices = list(np.ndindex(shape))
    dense = np.empty(shape, "u1").strides
    for skew, share in itertools.product({0, size // 2}, (0, 0.5, 1)):
        expected = random.integers(0, 256, 64 * size, "u1")
        before = random.integers(0, 256, (len(indices) + 1, size), "u1")
        now, destination = before.copy(), convert(expected.copy())
        for element, index in zip(now, indices, strict=False):
            if random.random() < share:
                element[random.integers(size)] ^= 1 << int(random.integers(8))
                start = skew + size * sum(i * step for i, step in zip(index, strides, strict=True))
                expected[start : start + size] = element
        source, baseline = convert(now), convert(before)
        library_of(destination).copy_changes(
            view_in(destination, dtype, shape, strides, skew),
            view_in(source, dtype, shape, dense),
            view_in(baseline, dtype, shape, dense),
        )
        np.testing.assert_array_equal(to_numpy(destination), expected)


@pytest.mark.gpu
def test_pytorchs_way_replays_from_a_graph():
    whole, baseline, source = (torch.zeros(size, device="cuda") for size in (6, 3, 3))
    library, graph = library_of(whole), torch.cuda.CUDAGraph()
    views = [library.view(each) for each in (whole[::2], source, baseline)]
    library.copy_changes(*views)
    with torch.cuda.graph(graph):
        library.copy_changes(*views)
    whole.fill_(7)
    source[1] = 5
    graph.replay()
    assert whole.tolist() == [7, 7, 5, 7, 7, 7]
