"""What --fix writes, as the real libraries load it."""

import argparse
import collections
import enum
import json
import os
import pathlib
import resource
import subprocess
import sys

import numpy as np
import pytest
from samples import FIXTURES, GRADIENT, archive, layout, npy, tensor_opcodes, torch_zip

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
pytestmark = pytest.mark.filterwarnings("ignore")

LOADERS = {
    ".pt": lambda path: torch.load(path, weights_only=True, mmap=True),
    ".safetensors": safetensors.load_file,
    ".npz": lambda path: {name: torch.from_numpy(array) for name, array in np.load(path).items()},
}


def flatten(value, name=""):
    if isinstance(value, torch.Tensor):
        return {name: value}
    if isinstance(value, np.ndarray):
        return {name: torch.from_numpy(value.astype(value.dtype.newbyteorder("=")))}
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    children = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    named = ((f"{name}.{key}".removeprefix("."), child) for key, child in children.items())
    return {key: found for path, child in named for key, found in flatten(child, path).items()}


def bits(tensor):
    if tensor.is_meta:
        return None
    if tensor.is_nested:
        return [bits(row) for row in tensor.unbind()]
    plain = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    flat = plain.detach().resolve_conj().resolve_neg().reshape(-1)
    size = flat.element_size()
    stored = torch.empty(0, dtype=torch.uint8).set_(flat.untyped_storage())
    steps = (flat.stride(0) * size, 1)
    return tensor.shape, stored.as_strided(
        (len(flat), size), steps, flat.storage_offset() * size
    ).tolist()


@pytest.fixture
def fix(run, tmp_path):
    """Saves a value unless it is a path, and gives the copy's path and what was lost."""

    def fix(source, ending, *options):
        if not isinstance(source, os.PathLike):
            torch.save(source, tmp_path / "in.pt")
            source = tmp_path / "in.pt"
        out = tmp_path / f"out{ending}"
        result = run(source, "--fix", out, "--json", *options)
        assert result.errors == ""
        again = run(out, "--json")
        assert [error for error in again.error_findings if error[1] != "values"] == []
        return out, " ".join(result.files[0]["fix"]["losses"])

    return fix


SAVED_BY_TORCH = {path.name for path in FIXTURES.glob("*.pt*")} - {"torchscript.pt"}


@pytest.mark.parametrize("name", sorted(SAVED_BY_TORCH))
def test_each_fixture_comes_back_equal_and_contiguous(fix, monkeypatch, name):
    stand_ins = lambda name: type(name, (), {})  # noqa: E731
    monkeypatch.setattr(sys.modules["__main__"], "__getattr__", stand_ins, raising=False)
    before = flatten(torch.load(FIXTURES / name, weights_only=False))
    out, losses = fix(FIXTURES / name, ".pt")
    after = flatten(torch.load(out, weights_only=True))
    assert after.keys() == before.keys(), losses
    for key, tensor in before.items():
        assert (after[key].dtype, after[key].layout) == (tensor.dtype, tensor.layout)
        assert (after[key].requires_grad, bits(after[key])) == (tensor.requires_grad, bits(tensor))
        assert tensor.layout != torch.strided or after[key].is_contiguous()


@pytest.mark.parametrize("ending", LOADERS)
def test_views_in_each_format(fix, ending):
    base = torch.randn(700, 600)
    waves = torch.randn(5, 3, dtype=torch.complex64)
    views = {
        "transposed": base.t(),
        "broadcast": base[:, :1].expand(700, 8),
        "windows": base[3].unfold(0, 5, 2),
        "scalar": base[4, 5],
        "empty": base[:0].t(),
        "conj": waves.t().conj(),
        "neg": waves.clone().conj().imag,
        "mask": (base > 0)[::3, 1::7],
        "ids": torch.arange(30).reshape(2, 3, 5).permute(2, 0, 1),
        "名": base.half()[5:9, 2:4],
    }
    out, losses = fix(views, ending)
    loaded = LOADERS[ending](out)
    assert loaded.keys() == views.keys()
    for name, view in views.items():
        assert (loaded[name].dtype, loaded[name].is_contiguous()) == (view.dtype, True)
        assert torch.equal(loaded[name], view), name
    assert "No longer shares its storage" in losses


def test_a_checkpoint_keeps_its_structure_and_its_tied_weights(fix):
    model = torch.nn.Sequential(
        torch.nn.Linear(3, 3), torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)
    )
    model[0].weight = model[1].weight = torch.nn.Parameter(torch.randn(3, 3).t())
    plain = {"epoch": 7, "lr": 0.1, 3: (None, True, "é", b"\xff"), "seed": 2**70, "tags": {"a"}}
    plain |= {"dtype": torch.bfloat16, "size": torch.Size([2])}
    out, losses = fix({"model": model.state_dict(), **plain}, ".pt")
    loaded = torch.load(out, weights_only=True)
    state = loaded.pop("model")
    assert (loaded, losses, type(state)) == (plain, "", collections.OrderedDict)
    assert state._metadata == model.state_dict()._metadata
    assert state["0.weight"].data_ptr() == state["1.weight"].data_ptr()
    assert torch.equal(state["0.weight"], model[0].weight)


def test_objects_become_plain_and_it_says_so(fix):
    value = {"args": argparse.Namespace(w=torch.ones(2), n=np.float32(2)), "hook": print}
    out, losses = fix(value, ".pt")
    loaded = torch.load(out, weights_only=True)
    assert (loaded["args"]["w"].tolist(), loaded["args"]["n"], loaded["hook"]) == ([1, 1], 2, None)
    assert "argparse.Namespace" in losses
    assert "print" in losses


class Colour(enum.Enum):
    RED = "red"


def test_simple_objects_become_their_values(fix):
    value = [Colour.RED, pathlib.Path("/a/b"), frozenset([1]), np.str_("é🙂"), np.True_]
    loaded = torch.load(fix([*value, torch.eye(2).to_sparse()], ".pt")[0], weights_only=True)
    assert loaded[:4] == ["red", "/a/b", {1}, "é🙂"]
    assert loaded[4] is True
    assert loaded[5].is_coalesced()


def test_a_lost_mask_is_named(fix):
    assert "mask is left out" in fix({"m": np.ma.array([1, 2], mask=[0, 1])}, ".npz")[1]


def test_a_whole_module_gets_the_names_of_its_state_dict(fix):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    assert safetensors.load_file(fix(model, ".safetensors")[0]).keys() == model.state_dict().keys()


def test_a_save_without_tensors_is_no_second_dump(run, tmp_path):
    members = {"args.bin": torch_zip(b"}"), "x.npy": npy(np.arange(3))}
    assert run("-", "--fix", tmp_path / "out.npy", stdin=archive(members)).status == 0
    assert np.load(tmp_path / "out.npy").tolist() == [0, 1, 2]


def test_nested_tensors(fix):
    rows = [torch.ones(2, 3), torch.zeros(1, 3)]
    jagged = torch.nested.nested_tensor(rows, layout=torch.jagged)
    out, losses = fix({"n": torch.nested.nested_tensor(rows), "j": jagged}, ".pt")
    loaded = torch.load(out, weights_only=False)
    assert bits(loaded["n"]) == list(map(bits, rows))
    assert torch.equal(loaded["j"]["values"], torch.cat(rows))
    assert loaded["j"]["offsets"].tolist() == [0, 2, 3]
    assert "dict of its parts: j." in losses


def test_torchscript_becomes_a_dict(fix):
    out, losses = fix(FIXTURES / "torchscript.pt", ".pt")
    expected = json.loads((FIXTURES / "expected.json").read_bytes())["files"]["torchscript.pt"]
    found = [
        (key, list(t.shape), t.min().item(), t.max().item()) for key, t in torch.load(out).items()
    ]
    assert found == [(t["name"], t["shape"], t["min"], t["max"]) for t in expected["tensors"]]
    assert "code" in losses


def test_what_numpy_lacks_is_widened_or_named(fix):
    narrow = torch.randn(3, 2).bfloat16().t()
    out, losses = fix({"narrow": narrow, "sparse": torch.eye(2).to_sparse()}, ".npz")
    assert {name: array.tolist() for name, array in np.load(out).items()} == {
        "narrow": narrow.tolist()
    }
    assert "Widened to float32, as NumPy has no bfloat16: narrow." in losses
    assert "holds sparse tensors: sparse." in losses


@pytest.mark.parametrize(
    "dtype", ["<f4", ">i8", ">c16", "?", "U3", "M8[s]", [("é", ">i2"), ("b", "f8", 2)]]
)
def test_a_fortran_array(fix, tmp_path, dtype):
    array = np.asfortranarray(np.arange(24).reshape(2, 3, 4).astype(dtype))
    np.save(tmp_path / "in.npy", array)
    loaded = np.load(fix(tmp_path / "in.npy", ".npy")[0])
    assert loaded.flags.c_contiguous
    assert np.array_equal(loaded, array)


def test_safetensors_keep_their_metadata_and_every_dtype(fix):
    for name in ("dtypes.safetensors", "float4.safetensors", "metadata.safetensors"):
        out, losses = fix(FIXTURES / name, ".other")
        before, after = (safetensors.safe_open(path, "pt") for path in (FIXTURES / name, out))
        assert (after.metadata() or {}, after.keys()) == (before.metadata() or {}, before.keys())
        for key in before.keys():  # noqa: SIM118, since it is no dict.
            assert bits(after.get_tensor(key)) == bits(before.get_tensor(key))
        assert losses == ""


def test_one_tensor_is_chosen_by_name(fix):
    out, losses = fix(FIXTURES / "scores_grad.pth", ".npy", "--name", "scores_grad")
    assert np.array_equal(np.load(out), torch.load(FIXTURES / "scores_grad.pth")["scores_grad"])
    assert "not chosen: 1" in losses


@pytest.mark.parametrize("way", ["same", "spelled otherwise", "symlink", "hard link", "folder"])
def test_the_input_is_never_replaced(run, tmp_path, way):
    source, out, contents = tmp_path / "x.npy", tmp_path / "y.npy", npy(np.ones((2, 3), order="F"))
    source.write_bytes(contents)
    if way.endswith("link"):
        (out.symlink_to if way == "symlink" else out.hardlink_to)(source)
    else:
        out = f"{tmp_path}/./x.npy" if way == "spelled otherwise" else source
    result = run(tmp_path if way == "folder" else source, "--fix", out)
    assert (result.status, source.read_bytes()) == (2, contents)
    assert "it is the input" in result.errors


@pytest.mark.parametrize("out", ["missing/../x.npy", "x.npy/../x.npy", "x.npy/", "x.npy/."])
def test_nor_by_a_path_that_only_seems_to_lead_there(run, tmp_path, out):
    source, contents = tmp_path / "x.npy", npy(np.ones((2, 3), order="F"))
    source.write_bytes(contents)
    result = run(source, "--fix", f"{tmp_path}/{out}")
    assert (result.status, source.read_bytes(), os.listdir(tmp_path)) == (2, contents, ["x.npy"])


def test_nor_is_the_file_behind_standard_input(tmp_path):
    source = tmp_path / "x.npy"
    source.write_bytes(npy(np.ones(2)))
    with source.open() as file:
        command = [os.environ["STRIDE_AUDIT"], "-", "--fix", source]
        assert b"it is the input" in subprocess.run(command, stdin=file, capture_output=True).stderr


@pytest.mark.parametrize("ending", [".pt", ".safetensors"])
def test_a_write_that_fails_leaves_what_was_there(tmp_path, ending):
    out = tmp_path / f"out{ending}"
    out.write_bytes(b"earlier")
    done = subprocess.run(
        [os.environ["STRIDE_AUDIT"], FIXTURES / "scores_grad.pth", "--fix", out],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (70_000, 70_000)),
    )
    assert (done.returncode, out.read_bytes(), os.listdir(tmp_path)) == (2, b"earlier", [out.name])
    assert b"too large" in done.stderr


@pytest.mark.parametrize(
    ("contents", "out", "cause"),
    [
        (layout(GRADIENT), "x.pt", "no values"),
        (archive({"a": npy(np.ones(1)), "b": npy(np.ones(1))}), "x.pt", "several"),
        (archive({"a": npy(np.ones(1)), "b.pt": b""}), "x.pt", "not all of the input"),
        ((FIXTURES / "expanded.pt").read_bytes(), "x.npy", "holds one array"),
        (torch_zip(tensor_opcodes((10**15,), (0,))), "x.pt", "the disk has"),
        (torch_zip(tensor_opcodes((9,), (1,))), "x.pt", "beyond its storage"),
        (npy(np.ones(1)), "missing/x.npy", "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_written_is_named(run, tmp_path, contents, out, cause):
    result = run("-", "--fix", tmp_path / out, stdin=contents)
    assert (result.status, os.listdir(tmp_path)) == (2, [])
    assert cause in result.errors
