"""DLPack arrays on a GPU that is not the current one. test_other_gpu.py runs this file.

The switch between GPUs is strideguard's own, on top of a stand-in driver. Its GPU kernels are
replaced by its host kernels, behind a check that the memory's GPU is the current one.
"""

import threading
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import strideguard as sg
from relabelled import CUDA, Relabelled
from strideguard import _core
from strideguard._core import HOST, View

from elsewhere import load

current_gpu = load("libcuda.so.1").stand_in_current_gpu


class OnItsOwnGpu(Relabelled):
    """Like PyTorch, it lends only an array of the current GPU."""

    def __dlpack__(self, stream=None):
        assert current_gpu() == self.device[1]
        return super().__dlpack__(stream)


def on_gpu(ordinal, array):
    return OnItsOwnGpu(array, (CUDA, ordinal))


def on_host(view):
    if view is None or view.device == HOST:
        return view
    assert view.device == current_gpu()
    return View(view.address, view.dtype, view.shape, view.strides, HOST, owner=view)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The GPU that was current at each wait for a stream."""
    real, waits = SimpleNamespace(**vars(_core)), []

    def allocate(size, device):
        assert device == current_gpu()
        memory = real.allocate(size, HOST)
        return View(memory.address, "uint8", [size], [1], device, owner=memory)

    stand_ins = {
        "has_own_kernels": lambda _: True,
        "allocate": allocate,
        "synchronize": lambda _: waits.append(current_gpu()),
        "copy": lambda to, source, stream: real.copy(on_host(to), on_host(source), stream),
        "Sums": lambda x, y, *rest: real.Sums(on_host(x), on_host(y), *rest),
        "reduce_into": lambda to, bounds, *rest: real.reduce_into(
            on_host(to), on_host(bounds), *rest
        ),
    }
    for name, function in stand_ins.items():
        monkeypatch.setattr(_core, name, function)
    with _core.OnGpu(0):
        yield waits
        assert current_gpu() == 0


@pytest.mark.parametrize("gpu", [0, 1])
def test_results_are_made_on_the_arrays_gpu(gpu, waits):
    values = np.arange(12.0).reshape(3, 4).T
    x = on_gpu(gpu, values)
    results = [sg.sum(x, 0), sg.dot(x, x, return_bound=True).value, sg.contiguous(x)]
    assert [each.device for each in results] == [(CUDA, gpu)] * 3
    for result, expected in zip(results, (values.sum(0), (values**2).sum(), values), strict=True):
        np.testing.assert_array_equal(result.array, expected)
    assert set(waits) == {gpu}


def test_a_dump_reads_each_array_on_its_own_gpu(tmp_path, waits):
    x, y = np.arange(5.0), np.arange(5.0, 9.0)
    sg.dump(tmp_path / "both.pt", x=on_gpu(0, x), y=on_gpu(1, y))
    with zipfile.ZipFile(tmp_path / "both.pt") as file:
        saved = b"".join(map(file.read, file.namelist()))
    assert x.tobytes() in saved
    assert y.tobytes() in saved
    assert set(waits) == {0, 1}


def test_guards_check_such_arrays():
    values = np.zeros((3, 4))
    shape_of = sg.guard(lambda x: x.array.shape)
    assert shape_of(on_gpu(1, values)) == (3, 4)
    with pytest.raises(sg.Refusal, match="transposed"):
        shape_of(on_gpu(1, values.T))
    contract = sg.Contract(x=sg.in_(), y=sg.in_())
    assert sg.check(contract, on_gpu(1, values), on_gpu(1, values)) == []
    (finding,) = sg.check(contract, on_gpu(1, values), on_gpu(0, values))
    assert (finding.argument, finding.rule) == ("y", "device")


def test_an_error_leaves_the_current_gpu_as_it_was():
    with pytest.raises(sg.Error, match="axis"):
        sg.sum(on_gpu(1, np.ones(3)), axis=5)
    with pytest.raises(sg.CudaError, match="making cuda:2 the current GPU"):
        sg.sum(on_gpu(2, np.ones(3)))


def test_a_thread_that_had_no_context_is_left_with_none():
    seen = []
    x = on_gpu(1, np.ones(3))
    thread = threading.Thread(target=lambda: seen.extend([sg.sum(x).array, current_gpu()]))
    thread.start()
    thread.join()
    assert seen == [3, -1]
