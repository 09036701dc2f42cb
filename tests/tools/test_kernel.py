"""stride-audit --kernel, on the IR of tests/ir/kernels.cu."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

IR = os.environ.get("KERNELS_IR")
pytestmark = pytest.mark.skipif(IR is None, reason="StrideAudit.Kernel runs these, with clang's IR")

FLAT = ["--grid", "64", "--block", "256"]


@pytest.fixture
def layouts(tmp_path):
    """A layout file of float32 [2048, 8] tensors with these strides."""

    def layouts(file="launch.json", **strides):
        tensors = [
            {
                "name": name,
                "dtype": "float32",
                "shape": [2048, 8],
                "strides": own,
                "offset": 0,
                "storage": index,
            }
            for index, (name, own) in enumerate({"y": [8, 1], "out": [8, 1], **strides}.items())
        ]
        (tmp_path / file).write_text(json.dumps({"version": 1, "tensors": tensors}))
        return tmp_path / file

    return layouts


@pytest.mark.parametrize(
    ("strides", "verdict", "status"),
    [([8, 1], "safe", 0), ([1, 2048], "suspect", 1), ([1, 0], "wrong", 1)],
)
def test_verdicts_and_exit_status(run, layouts, strides, verdict, status):
    command = [layouts(x=strides), "--kernel", f"{IR}:add", *FLAT, "--args", "x,y,out,16384"]
    result = run(*command, "--json")
    assert (json.loads(result.text)["verdict"], result.status) == (verdict, status)
    assert [each["verdict"] for each in result.tensors] == ["safe", "safe", verdict]
    assert result.error_findings == [("x", "layout")] * status
    assert f"Verdict: {verdict}" in run(*command).text


def test_a_witness_is_a_thread_that_strays(run, layouts):
    result = run(
        layouts(x=[1, 0]), "--kernel", f"{IR}:add", *FLAT, "--args", "x,y,out,16384", "--json"
    )
    witness = result.tensors[2]["witness"]
    assert witness["offset"] == 4 * (256 * witness["block"][0] + witness["thread"][0]) >= 8192


def test_undecided_is_a_note_with_a_reason(run, layouts):
    result = run(layouts(), "--kernel", f"{IR}:hands_on", *FLAT, "--args", "y,out", "--json")
    assert (json.loads(result.text)["verdict"], result.status) == ("undecided", 0)
    assert "elsewhere" in result.tensors[0]["findings"][0]["message"]


def test_the_top_verdict_is_the_worst_of_all_files(run, layouts):
    files = [layouts("a.json", x=[1, 2048]), layouts("b.json", x=[8, 1])]
    result = run(*files, "--kernel", f"{IR}:add", *FLAT, "--args", "x,y,out,16384", "--json")
    assert [each["verdict"] for each in result.files] == ["suspect", "safe"]
    assert json.loads(result.text)["verdict"] == "suspect"


def test_bare_tensors_make_one_launch(run, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((8, 2048), np.float32).T)
    np.save(tmp_path / "out.npy", np.zeros((2048, 8), np.float32))
    files = [tmp_path / "x.npy", tmp_path / "out.npy"]
    result = run(*files, "--kernel", f"{IR}:add", *FLAT, "--args", "x,out,out,16384", "--json")
    assert [each["tensors"][0]["verdict"] for each in result.files] == ["suspect", "safe"]


def test_null_and_unknown_arguments(run, layouts):
    def verdict(kernel, arguments):
        result = run(layouts(), "--kernel", f"{IR}:{kernel}", *FLAT, "--args", arguments, "--json")
        return json.loads(result.text)["verdict"], result.status

    assert verdict("optional_bias", "null,out") == ("safe", 0)
    assert verdict("optional_bias", "y, null") == ("wrong", 1)
    assert verdict("takes_accessors", "?,?") == ("undecided", 0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_ir_however_it_was_saved(run, layouts, tmp_path, encoding):
    path = tmp_path / "a:b.ll"
    path.write_text(Path(IR).read_text(), encoding=encoding, newline="\r\n")
    result = run(layouts(), "--kernel", f"{path}:fill::zeros<float>", *FLAT, "--args", "out")
    assert (result.status, result.errors) == (0, "")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            ["--args", "y,y,out"],
            "takes 4: a tensor (x), a tensor (y), a tensor (out) and an integer (n)",
        ),
        (["--args", "y,y,outt,9"], 'did you mean "out"'),
        (["--args", "y,y,out,0.5"], "must be an integer"),
        (["--args", "y,y,out,4294967296"], "does not fit 32 bits"),
        (["--grid", "4,x"], "--grid takes one to three positive integers"),
        (["--block", "2048"], "must be 0 to 1024"),
        (["--kernel", f"{IR}"], "several kernels"),
        (["--kernel", "absent.ll:add"], "absent.ll"),
        (["--kernel", __file__], "cannot be read as LLVM IR: line 1"),
    ],
)
def test_wrong_usage_names_its_cause(run, layouts, options, words):
    usual = {"--kernel": f"{IR}:add", "--grid": "64", "--block": "256", "--args": "y,y,out,9"}
    result = run(layouts(), *(each for pair in (usual | dict([options])).items() for each in pair))
    assert result.status == 2
    assert words in result.errors


def test_the_printed_contract_is_one_to_keep(run, layouts, tmp_path):
    command = ["--kernel", f"{IR}:copy_rows", "--print-contract"]
    assert "pitch may be or hold a stride" in run(*command).errors
    built = tmp_path / "contract.json"
    built.write_text(run(*command, "--args", "x,out,x.stride(-2),cols").text)
    assert run(layouts(x=[24, 1]), "--contract", built, "--scalar", "pitch=24").status == 0
    assert run(layouts(x=[24, 1]), "--contract", built, "--scalar", "pitch=8").status == 1
    assert run(layouts(x=[1, 2048]), "--contract", built).status == 1


@pytest.mark.parametrize(
    ("pitch", "verdict"),
    [
        ("x.stride(0)", "safe"),
        ("x.stride(-2)", "safe"),
        ("1*x.stride(0)", "safe"),
        ("2*x.stride(0)", "wrong"),
        ("24", "undecided"),
        ("scalar(24)", "suspect"),
    ],
)
def test_arguments_may_state_their_origins(run, layouts, pitch, verdict):
    launch = ["--grid", "2048", "--block", "8", "--args", f"x,out,{pitch},x.size(1)", "--json"]
    result = run(layouts(x=[24, 1]), "--kernel", f"{IR}:copy_rows", *launch)
    assert json.loads(result.text)["verdict"] == verdict


@pytest.mark.parametrize(
    ("pitch", "complaint"),
    [
        ("y.stride(0)", "names no tensor of --args"),
        ("x.stride(2)", "names no axis of a tensor of rank 2"),
        ("x.stride(first)", "must name an axis by its number"),
        ("scalar(many)", "must be an integer"),
    ],
)
def test_an_origin_that_does_not_exist_is_an_error(run, layouts, pitch, complaint):
    launch = ["--grid", "2048", "--block", "8", "--args", f"x,out,{pitch},8"]
    result = run(layouts(x=[24, 1]), "--kernel", f"{IR}:copy_rows", *launch)
    assert result.status == 2
    assert complaint in " ".join((result.text + result.errors).split())


@pytest.mark.parametrize(
    ("strides", "verdict"), [("16:x.stride(0),20:x.stride(1)", "safe"), ("16:8,20:1", "suspect")]
)
def test_a_struct_is_given_by_offsets(run, layouts, strides, verdict):
    arguments = f"{{0:x,{strides}}},{{0:out,12:8,16:8}}"
    launch = ["--grid", "2048", "--block", "32", "--args", arguments, "--json"]
    result = run(layouts(x=[1, 2048]), "--kernel", f"{IR}:takes_accessors", *launch)
    assert json.loads(result.text)["verdict"] == verdict


@pytest.mark.parametrize(
    ("first", "complaint"),
    [
        ("y", "stands for a struct"),
        ("{0:y,24:1}", "byte 24 of a struct of 24 bytes"),
        ("{0:y,0:y}", "byte 0 twice"),
        ("{y}", "by its offset in bytes"),
        ("{0:y,16:0.5}", "must be an integer"),
    ],
)
def test_a_struct_that_does_not_fit_is_an_error(run, layouts, first, complaint):
    result = run(layouts(), "--kernel", f"{IR}:takes_accessors", *FLAT, "--args", f"{first},?")
    assert result.status == 2
    assert complaint in " ".join(result.errors.split())
