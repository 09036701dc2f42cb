import collections
import pickle
import random
import struct
import zipfile

import numpy as np
import pytest
from samples import FIXTURES, archive, opcodes, tensor_opcodes, torch_zip

FOUR = tensor_opcodes((4,), (1,))


def test_nothing_from_the_file_is_run(audit, tmp_path):
    witness = tmp_path / "ran"
    make_folder = b"cos\nmkdir\n" + opcodes((str(witness),)) + b"R"
    result = audit(torch_zip(b"(" + make_folder + FOUR + b"l"))
    assert [tensor["name"] for tensor in result.tensors] == ["1"]
    assert not witness.exists()


Pair = collections.namedtuple("Pair", ["first", "second"])


class Slotted:
    __slots__ = ("weight",)

    def __init__(self, weight):
        self.weight = weight


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_are_found_inside_any_class(audit, protocol):
    permuted = np.arange(24.0).reshape(2, 3, 4).transpose(1, 0, 2)
    saved = {
        "pair": Pair(1, np.array([200, 255], "u1")),
        "slots": Slotted(np.array([-3, 9], ">i2")),
        "queue": collections.deque([np.zeros(0)]),
        (1, "a"): permuted,
        2.0: np.array(["text"]),
    }
    saved["itself"] = saved
    program = pickle.dumps(saved, protocol)
    tensors = audit(archive({"a/data.pkl": program})).tensors
    assert [(t["name"], t["min"], t["max"]) for t in tensors] == [
        ("pair.1", 200, 255),
        ("slots.weight", -3, 9),
        ("queue.0", None, None),
        ("(1, 'a')", 0, 23),
        ("2.0", None, None),
    ]
    assert tensors[3]["strides"] == [step // 8 for step in pickle.loads(program)[1, "a"].strides]


def test_objects_without_tensors_may_be_deep_and_tangled(audit):
    tangle = [[] for _ in range(15)]
    for node in tangle:
        node.extend(tangle)
    deep = b"N" + b"\x85" * 1000
    assert len(audit(torch_zip(b"(" + opcodes(tangle) + deep + FOUR + b"l")).tensors) == 1


@pytest.mark.parametrize(("leaf", "count"), [(FOUR, 2), (b"ca\n_rebuild_x\n)R", 0)], ids=["x", "y"])
def test_objects_with_endless_paths_are_listed_once(audit, leaf, count):
    result = audit(torch_zip(leaf + b"2\x86" * 60))
    assert (result.status, len(result.tensors)) == (0, count)
    assert "shortest path" in result.files[0]["notes"][0]


def test_objects_that_all_refer_to_one_another_get_their_shortest_names(audit):
    layers = [{"weight": np.full(2, number)} for number in range(300)]
    for layer in layers:
        layer["others"] = layers[:9]
    tensors = audit(pickle.dumps({"layers": layers})).tensors
    found = [(t["name"], t["storage"], t["max"]) for t in tensors]
    assert found == [(f"layers.{number}.weight", number, number) for number in range(300)]


def test_arrays_cannot_all_claim_one_long_string(rejection):
    function, arguments, state = np.zeros(1000).__reduce__()
    sharer = type("Sharer", (), {"__reduce__": lambda _: (function, arguments, state)})
    assert "more bytes than it has" in rejection(pickle.dumps([sharer(), sharer()]))


def test_masked_arrays_and_arrays_inside_object_arrays(audit):
    ragged = np.array([None, np.array([7.0])], object)
    program = pickle.dumps({"masked": np.ma.array([1, np.nan]), "ragged": ragged}, 2)
    tensors = audit(archive({"a/data.pkl": program})).tensors
    assert [(t["name"], t["max"]) for t in tensors] == [
        ("masked", 1),
        ("ragged", None),
        ("ragged.1", 7),
    ]


def test_the_constants_of_a_torchscript_module(audit):
    members = {
        "a/data.pkl": b"\x80\x02}.",
        "a/constants.pkl": b"\x80\x02" + FOUR + b"\x85.",
        "a/constants/0": struct.pack("<4f", 1, 2, 3, 4),
    }
    assert [(t["name"], t["max"]) for t in audit(archive(members)).tensors] == [("constants.0", 4)]


def test_a_view_seen_many_times_is_scanned_once(audit):
    windows = tensor_opcodes((4096, 4096), (1, 1), count=8191)
    tensors = audit(torch_zip(windows + b"2\x86" * 10, range(8191))).tensors
    assert [t["max"] for t in tensors] == [8190] * 1024


def test_an_archive_past_4_gib(run, tmp_path):
    path = tmp_path / "large.pt"
    with path.open("wb") as file:
        file.write(b"PK\3\4")
        file.seek(5 << 30)  # A hole, so that every member's offset needs 64 bits.
        with zipfile.ZipFile(file, "w") as zipped:
            zipped.writestr("a/data.pkl", b"\x80\x02" + FOUR + b".")
            zipped.writestr("a/data/0", struct.pack("<4f", 1, 2, 3, 4))
    result = run(path, "--json")
    path.unlink()
    assert result.tensors[0]["max"] == 4


def test_sizes_given_in_zip64_fields(audit, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    assert audit(torch_zip(FOUR)).tensors[0]["max"] == 4


@pytest.mark.parametrize(("strides", "offset"), [((2,), 0), ((1,), 2), ((-1,), 1), ((1,), -1)])
def test_a_view_outside_its_storage_is_reported_and_not_read(audit, strides, offset):
    result = audit(torch_zip(tensor_opcodes((3,), strides, offset)))
    assert ("", "out_of_bounds") in result.error_findings
    assert result.tensors[0]["max"] is None


def test_a_huge_broadcast_is_counted_without_being_walked(audit):
    program = tensor_opcodes((10**15, 2), (0, 1))
    (tensor,) = audit(torch_zip(program, [np.nan, 5, 0, 0])).tensors
    assert (tensor["nan"], tensor["min"]) == (10**15, 5)


def test_endlessly_overlapping_windows_get_no_statistics(audit):
    program = tensor_opcodes((2,) * 50, (1,) * 50, count=51)
    (tensor,) = audit(torch_zip(program, range(51))).tensors
    assert (tensor["contiguous"], tensor["nan"]) == (False, None)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (tensor_opcodes((5,), (1,), count=5), "needs 20 bytes, and has 16"),
        (tensor_opcodes((4,), (1, 1)), "one stride for each axis"),
        (tensor_opcodes((2**40, 2**40), (0, 0)), "2^61"),
        (tensor_opcodes((1,) * 65, (1,) * 65), "more than 64 axes"),
        (FOUR.replace(b"X\1\0\0\0" + b"0", b"X\1\0\0\0" + b"7"), "missing"),
        (FOUR.replace(b"_v2", b"_v9"), "_rebuild_tensor_v9"),
        (FOUR + b"\x85" * 100_000, "nested more than"),
        (b"}" + opcodes("k" * 900) + b"(" + FOUR + b"2" * 40_000 + b"ls", "names take"),
        (b"N" * 5_000_000, "objects"),
        (b"R", "damaged"),
        (b"X\xff\xff\xff\x7f", "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_pickle_is_named(rejection, program, cause):
    assert cause in rejection(torch_zip(program))


def test_a_damaged_deflated_member_is_named(rejection):
    contents = bytearray(torch_zip(FOUR, range(1000), zipfile.ZIP_DEFLATED))
    contents[contents.index(b"a/data/0") + 500] ^= 0x10
    assert "damaged" in rejection(contents)


def test_random_damage_never_crashes(run, tmp_path):
    generator = random.Random(1)
    samples = [path.read_bytes() for path in sorted(FIXTURES.glob("*.[pns]*"))]
    paths = [tmp_path / str(number) for number in range(2000)]
    for path in paths:
        contents = bytearray(generator.choice(samples))
        for _ in range(generator.randint(1, 4)):
            contents[generator.randrange(len(contents))] = generator.randrange(256)
        path.write_bytes(contents)
    result = run("--json", *paths)
    assert result.status == 2
    assert {file["path"] for file in result.files} == set(map(str, paths))
