"""What the report says beside findings, and how it looks."""

import os
import pty
import random
import re
import subprocess
import zipfile

import numpy as np
import pytest
from samples import FIXTURES, GRADIENT, layout, positions, random_layout, tensor_opcodes, torch_zip

DENSE = {**GRADIENT, "strides": [8, 1]}


def test_used_bytes_equal_a_walk_of_every_element(audit):
    generator = random.Random(2)
    tensors = [random_layout(generator, str(number)) for number in range(2000)]
    windows = {**GRADIENT, "dtype": "int16", "shape": [9, 4], "strides": [4, 2]}
    counts = [tensor["used_bytes"] for tensor in audit(layout(*tensors, windows)).tensors]
    for tensor, used in zip([*tensors, windows], counts, strict=True):
        assert used in (2 * np.unique(positions(tensor)).size, None), tensor
    assert counts[-1] is not None
    assert counts.count(None) < len(counts) / 4


def test_sharing_and_use(run):
    third = {**GRADIENT, "shape": [4, 8], "strides": [24, 1], "storage": 0, "storage_bytes": 384}
    contents = layout(*({**third, "name": name, "offset": 8 * i} for i, name in enumerate("qkv")))
    text = run("-", stdin=contents).text
    assert text.count("33% of 384 bytes") == 3
    assert text.count("Storage 0 is shared by q, k and v.") == 1
    assert run("-", "--name", "k", "--json", stdin=contents).tensors[0]["shares_with"] == ["q", "v"]


@pytest.mark.parametrize(
    ("name", "is_lost"),
    [
        ("fortran.npy", True),
        ("dtypes.npz", True),
        ("dtypes.safetensors", True),
        ("protocol5.pt", True),
        ("dtypes.pt", False),
        ("legacy.pt", False),
    ],
)
def test_it_says_when_the_strides_cannot_have_been_kept(run, name, is_lost):
    assert ("proves nothing" in " ".join(run(FIXTURES / name).text.split())) == is_lost
    assert ("notes" in run(FIXTURES / name, "--json").files[0]) == is_lost


def test_no_values_leaves_the_data_unread(run):
    contents = bytearray(torch_zip(tensor_opcodes((4,), (0,)), range(1000), zipfile.ZIP_DEFLATED))
    contents[contents.index(b"a/data/0") + 500] ^= 0x10
    assert run("-", stdin=contents).status == 2
    result = run("-", "--no-values", "--json", stdin=contents)
    assert (result.error_findings, result.tensors[0]["nan"]) == ([("", "layout")], None)


@pytest.mark.parametrize(
    ("patterns", "chosen", "status"),
    [
        (["*.bias"], ["a.bias", "b.bias"], 0),
        (["b.bias", "a.*"], ["a.weight", "a.bias", "b.bias"], 1),
        (["[0]"], ["[0]"], 0),
        (["[ab].bias"], ["a.bias", "b.bias"], 0),
    ],
)
def test_the_name_filter(run, patterns, chosen, status):
    others = ({**DENSE, "name": name} for name in ["a.bias", "b.bias", "[0]", "0"])
    options = [word for pattern in patterns for word in ("--name", pattern)]
    result = run(*options, "-", "--json", stdin=layout({**GRADIENT, "name": "a.weight"}, *others))
    assert ([tensor["name"] for tensor in result.tensors], result.status) == (chosen, status)


@pytest.mark.parametrize("option", ["--name", "--explain"])
def test_a_name_that_matches_nothing_is_no_clean_report(run, option):
    result = run(FIXTURES / "scores_grad.pth", option, "score_grad")
    assert result.status == 2
    assert 'did you mean "scores_grad"' in result.errors


@pytest.fixture
def checkpoint(tmp_path):
    tensors = [{**DENSE, "name": f"layer.{i}", "storage_bytes": 65536} for i in range(3000)]
    tensors[2500]["strides"] = [1, 2048]
    (tmp_path / "big").write_bytes(layout(*tensors))
    return tmp_path / "big"


def test_a_long_report_starts_with_a_summary_and_the_findings(run, checkpoint):
    lines = run(checkpoint).text.splitlines()
    assert [" ".join(line.split()) for line in lines[2:6]] == [
        "size 187.5 MiB in 3000 storages",
        "dtypes 3000 float32",
        "layouts 2999 contiguous, 1 transposed",
        "errors in 1 tensor: layer.2500",
    ]
    assert lines[8].startswith("  layer.2500  float32")
    assert lines[-1].startswith("  layer.2999")


def on_a_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    command = [os.environ["STRIDE_AUDIT"], *arguments]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        try:
            while block := os.read(ours, 65536):
                shown += block
        except OSError:  # How Linux ends it.
            os.close(ours)
    return shown.decode().replace("\r\n", "\n")


def test_a_terminal_is_spared_thousands_of_clean_rows(checkpoint):
    text = on_a_terminal(checkpoint)
    assert text.count("\n") < 30
    assert "Not listed: 2999 tensors" in text


def test_colour_is_only_for_a_terminal_and_moves_nothing(run):
    arguments = FIXTURES / "scores_grad.pth", "--explain", "scores_grad"
    piped, coloured = run(*arguments).text, on_a_terminal(*arguments)
    assert "\x1b" not in piped
    assert "\x1b[31m1 error" in coloured
    assert re.sub(r"\x1b\[\d+m| +(?=\x1b\[0m\n)", "", coloured) == piped
    assert (
        on_a_terminal(*arguments, NO_COLOR="1") == on_a_terminal(*arguments, TERM="dumb") == piped
    )
    assert "\x1b" not in on_a_terminal(*arguments, "--json")
