"""Copies and reductions of plain tensors, which take one native call."""

import ctypes
import gc
import itertools
import sys
import weakref

import numpy as np
import pytest
import strideguard as sg
import torch
from exact import cancelling, exact_dot, rounded
from libraries import on_gpu, to_numpy
from strideguard import _core
from strideguard._arrays import eager
from strideguard._arrays.libraries import library_named
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode


@pytest.fixture(autouse=True)
def _torch_has_been_met():
    library_named("torch")


@pytest.fixture(params=[torch.from_numpy, pytest.param(on_gpu, marks=pytest.mark.gpu)])
def convert(request):
    return request.param


@pytest.fixture
def native_only(monkeypatch):
    monkeypatch.delattr(eager, "library_of")
    monkeypatch.delattr(eager, "operands")


@pytest.mark.usefixtures("native_only")
@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "f4", "i8", "c16"])
def test_a_copy_is_what_pytorch_would_make(convert, dtype):
    whole = convert(np.random.default_rng(0).integers(0, 99, (4, 5, 6)).astype(dtype))
    for order in itertools.permutations(range(3)):
        x = whole.permute(order)
        for part in (x, x[1:, ::2], x[:, :1], x[:0], x[0, 0, 0], x[:1].expand(3, -1, -1)):
            copy, expected = sg.contiguous(part), part.contiguous()
            assert (copy is part) == (expected is part)
            assert copy.stride() == expected.stride()
            torch.testing.assert_close(copy, expected, rtol=0, atol=0)


@pytest.mark.usefixtures("native_only")
@pytest.mark.parametrize("axis", [None, 0, -1, (2, 0), [-3, 1], ()])
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("dtype", [None, np.float16, np.float64])
def test_a_dot_has_the_shape_and_dtype_that_are_asked_for(convert, axis, keepdims, dtype):
    x, y = cancelling((1, 6), np.float16), cancelling((6, 4, 5), np.float16, 1).T.astype("f4")
    axes = tuple(axis) if isinstance(axis, list) else axis
    shape = (x * y).sum(axes, keepdims=keepdims).shape
    expected = rounded(exact_dot(x, y, axes), dtype or np.float32).reshape(shape)
    value, bound = sg.dot(
        convert(x), convert(y), axis, dtype=dtype, keepdims=keepdims, return_bound=True
    )
    np.testing.assert_array_equal(to_numpy(value), expected, strict=True)
    assert (bound.shape, bound.dtype, bound.device) == (shape, torch.float64, value.device)
    error = abs(exact_dot(expected.ravel(), 1, ()) - exact_dot(x, y, axes).ravel())
    assert (error <= to_numpy(bound).ravel()).all()


@pytest.mark.usefixtures("native_only")
@pytest.mark.parametrize("method", ["exact", "kahan", "pairwise"])
def test_long_sums_get_their_scratch_memory(convert, method):
    x = np.random.default_rng(0).integers(-3, 4, (3, 1 << 20))
    assert sg.sum(convert(x.astype("f4")), 1, method=method).tolist() == x.sum(1).tolist()


def shrunk(x, size=4):
    x = x.clone().t()
    x.untyped_storage().resize_(size)
    return x


def test_an_operand_without_memory_is_not_taken_for_an_absent_one(convert):
    x = convert(np.ones((3, 3), "f4"))
    with pytest.raises(sg.Refusal) as caught:
        sg.dot(x, shrunk(x, 0))
    assert [(each.argument, each.rule) for each in caught.value.findings] == [("y", "null")]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: sg.contiguous(shrunk(x)),
        lambda x: sg.contiguous(x.to_sparse()),
        lambda x: sg.sum(shrunk(x)),
        lambda x: sg.sum(x.int()),
        lambda x: sg.sum(x, 2),
        lambda x: sg.sum(x, (0, -2), keepdims=True),
        lambda x: sg.sum(x, method="fast"),
        lambda x: sg.sum(x, dtype="int32"),
        lambda x: sg.sum(x, dtype="real"),
        lambda x: sg.dot(x, x.t()),
        lambda x: sg.dot(x, None),
        lambda x: sg.dot(x[:1, :1].expand(1 << 40, 1), x[0, :1].expand(1 << 40), ()),
    ],
)
def test_misuse_is_named_as_it_is_through_python(convert, misuse, monkeypatch):
    x = convert(np.ones((2, 3), "f4"))
    with pytest.raises((sg.Error, TypeError)) as native:
        misuse(x)
    monkeypatch.setattr(_core, "torch_contiguous", lambda *_: None)
    monkeypatch.setattr(_core, "torch_reduce", lambda *_: None)
    with pytest.raises(native.type) as through_python:
        misuse(x)
    assert str(native.value) == str(through_python.value)


COPY = (lambda x, _: sg.contiguous(x), lambda x, _: x.contiguous())
ROW_DOT = (lambda x, y: sg.dot(x, y, axis=1), lambda x, y: (x * y).sum(1))
OPERATIONS = pytest.mark.parametrize(("ours", "eager"), [COPY, ROW_DOT], ids=["copy", "dot"])


def small_operands(convert):
    """Whole numbers, which PyTorch too adds exactly."""
    random = np.random.default_rng(0)
    x, y = (random.integers(-9, 10, shape).astype("f4") for shape in [(8, 2048), (2048, 8)])
    return convert(x.T), convert(y)


@OPERATIONS
def test_a_result_is_an_ordinary_tensor_that_holds_nothing_else(convert, ours, eager):
    x, y = small_operands(convert)
    references = sys.getrefcount(x)
    result = ours(x, y)
    assert sys.getrefcount(x) == references
    assert result.untyped_storage().nbytes() == result.nbytes
    result.resize_(2 * result.numel())
    result = weakref.ref(result)
    assert result() is None
    with torch.inference_mode():
        assert ours(x, y).is_inference()
    with torch.no_grad(), torch.device("meta"):
        result = ours(torch.nn.Parameter(x), y)
    assert (type(result), result.requires_grad) == (torch.Tensor, False)
    assert torch.equal(result, eager(x, y))


@OPERATIONS
def test_subclasses_gradients_and_tangents_are_not_dropped(convert, ours, eager):
    class Marked(torch.Tensor):
        pass

    x, y = small_operands(convert)
    result = ours(x.as_subclass(Marked), y)
    assert type(result) is Marked
    assert torch.equal(result, eager(x, y))
    assert ours(x.detach().requires_grad_(), y).grad_fn is not None
    with forward_ad.dual_level():
        assert torch.equal(ours(x, y), eager(x, y))
        with pytest.raises(NotImplementedError):
            ours(forward_ad.make_dual(x, x), y)


@OPERATIONS
def test_a_dispatch_mode_sees_the_operator(convert, ours, eager):
    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function.namespace)
            return function(*args, **(kwargs or {}))

    seen, (x, y) = [], small_operands(convert)
    with Spy():
        result = ours(x, y)
    assert "strideguard" in seen
    assert torch.equal(result, eager(x, y))


def node_types(graph):
    """As the driver lists them."""
    driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(graph.raw_cuda_graph())
    nodes, count, kind = (ctypes.c_void_p * 16)(), ctypes.c_size_t(16), ctypes.c_int()
    assert driver.cuGraphGetNodes(handle, nodes, ctypes.byref(count)) == 0
    for node in nodes[: count.value]:
        assert driver.cuGraphNodeGetType(ctypes.c_void_p(node), ctypes.byref(kind)) == 0
        yield kind.value


@pytest.mark.gpu
@pytest.mark.usefixtures("native_only")
@pytest.mark.parametrize(
    ("ours", "eager", "lay_out"),
    [
        pytest.param(*COPY, lambda x: x, id="copy-transposed"),
        pytest.param(*COPY, lambda x: x[:, :1].expand(-1, 8), id="copy-broadcast"),
        pytest.param(*COPY, lambda x: x.repeat(1, 2)[:, :8], id="copy-padded"),
        pytest.param(*ROW_DOT, lambda x: x.contiguous(), id="dot-dense"),
        pytest.param(*ROW_DOT, lambda x: x, id="dot-transposed"),
        pytest.param(*ROW_DOT, lambda x: x[:, :1].expand(-1, 8), id="dot-broadcast"),
    ],
)
def test_small_work_is_one_kernel(ours, eager, lay_out):
    kernel_node = 0
    x, y = small_operands(on_gpu)
    laid_out, graph = lay_out(x), torch.cuda.CUDAGraph(keep_graph=True)
    ours(laid_out, y)
    with torch.cuda.graph(graph):
        result = ours(laid_out, y)
    assert list(node_types(graph)) == [kernel_node]
    laid_out[:, 0] += 1
    graph.replay()
    assert torch.equal(result, eager(laid_out, y))


@pytest.mark.gpu
@pytest.mark.usefixtures("native_only")
@OPERATIONS
def test_work_is_queued_on_the_current_stream(ours, eager):
    x, y = small_operands(on_gpu)
    expected = eager(x + 1, y)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        # Loading a kernel or growing the stream's pool may wait for the GPU.
        torch.cuda._sleep(1)
        torch.cuda.synchronize()
        ours(x.add_(0), y)
        torch.cuda._sleep(1_000_000_000)
        result = ours(x.add_(1), y)
        assert not stream.query(), "it waited for the GPU"
        assert torch.equal(result, expected)


@pytest.mark.gpu
@pytest.mark.usefixtures("native_only")
def test_scratch_comes_from_pytorchs_allocator_and_goes_back_at_once():
    x = torch.ones(1 << 24, device="cuda")
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    total = sg.sum(x)
    assert before < torch.cuda.memory_allocated() < torch.cuda.max_memory_allocated()
    del total
    assert torch.cuda.memory_allocated() == before


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second GPU")
@OPERATIONS
def test_tensors_need_not_be_on_the_current_gpu(ours, eager):
    x, y = small_operands(lambda array: torch.from_numpy(array).to("cuda:1"))
    assert torch.equal(ours(x, y), eager(x, y))
    assert torch.cuda.current_device() == 0
