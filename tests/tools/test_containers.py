"""Archives, folders and pipes around dumps."""

import gzip
import json
import os
import pickle
import zipfile

import numpy as np
import pytest
from samples import FIXTURES, GRADIENT, archive, layout, npy

SAMPLES = {
    name: (FIXTURES / name).read_bytes()
    for name in [
        "expanded.pt",
        "legacy.pt",
        "torchscript.pt",
        "fortran.npy",
        "deflated.npz",
        "dtypes.safetensors",
    ]
} | {"layout.json": layout(GRADIENT)}

WRAPPINGS = {
    "gzip": gzip.compress,
    "gzip in two members": lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:]),
    "zip": lambda data: archive({"x": data}),
    "deflated zip": lambda data: archive({"bug/x": data, "bug/": b""}, zipfile.ZIP_DEFLATED),
    "all": lambda data: gzip.compress(archive({"x.gz": gzip.compress(data), "notes.txt": b"hi"})),
}
CLUTTER = {
    "README.md": b"# How to reproduce",
    "config.json": b'{"hidden_size": 8}',
    "page.html": b"<html>",
    "__init__.py": b"",
    "__MACOSX/._x.pt": b"\0\5\x16\7" + bytes(80),
    "log.pkl": b"\x80\x04K\x01." * 3,
    "log.txt.gz": gzip.compress(str(list(range(999))).encode())[:-99],
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_wrapped_or_piped_dump_reads_as_the_bare_one(run, audit, name, wrapping):
    bare, wrapped = audit(SAMPLES[name]), WRAPPINGS[wrapping](SAMPLES[name])
    assert bare.tensors
    for result in (audit(wrapped), run("-", "--json", stdin=wrapped)):
        assert (result.status, result.tensors) == (bare.status, bare.tensors)


def test_a_long_stream_goes_through_a_file(run):
    values = np.zeros(20_000_000, "f4")
    values[[0, 12_345_678, -1]] = -1, np.nan, 7
    for stream in (npy(values), gzip.compress(npy(values), 1)):
        (tensor,) = run("-", "--json", stdin=stream).tensors
        assert (tensor["nan"], tensor["min"], tensor["max"]) == (1, -1, 7)


def test_a_gzip_that_starts_with_zeros_is_not_taken_for_a_bomb(audit):
    values = np.concatenate([np.zeros(200 << 20, "u1"), np.frombuffer(os.urandom(12 << 20), "u1")])
    assert audit(gzip.compress(npy(values), 1)).tensors[0]["max"] == 255


@pytest.fixture(params=["folder", "archive"])
def holding(request, tmp_path):
    """Makes a folder, or else an archive, of some members."""

    def holding(members):
        path = tmp_path / "report"
        if request.param == "archive":
            path.write_bytes(archive(members, zipfile.ZIP_DEFLATED))
            return path
        for name, contents in members.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(contents)
        return path

    return holding


def test_other_members_are_noted_and_leave_the_status_alone(run, holding):
    path = holding(CLUTTER | {"deep/er/x.npy": npy(np.ones(2))})
    result = run(path, "--json")
    assert (result.status, result.errors, len(result.files)) == (0, "", 1)
    assert len(result.skipped) == len(CLUTTER)
    assert f"Skipped {path}/README.md: it is not a tensor dump" in run(path).text


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (SAMPLES["expanded.pt"][:-40], "truncated"),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (pickle.dumps([np.ones(2)])[:-1] + b"\xff.", "opcode 255"),
    ],
    ids=["cut", "empty", "pointer", "damaged"],
)
def test_a_member_that_should_be_a_dump_fails_alone(run, holding, contents, cause):
    path = holding({"a.pt": contents, "b.npy": npy(np.ones(2))})
    result = run(path, "--json")
    assert result.status == 2
    assert f"{path}/a.pt: " in result.errors
    assert cause in result.files[0]["error"]
    assert result.files[1]["tensors"][0]["max"] == 1


def test_a_path_leads_to_one_member(run, holding):
    path = holding({"run/x.npy": npy(np.full(2, 3.0)), "run/y.npy": npy(np.ones(2)), "z.pt": b""})
    result = run(path / "run/x.npy", "--json")
    assert (result.status, len(result.files), result.tensors[0]["max"]) == (0, 1, 3)
    assert run(path / "run/w.npy").status == 2
    dot = json.loads(run("dot", path / "run/x.npy", path / "run/y.npy", "--json").text)
    assert dot["methods"]["exact"]["value"] == 6


def test_bare_members_make_one_launch_by_their_names(run, holding, tmp_path):
    contract = tmp_path / "k.json"
    arguments = [{"name": name, "role": "in", "shape": ["n"]} for name in "xy"]
    contract.write_text(json.dumps({"version": 1, "kernel": "k", "args": arguments}))
    path = holding({"y.npy": npy(np.ones(3)), "x.npy": npy(np.ones(2)), "notes.txt": b"hi"})
    result = run(path, "--contract", contract)
    assert result.status == 1
    assert "shape:" in result.text.split("y.npy")[1].split("x.npy")[0]


def test_an_archive_that_the_browser_unzipped(run, audit, holding):
    with zipfile.ZipFile(FIXTURES / "expanded.pt") as saved:
        members = {name: saved.read(name) for name in saved.namelist()}
    result = run(holding(members | CLUTTER), "--json")
    assert (result.status, result.tensors) == (1, audit(SAMPLES["expanded.pt"]).tensors)


def test_a_folder_search_neither_loops_nor_blocks(run, tmp_path):
    (tmp_path / "x.npy").write_bytes(npy(np.ones(2)))
    (tmp_path / "link.npy").symlink_to("x.npy")
    (tmp_path / "again").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    result = run(tmp_path, "--json")
    assert (result.status, len(result.files), len(result.skipped)) == (0, 2, 2)


def test_dot_reads_standard_input_once(run):
    result = run("dot", "-", "-", "--json", stdin=npy(np.array([3.0, 4.0])))
    assert json.loads(result.text)["methods"]["exact"]["value"] == 25
