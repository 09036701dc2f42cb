"""--fail-on and --allow, and the damage that always fails a run."""

import bz2
import zipfile

import numpy as np
import pytest
import torch
from samples import archive, npy


@pytest.fixture
def saved(tmp_path):
    def saved(contents):
        torch.save(contents, tmp_path / "x.pt")
        return tmp_path / "x.pt"

    return saved


def test_nan_fails_only_if_asked(run, saved):
    path = saved({"w": torch.tensor([1, torch.nan]), "b": torch.ones(2)})
    assert run(path).status == 0
    assert run(path, "--fail-on", "values", "--json").error_findings == [("w", "values")]
    assert run(path, "--fail-on", "values").status == 1
    assert run(path, "--fail-on", "values", "--name", "b").status == 0
    assert run(path, "--fail-on", "values", "--no-values").status == 2
    assert "takes dtype, shape" in run(path, "--fail-on", "nan").errors


def test_channels_last_has_its_name_and_can_be_allowed(run, saved):
    image = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    path = saved(
        {"image": image, "swapped": torch.ones(2, 3, 4, 5).mT, "rows": torch.ones(4, 4)[:, :2]}
    )
    assert [each["cause"] for each in run(path, "--json").tensors] == [
        "channels-last",
        "transposed",
        "padded rows",
    ]
    allowed = ("--allow", "channels-last", "--allow", "padded-rows")
    assert run(path, *allowed, "--json").error_findings == [("swapped", "layout")]
    assert run(path, *allowed, "--allow", "transposed").status == 0
    assert "or channels-last" in run(path, "--allow", "nhwc").errors


def test_a_flat_buffer_and_its_views_fail_only_if_asked(run, saved):
    flat = torch.ones(12)
    path = saved({"flat": flat, "w": flat[:8].view(2, 4), "tied": flat})
    result = run(path, "--json")
    assert (result.status, result.tensors[1]["findings"][0]["rule"]) == (0, "aliasing")
    assert run(path, "--fail-on", "aliasing", "--json").error_findings == [("w", "aliasing")]


def with_a_flipped_bit(path):
    contents = bytearray(path.read_bytes())
    contents[contents.index(np.float32(3).tobytes() * 8) + 5] ^= 1
    path.write_bytes(contents)
    return path


@pytest.mark.parametrize("kind", ["pt", "npz", "zip"])
def test_a_flipped_bit_is_an_error_and_is_never_copied(run, saved, tmp_path, kind):
    path, values = tmp_path / f"x.{kind}", np.full(9000, 3, np.float32)
    if kind == "pt":
        saved({"w": torch.from_numpy(values)})
    else:
        path.write_bytes(
            archive(
                {"w.npy": npy(values)} | {"notes": b"hi"}
                if kind == "zip"
                else {"w.npy": npy(values)}
            )
        )
    assert run(path).status == 0
    with_a_flipped_bit(path)
    fixed = tmp_path / "fixed.pt"
    for arguments in [
        (path,),
        (path, "--no-values", "--fix", fixed),
        ("diff", path, path),
        ("dot", path, path),
    ]:
        result = run(*arguments)
        assert result.status == 2
        assert "checksum is wrong" in result.errors
    assert sorted(each.name for each in tmp_path.iterdir()) == [path.name]


def test_a_file_that_was_saved_without_checksums_is_read(run, saved):
    torch.serialization.set_crc32_options(False)
    try:
        path = saved({"w": torch.full([99], 3.0), "zeros": torch.zeros(99)})
    finally:
        torch.serialization.set_crc32_options(True)
    assert [each["max"] for each in run(path, "--json").tensors] == [3, 0]


def test_a_name_never_becomes_a_path(run, saved, tmp_path):
    path = saved({"../../up": torch.ones(1), "/root": torch.ones(2), "C:\\x": torch.ones(3)})
    assert "Renamed" in run(path, "--fix", tmp_path / "out.npz").text
    assert zipfile.ZipFile(tmp_path / "out.npz").namelist() == [
        ".._.._up.npy",
        "_root.npy",
        "C__x.npy",
    ]


def test_a_file_without_values_does_not_pass_a_check_of_values(run, tmp_path):
    with torch.serialization.skip_data():
        torch.save(torch.full([64], torch.nan), tmp_path / "x.pt")
    assert run(tmp_path / "x.pt").status == 0
    result = run(tmp_path / "x.pt", "--fail-on", "values")
    assert result.status == 2
    assert "holds no values" in result.errors


def test_damage_that_hides_a_dumps_format_still_fails_its_folder(run, saved, tmp_path):
    whole = saved(torch.ones(4)).read_bytes()
    for harmless in ("._x.pt", "tokens.bin", "notes.txt"):
        (tmp_path / harmless).write_bytes(b"Q" + whole[1:])
    assert run(tmp_path).status == 0
    (tmp_path / "y.pt").write_bytes(b"Q" + whole[1:])
    assert run(tmp_path).status == 2
    (tmp_path / "y.pt").unlink()

    # bzip2 gives out a whole block before it tests the block's checksum.
    random = np.random.default_rng(0)
    packed = bz2.compress(npy(random.normal(size=50_000)))
    for position in random.integers(0, len(packed) - 16, 15):
        damaged = bytearray(packed)
        damaged[position] ^= 4
        (tmp_path / "y.npy.bz2").write_bytes(damaged)
        assert run(tmp_path).status == 2
