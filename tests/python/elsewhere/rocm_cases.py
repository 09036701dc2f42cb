"""What must hold under PyTorch for ROCm. test_rocm.py runs this file."""

from elsewhere import rocm

# isort: split
import logging

import numpy as np
import pytest
import strideguard as sg
import torch
import triton
from relabelled import CUDA, ROCM, Relabelled
from strideguard import _core

from kernels import add, add_into, autotuned, increment, refused, row_sums


@pytest.fixture(autouse=True)
def _nvidias_driver_is_left_alone(request):
    before = rocm.nvidia.stand_in_calls()
    yield
    is_control = request.node.name == "test_the_driver_would_have_noticed"
    assert (rocm.nvidia.stand_in_calls() > before) == is_control


def transposed(rows, cols):
    return torch.randn(cols, rows).t()


def test_inference_says_once_that_it_cannot_read_the_code(caplog):
    x, out = torch.randn(9, 7), torch.empty(9, 7)
    with caplog.at_level(logging.WARNING, "strideguard"):
        assert torch.equal(add_into(sg.guard(add), x, x, out), 2 * x)
        assert torch.equal(add_into(sg.guard(add), x.double(), x.double(), out.double()), 2 * x)
        compiled = sg.guard(increment)[(1,)](out, 63, BLOCK=64)
    assert torch.equal(out, 2 * x + 1)
    assert "gfx942" in compiled.asm["amdgcn"]
    (message,) = caplog.messages
    assert "AMD's GPUs (ROCm)" in message


def test_tensors_are_read_natively_as_amds():
    x = torch.ones(3)
    assert _core.torch_view(x).device == _core.FIRST_AMD_GPU
    assert _core.exchanged_view(x).device == _core.FIRST_AMD_GPU


def test_a_bare_guard_wants_contiguous_tensors():
    x, out = transposed(9, 7), torch.empty(9, 7)
    assert refused(lambda: add_into(sg.guard(add), x, out.clone(), out)) == [("x", "layout")]


def test_a_declared_contract_refuses_and_repairs():
    kernel = sg.guard(add, x=sg.in_(), y=sg.in_(), out=sg.out(), n=sg.count_of("out"))
    x, y, whole = torch.randn(9, 1).expand(9, 7), transposed(9, 7), torch.zeros(9, 14)
    assert refused(lambda: add_into(kernel, x, x.contiguous(), y.clone().contiguous())) == [
        ("x", "layout")
    ]
    sg.reset_stats()
    with sg.policy("copy"):
        add_into(kernel, x, y, whole[:, ::2])
    assert torch.equal(whole[:, ::2], x + y)
    assert not whole[:, 1::2].any()
    assert sg.stats()["add"].launches == 1


def test_a_declared_stride_is_trusted_and_replaced():
    kernel = sg.guard(
        row_sums, x=sg.in_(layout="rows"), pitch=sg.stride_of("x", 0), cols=sg.size_of("x", 1)
    )
    values = torch.arange(60.0).reshape(6, 10)
    for x, policy in ((values[:, :7], "refuse"), (values.t(), "copy")):
        out = torch.empty(len(x))
        with sg.policy(policy):
            kernel[(len(x),)](x, out, x.stride(0), x.shape[1], BLOCK=16)
        assert torch.equal(out, x.sum(1))


def test_an_autotuned_kernel_is_repaired():
    configs = [triton.Config({"BLOCK": 64, "waves_per_eu": 2})]
    for tuned in (triton.autotune(configs, key=["n"])(increment), autotuned(increment)):
        tuned.configs = tuned.configs[:1]
        x = transposed(9, 7)
        expected = x + 1
        sg.guard(tuned, x=sg.inout(), n=sg.count_of("x"), policy="copy")[(1,)](x, 63)
        assert torch.equal(x, expected)


def test_a_repair_converts_floats():
    converted = {"dtype": "float32", "convert": True}
    kernel = sg.guard(increment, x=sg.inout(**converted), n=sg.count_of("x"), policy="copy")
    x = torch.arange(6.0).half()
    kernel[(1,)](x, 6, BLOCK=64)
    assert x.tolist() == [1, 2, 3, 4, 5, 6]


def test_a_conversion_whose_values_must_be_checked_is_an_error():
    converted = {"dtype": "int32", "convert": True}
    kernel = sg.guard(increment, x=sg.inout(**converted), n=sg.count_of("x"), policy="copy")
    x = torch.arange(6)
    with pytest.raises(sg.Refusal, match="cannot check on rocm:0 that each value fits int32"):
        kernel[(1,)](x, 6, BLOCK=64)
    assert x.tolist() == [0, 1, 2, 3, 4, 5]


def test_every_launch_goes_through_triton(monkeypatch):
    kernel, x = sg.guard(increment), torch.zeros(8)
    keys = []
    compute = triton.runtime.jit.compute_cache_key
    monkeypatch.setattr(
        triton.runtime.jit, "compute_cache_key", lambda *args: keys.append(0) or compute(*args)
    )
    for _ in range(3):
        before = len(keys)
        kernel[(1,)](x, 8, BLOCK=64)
        assert len(keys) > before
    assert x.tolist() == [3] * 8


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.uint4])
def test_a_function_guard_repairs(dtype):
    @sg.guard
    def set_second(x):
        assert x.dtype == dtype
        x.view(-1)[1:2].view(torch.uint8).fill_(1)

    memory = torch.zeros(2, 3 * dtype.itemsize, dtype=torch.uint8)
    x = memory.view(dtype).t()
    assert refused(lambda: set_second(x)) == [("x", "layout")]
    with sg.policy("copy"):
        set_second(x)
    assert memory.tolist()[1][: dtype.itemsize] == [1] * dtype.itemsize
    assert memory.sum() == dtype.itemsize


def test_a_function_guard_converts_integers():
    dtype_of = sg.guard(lambda x: x.dtype, x=sg.in_(dtype="int32", convert=True), policy="copy")
    assert dtype_of(torch.arange(6)) == torch.int32
    with pytest.raises(sg.Refusal, match="does not fit"):
        dtype_of(torch.tensor([2**40]))


def test_gradients_flow_through_a_function_guard():
    x = torch.randn(3, 4, requires_grad=True)
    weights = torch.arange(12.0)
    sg.guard(lambda x: x.view(-1) @ weights, policy="copy")(x.t()).backward()
    assert torch.equal(x.grad, weights.reshape(4, 3).t())


def test_contiguous_applies_lazy_bits():
    z = torch.randn(3, 4, dtype=torch.complex64)
    for x in (z.t(), z.conj(), z.conj().t(), z.conj().imag):
        copy = sg.contiguous(x)
        assert (copy.is_contiguous(), copy.is_conj(), copy.is_neg()) == (True, False, False)
        assert torch.equal(copy, x)


def test_a_dump_has_the_values_and_the_strides(tmp_path):
    x = transposed(5, 3)
    sg.dump(tmp_path / "x.pt", x=x)
    loaded = torch.load(tmp_path / "x.pt")["x"]
    assert (loaded.tolist(), loaded.stride()) == (x.tolist(), (1, 5))


def test_layouts_can_be_tested():
    x = torch.randn(4, 6)
    sg.testing.assert_layout_invariant(lambda x: 2 * x, x)
    with pytest.raises(AssertionError, match="depends on layout"):
        sg.testing.assert_layout_invariant(lambda x: x * x.stride(0), x)


@pytest.mark.parametrize(
    "work",
    [
        sg.sum,
        lambda x: sg.sum(x.requires_grad_()),
        lambda x: sg.dot(np.ones(3, "f4"), x),
        lambda x: sg.sum(Relabelled(np.ones(3), (ROCM, 0))),
        lambda x: sg.contiguous(Relabelled(np.ones(6)[::2], (ROCM, 0))),
        lambda x: sg.dump("x.pt", x=Relabelled(np.ones(3), (ROCM, 0))),
        lambda x: sg.testing.compare(x[0], sg.testing.exact_sum(np.ones(3, "f4"))),
        lambda x: sg.testing.compare(x @ x, sg.testing.exact_matmul(x, x)),
        lambda x: sg.testing.assert_accurate(2 * x, lambda x: 2 * x, x),
    ],
)
def test_what_needs_our_kernels_names_the_cause(work):
    with pytest.raises(sg.CudaError, match=r"on rocm:0\. .* AMD's\. Move the arrays to the host"):
        work(torch.ones(3))


def test_the_native_operations_take_no_amd_memory():
    x, y = torch.ones(3), torch.ones(3)
    views = _core.torch_view(x), _core.torch_view(y)
    for operation in (_core.copy, _core.convert, lambda *each: _core.Sums(*each[:2], None, 0)):
        with pytest.raises(sg.InvalidArgument, match="cannot use memory on rocm:0"):
            operation(*views, 0)


def test_the_host_still_has_our_kernels():
    assert sg.sum(np.array([1e30, 1.0, -1e30])) == 1


def test_a_tensor_on_another_gpu_is_refused():
    kernel, x = sg.guard(increment, x=sg.inout()), Relabelled(np.ones(8, "f4"), (ROCM, 1))
    with pytest.raises(sg.Refusal, match="runs on rocm:0, and the tensor is on rocm:1"):
        kernel[(1,)](x, 8, BLOCK=64)


def test_the_driver_would_have_noticed():
    with pytest.raises(sg.CudaError):
        sg.sum(Relabelled(np.ones(3), (CUDA, 0)))
