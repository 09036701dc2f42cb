import json
import os
from pathlib import Path

import numpy as np
import pytest
from samples import FIXTURES, layout


def contract(*arguments):
    return {"version": 1, "kernel": "k", "args": list(arguments)}


def tensor(name, shape, strides=None, dtype="float32", **keys):
    dense = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    return {"name": name, "dtype": dtype, "shape": shape, "strides": strides or dense, **keys}


def argument(name, role="in", **keys):
    return {"name": name, "role": role, **keys}


@pytest.fixture
def contract_file(tmp_path):
    def contract_file(contents):
        path = tmp_path / "contract.json"
        path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
        return path

    return contract_file


@pytest.fixture
def hold(run, contract_file, tmp_path):
    """Audits a layout file of these tensors against a contract."""

    def hold(contents, tensors, *options):
        path = tmp_path / "layout.json"
        path.write_bytes(layout(*tensors))
        return run(path, "--contract", contract_file(contents), "--json", *options)

    return hold


def errors(result):
    """Those about a tensor, and then the others."""
    others = [(each["argument"], each["rule"]) for each in json.loads(result.text)["findings"]]
    found = result.error_findings + others
    assert result.status == (1 if found else 0)
    return found


def public_cases():
    folder = os.environ.get("STRIDEGUARD_TEST_DATA")
    if not folder:
        return [pytest.param(None, marks=pytest.mark.skip(reason="no STRIDEGUARD_TEST_DATA"))]
    cases = json.loads(Path(folder, "cases", "launches.json").read_text())["cases"]
    return [pytest.param(case, id=case["id"]) for case in cases]


@pytest.mark.parametrize("case", public_cases())
def test_a_public_launch_has_just_its_errors_and_its_mended_twin_none(hold, case):
    found = errors(hold(case["contract"], case["tensors"]))
    on_either = {each["rule"] for each in case["expect"] if each["tensor"] is None}
    assert sorted((rule, "" if rule in on_either else name) for name, rule in found) == sorted(
        (each["rule"], each["tensor"] or "") for each in case["expect"]
    )
    assert errors(hold(case["contract"], case.get("mended", case["tensors"]))) == []


@pytest.mark.parametrize(
    ("keys", "good", "bad", "rule"),
    [
        ({"dtype": "fp16"}, {"dtype": "float16"}, {}, "dtype"),
        ({"dtype": ["torch.long", "int32"]}, {"dtype": "int64"}, {}, "dtype"),
        ({"shape": ["...", "n", "n + 1"]}, {}, {"shape": [2, 3, 3], "strides": [9, 3, 1]}, "shape"),
        ({"shape": [2, ">= 3", 4.0]}, {}, {"shape": [2, 2, 4], "strides": [8, 4, 1]}, "shape"),
        ({"layout": "column_major"}, {"strides": [1, 2, 6]}, {}, "layout"),
        ({"layout": "channels_last"}, {"strides": [12, 1, 3]}, {}, "layout"),
        ({"layout": "unit_stride", "axis": 1}, {"strides": [99, 1, 5]}, {}, "layout"),
        (
            {"layout": "dense_from", "axis": 1},
            {"strides": [99, 4, 1]},
            {"strides": [15, 5, 1]},
            "layout",
        ),
        ({"layout": "rows"}, {"strides": [15, 5, 1]}, {"strides": [99, 4, 1]}, "layout"),
        ({"layout": "same_order"}, {"strides": [1, 8, 2]}, {"strides": [15, 5, 1]}, "layout"),
        (
            {"layout": "strided", "role": "out"},
            {"strides": [1, 9, 2]},
            {"strides": [0, 4, 1]},
            "self_overlap",
        ),
        ({"align": 256}, {"offset": 64}, {"offset": 4}, "alignment"),
        ({"layout": "rows", "pitch_align": 32}, {"strides": [24, 8, 1]}, {}, "alignment"),
        ({"layout": "strided", "index_bits": 32}, {}, {"strides": [2**31, 4, 1]}, "index_overflow"),
        ({"shape": [2, 3, 4], "broadcast": True}, {}, {"shape": [1, 3, 4]}, "layout"),
        ({"memory": ["peer", "host"], "shared": True}, {}, {"storage_bytes": 95}, "out_of_bounds"),
        ({"dtype": "int8", "convert": True, "policy": "off"}, {"dtype": "int8"}, {}, "dtype"),
    ],
)
def test_each_key(hold, keys, good, bad, rule):
    needs = contract(argument("x", **keys))
    assert errors(hold(needs, [tensor("x", [2, 3, 4]) | good])) == []
    assert errors(hold(needs, [tensor("x", [2, 3, 4]) | bad])) == [("x", rule)]


def test_keys_that_tie_arguments(hold):
    needs = contract(
        argument("x", dtype="scalar_t", layout="strided"),
        argument("y", dtype="scalar_t", layout="strided"),
        argument("keep", optional=True),
        argument("out", "out", dtype={"promote": ["x", "keep"]}, may_alias="x", overwrites=True),
        argument("pitch", "stride", of=["x", "y"], axis=0, scale=4, dtype="int8"),
    )
    x, y, out = (tensor(name, [2, 8], storage=i) for i, name in enumerate(["x", "y", "out"]))
    wide = {"strides": [32, 1]}
    assert errors(hold(needs, [x, y, out | {"storage": 0}], "--scalar", "pitch=32")) == []
    assert errors(hold(needs, [x, y, out | {"storage": 1}])) == [("y", "aliasing")]
    assert errors(hold(needs, [x, y | {"dtype": "int32"}, out])) == [("y", "dtype")]
    assert errors(hold(needs, [x, y, out, tensor("keep", [1], dtype="float64")])) == [
        ("out", "dtype")
    ]
    assert errors(hold(needs, [x, y | wide, out])) == [("y", "layout")]
    assert errors(hold(needs, [x | wide, y | wide, out])) == [("pitch", "scalar_range")]
    assert errors(hold(needs, [x, y, out], "--scalar", "pitch=8")) == [("pitch", "layout")]


def test_scalars_are_checked_if_they_are_given(hold):
    needs = contract(
        argument("x", dtype="T", shape=["n"]),
        argument("n", "scalar"),
        argument("fill", "scalar", dtype="T"),
    )
    x = [tensor("x", [4], dtype="float16")]
    assert errors(hold(needs, x)) == []
    assert errors(hold(needs, x, "--scalar", "n=4", "--scalar", "fill=-inf")) == []
    assert errors(hold(needs, x, "--scalar", "n=5", "--scalar", "fill=-3.4e38")) == [
        ("n", "shape"),
        ("fill", "scalar_range"),
    ]
    for wrong, why in [
        ("fil=1", '"fill"?'),
        ("n", "NAME=VALUE"),
        ("n=x", "number"),
        ("n=.5", "integer"),
    ]:
        result = hold(needs, x, "--scalar", wrong)
        assert (result.status, why in result.errors) == (2, True)


def test_a_missing_tensor_is_an_error_and_an_extra_one_is_none(hold):
    result = hold(contract(argument("query")), [tensor("querry", [2, 2], [0, 0])])
    assert errors(result) == [("query", "null")]
    assert 'did you mean "querry"?' in json.loads(result.text)["findings"][0]["message"]


def test_an_optional_tensor_under_a_near_name_is_a_note(hold):
    result = hold(contract(argument("bias", optional=True)), [tensor("bais", [2])])
    assert result.status == 0
    assert '"bais"' in json.loads(result.text)["findings"][0]["message"]


def test_two_tensors_of_one_name_are_not_chosen_between(hold):
    result = hold(contract(argument("x")), [tensor("x", [2]), tensor("x", [2], [2])])
    assert (result.status, 'two tensors named "x"' in result.errors) == (2, True)


def test_a_long_list_has_one_overlap_finding_for_each_member(hold):
    members = [tensor(f"w.{i}", [4096], offset=i, storage=0) for i in range(4096)]
    assert len(errors(hold(contract(argument("w", "out", list=True)), members))) == 4095


def test_lists_and_tuples(hold):
    needs = contract(
        argument("w", "inout", shape=["n"], list=True), argument("g", shape=["n"], list=True)
    )
    members = [tensor("w.0", [2]), tensor("w.1", [3]), tensor("g.0", [2]), tensor("g.1", [3])]
    assert errors(hold(needs, members)) == []
    assert errors(hold(needs, members[:3])) == [("g.1", "null")]

    pair = contract(argument("x", shape=["n"]), argument("y", shape=["n"]))
    assert errors(hold(pair, [tensor("0", [2]), tensor("1", [3])])) == [("1", "shape")]


def test_npy_files_make_one_launch(run, contract_file, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((2, 3)))
    np.save(tmp_path / "w.npy", np.zeros(2))
    needs = contract_file(contract(argument("x", shape=["m", "n"]), argument("w", shape=["n"])))
    result = run(tmp_path / "w.npy", tmp_path / "x.npy", "--contract", needs)
    assert result.status == 1
    assert "where n is 3 in x" in result.text


def test_a_dump_is_held_to_what_the_kernel_can_take(run, contract_file):
    def status(name, needs):
        return run(FIXTURES / name, "--contract", contract_file(contract(needs))).status

    assert status("scores_grad.pth", argument("scores_grad")) == 1
    assert status("scores_grad.pth", argument("scores_grad", layout="strided")) == 0
    assert status("scores_grad.pth", argument("y")) == 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"layuot": "rows"}, ['args[0] has the unknown key "layuot"', '"layout"?']),
        ({"alignment": 16}, ['"align"?']),
        ({"layout": "contigous"}, ["args[0].layout", '"contiguous"?']),
        ({"role": "input"}, ["args[0].role", '"input"']),
        ({"role": "ouptut"}, ["args[0].role"]),
        ({"role": None}, ["role is missing"]),
        ({"name": None}, ["name is missing"]),
        ({"dtype": "flaot32"}, ["args[0].dtype", '"float32"?']),
        ({"dtype": "Float16"}, ['"float16"?']),
        ({"dtype": "I64"}, ['"int64"?']),
        ({"dtype": "float"}, ['"float32"?']),
        ({"dtype": "np.int64"}, ['"int64"?']),
        ({"dtype": ["int8", "T"]}, ["no dtype"]),
        ({"dtype": []}, ["at least one"]),
        ({"dtype": {"promot": ["x"]}}, ["args[0].dtype has", '"promote"?']),
        ({"dtype": {"promote": ["z"]}}, ['"z" for "promote"']),
        ({"memory": "hots"}, ["args[0].memory", '"host"?']),
        ({"policy": "coppy"}, ["args[0].policy", '"copy"?']),
        ({"may_alias": ["xx"]}, ["may_alias", '"x"?']),
        ({"shape": "n"}, ["shape must be a list"]),
        ({"shape": [1.5]}, ["args[0].shape"]),
        ({"shape": [-1]}, ["negative"]),
        ({"shape": ["n +"]}, ['"n +"']),
        ({"align": 12}, ["align must be a power of two"]),
        ({"align": "16"}, ["args[0].align"]),
        ({"index_bits": 2**32 + 32}, ["args[0].index_bits"]),
        ({"optional": "yes"}, ["true or false"]),
        ({"axis": 0}, ["axis applies only"]),
        ({"layout": "dense_from"}, ["axis is missing"]),
        ({"layout": "unit_stride", "axis": 2**32}, ["args[0].axis"]),
        ({"of": "x"}, ['of does not apply to the role "in"']),
        ({"role": "stride", "axis": 0}, ["of is missing"]),
        ({"role": "size", "of": "x"}, ["axis is missing"]),
        ({"\x1b[31m": 1}, ["\\x1b[31m"]),
    ],
)
def test_a_malformed_argument_names_the_key_and_the_nearest_spelling(hold, keys, words):
    result = hold(contract(argument("x") | keys), [tensor("x", [1])])
    assert (result.status, result.text) == (2, "")
    for word in ["contract.json: ", *words]:
        assert word in result.errors


@pytest.mark.parametrize(
    ("contents", "why"),
    [
        (b"", "empty"),
        (b"<html>", "HTML"),
        (b'{"version": 1, "args": [', "not valid JSON"),
        (b"[]", "must be an object"),
        (b'{"args": []}', '"version": 1'),
        (b'{"version": 2, "args": []}', "version is 2"),
        (b'{"version": 1, "arg": []}', '"args"?'),
        (b'{"version": 1, "args": [], "args": []}', "twice"),
        (layout(), "layout file"),
        (contract(*[argument(f"x{i}") for i in range(513)]), "at most 512"),
        (b" " * 2**20 + b"{}", "at most 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_contract(hold, contents, why):
    result = hold(contents, [tensor("x", [1])])
    assert (result.status, why in result.errors) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_however_the_contract_was_saved(hold, encoding):
    text = json.dumps(contract(argument("梯度")), indent=1, ensure_ascii=False).replace(
        "\n", "\r\n"
    )
    assert errors(hold(text.encode(encoding), [tensor("梯度", [2], [2])])) == [("梯度", "layout")]


def test_with_overlap_failing_the_same_view_is_a_note_and_partial_overlap_an_error(run):
    def audit(contents):
        return run("-", "--json", "--fail-on", "aliasing", stdin=contents)

    whole = tensor("a", [8], storage=0)
    result = audit(layout(whole, whole | {"name": "tied"}))
    assert result.status == 0
    assert [(each["rule"], each["severity"]) for each in result.tensors[1]["findings"]] == [
        ("aliasing", "note")
    ]

    assert errors(audit(layout(whole, whole | {"name": "shifted", "offset": 1}))) == [
        ("shifted", "aliasing")
    ]
    assert errors(audit(layout(whole, whole | {"name": "next", "offset": 8}))) == []


def test_many_interleaved_tensors_end_the_search_as_undecided(audit):
    columns = [tensor(f"c{i}", [2], [5000], offset=i, storage=0) for i in range(5000)]
    assert "aliasing" not in audit(layout(*columns[:500])).text
    assert "undecided" in audit(layout(*columns)).text
