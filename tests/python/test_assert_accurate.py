"""testing.assert_accurate"""

from pathlib import Path

import numpy as np
import pytest
import strideguard as sg
import torch
from precision.functions import attention, fused, layer_norm, rms_norm, softmax
from precision.matmuls import truncated_to_tf32
from strideguard.testing import assert_accurate

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def randn(*shape, dtype=torch.float32, **options):
    return torch.randn(shape, device=DEVICE, dtype=dtype, **options)


def causal_attention(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def failure(*arguments, **options):
    with pytest.raises(AssertionError) as caught:
        assert_accurate(*arguments, **options)
    return " ".join(str(caught.value).split())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    "shape", [(), (1,), (5,), (3, 2), (1, 4096), (4096, 1), (2, 3, 50), (0, 4)]
)
def test_the_reference_and_the_rounded_truth_pass_and_a_small_scale_fails(dtype, shape):
    def function(x):
        return (x * x + 1).log() * x.cos() + 3

    x = randn(*shape, dtype=dtype)
    assert_accurate(function(x), function, x)
    assert_accurate(function(x.double()).to(dtype), function, x)
    if x.numel():
        assert "not explained" in failure(function(x) * 1.2, function, x)


@pytest.mark.parametrize(("rows", "size"), [(64, 4096), (32, 1024)])
def test_a_variance_over_n_minus_1_fails_far_below_one_step(rows, size):
    inputs = [randn(*shape, dtype=torch.bfloat16) for shape in [(rows, size), (size,), (size,)]]
    assert_accurate(fused(layer_norm)(*inputs), layer_norm, *inputs)
    message = failure(fused(layer_norm, correction=1)(*inputs), layer_norm, *inputs)
    assert f"n - 1 in place of n gives, for n = {size}" in message


@pytest.mark.parametrize("keepdim", [False, True])
def test_a_vector_may_have_no_bias_either(keepdim):
    def variance(x):
        return x.var(-1, correction=0, keepdim=keepdim)

    x = randn(1024, 1024, dtype=torch.float16)
    assert_accurate(variance(x.flip(-1)), variance, x)
    assert "bias in scale" in failure(x.var(-1, keepdim=keepdim), variance, x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(("keys", "sharpness"), [(1, 1), (64, 8), (512, 4)])
def test_attention_passes_for_one_query_whatever_the_baselines_luck(dtype, keys, sharpness):
    def reference(q, k, v):
        return (q @ k.mT / 8).softmax(-1) @ v

    for _ in range(15):
        q = (randn(1, 2, 1, 64, dtype=dtype) * sharpness).requires_grad_()
        k, v = (randn(1, 2, keys, 64, dtype=dtype, requires_grad=True) for _ in "kv")
        result = torch.nn.functional.scaled_dot_product_attention(q, k, v)
        assert_accurate(result, reference, q, k, v)
    assert "not explained" in failure(result * 1.2, reference, q, k, v)


def test_float32_may_be_exact_for_inputs_one_step_away_and_no_further():
    x = randn(64, 512) + 1000
    powers = (x * 1.4426950408889634 - x.amax(-1, keepdim=True) * 1.4426950408889634).exp2()
    assert_accurate(powers / powers.sum(-1, keepdim=True), softmax, x)
    one_pass = x.square().mean(-1) - x.mean(-1).square()
    assert "not explained" in failure(one_pass, lambda x: x.var(-1, correction=0), x)
    whole = x.round()
    assert "not explained" in failure(whole - 0.25, torch.floor, whole)


def test_a_truth_of_nothing_but_nan_is_inconclusive():
    x = -randn(4, 8).exp()
    assert "inconclusive" in failure(x.log(), torch.log, x)


def test_zeros_fail_however_small_the_truth_is():
    x = randn(4, 50_000)
    assert torch.allclose(x * 0, x.softmax(-1), atol=1e-2)
    assert "are zero" in failure(x * 0, softmax, x)


def test_a_truth_of_zero_is_judged_by_the_baselines_error():
    def centred_sum(x):
        return (x - x.mean(-1, keepdim=True)).sum(-1)

    x = randn(64, 300)
    assert_accurate(centred_sum(x.flip(-1)), centred_sum, x)
    assert "not explained" in failure(centred_sum(x) + 0.01, centred_sum, x)


def test_a_fault_in_rows_far_smaller_than_the_others_fails():
    x = (randn(64, 128) * torch.tensor([1, 1e-4], device=DEVICE).repeat(32)[:, None]).bfloat16()
    result = x.sinh()
    result[3] = result[5]
    assert "lie in row 3 " in failure(result, torch.sinh, x)


def test_a_reference_that_overflows_is_inconclusive():
    x, weight = (randn(16, 4096) + 9).half(), randn(4096).half()
    assert_accurate(fused(rms_norm)(x, weight), rms_norm, x, weight)
    message = failure(fused(rms_norm)(x, weight) + randn(16, 4096).half() / 10, rms_norm, x, weight)
    assert "inconclusive" in message
    assert "neither overflows nor cancels" in message


def test_nan_and_infinity_must_match():
    x = randn(8, 32)
    x[0, :2] = torch.tensor([0, -1])
    assert_accurate(x.log(), torch.log, x)
    assert "Element [0, 0] is 0, and the truth is -inf" in failure(
        x.log().nan_to_num(torch.nan, neginf=0), torch.log, x
    )
    assert "NaN or infinite" in failure(x.log(), lambda x: x.abs().log(), x)


def test_a_module_and_casts_inside_the_reference_run_in_float64():
    norm, seen = torch.nn.LayerNorm(64, device=DEVICE, dtype=torch.bfloat16), []

    def reference(x):
        inner = x.float() * torch.arange(64, device=DEVICE).div(3).cos()
        seen.append(inner.dtype)
        return norm(inner.to(torch.bfloat16))

    x = randn(32, 64, dtype=torch.bfloat16)
    assert_accurate(reference(x).detach(), reference, x)
    assert seen[1:] == [torch.float64, torch.float32]
    assert (norm.weight.dtype, torch.get_default_dtype()) == (torch.bfloat16, torch.float32)


@pytest.mark.parametrize("means", [(3, 3, 3), (0, 2, 2)])
@pytest.mark.parametrize("reference", [attention, fused(attention), fused(causal_attention)])
def test_fused_attention_passes_whether_or_not_the_reference_widens(reference, means):
    inputs = [(randn(1, 2, 256, 64) + mean).bfloat16().requires_grad_() for mean in means]
    assert_accurate(causal_attention(*inputs), reference, *inputs)
    assert "the result is not" in failure(fused(attention, diagonal=2)(*inputs), reference, *inputs)


def test_the_inputs_and_their_gradients_are_left_alone():
    x = randn(8, 32, requires_grad=True)
    before, state = x.detach().clone(), torch.get_rng_state()
    result = x * x * 2
    assert_accurate(result, lambda a, b: a.clone().mul_(2) * b, x, x)
    with pytest.warns(UserWarning, match="No gradient is judged"):
        assert_accurate(x.detach() * 2, lambda a: a.mul_(2), x)
    assert x.grad is None
    assert torch.equal(x, before)
    assert torch.equal(torch.get_rng_state(), state)
    result.sum().backward()


def test_each_value_of_a_container_and_each_gradient_is_named():
    def reference(given, scale):
        return {"out": given["x"] * scale * given["y"], "more": (None, given["x"].exp())}

    x, y = randn(8, 32, requires_grad=True), randn(8, 32, requires_grad=True)
    inputs = ({"x": x, "y": y}, 0.5)
    assert_accurate(reference(*inputs), reference, *inputs)
    wrong = {"out": x * y / 2, "more": (None, x.exp2())}
    assert failure(wrong, reference, *inputs).startswith("the result['more'][1] is not")
    cut_off = reference({"x": x, "y": y.detach()}, 0.5)
    assert failure(cut_off, reference, *inputs).startswith(
        "the gradient of input 0['y'] is missing"
    )


def test_tf32_is_named_and_can_be_stated():
    a, b = randn(64, 256), randn(256, 64)
    result = truncated_to_tf32(a) @ truncated_to_tf32(b)
    assert "TF32" in failure(result, torch.matmul, a, b)
    assert_accurate(result, torch.matmul, a, b, products="tf32")
    assert "1.02 times" in failure(result * 1.021, torch.matmul, a, b, products="tf32")


def test_a_flat_read_is_named():
    x = randn(32, 48).mT
    assert "read input 0 flat" in failure(x.mT.reshape(48, 32).softmax(-1), softmax, x)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_numpy(dtype):
    def reference(x):
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    x = np.random.default_rng(0).normal(size=(64, 32)).astype(dtype).T
    assert_accurate(reference(x.astype(np.longdouble)).astype(dtype), reference, x)
    assert "read input 0 flat" in failure(reference(x.T.reshape(x.shape)), reference, x)


def test_bad_arguments_name_their_cause():
    x = randn(4, 8)
    with pytest.raises(TypeError, match="a function of the inputs"):
        assert_accurate(x, x)
    with pytest.raises(sg.InvalidArgument, match=r"cannot run in float64.*ZeroDivisionError"):
        assert_accurate(x, lambda x: 1 / 0, x)
    with pytest.raises(sg.InvalidArgument, match=r"torch\.int64.*arrays of floats"):
        assert_accurate(x.argmax(1), lambda x: x.argmax(1), x)
    with pytest.raises(sg.InvalidArgument, match="number 1, and the reference's 2"):
        assert_accurate(x, lambda x: (x, x), x)
    with pytest.raises(sg.InvalidArgument, match="no input is an array"):
        assert_accurate(x, lambda: x)
    with pytest.raises(sg.InvalidArgument, match="Remove its last cast"):
        assert_accurate(x, lambda x: x.to(torch.float8_e5m2), x)
    with pytest.raises(sg.InvalidArgument, match="no array"):
        assert_accurate(None, lambda x: None, x)
    assert "has shape [4, 8], and the reference's has [8, 4]" in failure(x, torch.t, x)


def test_the_examples_of_the_manual_pass():
    page = (Path(__file__).parents[2] / "docs/precision.md").read_text()
    code = page.split("```python\n")[1].partition("```")[0]
    assert code.count("testing.assert_") == 5
    exec(code, {})
