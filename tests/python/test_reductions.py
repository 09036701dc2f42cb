import numpy as np
import pytest
import strideguard as sg
import torch
from exact import cancelling, exact_dot, rounded
from libraries import Foreign, each_library, in_cupy, on_gpu, to_numpy
from torch.fx.experimental.proxy_tensor import make_fx

from kernels import randn


@each_library
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()])
def test_a_dot_is_correctly_rounded_and_of_the_callers_kind(convert, dtype, axis):
    x, y = cancelling((5, 9, 6), dtype).transpose(2, 0, 1), cancelling((5, 18), dtype, 1)[:, ::2]
    given = convert(x)
    result = sg.dot(given, convert(y), axis)
    np.testing.assert_array_equal(
        to_numpy(result), rounded(exact_dot(x, y, axis), dtype), strict=True
    )
    assert type(result) is (dtype if type(given) is np.ndarray and axis is None else type(given))
    if not isinstance(result, np.generic):
        assert result.__dlpack_device__() == given.__dlpack_device__()


@each_library
@pytest.mark.parametrize("method", ["exact", "kahan", "pairwise"])
def test_the_bound_comes_on_request_and_holds(convert, method):
    x = cancelling((7, 300), np.float32)
    value, bound = map(to_numpy, sg.sum(convert(x), axis=1, method=method, return_bound=True))
    error = abs(exact_dot(value, 1, ()) - exact_dot(x, 1, 1))
    assert bound.dtype == np.float64
    assert (error <= bound).all()
    assert (bound < 1e-5 * abs(x).sum(1)).all()


def test_dtype_keepdims_and_empty_sums():
    x = cancelling((4, 50), np.float32)
    wide = sg.sum(x, -1, dtype=np.float64, keepdims=True)
    np.testing.assert_array_equal(
        wide, rounded(exact_dot(x, 1, 1), np.float64)[:, None], strict=True
    )
    assert sg.sum(x, keepdims=True).shape == (1, 1)
    assert sg.sum(np.zeros((3, 0)), 1).tolist() == [0, 0, 0]
    assert sg.sum(Foreign(np.zeros((0, 3))), 1).array.shape == (0,)
    assert sg.dot(np.float32(3), np.float32(5)) == 15


def test_a_tracer_records_the_operations():
    def function(x):
        return sg.sum(sg.contiguous(x.t()), 0, dtype=float)

    x = torch.arange(6.0).view(2, 3)
    assert make_fx(function)(torch.ones(2, 3))(x).tolist() == [3, 12]


def test_a_sum_keeps_no_input_for_its_gradient():
    x = torch.ones(3, requires_grad=True)
    total = sg.sum(doubled := 2 * x)
    doubled += 1
    assert torch.autograd.grad(total, x)[0].tolist() == [2, 2, 2]


def test_mixed_dtypes_and_libraries():
    x = torch.tensor([256.0, 1.0, -256.0], dtype=torch.bfloat16)
    result = sg.dot(x, np.array([1, 3, 1], np.float16))
    assert (result.dtype, result.item()) == (torch.float32, 3.0)


def test_arrays_that_dlpack_would_misread_or_refuse():
    assert sg.sum(torch.ones(3)._neg_view()).item() == -3
    assert sg.sum(torch.tensor([1j, 2j]).conj().imag).item() == -3
    assert sg.sum(np.arange(4.0)[::-1].astype(">f8")) == 6
    assert sg.sum(np.array([(1, 2.0), (3, 4.0)], "u1,f4")["f1"]) == 6
    assert sg.sum(np.broadcast_to(2.0, (4, 3))) == 24


@pytest.mark.parametrize("axis", [None, 1, (0, -1), ()])
@pytest.mark.parametrize("keepdims", [False, True])
def test_first_and_second_derivatives(axis, keepdims):
    x = randn(3, 4, 2, dtype=torch.float64, requires_grad=True)
    y = randn(4, 1, dtype=torch.float64, requires_grad=True)
    for function in (
        lambda x, y: sg.dot(x, y, axis, keepdims=keepdims),
        lambda x, y: sg.sum(x * y, axis),
    ):
        assert torch.autograd.gradcheck(function, (x, y))
        assert torch.autograd.gradgradcheck(function, (x, y))


def test_a_broadcast_operands_gradient_is_an_exact_sum_in_its_own_dtype():
    x = torch.tensor([1e30, 1.0, -1e30], dtype=torch.float64)
    weight = torch.ones(1, requires_grad=True)
    value, bound = sg.dot(x, weight, return_bound=True)
    value.backward()
    assert torch.equal(weight.grad, torch.ones(1))
    assert not bound.requires_grad


def test_function_transforms_are_right_or_loud():
    x = randn(3, 5)
    assert torch.equal(torch.vmap(sg.sum)(x), sg.sum(x, 1))
    assert torch.equal(torch.vmap(sg.contiguous, 1)(x), x.t())
    assert torch.equal(torch.func.grad(lambda x: sg.dot(x, x))(x), 2 * x)
    assert torch.equal(torch.vmap(torch.func.grad(lambda x: sg.dot(x, x)))(x), 2 * x)
    rows = randn(4, 3)
    each_column = torch.vmap(lambda column: sg.dot(column, rows, -1), 1)
    assert torch.equal(each_column(x), sg.dot(x.t()[:, None], rows, -1))
    with pytest.raises(sg.InvalidArgument, match="no axis -2"):
        torch.vmap(lambda row: sg.sum(row, -2))(x)
    with pytest.raises(NotImplementedError):
        torch.func.jvp(sg.sum, (x,), (x,))


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda: sg.sum([1.0]), TypeError, "got list"),
        (lambda: sg.sum(np.arange(3)), sg.Refusal, "int64"),
        (lambda: sg.dot(np.ones(3), np.ones(4)), sg.Refusal, "broadcasts"),
        (lambda: sg.sum(np.ones(3), 1), sg.InvalidArgument, "no axis 1"),
        (lambda: sg.sum(np.ones(3), method="fast"), sg.InvalidArgument, "exact, kahan or pairwise"),
        (lambda: sg.sum(np.ones(3), method="x\x1b[0m"), sg.InvalidArgument, r'"x\\x1b\[0m"'),
        (lambda: sg.sum(np.ones(3), method="梯" * 40), sg.InvalidArgument, r'"梯{26}\.\.\."'),
        (lambda: sg.sum(np.ones(3), method=None), TypeError, "a method .* not by NoneType"),
        (lambda: sg.sum(torch.ones(3), method=b"exact"), TypeError, "a method .* not by bytes"),
        (lambda: sg.sum(np.ones(3), method="\udc80"), sg.InvalidArgument, "no method is called"),
        (lambda: sg.sum(np.ones(3), dtype="\udc80"), sg.InvalidArgument, "no dtype is called"),
        (lambda: sg.sum(np.ones(3), (0, 2**70)), sg.InvalidArgument, "an axis does not fit"),
        (lambda: sg.sum(np.ones(3), dtype="int32"), sg.InvalidArgument, "not to int32"),
        (lambda: sg.sum(np.ma.ones(3)), sg.InvalidArgument, "mask"),
        (lambda: sg.sum(torch.ones(3, device="meta")), sg.InvalidArgument, "meta"),
        (
            lambda: sg.dot(np.ones(3), torch.ones(3, requires_grad=True)),
            TypeError,
            "another tensor",
        ),
    ],
)
def test_misuse_names_its_cause(misuse, error, words):
    with pytest.raises(error, match=words):
        misuse()


@pytest.mark.gpu
def test_a_reduction_follows_the_current_stream_and_waits_for_another_librarys():
    cupy = pytest.importorskip("cupy")
    x, y = on_gpu(np.zeros(1 << 20, np.float32)), in_cupy(np.ones(1 << 20, np.float32))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        for step, first_is_torch in enumerate([True, False], 1):
            torch.cuda._sleep(100_000_000)
            x += 1
            result = sg.dot(x, y) if first_is_torch else sg.dot(y, x)
            assert result.item() == step << 20


@pytest.mark.gpu
def test_a_reduction_can_be_captured():
    x, graph = torch.zeros(1 << 22, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total = sg.sum(x)
    x += 3
    graph.replay()
    assert total.item() == 3 << 22


@pytest.mark.gpu
def test_host_and_gpu_arrays_do_not_mix():
    with pytest.raises(sg.Refusal, match="device"):
        sg.dot(torch.ones(3), torch.ones(3, device="cuda"))
