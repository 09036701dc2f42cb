"""Each folder's expected.json is what PyTorch, NumPy and safetensors found in its files."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from samples import FIXTURES, positions


def partly_overlap(a, b):
    """By visiting every element. Tensors of one storage have one dtype."""
    if a["storage"] is None or a["storage"] != b["storage"]:
        return False
    first, second = positions(a), positions(b)
    return np.isin(first, second).any() and not np.array_equal(first, second)


def expected_errors(file_name, tensors):
    errors = []
    for index, tensor in enumerate(tensors):
        broken = {
            "layout": tensor["is_contiguous"] is False,
            "aliasing": any(partly_overlap(earlier, tensor) for earlier in tensors[:index]),
            "lazy_flag": file_name == "conj_neg.pt" and tensor["name"] in ("conj", "neg"),
        }
        errors += [(tensor["name"], rule) for rule, is_broken in broken.items() if is_broken]
    return errors


def in_our_words(tensor):
    renamed = {"contiguous" if key == "is_contiguous" else key: tensor[key] for key in tensor}
    return renamed | (
        {"parts": list(map(in_our_words, tensor["parts"]))} if "parts" in tensor else {}
    )


def without_additions(tensor):
    ours_alone = {"used_bytes", "cause", "sharers", "shares_with", "findings"}
    kept = {key: tensor[key] for key in tensor.keys() - ours_alone}
    return kept | (
        {"parts": list(map(without_additions, kept["parts"]))} if "parts" in kept else {}
    )


def format_of(file):
    if "member" in file:
        return "zip-wrapped-torch"
    return "torchscript" if file.get("torchscript") else file["format"]


@pytest.mark.parametrize("folder", ["fixtures", "dumps/generated", "dumps/public"])
def test_dumps_agree_with_the_libraries_that_wrote_them(run, folder):
    if folder != "fixtures" and "STRIDEGUARD_TEST_DATA" not in os.environ:
        pytest.skip("STRIDEGUARD_TEST_DATA is not set")
    path = FIXTURES if folder == "fixtures" else Path(os.environ["STRIDEGUARD_TEST_DATA"], folder)
    files = json.loads((path / "expected.json").read_bytes())["files"]
    assert files
    for name, expected in files.items():
        result = run(path / name, "--json", "--fail-on", "aliasing")
        (file,) = result.files
        assert format_of(file) == expected["format"], name
        for key in expected.keys() & {"member", "locations", "metadata"}:
            assert (file.get(key) or None) == (expected[key] or None), name
        for ours, theirs in zip(result.tensors, expected["tensors"], strict=True):
            assert without_additions(ours) == in_our_words(theirs), name
        faulty = expected_errors(name, expected["tensors"])
        assert result.error_findings == faulty, name
        assert result.status == (1 if faulty else 0), name
