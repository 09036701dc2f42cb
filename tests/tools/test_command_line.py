import re

import pytest
from samples import FIXTURES, GRADIENT, archive, layout


def test_the_gradient_has_one_layout_error(run):
    result = run(FIXTURES / "scores_grad.pth", "--json")
    assert result.status == 1
    assert result.error_findings == [("scores_grad", "layout")]
    assert result.tensors[0]["findings"][0]["cause"] == "broadcast"


def test_the_fixed_gradient_is_clean(run):
    result = run(FIXTURES / "scores_grad_fixed.pth")
    assert (result.status, result.errors) == (0, "")
    assert "1 tensor, 0 errors" in result.text


def test_the_table_lines_up_and_the_finding_follows(run):
    lines = run(FIXTURES / "scores_grad.pth").text.splitlines()
    assert lines[2].index("layout") == lines[3].index("broadcast") == lines[4].index("contiguous")
    assert lines[6] == "  scores_grad  float32 [2048, 8], strides (1, 0)"


def test_nan_is_a_note_and_no_error(run):
    result = run(FIXTURES / "dtypes.pt")
    assert result.status == 0
    assert "values (note): it has 1 NaN and 2 infinite values" in result.text


def test_one_bad_file_does_not_stop_the_others(run, tmp_path):
    result = run(tmp_path / "missing.pt", tmp_path, FIXTURES / "scores_grad.pth", "--json")
    assert result.status == 2
    assert "No such file" in result.files[0]["error"]
    assert "holds no dump" in result.files[1]["error"]
    assert len(result.files[2]["tensors"]) == 2


@pytest.mark.parametrize("arguments", [[], ["--jsno", "x.pt"]])
def test_wrong_usage(run, arguments):
    result = run(*arguments)
    assert (result.status, result.text) == (2, "")
    assert "--help" in result.errors


def test_help(run):
    result = run("--help")
    assert result.status == 0
    assert "Exit status" in result.text
    assert "stride-audit grads.pt --explain" in result.text


def test_version(run):
    assert re.fullmatch(r"stride-audit \d+\.\d+\.\d+\n", run("--version").text)


def test_a_pipe_is_read(run):
    assert run("/dev/stdin", stdin=layout(GRADIENT)).status == 1


@pytest.mark.parametrize("name", ["[a,b]", "a b,c.pt", "梯度.pt"])
def test_a_path_is_taken_as_it_is(run, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(layout(GRADIENT))
    assert run(name).status == 1


def test_names_cannot_steer_the_terminal(run, tmp_path):
    name = "\x1b[2J\x9b\n{}%s\u202e"
    path = tmp_path / "\x1b]0;title\x07"
    path.write_bytes(layout({**GRADIENT, "name": name}))
    for result in (run(path), run(path, "--json"), run(f"{path}.missing"), run(f"--{name}", path)):
        assert (result.text + result.errors).replace("\n", "").isprintable()
    assert run(path, "--json").tensors[0]["name"] == name


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html>", "HTML"),
        (b"\x89PNG\r\n\x1a\n" + bytes(50), "not a tensor dump"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        (b"\x80\x04K\x01.", "pickle"),
        (b"\x7b" + bytes(7) + b'{"a":', "safetensors"),
        (b'{"model": "x"}', "not a layout file"),
        (archive({}), "archive is empty"),
        (archive({"x.npy": b""}), "empty"),
        (archive({"word/document.xml": b""}), "holds no dump"),
        (b"GGUF\3\0\0\0" + bytes(50), "GGUF"),
        (b"\xfd7zXZ\0" + bytes(50), "truncated or damaged"),
        (b"Rar!\x1a" + bytes(50), "RAR"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named(rejection, contents, cause):
    assert cause in rejection(contents)
