import random

import numpy as np
import pytest
from samples import FIXTURES, GRADIENT, layout, npy, positions, random_layout


@pytest.fixture
def explain(run):
    def explain(*tensors):
        result = run("-", "--explain", "*", "--json", stdin=layout(*tensors))
        return [tensor["flat_read"] for tensor in result.tensors]

    return explain


def test_the_counts_and_the_corner_equal_a_walk_of_every_element(explain):
    generator = random.Random(1)
    tensors = [random_layout(generator, str(number)) for number in range(3000)]
    partly_right = 0
    for tensor, flat in zip(tensors, explain(*tensors), strict=True):
        right = positions(tensor)
        read = tensor["offset"] + np.arange(right.size).reshape(right.shape)
        outside = read >= tensor["storage_bytes"] // 2
        counts = flat["reads"], flat["wrong"], flat["out_of_bounds"], flat["exact"]
        assert counts == (right.size, (read != right).sum(), outside.sum(), True), tensor
        for element in flat["corner"]:
            index = tuple(element["index"])
            assert (element["should_read"], element["reads"]) == (right[index], read[index])
        if flat["wrong"]:
            assert flat["first_wrong"]["index"] == np.argwhere(read != right)[0].tolist()
            assert any(element["reads"] != element["should_read"] for element in flat["corner"])
        partly_right += 1 < flat["reads"] - flat["wrong"] < flat["reads"]
    assert partly_right > 500


def test_vast_tensors_are_counted_without_a_walk(explain):
    n = 10**8
    transposed, broadcast, tangled = explain(
        {**GRADIENT, "shape": [n, n], "strides": [1, n]},
        {**GRADIENT, "shape": [10**15], "strides": [0], "storage_bytes": 4},
        {**GRADIENT, "shape": [2] * 50, "strides": [0] * 50},
    )
    assert (transposed["wrong"], transposed["out_of_bounds"]) == (n * n - n, 0)
    assert broadcast["wrong"] == broadcast["out_of_bounds"] == 10**15 - 1
    assert not tangled["exact"]
    assert 2**49 <= tangled["wrong"] <= 2**50 - 1


def test_the_drawing(run):
    tensor = {**GRADIENT, "shape": [3, 2], "storage_bytes": 12}
    lines = run("-", "--explain", "g", stdin=layout(tensor)).text.splitlines()
    assert lines[-7:] == [
        "      index    should read  a flat kernel reads",
        "      [0, :2]  0 0          0  1*",
        "      [1, :2]  1 1          2* 3!",
        "      [2, :2]  2 2          4! 5!",
        "",
        "    Of 6 reads, 5 wrong (*), and 3 out of bounds (!).",
        "    The first wrong one is [0, 1]: it lies at position 0, and the kernel reads "
        "position 1.",
    ]


def test_the_first_wrong_read_shows_both_values(run, tmp_path):
    path = tmp_path / "x.npy"
    path.write_bytes(npy(np.asfortranarray([[1, 2], [-np.inf, 4]])))
    for name in ("x", ""):
        first = run(path, "--explain", name, "--json").tensors[0]["flat_read"]["first_wrong"]
        assert (first["right_value"], first["read_value"]) == (2, "-inf")


def test_only_that_tensor_is_reported(run):
    result = run(FIXTURES / "scores_grad.pth", "--explain", "y")
    assert result.status == 0
    assert "0 wrong of 16384" in result.text
    assert "broadcast" not in result.text


def test_tensors_with_nothing_to_draw(run):
    assert (
        "is empty" in run("-", "--explain", "g", stdin=layout({**GRADIENT, "shape": [0, 8]})).text
    )
    sparse = run(FIXTURES / "sparse.pt", "--explain", "*")
    assert sparse.status == 2
    assert "has no strides" in sparse.errors
