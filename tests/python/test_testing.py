"""strideguard.testing"""

import re
from dataclasses import dataclass

import numpy as np
import pytest
import strideguard as sg
import torch
from exact import exact_dot
from libraries import each_library, in_cupy
from strideguard import testing
from strideguard.testing import assert_layout_invariant

from kernels import add, add_into, differentiable_double, increment, randn


def adder(kernel):
    return lambda x, y: add_into(kernel, x, y, x.new_empty(x.shape))


def named_faults(*args, **kwargs):
    """Each argument with its layout."""
    with pytest.raises(AssertionError, match="depends on layout") as caught:
        assert_layout_invariant(*args, **kwargs)
    return [line.strip().partition(":")[0] for line in str(caught.value).splitlines()[1:]]


STRIDED = [
    "transposed",
    "with padded rows",
    "stepped",
    "broadcast along axis 0",
    "broadcast along axis 1",
]


def test_the_bare_kernel_fails_and_the_guarded_one_passes():
    x, y = randn(33, 7), randn(33, 7)
    expected = [
        f"{name} {layout}" for name in ("argument 0 (x)", "argument 1 (y)") for layout in STRIDED
    ]
    assert named_faults(adder(add), x, y) == expected
    assert_layout_invariant(adder(sg.guard(add)), x, y)
    assert named_faults(adder(sg.guard(add)), x, y, allow_refusal=False) == expected
    with sg.policy("copy"):
        assert_layout_invariant(adder(sg.guard(add)), x, y, rtol=0, allow_refusal=False)


@pytest.mark.parametrize("requires_grad", [True, False])
def test_a_fault_in_the_backward_pass_alone_is_found(requires_grad):
    x = randn(33, 7, requires_grad=requires_grad)
    bare, guarded = (differentiable_double(each) for each in (add, sg.guard(add, policy="copy")))
    faults = named_faults(lambda x: bare(x.contiguous()), x)
    assert faults == [f"the gradient of the result {layout}" for layout in STRIDED]
    assert_layout_invariant(guarded, x, allow_refusal=False)
    assert x.grad is None


def test_a_write_that_a_silent_copy_loses_is_found():
    x = randn(33, 7)
    before = x.clone()
    assert named_faults(lambda x: increment[(1,)](x.contiguous(), 231, 256) and None, x) == [
        f"argument 0 (x) {layout}" for layout in STRIDED[:3]
    ]
    kernel = sg.guard(increment, policy="copy")
    assert_layout_invariant(lambda x: kernel[(1,)](x, 231, 256), x, allow_refusal=False)
    assert torch.equal(x, before)


def test_a_result_in_a_buffer_that_is_used_again_is_compared():
    out = randn(33, 7)
    assert named_faults(lambda x: add_into(add, x, x, out), randn(33, 7)) == [
        f"argument 0 (x) {layout}" for layout in STRIDED
    ]


@dataclass(frozen=True)
class Pair:
    first: object
    second: object


def test_containers_are_looked_into():
    def function(given):
        x, pair = given["tensors"]
        x += 1
        return Pair(None, adder(add)(pair.second, pair.second))

    x = torch.zeros(3)
    assert named_faults(function, {"tensors": [x, Pair("text", randn(33, 7))]}) == [
        f"argument 0 (given)['tensors'][1].second {layout}" for layout in STRIDED
    ]
    assert not x.any()


def test_the_backward_pass_is_found_beside_what_has_no_gradient():
    double, weight = differentiable_double(add), randn(33, 7, requires_grad=True)
    faults = [f"the gradient of the result {layout}" for layout in STRIDED]

    def beside_statistics(x, mean, variance):
        dense = (each.contiguous() for each in (x, mean, variance))
        return double(torch.nn.functional.batch_norm(*dense))

    assert named_faults(beside_statistics, randn(33, 7), randn(7), randn(7).abs()) == faults
    assert named_faults(lambda ids: double(weight[ids]), torch.arange(33)) == faults
    assert weight.grad is None


def test_a_backward_pass_that_cannot_run_is_not_passed_over_in_silence():
    def function(x):
        return x.exp().mul_(2)

    with pytest.warns(UserWarning, match="only the forward pass .* inplace") as caught:
        assert_layout_invariant(function, randn(3, 4))
    assert caught[0].filename == __file__
    with pytest.raises(RuntimeError, match="inplace"):
        assert_layout_invariant(function, randn(3, 4, requires_grad=True))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda q, k, v: (q @ k.mT).softmax(-1) @ v, 3 * [(2, 2, 8, 16)]),
        (lambda x: torch.nn.functional.batch_norm(x, None, None, training=True), [(16, 8)]),
        (lambda x: (x - x.mean(1, True)) / (x.var(1, keepdim=True) + 1e-5).sqrt(), [(33, 64)]),
    ],
    ids=["attention", "batch_norm", "layer_norm"],
)
def test_a_broadcast_that_cancels_is_no_fault(function, shapes):
    assert_layout_invariant(function, *(randn(*shape) for shape in shapes))


def test_a_broadcast_that_the_function_cannot_take_is_no_fault():
    assert_layout_invariant(np.linalg.inv, np.array([[2.0, 1.0], [1.0, 4.0]]))


def test_misalignment_is_tried_and_the_message_shows_an_element():
    def depends_on_address(x):
        return x + (x.data_ptr() % 16 != 0)

    with pytest.raises(AssertionError) as caught:
        assert_layout_invariant(depends_on_address, torch.zeros(4))
    assert str(caught.value).splitlines()[1:] == [
        "  argument 0 (x) misaligned: float32 [4], strides (1), "
        "changes the result in 4 of 4 elements; [0] is 1 and was 0"
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_ordinary_pytorch_passes(dtype):
    def model(x, weight, bias, ids, scale):
        hidden = torch.nn.functional.dropout(x @ weight + bias, 0.5) * scale
        return {"rows": hidden.softmax(-1)[ids], "more": (hidden.sum(0), None, bias.mul_(2))}

    x, weight = randn(20, 300, dtype=dtype), randn(300, 5, dtype=dtype) / 20
    ids = torch.tensor([3, 1], device=x.device)
    assert_layout_invariant(model, x, weight, randn(5, dtype=dtype), ids, 0.5)


def test_the_default_tolerance_is_tight():
    def slightly(x):
        return x * (1 if x.is_contiguous() else 1 + 2**-16)

    assert named_faults(slightly, torch.ones(4))
    assert_layout_invariant(slightly, torch.ones(4), rtol=2**-15)


@pytest.mark.parametrize("convert", [np.asarray, pytest.param(in_cupy, marks=pytest.mark.gpu)])
def test_numpy_and_cupy_functions(convert):
    x = convert(np.arange(12).reshape(3, 4))
    assert_layout_invariant(lambda x: x.ravel(), x)
    assert named_faults(lambda x: x.ravel("K"), x) == ["argument 0 (x) transposed"]


def test_other_exceptions_are_named_with_their_layout():
    with pytest.raises(AssertionError, match=r"transposed: .*, raises RuntimeError: view size"):
        assert_layout_invariant(lambda x: x.view(-1), randn(3, 4))


def test_the_layout_that_leaves_the_device_unusable_is_still_named():
    faulted = []

    def function(x, y):
        faulted.append(not x.is_contiguous())
        if any(faulted):
            raise RuntimeError("misaligned address")
        return x + y

    assert named_faults(function, randn(3, 4), randn(3, 4)) == [
        "argument 0 (x) transposed",
        "after that, nothing more could be tried",
    ]


def test_a_check_that_could_not_fail_or_pass_is_refused():
    with pytest.raises(sg.InvalidArgument, match="nothing but NaN"):
        assert_layout_invariant(lambda x: None, randn(3, 4))
    with pytest.raises(sg.InvalidArgument, match="nothing but NaN"):
        assert_layout_invariant(lambda x: x * torch.nan, randn(3, 4))
    with pytest.raises(sg.InvalidArgument, match="no array"):
        assert_layout_invariant(lambda n: n, 3)
    runs = iter(range(99))
    with pytest.raises(AssertionError, match="not repeatable"):
        assert_layout_invariant(lambda x: x + next(runs), randn(3))


@each_library
def test_rounding_is_told_from_a_missing_term(convert):
    x, y = np.random.default_rng(0).normal(size=(2, 40, 8)).astype(np.float32)
    sums = testing.exact_dot(convert(x), convert(y), axis=1)
    testing.assert_explained_by_rounding(convert((x * y).sum(1)), sums)
    with pytest.raises(AssertionError, match="not explained by rounding: 40 of 40"):
        testing.assert_explained_by_rounding(convert((x * y)[:, 1:].sum(1)), sums)


def test_an_error_that_a_narrow_accumulator_excuses_is_inconclusive():
    x = torch.ones(2000, dtype=torch.float16)
    sums = testing.exact_sum(x)
    testing.assert_explained_by_rounding(x.sum(), sums, accumulator=torch.float16)
    with pytest.raises(AssertionError, match="inconclusive"):
        testing.assert_explained_by_rounding(x[2:].sum(), sums, accumulator=torch.float16)
    with pytest.raises(AssertionError, match="not explained"):
        testing.assert_explained_by_rounding(x[2:].sum(), sums)


def test_ulps_are_counted_from_the_correctly_rounded_sum():
    sums, actual = testing.exact_sum(np.array([0.5, 0.5])), np.float64(1 + 3 * 2**-52)
    testing.assert_within_ulps(actual, sums, 3)
    with pytest.raises(AssertionError, match=re.escape("or 3 ulps")):
        testing.assert_within_ulps(actual, sums, 2)
    with pytest.raises(AssertionError):
        testing.assert_within_ulps(np.float64("nan"), sums, 2)


def test_hard_inputs_have_the_condition_number_asked_for():
    x, y = testing.ill_conditioned_dot(200, 1e12, np.float64, seed=3)
    condition = float(exact_dot(abs(x), abs(y)) / abs(exact_dot(x, y)))
    assert condition == pytest.approx(1e12, rel=0.05)
    assert testing.condition_numbers(testing.exact_dot(x, y)) == pytest.approx([condition])
    terms = testing.ill_conditioned_sum(200, 1e3, torch.bfloat16).double()
    assert (terms.abs().sum() / terms.sum()).item() == pytest.approx(1e3, rel=0.05)


def test_a_scratch_argument_is_neither_varied_nor_compared():
    def with_workspace(x, workspace):
        workspace.view(-1)[:2] = x.stride(0)
        return x * 2

    x, workspace = randn(6, 8), randn(4, 4)
    assert "argument 0 (x) transposed" in named_faults(with_workspace, x, workspace)
    for mark in ("workspace", [1], workspace):
        assert_layout_invariant(with_workspace, x, workspace, scratch=mark)
    with pytest.raises(sg.InvalidArgument, match="'space', which is none of the arguments"):
        assert_layout_invariant(with_workspace, x, workspace, scratch="space")


def test_layouts_can_be_chosen():
    def memory_order(x):
        return x.as_strided([x.numel()], [1]).clone()

    x, chosen = randn(2, 3, 4, 5), ["channels-last", "sliced along axis -2"]
    assert sorted(named_faults(memory_order, x, layouts=chosen)) == [
        f"argument 0 (x) {each}" for each in chosen
    ]
    with pytest.raises(sg.InvalidArgument, match="no layout is called 'sliced'"):
        assert_layout_invariant(memory_order, x, layouts=["sliced"])
