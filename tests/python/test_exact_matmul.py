"""exact_matmul, and the verdicts on sums that are judged together."""

import warnings

import numpy as np
import pytest
import strideguard as sg
import torch
from libraries import each_library
from precision.matmuls import (
    FLOAT8,
    MATMUL_FAULTS,
    as_tensor_cores_do,
    truncated_to_tf32,
    widened,
    without_terms,
)
from strideguard.testing import (
    assert_explained_by_rounding,
    assert_within_ulps,
    compare,
    exact_dot,
    exact_matmul,
    exact_sum,
)

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def randn(*shape, dtype=torch.float32, mean=0):
    return (torch.randn(shape) + mean).to(DEVICE, dtype)


def failure(result, sums, **summation):
    with pytest.raises(AssertionError) as caught:
        assert_explained_by_rounding(result, sums, **summation)
    return " ".join(str(caught.value).split())


def on_host(model, a, b):
    return model(a.cpu(), b.cpu()).to(DEVICE)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("terms", [128, 100_000])
def test_a_correctly_rounded_sum_passes_at_any_length(dtype, terms):
    x, y = randn(3, terms, dtype=dtype), randn(3, terms, dtype=dtype)
    assert_explained_by_rounding(sg.dot(x, y, axis=1), exact_dot(x, y, 1))
    assert_explained_by_rounding(sg.dot(x, y, axis=1), exact_dot(x, y, 1), accumulator=dtype)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((5, 7), (7, 3)),
        ((2, 1, 17, 40), (3, 40, 33)),
        ((2, 5, 7), (7,)),
        ((7,), (2, 7, 3)),
        ((7,), (7,)),
        ((4, 1, 9), (4, 9, 1)),
        ((3, 0), (0, 2)),
        ((0, 4), (4, 2)),
    ],
)
def test_shapes_follow_numpy_and_the_truth_is_exact(a_shape, b_shape):
    a, b = (torch.randint(-99, 99, shape).double() for shape in (a_shape, b_shape))
    truth = torch.from_numpy(np.asarray(a.numpy() @ b.numpy())).to(DEVICE)
    sums = exact_matmul(a.to(DEVICE), b.to(DEVICE))
    assert_within_ulps(truth, sums, 0)
    assert_within_ulps(truth.bfloat16(), sums, 0)
    if truth.numel():
        assert "not explained" in failure(truth + 1, sums)


def test_the_truth_is_rounded_once():
    # In float64 alone, the sum would fall on the midpoint of two floats and round down.
    a = torch.tensor([[1, 2.0**-24, 2.0**-70]], device=DEVICE)
    sums = exact_matmul(a, torch.ones(3, 1, device=DEVICE))
    assert_within_ulps(torch.tensor([[1 + 2.0**-23]], device=DEVICE), sums, 0)


@each_library
def test_any_library_and_any_strides(convert):
    a, b = np.random.default_rng(0).normal(size=(2, 40, 80)).astype(np.float32)
    sums = exact_matmul(convert(a[:, ::2].T), convert(b[:, 1::2]))
    assert_explained_by_rounding(convert(a[:, ::2].T @ b[:, 1::2]), sums)
    assert "Term 39 of 40 was dropped" in failure(convert(a[:-1, ::2].T @ b[:-1, 1::2]), sums)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_bias_may_be_added_before_or_after_the_rounding(dtype):
    x, weight, bias = randn(2, 24, 256, dtype=dtype), randn(48, 256, dtype=dtype), randn(48) * 9
    bias = bias.to(dtype)
    sums, product = exact_matmul(x, weight.mT, bias), x.float() @ weight.float().mT
    assert_explained_by_rounding((product + bias).to(dtype), sums)
    assert_explained_by_rounding(product.to(dtype) + bias, sums)
    assert "The bias was not added" in failure(product.to(dtype), sums)
    assert "The bias was added twice" in failure((product + 2 * bias).to(dtype), sums)


@pytest.mark.parametrize("dtype", [FLOAT8, torch.float8_e5m2, torch.int8])
def test_scales_of_the_whole_of_rows_and_of_columns(dtype):
    a, b = ((randn(*shape) * 20).clamp(-127, 127).to(dtype) for shape in [(32, 96), (96, 32)])
    rows, columns = randn(32).abs(), randn(32).abs()
    product = a.float() @ b.float()
    scaled = (product * rows[:, None] * columns).bfloat16()
    assert_explained_by_rounding(scaled, exact_matmul(a, b, scale_a=rows, scale_b=columns))
    assert_explained_by_rounding(
        scaled, exact_matmul(a, b, scale_a=rows[:, None], scale_b=columns[None])
    )
    assert_explained_by_rounding(
        product * 0.1 * rows[0], exact_matmul(a, b, scale_a=0.1, scale_b=rows[0])
    )
    assert "not explained" in failure(scaled, exact_matmul(a, b, scale_a=columns, scale_b=rows))


def test_an_integer_result_must_be_exact():
    a, b = torch.randint(100, 128, (2, 32, 2048), dtype=torch.int8)
    product = (a.long() @ b.long().mT).int().to(DEVICE)
    sums = exact_matmul(a.to(DEVICE), b.to(DEVICE).mT)
    assert_explained_by_rounding(product, sums)
    product[3, 4] += 1
    assert f"Element [3, 4] is {product[3, 4].item()}," in failure(product, sums)


def test_a_float8_result_may_saturate():
    a, b = (randn(32, 64) * 6).to(FLOAT8), (randn(64, 32) * 6).to(FLOAT8)
    product = a.float() @ b.float()
    assert product.abs().max() > 500
    assert_explained_by_rounding(product.clamp(-448, 448).to(FLOAT8), exact_matmul(a, b))
    assert "not explained" in failure(product.clamp(-416, 416).to(FLOAT8), exact_matmul(a, b))


def test_tf32_passes_with_a_warning_and_can_be_stated_or_forbidden():
    a, b = randn(48, 512), randn(512, 48)
    result, sums = truncated_to_tf32(a) @ truncated_to_tf32(b), exact_matmul(a, b)
    with pytest.warns(UserWarning, match="TF32") as caught:
        assert_explained_by_rounding(result, sums)
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_explained_by_rounding(result, sums, products="tf32")
        assert_explained_by_rounding(a @ b, sums)
    assert "cut to TF32" in failure(result, sums, products="float32")


def test_a_row_dot_in_tf32_fails_unless_that_is_stated():
    x, y = randn(64, 256), randn(64, 256)
    result = (truncated_to_tf32(x) * truncated_to_tf32(y)).sum(1)
    assert "cut to TF32" in failure(result, exact_dot(x, y, 1))
    assert_explained_by_rounding(result, exact_dot(x, y, 1), products="tf32")


def structured(kind, terms):
    """Inputs on which truncation or rounding does not average out as it does on random ones."""
    x, y = torch.randn(2, 40, terms)
    return {
        "positive": lambda: (x + 3, y + 3),
        "equal": lambda: (x * 0 + 0.1, y * 0 + 0.3),
        "ramps": lambda: (torch.linspace(0, 1, 40 * terms).view(40, -1),) * 2,
        "Gram": lambda: (x + 0.3, x + 0.3),
        "rising then falling": lambda: ((x + 3) * torch.linspace(1, -1, terms).sign(), y + 3),
        "alternating": lambda: ((x + 3) * (torch.arange(terms) % 2 * 2 - 1), y + 3),
        "sharp softmax": lambda: ((4 * x).softmax(1), y + 1),
        "cross entropy": lambda: (x.softmax(1) - torch.eye(40, terms), y.relu() + 1),
        "triangular": lambda: (
            (x + 3) * (torch.arange(terms) <= 50 * torch.arange(40)[:, None]),
            y + 3,
        ),
        "rows of any size": lambda: (x * torch.logspace(-3, 1, 40)[:, None], y),
    }[kind]()


STRUCTURES = ["positive", "equal", "ramps", "Gram", "rising then falling", "alternating"]
STRUCTURES += ["sharp softmax", "cross entropy", "triangular", "rows of any size"]


def in_turn(a, b):
    """One thread's loop."""
    total = torch.zeros(len(a), b.shape[1])
    for x, y in zip(a.mT, b, strict=True):
        total += x[:, None] * y
    return total


@pytest.mark.filterwarnings("ignore:The kernel")
@pytest.mark.parametrize("kind", STRUCTURES)
@pytest.mark.parametrize(
    ("dtype", "model"),
    [
        pytest.param(torch.float32, in_turn, id="loop"),
        pytest.param(torch.float32, torch.matmul, id="library"),
        pytest.param(torch.float16, as_tensor_cores_do(16, 25), id="Hopper"),
        pytest.param(torch.float16, as_tensor_cores_do(8, 24), id="Ampere"),
        pytest.param(FLOAT8, as_tensor_cores_do(32, 13, 128, -6), id="float8"),
        pytest.param(FLOAT8, as_tensor_cores_do(32, 13, None, -6), id="float8-unpromoted"),
    ],
)
def test_right_kernels_pass_on_structured_inputs(dtype, model, kind):
    a, b = (each.to(DEVICE, dtype) for each in structured(kind, 2048))
    assert_explained_by_rounding(on_host(model, a, b.mT), exact_matmul(a, b.mT))


@pytest.mark.parametrize("mean", [0, 3])
@pytest.mark.parametrize(("width", "chain"), [(16, 128), (32, 96)])
def test_float8_cores_that_are_not_modelled_to_the_bit_pass_too(width, chain, mean):
    a, b = randn(40, 3072, dtype=FLOAT8, mean=mean), randn(3072, 40, dtype=FLOAT8, mean=mean)
    result = on_host(as_tensor_cores_do(width, 13, chain, -6), a, b)
    assert_explained_by_rounding(result, exact_matmul(a, b))


def test_long_float8_sums_warn_and_a_scale_that_looks_like_them_fails():
    a, b = randn(32, 2048, dtype=FLOAT8, mean=3), randn(2048, 32, dtype=FLOAT8, mean=3)
    result, sums = on_host(as_tensor_cores_do(32, 13, None, -6), a, b), exact_matmul(a, b)
    with pytest.warns(UserWarning, match="2048 terms in float8"):
        assert_explained_by_rounding(result, sums)
    assert compare(result, sums, depth=2048).caveat == ""
    assert "not explained" in failure(result, sums, depth=128)
    exact = a.float() @ b.float()
    assert "times the true ones" in failure(exact * result.sum() / exact.sum(), sums)


def test_a_result_may_not_be_exact_here_and_long_float8_sums_there():
    a, b = randn(48, 1024, dtype=FLOAT8, mean=3), randn(1024, 48, dtype=FLOAT8, mean=3)
    truncated = MATMUL_FAULTS["a truncated result"](widened(torch.bfloat16), a, b)
    assert "truncated to bfloat16" in failure(truncated, exact_matmul(a, b))


def test_a_dropped_term_shows_under_a_larger_drift():
    a, b = randn(32, 16384, dtype=torch.float16, mean=3), randn(16384, 32, mean=3).half()
    model, sums = as_tensor_cores_do(8, 24), exact_matmul(a, b)
    right = on_host(model, a, b)
    assert (a.double() @ b.double() - right).min() > 9
    assert_explained_by_rounding(right, sums)
    assert "Term 77 of 16384 was dropped" in failure(on_host(model, without_terms(a, 77), b), sums)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("one dropped term, in one row", "Term 170 of 512 was dropped"),
        ("a term added twice", "Term 0 of 512 was added twice"),
        ("a dropped tile of K", "Terms 480 to 511 of 512 were dropped"),
        ("a bfloat16 accumulator", "partial sums in bfloat16"),
        ("split-K partial sums in bfloat16", "allow_bf16_reduced_precision_reduction"),
        ("a scale of 1.02", "1.02 times the true ones"),
        ("a truncated result", "truncated to bfloat16"),
        ("an unwritten output tile", "are zero"),
        ("a flat read of a transposed input", "second input was read flat"),
    ],
)
def test_a_failure_names_its_cause(fault, cause):
    a, b = randn(48, 512, dtype=torch.bfloat16), randn(64, 512, dtype=torch.bfloat16).mT
    assert cause in failure(MATMUL_FAULTS[fault](widened(torch.bfloat16), a, b), exact_matmul(a, b))


def test_a_bias_that_was_not_stated_is_not_taken_for_rounding():
    a, b = randn(48, 4096, dtype=torch.bfloat16), randn(4096, 64, dtype=torch.bfloat16)
    result = (a.float() @ b.float() + 3 * randn(64)).bfloat16()
    assert "column is off by a constant" in failure(result, exact_matmul(a, b))


@pytest.mark.parametrize("kind", ["equal", "ramps"])
def test_no_terms_are_named_if_others_would_fit_as_well(kind):
    a, b = (each.to(DEVICE) for each in structured(kind, 390))
    message = failure(a[:, :384] @ b[:, :384].mT, exact_matmul(a, b.mT))
    assert "Terms 384 to 389" in message or "of 390" not in message


def test_float16_partial_sums_fail_in_a_long_sum():
    a, b = randn(64, 16384, dtype=torch.float16), randn(16384, 64, dtype=torch.float16)
    result = 0
    for x, y in zip(a.chunk(8, 1), b.chunk(8), strict=True):
        result = result + (x.float() @ y.float()).half()
    assert "partial sums in float16" in failure(result, exact_matmul(a, b))


def test_transposes_are_named():
    a, b = randn(32, 32), randn(32, 32)
    assert "stored transposed" in failure((a @ b).mT, exact_matmul(a, b))
    assert "second input was read as if" in failure(a @ b.mT, exact_matmul(a, b))


def test_narrow_partial_sums_can_be_stated():
    a, b = randn(48, 512, dtype=torch.bfloat16), randn(512, 64, dtype=torch.bfloat16)
    split, dropped = (
        MATMUL_FAULTS[name](widened(torch.bfloat16), a, b)
        for name in ("split-K partial sums in bfloat16", "a dropped tile of K")
    )
    assert_explained_by_rounding(split, exact_matmul(a, b), partials=torch.bfloat16)
    assert "dropped" in failure(dropped, exact_matmul(a, b), partials=torch.bfloat16)


def test_the_map_shows_a_wrong_last_tile():
    a, b = randn(3, 64, 32), randn(32, 100)
    result = a @ b
    result[1, 48:, 96:] += 1
    lines = str(compare(result, exact_matmul(a, b))).splitlines()
    assert "rows 48 to 63 and columns 96 to 99, of matrix [1]." in " ".join(lines)
    assert [line.split()[1] for line in lines[-16:]] == 12 * ["." * 50] + 4 * ["." * 48 + "##"]


def test_errors_as_large_as_a_term_are_inconclusive_and_better_inputs_are_named():
    x = np.full(1 << 20, 0.1, np.float32)
    message = failure(np.cumsum(x)[-1], exact_sum(x))
    assert message.startswith("inconclusive")
    assert "Random inputs of mean 0" in message
    assert_explained_by_rounding(x.sum(), exact_sum(x))


@pytest.mark.parametrize(
    ("shapes", "options", "cause"),
    [
        ([(2, 3), (4, 5)], {}, "inner sizes differ"),
        ([(2, 2, 3), (3, 3, 5)], {}, "batch axes"),
        ([(), (3, 5)], {}, "needs an axis"),
        ([(2, 3), (3, 5), (2,)], {}, r"the bias has shape \[2\]"),
        ([(2, 3), (3, 4)], {}, "the result has shape"),
        ([(2, 3), (3, 5)], {"products": "tf33"}, "products are tf32"),
    ],
)
def test_bad_arguments_name_their_cause(shapes, options, cause):
    with pytest.raises(sg.InvalidArgument, match=cause):
        compare(randn(2, 5), exact_matmul(*(randn(*shape) for shape in shapes)), **options)


def test_a_tensor_in_place_of_the_sums_is_refused():
    with pytest.raises(TypeError, match="must come from exact_matmul"):
        compare(randn(2), randn(2))
