import json
import math
from fractions import Fraction

import numpy as np
import pytest
from samples import FIXTURES, GRADIENT, layout, npy, opcodes, tensor_opcodes, torch_zip


@pytest.fixture
def dot(run, tmp_path):
    """Runs stride-audit dot, with each array or bytes among the arguments saved to a file."""

    def dot(*arguments):
        words = list(arguments)
        for index, word in enumerate(arguments):
            if isinstance(word, np.ndarray | np.generic | bytes):
                words[index] = tmp_path / f"{index}.npy"
                words[index].write_bytes(word if isinstance(word, bytes) else npy(np.asarray(word)))
        return run("dot", *words)

    return dot


def report(result):
    return json.loads(result.text, parse_constant=pytest.fail)


def true_dot(x, y):
    return sum(Fraction(float(a)) * Fraction(float(b)) for a, b in zip(x, y, strict=True))


def normal(shape, dtype=np.float64):
    random = np.random.default_rng(1)
    return (random.standard_normal(shape).astype(dtype) for _ in range(2))


def fused_row_sums(x, y):
    sums = np.zeros(len(x))
    for (row, _), a, b in zip(np.ndindex(x.shape), x.flat, y.flat, strict=True):
        sums[row] = float(Fraction(a) * Fraction(b) + Fraction(sums[row]))
    return sums


def test_each_method_is_within_its_bound_and_exact_is_the_nearest(dot):
    x, y = normal(1000)
    result = dot(x, y, "--json")
    truth = true_dot(x, y)
    assert result.status == 0
    assert list(report(result)["methods"]) == ["exact", "kahan", "pairwise"]
    assert report(result)["methods"]["exact"]["value"] == float(truth)
    for method in report(result)["methods"].values():
        assert abs(Fraction(method["value"]) - truth) <= method["bound"] < 1e-11
    assert report(result)["condition"] == pytest.approx(np.abs(x * y).sum() / abs(float(truth)))


@pytest.mark.parametrize("axes", [(0,), (-1,), (0, 2)])
def test_axes_give_arrays_and_inputs_broadcast(dot, axes):
    x = np.asfortranarray(np.arange(24, dtype=np.float32).reshape(2, 3, 4))
    y = np.array([[1], [-2], [4]], ">f2")
    found = report(dot(x, y, *(word for axis in axes for word in ("--axis", str(axis))), "--json"))
    expected = (x * y).sum(axes)
    assert found["dtype"] == "float32"
    assert found["condition"] == np.ones(expected.shape).tolist()
    for method in found["methods"].values():
        assert method["value"] == expected.tolist()
        assert np.shape(method["bound"]) == expected.shape


def test_numbers_that_json_lacks_are_strings(dot):
    def exact(*x):
        return report(dot(np.array(x), np.abs(x), "--json"))["methods"]["exact"]

    assert exact(1e200) == {"value": "inf", "bound": "inf"}
    assert exact(-np.inf) == {"value": "-inf", "bound": "inf"}
    assert exact(-np.nan) == {"value": "nan", "bound": "inf"}
    assert math.copysign(1, exact(-1e-200)["value"]) == -1
    assert report(dot(np.array([1.0, -1]), np.ones(2), "--json"))["condition"] == "inf"


def test_empty_inputs(dot):
    empty = np.zeros((3, 0))
    assert report(dot(empty, empty, "--json"))["methods"]["exact"] == {"value": 0, "bound": 0}
    assert report(dot(empty, empty, "--axis", "0", "--json"))["methods"]["exact"]["value"] == []
    assert report(dot(empty, empty, "--axis", "0", "--json"))["terms"] == 3
    assert dot(empty, empty, "--axis", "0", "--against", np.zeros(0)).status == 0


def test_row_sums_with_and_without_fusing_are_rounding_only(dot):
    x, y = normal((2048, 8))
    fused, unfused = fused_row_sums(x, y), np.cumsum(x * y, 1)[:, -1]
    assert (fused != unfused).any()
    for sums in (fused, unfused):
        result = dot(x, y, "--axis", "1", "--against", sums)
        assert result.status == 0
        assert "\nrounding only: 2048 of 2048" in result.text


def test_a_dropped_element_is_not_explained_and_is_located(dot):
    x, y = normal((2048, 8), np.float32)
    products = x * y
    products[77, 3] = 0
    result = dot(x, y, "--axis", "1", "--against", products.sum(1), "--json")
    against = report(result)["against"]
    assert result.status == 1
    assert (against["verdict"], against["not_explained"]) == ("not explained by rounding", 1)
    assert against["worst"]["index"] == [77]
    assert against["worst"]["error"] == pytest.approx(abs(x[77, 3] * y[77, 3]), rel=1e-3)


def test_a_flat_read_of_a_strided_input_is_not_explained(dot):
    x, y = normal((64, 8), np.float32)
    x = np.asfortranarray(x)
    flat = x.ravel("K").reshape(x.shape)
    result = dot(x, y, "--axis", "1", "--against", (flat * y).sum(1))
    assert result.status == 1
    assert "not explained by rounding: 64 of 64" in result.text


def test_a_long_sum_needs_a_stated_depth_only_if_its_terms_have_one_sign(dot):
    x, y = normal(2**16, np.float32)
    x[5] = y[5] = 1
    stated = ("--accumulator", "fp32", "--depth", "32")
    for terms, dropped, options, status, verdict in [
        (y, 0, (), 0, "rounding only"),
        (y, 1, (), 1, "not explained by rounding"),
        (x, 0, (), 0, "rounding only"),
        (x, 1, (), 1, "inconclusive"),
        (x, 0, stated, 0, "rounding only"),
        (x, 1, stated, 1, "not explained by rounding"),
    ]:
        result = (x * terms).sum() - np.float32(dropped)
        found = dot(x, terms, "--against", result, *options, "--json")
        assert (found.status, report(found)["against"]["verdict"]) == (status, verdict)


def test_half_precision_products_can_be_stated(dot):
    x, y = normal((64, 256), np.float16)
    sums = (x * y).sum(1, np.float32)
    stated = (x, y, "--axis", "1", "--against", sums, "--accumulator", "float32", "--depth", "032")
    result = dot(*stated)
    assert result.status == 1
    assert "at depth 32" in result.text
    assert "rounds its products to float16" in result.text
    assert dot(*stated, "--products", "float16").status == 0


def test_names_choose_tensors_and_may_have_colons(run, tmp_path):
    path = tmp_path / "a:b.pt"
    entries = (
        opcodes("c:d") + tensor_opcodes((2,), (2,)) + opcodes("e") + tensor_opcodes((2,), (0,), 3)
    )
    path.write_bytes(torch_zip(b"}(" + entries + b"u"))
    assert (
        report(run("dot", f"{path}:c:d", f"{path}:e", "--json"))["methods"]["exact"]["value"] == 16
    )
    assert 'did you mean "c:d"' in run("dot", f"{path}:c:x", f"{path}:e").errors
    assert "choose one with FILE:NAME" in run("dot", path, path).errors


@pytest.mark.parametrize(("file", "name"), [("conj_neg.pt", "neg"), ("big_endian.pt", "")])
def test_the_neg_bit_and_byte_order_are_applied(dot, file, name):
    tensors = json.loads((FIXTURES / "expected.json").read_text())["files"][file]["tensors"]
    (tensor,) = (tensor for tensor in tensors if tensor["name"] == name)
    one = np.ones((1, *tensor["shape"]), np.float32)
    found = report(dot(f"{FIXTURES / file}:{name}", one, "--axis", "0", "--json"))
    values = np.array(found["methods"]["exact"]["value"])
    assert (values.min(), values.max()) == (tensor["min"], tensor["max"])


ONES = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((ONES,), "Y is required"),
        (("missing.npy", ONES), "missing.npy: "),
        ((ONES, np.ones(3)), "[4] and [3] do not broadcast"),
        ((ONES, np.ones(4, np.int64)), "it is int64"),
        ((ONES, layout(GRADIENT)), "holds none of its values"),
        ((ONES, torch_zip(tensor_opcodes((4,), (2,)))), "beyond its storage"),
        ((ONES, ONES, "--axis", "1"), "no axis 1"),
        ((ONES, ONES, "--depth", "3"), "requires --against"),
        ((ONES, ONES, "--against", ONES), "the result has shape [4], which no matrix product"),
        ((ONES, ONES, "--against", ONES[0], "--accumulator", "int8"), 'not "int8"'),
        ((ONES, ONES, "--against", ONES[0], "--depth", "-2"), "depth of -2"),
        ((ONES[0], torch_zip(tensor_opcodes((10**15,), (0,)))), "the limit is"),
        ((ONES[0], torch_zip(tensor_opcodes((10**9, 0), (0, 0))), "--axis", "1"), "the limit is"),
        ((ONES[0], torch_zip(tensor_opcodes((2**40, 2**40, 0), (0, 0, 0))), "--axis", "2"), "2^61"),
        ((ONES, ONES, "--linear"), "requires --against"),
        ((np.ones((2, 3)), np.ones((4, 5)), "--against", np.ones((2, 5))), "no matrix product"),
        ((np.ones((2, 3)), np.ones((4, 5)), "--matmul", "--against", ONES), "inner sizes differ"),
        (
            (*2 * [torch_zip(tensor_opcodes((4, 10**12), (0, 0)))], "--against", np.ones((4, 4))),
            "the limit is",
        ),
        ((ONES, ONES, "--axis", ""), "whole number"),
        ((ONES, ONES, "--axis", str(2**32)), "no axis 4294967296"),
        ((np.ones((4096, 1, 1)), np.ones((4096, 1)), "--axis", "2"), "16777216 sums"),
        (("\x1b[2J", ONES), "\\x1b[2J"),
    ],
)
def test_bad_input_names_its_cause(dot, arguments, cause):
    result = dot(*arguments)
    assert (result.status, result.text) == (2, "")
    assert cause in result.errors


def test_a_matmul_and_a_linear_layer_are_told_by_their_shapes(dot):
    x, weight = next(normal((3, 20, 64), np.float32)), next(normal((48, 64), np.float32)) + 1
    bias, out = weight[:, 0].copy(), x @ weight.T
    for y, product in [(weight, "linear"), (np.ascontiguousarray(weight.T), "matmul")]:
        result = dot(x, y, "--bias", bias, "--against", out + bias, "--json")
        assert (result.status, report(result)["product"]) == (0, product)
        assert report(result)["shape"] == [3, 20, 48]
        result = dot(x, y, "--bias", bias, "--against", out, "--json")
        assert (result.status, report(result)["against"]["cause"]) == (1, "The bias was not added.")
    out[1, 16:] = 0
    assert (
        "rows 16 to 19 and all 48 columns, of matrix [1]" in dot(x, weight, "--against", out).text
    )


def test_a_square_weight_needs_to_be_told_which_way_it_goes(dot):
    x, weight = normal((32, 32), np.float32)
    out = x @ weight.T
    assert "add --matmul or --linear" in dot(x, weight, "--against", out).errors
    assert dot(x, weight, "--linear", "--against", out).status == 0
    result = dot(x, weight, "--matmul", "--against", out)
    assert result.status == 1
    assert "as if it were stored transposed" in " ".join(result.text.split())


def test_int8_weights_with_a_scale_for_each_output(dot):
    x, weight = (np.int8(each * 30) for each in normal((24, 64)))
    scales = np.linspace(0.5, 1, 20, dtype=np.float32)[:, None]
    out = np.int32(x) @ np.int32(weight[:20]).T
    assert dot(x, weight[:20], "--against", out).status == 0
    scaled = np.float16(out * scales.T)
    assert dot(x, weight[:20], "--scale-y", scales, "--against", scaled).status == 0
    assert dot(x, weight[:20], "--against", scaled).status == 1


def test_tf32_is_noted_and_can_be_forbidden(dot):
    x, y = normal((40, 128), np.float32)
    cut_x, cut_y = ((each.view(np.int32) & -8192).view(np.float32) for each in (x, y))
    given = (x, y, "--against", cut_x @ cut_y.T, "--json")
    assert "TF32" in report(dot(*given))["against"]["caveat"]
    assert "caveat" not in report(dot(*given, "--products", "tf32"))["against"]
    assert dot(*given, "--products", "float32").status == 1
