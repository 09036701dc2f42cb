"""Tests on contiguous tensors alone, which all pass. They are run under --strideguard-provoke."""

import pytest
import torch
from torch.testing import assert_close

from watched.seeded import DEVICE, latent, mended

extension = __import__("extension")
both = pytest.mark.parametrize("ops", [latent, mended], ids=["latent", "mended"])
both_native = pytest.mark.parametrize(
    "ops", [extension, extension.mended], ids=["latent", "mended"]
)


def randn(*shape):
    return torch.randn(shape, device=DEVICE)


@pytest.fixture
def x():
    return randn(6, 12)


@both
@pytest.mark.parametrize("name", ["flat", "second_forgotten", "one_pitch_for_both"])
def test_product(ops, name, x):
    assert_close(getattr(ops, name)(x, y := randn(6, 12)), x * y)


@both
@pytest.mark.parametrize("name", ["stale_pitch", "output_like_input", "squared"])
def test_square(ops, name, x):
    assert_close(getattr(ops, name)(x), x * x)


@both
def test_unit_stride_assumed(ops, x):
    assert_close(ops.unit_stride_assumed(x), x.softmax(-1))


@both
def test_rows_of_a_batch(ops):
    assert_close(ops.rows_of_a_batch(x := randn(2, 3, 12)), x.softmax(-1))


@both
def test_given_output(ops, x):
    ops.given_output(x, out := torch.empty_like(x))
    assert_close(out, x * x)


@both
def test_lost_write(ops, x):
    ops.lost_write(changed := x.clone())
    assert_close(changed, x * x)


@both
def test_weight(ops, x):
    assert_close(ops.weight(x, scale := randn(12)), x * scale)


@both
def test_indices(ops, x):
    assert_close(ops.indices(x, ids := torch.tensor([4, 0, 5, 2], device=DEVICE)), x[ids])


@both
def test_right_operand(ops):
    assert_close(ops.right_operand(a := randn(3, 5), b := randn(5, 12)), (a[..., None] * b).sum(1))


@both
def test_channels_last_passes(ops):
    assert_close(ops.channels_last_passes(x := randn(2, 3, 2, 4)), x * x)


@both
def test_in_a_list(ops, x):
    assert_close(ops.in_a_list([x, y := randn(6, 12)]), x * y)


@both
@pytest.mark.parametrize("name", ["incoming_gradient", "SavedAsGiven"])
def test_gradient(ops, name, x):
    function = getattr(ops, name)
    result = getattr(function, "apply", function)(x.requires_grad_())
    result.backward(gradient := randn(6, 12))
    assert_close(x.grad, 2 * x * gradient)


@both
def test_module(ops, x):
    assert_close(ops.Scale(scale := randn(12))(x), x * scale)


def test_atomics():
    assert_close(
        mended.with_atomics(x := randn(400 if DEVICE == "cuda" else 9, 12)),
        x.sum(0),
        atol=1e-3,
        rtol=0,
    )


def test_dropout(x):
    for result, kept in [
        (mended.with_dropout(x), 2 * x),
        (mended.with_pytorchs_dropout(x), 4 * x * x),
    ]:
        assert_close(result, kept * (result != 0))


def test_padding(x):
    assert_close(mended.with_padding(x)[:, :12], x)


@both_native
@pytest.mark.parametrize("name", ["flat", "pitched", "elementwise", "vectors"])
def test_native_double(ops, name, x):
    assert_close(getattr(ops, name)(x), 2 * x)


@pytest.mark.parametrize(
    "function",
    [extension.add_column, extension.add_column_to_copy, extension.mended.add_column],
    ids=["latent", "latent-copy", "mended"],
)
def test_native_in_place(function, x):
    function(changed := x.clone())
    assert_close(changed, x + torch.arange(12, device=DEVICE))


@both_native
def test_native_lookup(ops, x):
    assert_close(ops.lookup(x, ids := torch.tensor([4, 0, 5, 2], device=DEVICE)), x[ids])


def test_latent_native_operator(x):
    assert_close(torch.ops.watched.flat(x), 2 * x)
