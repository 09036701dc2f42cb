import pytest
from samples import GRADIENT, layout


def test_tensors_of_any_size_share_storages(run):
    huge = {"name": "huge", "dtype": "bfloat16", "shape": [10**9, 10**6], "strides": [10**6, 1]}
    contents = layout({**GRADIENT, "storage": 5}, huge, {**huge, "storage": 5, "offset": 3})
    result = run("-", "--json", "--fail-on", "aliasing", stdin=contents)
    assert result.error_findings == [("g", "layout"), ("huge", "aliasing")]
    assert [(t["storage"], t["offset"]) for t in result.tensors] == [(0, 0), (1, 0), (0, 3)]
    assert result.tensors[1]["nan"] is None


@pytest.mark.parametrize(
    ("keys", "inside"),
    [
        ({"strides": [1], "storage_bytes": 16}, True),
        ({"strides": [1], "storage_bytes": 15}, False),
        ({"strides": [1], "storage_bytes": 16, "offset": 1}, False),
        ({"strides": [-1], "offset": 3}, True),
        ({"strides": [-1], "offset": 2}, False),
    ],
)
def test_bounds(audit, keys, inside):
    result = audit(layout({"name": "x", "dtype": "float32", "shape": [4], **keys}))
    assert (("x", "out_of_bounds") not in result.error_findings) == inside


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"])
def test_however_it_was_saved(audit, encoding):
    clean = layout({**GRADIENT, "name": "梯度 🙂"})
    typed = ("\n" + clean.decode()).replace("\n", "\r\n").replace("2048", "2048.0")
    saved = typed.replace("float32", "torch.float32").encode(encoding)
    assert audit(saved).tensors == audit(clean).tensors != []


def test_brackets_in_a_name_are_no_nesting(audit):
    name = '\\"' + "[" * 300 + "\\"
    assert [t["name"] for t in audit(layout(*[{**GRADIENT, "name": name}] * 2)).tensors] == [
        name
    ] * 2


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (layout({**GRADIENT, "stride": [1]}), 'tensors[0] has the unknown key "stride"'),
        (layout(GRADIENT, {**GRADIENT, "dtype": "float"}), 'tensors[1].dtype is "float"'),
        (layout({**GRADIENT, "strides": None}), "tensors[0].strides is missing"),
        (layout({**GRADIENT, "strides": [1]}), "one stride for each axis"),
        (layout({**GRADIENT, "shape": [2.5, 8]}), "whole numbers"),
        (layout({**GRADIENT, "shape": [2**63, 8]}), "whole numbers"),
        (layout({**GRADIENT, "offset": 2**62}), "2^61"),
        (layout(*({**GRADIENT, "storage": 0, "storage_bytes": n} for n in (8, 9))), "earlier"),
        (layout(GRADIENT)[:-9], "not valid JSON"),
        (b"// from run 7\n" + layout(GRADIENT), "not valid JSON: parse error at line 1"),
        (b'{"version": 2, "tensors": []}', "version is 2"),
        (b'{"tensors": []}', "lacks"),
        (b'{"version": 1, "tensors": [], "tensors": []}', "twice"),
        (b"[" * 100_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(rejection, contents, cause):
    assert cause in rejection(contents)
