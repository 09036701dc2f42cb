import json

import pytest
from samples import archive, safetensors


def entry(begin, end, dtype="U8", shape=None):
    return {"dtype": dtype, "shape": shape or [end - begin], "data_offsets": [begin, end]}


def test_tensors_come_in_the_order_of_their_data(audit):
    header = {"a": entry(1, 5, "I16", [2]), "b": entry(0, 1), "__metadata__": {"by": "us"}}
    result = audit(safetensors(header, b"\7\xff\xff\2\1"))
    assert [(t["name"], t["min"], t["max"]) for t in result.tensors] == [
        ("b", 7, 7),
        ("a", -1, 258),
    ]
    assert result.files[0]["metadata"] == {"by": "us"}


def test_a_type_that_pytorch_lacks_is_kept_by_name(audit):
    (tensor,) = audit(safetensors({"x": entry(0, 3, "F6_E2M3", [4])}, bytes(3))).tensors
    assert (tensor["dtype"], tensor["descr"], tensor["shape"]) == (None, "F6_E2M3", [4])


@pytest.mark.parametrize("length", [0x280, 0x8B1F, 0x7B, 0x3C, 0xFEFF])
def test_a_length_that_looks_like_another_format(audit, length):
    header = json.dumps({"x": entry(0, 1)}).encode().ljust(length)
    assert audit(length.to_bytes(8, "little") + header + b"\5").tensors[0]["max"] == 5


@pytest.mark.parametrize(
    ("header", "size", "cause"),
    [
        ({"a": entry(0, 2), "b": entry(1, 3)}, 3, '"b" overlaps'),
        ({"a": entry(1, 2)}, 2, "gap"),
        ({"a": entry(0, 2)}, 5, "3 bytes after its last tensor"),
        ({"a": entry(0, 2, "F32", [1])}, 2, "takes 4"),
        ({"a": entry(2, 0)}, 2, "data_offsets"),
        ({"a": entry(0, 2, shape=[-2])}, 2, "negative"),
        ({"a": entry(0, 2, shape=[2**40, 2**40])}, 2, "2^61"),
        ({"a": 1}, 0, "must be an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header_is_named(rejection, header, size, cause):
    assert cause in rejection(safetensors(header, bytes(size)))


INDEX = "model.safetensors.index.json"
SHARDS = {
    "one.safetensors": safetensors({"a": entry(0, 1), "b": entry(1, 2)}, b"\1\2"),
    "two.safetensors": safetensors({"c": entry(0, 1)}, b"\3"),
    INDEX: json.dumps(
        {
            "metadata": {"total_size": 3},
            "weight_map": {"a": "one.safetensors", "b": "one.safetensors", "c": "two.safetensors"},
        }
    ).encode(),
}


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for name, contents in SHARDS.items():
        (folder / name).write_bytes(contents)
    return folder


def test_an_index_makes_one_dump_of_its_shards(run, audit, model):
    zipped = archive({f"model/{name}": contents for name, contents in SHARDS.items()})
    for result in (run(model / INDEX, "--json"), run(model, "--json"), audit(zipped)):
        (file,) = result.files
        assert (result.status, file["shards"]) == (0, ["one.safetensors", "two.safetensors"])
        found = [(t["name"], t["storage"], t["max"]) for t in file["tensors"]]
        assert found == [("a", 0, 1), ("b", 1, 2), ("c", 2, 3)]


@pytest.mark.parametrize("start", ["", INDEX])
def test_a_missing_shard_is_named_and_the_rest_is_read(run, model, start):
    (model / "one.safetensors").unlink()
    result = run(model / start, "--json")
    assert (result.status, [t["name"] for t in result.tensors]) == (2, ["c"])
    assert "one.safetensors" in result.errors


def test_a_shard_that_lacks_a_tensor_is_named(run, model):
    (model / "two.safetensors").write_bytes(safetensors({}))
    result = run(model)
    assert result.status == 2
    assert 'two.safetensors: it lacks "c"' in result.errors


@pytest.mark.parametrize("shard", ["../outside", "a/../../outside", None])
def test_an_index_cannot_lead_out_of_its_folder(run, model, shard):
    outside = model.parent / "outside"
    outside.write_bytes(SHARDS["two.safetensors"])
    (model / INDEX).write_text(json.dumps({"weight_map": {"c": shard or str(outside)}}))
    result = run(model / INDEX)
    assert (result.status, result.text) == (2, "")
    assert "not a file in the index's folder" in result.errors
