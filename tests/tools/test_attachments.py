"""What people attach to a bug report: tars, distributed checkpoints, caches and unusual saves."""

import bz2
import gzip
import io
import lzma
import pickle
import subprocess
import tarfile

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from samples import FIXTURES, npy
from torch.distributed.checkpoint import metadata as described
from torch.distributed.checkpoint.filesystem import _StorageInfo

pytestmark = pytest.mark.filterwarnings("ignore")


def packed(folder, name, *options):
    """CMake writes each kind of archive."""
    flags = {"gz": "czf", "xz": "cJf", "bz2": "cjf"}.get(name.rpartition(".")[2], "cf")
    path = folder.parent / name
    subprocess.run(
        ["cmake", "-E", "tar", flags, path, *options, folder.name], cwd=folder.parent, check=True
    )
    return path


ARCHIVES = [
    ("r.tar",),
    ("r.tar.gz",),
    ("r.tar.xz",),
    ("r.tar.bz2",),
    ("r.tar.zst", "--zstd"),
    ("r.7z", "--format=7zip"),
]


@pytest.fixture
def report_folder(tmp_path):
    folder = tmp_path / "report"
    (folder / ("deep" * 40)).mkdir(parents=True)
    (folder / "é.pt").write_bytes((FIXTURES / "expanded.pt").read_bytes())
    (folder / ("deep" * 40) / "x.npy").write_bytes(
        npy(np.random.default_rng(0).normal(size=50_000))
    )
    (folder / "notes.txt").write_text("It fails.")
    return folder


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda each: each[0])
def test_an_archive_reads_as_its_folder_does_and_damage_is_an_error(
    run, report_folder, archive, monkeypatch
):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    path = packed(report_folder, *archive)
    expected = [each["tensors"] for each in run(report_folder, "--json").files]
    for result in (run(path, "--json"), run("-", "--json", stdin=path.read_bytes())):
        assert [
            each["tensors"] for each in sorted(result.files, key=lambda x: x["member"])
        ] == expected
    assert run(path / "report/é.pt", "--json").tensors == expected[1]
    whole = path.read_bytes()
    assert run("-", stdin=whole[: len(whole) // 2]).status == 2
    if archive[0] not in ("r.tar", "r.tar.zst"):  # These have no checksum of their contents.
        middle = len(whole) // 2
        assert (
            run("-", stdin=whole[:middle] + bytes([whole[middle] ^ 4]) + whole[middle + 1 :]).status
            == 2
        )


@pytest.mark.parametrize("compress", [lzma.compress, bz2.compress])
def test_one_compressed_file(audit, compress):
    contents = (FIXTURES / "expanded.pt").read_bytes()
    assert (
        audit(compress(contents[:99]) + compress(contents[99:])).tensors == audit(contents).tensors
    )


def test_a_stream_that_unpacks_too_far_says_how_to_go_on(rejection):
    header = npy(np.ones(1, "u1")).replace(b"(1,), }          ", b"(2000000000,), } ")
    assert "unpack it first" in rejection(
        gzip.compress(header) + gzip.compress(bytes(64 << 20)) * 30
    )


def hugging_face_cache(root):
    (root / "blobs").mkdir(parents=True)
    (root / "blobs/0a1b").write_bytes((FIXTURES / "dtypes.safetensors").read_bytes())
    for snapshot in ("1111", "2222"):
        (root / "snapshots" / snapshot).mkdir(parents=True)
        (root / "snapshots" / snapshot / "model.safetensors").symlink_to("../../blobs/0a1b")
    return root


def test_a_hugging_face_cache_is_reported_once_by_its_names(run, tmp_path):
    cache = hugging_face_cache(tmp_path / "models--a--b")
    (found,) = run(cache, "--json").files
    assert found["path"].endswith("snapshots/1111/model.safetensors")
    with tarfile.open(tmp_path / "cache.tar", "w") as tar:
        tar.add(cache, "cache")
    (in_tar,) = run(tmp_path / "cache.tar", "--json").files
    assert (in_tar["member"], in_tar["tensors"]) == (
        "cache/snapshots/1111/model.safetensors",
        found["tensors"],
    )


def test_a_distributed_checkpoint_has_its_names(run, tmp_path):
    state = {"model": {"w": torch.ones(4, 3), "b": torch.tensor([1, torch.nan])}, "step": 3}
    dcp.save(state, checkpoint_id=tmp_path / "ck", no_dist=True)
    for path in (tmp_path / "ck", packed(tmp_path / "ck", "ck.tar.gz")):
        result = run(path, "--json")
        assert (len(result.files), result.skipped) == (1, [])
        assert [(each["name"], each["nan"]) for each in result.tensors] == [
            ("model.w", 0),
            ("model.b", 1),
        ]
    next((tmp_path / "ck").glob("*.distcp")).unlink()
    assert (
        ".distcp: this shard is listed in the index, but is missing" in run(tmp_path / "ck").errors
    )


def save_in_chunks(folder, whole, boxes):
    """As the ranks of a job would, with a file each."""
    folder.mkdir()
    chunks, stored = [], {}
    for rank, box in enumerate(boxes):
        offsets, saved = torch.Size(each.start for each in box), io.BytesIO()
        torch.save(whole[box].clone(), saved)
        (folder / f"__{rank}_0.distcp").write_bytes(saved.getvalue())
        chunks.append(described.ChunkStorageMetadata(offsets, whole[box].shape))
        stored[described.MetadataIndex("w", offsets)] = _StorageInfo(
            f"__{rank}_0.distcp", 0, saved.tell()
        )
    properties = described.TensorProperties(whole.dtype)
    entry = described.TensorStorageMetadata(properties, whole.shape, chunks)
    (folder / ".metadata").write_bytes(
        pickle.dumps(described.Metadata({"w": entry}, storage_data=stored))
    )
    return folder


def test_a_sharded_tensor_is_assembled_as_pytorch_loads_it(run, tmp_path):
    whole = torch.randn(5, 6, 7).bfloat16()
    rest = slice(0, 7)
    boxes = [
        (slice(0, 2), slice(0, 6), rest),
        (slice(2, 5), slice(0, 4), rest),
        (slice(2, 5), slice(4, 6), slice(0, 3)),
        (slice(2, 5), slice(4, 6), slice(3, 7)),
    ]
    folder, loaded = save_in_chunks(tmp_path / "ck", whole, boxes), {"w": torch.zeros_like(whole)}
    dcp.load(loaded, checkpoint_id=folder, no_dist=True)
    assert torch.equal(loaded["w"], whole)
    torch.save(loaded, tmp_path / "whole.pt")
    assert run("diff", folder, tmp_path / "whole.pt").status == 0
    assert (
        "do not make up one tensor"
        in run(save_in_chunks(tmp_path / "gap", whole, boxes[1:])).errors
    )


def test_the_result_of_max_has_the_names_of_a_tuple(run, tmp_path):
    torch.save({"top": torch.rand(3, 4).max(dim=1)}, tmp_path / "x.pt")
    result = run(tmp_path / "x.pt", "--json", "--fix", tmp_path / "fixed.pt")
    assert [each["name"] for each in result.tensors] == ["top.0", "top.1"]
    assert [each.shape for each in torch.load(tmp_path / "fixed.pt")["top"]] == [(3,), (3,)]


def test_a_package_and_a_save_without_data_are_named(run, tmp_path):
    with torch.package.PackageExporter(tmp_path / "package.pt") as exporter:
        exporter.extern("torch.**")
        exporter.save_pickle("model", "model.pkl", torch.nn.Linear(2, 2))
    assert "it is a torch.package archive" in run(tmp_path / "package.pt").errors
    with torch.serialization.skip_data():
        torch.save({"w": torch.ones(50)}, tmp_path / "skipped.pt")
    result = run(tmp_path / "skipped.pt", "--json")
    assert (result.status, result.tensors[0]["max"]) == (0, None)
    assert "skip_data" in result.files[0]["notes"][0]


def test_every_spelling_of_a_dtype_that_numpy_loads(run, tmp_path):
    names = [each for each in np.sctypeDict if isinstance(each, str)] + ["c", "f04", "S3", "f4,i2"]
    names += [order + code for code in np.typecodes["All"] for order in ("", "<", ">", "=")]
    names += ["datetime64[ns]", "<M8[s]", "timedelta64[D]"]
    expected = {}
    for number, name in enumerate(names):
        dtype = np.dtype(name)
        if dtype.hasobject:
            continue
        header = f"{{'descr': '{name}', 'fortran_order': False, 'shape': (3,)}}".ljust(117) + "\n"
        values = np.arange(3).astype(dtype) if dtype.kind in "biuf" else np.zeros(3, dtype)
        path = tmp_path / f"{number}.npy"
        path.write_bytes(b"\x93NUMPY\1\0v\0" + header.encode() + values.tobytes())
        expected[str(path)] = dtype, values
    result = run(tmp_path, "--json")
    assert (result.errors, len(result.files)) == ("", len(expected))
    for file in result.files:
        (dtype, values), (tensor,) = expected[file["path"]], file["tensors"]
        assert tensor["storage_bytes"] == 3 * dtype.itemsize
        if dtype.kind in "biuf" and dtype.itemsize <= 8:
            assert (tensor["dtype"], tensor["max"]) == (dtype.name, values.max())
