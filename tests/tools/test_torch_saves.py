"""Files that PyTorch writes here and now, held to what it says of its own tensors."""

import io
import pickle
import random
import warnings

import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS = """bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64
float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"""


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def statistics(tensor):
    values = (tensor.double() if tensor.is_floating_point() else tensor).reshape(-1).tolist()
    finite = [value for value in values if value - value == 0]
    nan = sum(value != value for value in values)
    return (
        nan,
        len(values) - len(finite) - nan,
        min(finite, default=None),
        max(finite, default=None),
    )


def reported(tensor):
    return tensor["nan"], tensor["inf"], tensor["min"], tensor["max"]


@pytest.mark.parametrize("name", NUMBERS.split())
def test_any_view_of_any_bits(audit, name):
    dtype, generator = getattr(torch, name), random.Random(name)
    torch.manual_seed(1)
    base = torch.randint(2 if name == "bool" else 256, [40_000 * dtype.itemsize]).byte().view(dtype)
    views = [base, base[1:], base[::3], base[5:6].expand(70, 3)]
    for _ in range(40):
        shape = [generator.choice([1, 2, 7, 33]) for _ in range(generator.randint(0, 3))]
        strides = [generator.choice([0, 1, 1, 2, 7, 33, 231]) for _ in shape]
        views.append(base.as_strided(shape, strides, generator.randrange(100)))
    for ours, view in zip(audit(saved(views)).tensors, views, strict=True):
        assert (ours["dtype"], ours["strides"]) == (name, list(view.stride()))
        assert reported(ours) == statistics(view), view.stride()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("is_zip", [True, False])
def test_each_form_and_protocol_keeps_views_and_sharing(audit, is_zip, protocol):
    base = torch.arange(12.0).reshape(3, 4)
    value = {"t": base.t(), "rest": [base[1], torch.nn.Linear(2, 1, bias=False).half()]}
    result = audit(saved(value, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip))
    assert result.files[0]["format"] == ("torch-zip" if is_zip else "torch-legacy")
    assert [(t["name"], t["strides"], t["offset"], t["storage"]) for t in result.tensors] == [
        ("t", [1, 4], 0, 0),
        ("rest.0", [1], 4, 0),
        ("rest.1._parameters.weight", [2, 1], 0, 1),
    ]
    assert reported(result.tensors[1]) == (0, 0, 4, 7)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_tensors_in_a_plain_pickle(audit, protocol):
    result = audit(pickle.dumps({"g": torch.tensor([[1.0], [torch.nan]]).expand(2, 8)}, protocol))
    assert result.files[0]["format"] == "pickle"
    assert (result.tensors[0]["strides"], reported(result.tensors[0])) == ([1, 0], (8, 0, 1, 1))


@pytest.mark.parametrize("form", ["zip", "legacy", "pickle"])
def test_several_saves_to_one_open_file(audit, form):
    values = [torch.ones(2), {"x": torch.full((30_000,), torch.nan)}, "text", torch.zeros(3)]
    options = {"_use_new_zipfile_serialization": form == "zip"}
    saves = [pickle.dumps(v) if form == "pickle" else saved(v, **options) for v in values]
    found = [(t["name"], t["storage"], t["nan"]) for t in audit(b"".join(saves)).tensors]
    assert found == [("0", 0, 0), ("1.x", 1, 30_000), ("3", 2, 0)]


def test_a_distributed_checkpoint(run, tmp_path):
    checkpoint = pytest.importorskip("torch.distributed.checkpoint")
    state = {"a": torch.ones(4), "b": torch.full((3,), torch.nan), "c": torch.zeros(2), "step": 5}
    checkpoint.save(state, checkpoint_id=tmp_path, no_dist=True)
    result = run(tmp_path, "--json")
    assert result.status == 0
    assert sorted((t["shape"], t["nan"]) for t in result.tensors) == [([2], 0), ([3], 3), ([4], 0)]


def test_attributes_of_tensors_and_keys_that_are_objects(audit):
    weight, plain = torch.nn.Parameter(torch.ones(3)), torch.ones(1)
    weight.main_grad, plain.extra = torch.tensor([torch.nan]).expand(3), torch.zeros(1)
    tensors = audit(saved({"w": weight, "p": plain, "state": {weight: plain.extra}})).tensors
    names = ["w", "w.main_grad", "p", "p.extra", "state.<object 0>"]
    assert ([t["name"] for t in tensors], tensors[1]["nan"]) == (names, 3)


@pytest.mark.parametrize("dtype", ["qint8", "quint8", "qint32"])
def test_quantized_values_are_those_that_pytorch_dequantizes(audit, dtype):
    torch.manual_seed(2)
    dtype, tensors = getattr(torch, dtype), []
    for axis in (0, 1) * 10:
        values, scales = torch.randn(5, 5), torch.rand(5, dtype=torch.float64) / 10 + 0.01
        tensors.append(torch.quantize_per_tensor(values, scales[0].item(), 9, dtype)[1:])
        tensors.append(torch.quantize_per_channel(values, scales, torch.arange(5), axis, dtype))
    for ours, tensor in zip(audit(saved(tensors)).tensors, tensors, strict=True):
        assert (ours["kind"], reported(ours)) == ("quantized", statistics(tensor.dequantize()))
        assert (ours["int_min"], ours["int_max"]) == statistics(tensor.int_repr())[2:]


def test_a_packed_quantized_tensor_is_listed_without_a_false_error(audit):
    result = audit(saved(torch.quantize_per_tensor(torch.ones(4, 6), 0.5, 0, torch.quint4x2)))
    assert (result.status, result.tensors[0]["dtype"]) == (0, "quint4x2")
    assert (result.tensors[0]["shape"], result.tensors[0]["nan"]) == ([4, 6], None)


def test_sparse_nested_and_meta_tensors_are_listed_for_what_they_are(audit):
    dense = torch.tensor([[0, torch.nan], [3, 0]])
    with warnings.catch_warnings(action="ignore"):
        value = {
            "coo": dense.to_sparse(),
            "bsc": dense.to_sparse_bsc((1, 1)),
            "nested": torch.nested.nested_tensor([dense[0], dense[1, :1]]),
            "meta": torch.empty(10**6, 10**6, device="meta").t(),
        }
    tensors = audit(saved(value)).tensors
    assert [t["kind"] for t in tensors] == ["sparse", "sparse", "nested", "meta"]
    assert [t["layout"] for t in tensors[:2]] == ["sparse_coo", "sparse_bsc"]
    for tensor, part in zip(tensors, [1, 2, 0], strict=False):
        assert (tensor["parts"][part]["nan"], tensor["parts"][part]["max"]) == (1, 3)
        assert [finding["rule"] for finding in tensor["findings"]] == ["values"]
    assert tensors[3]["cause"] == "transposed"


def test_a_jagged_tensor_shows_its_values(audit):
    rows = [torch.ones(2, 3), torch.full((1, 3), torch.inf)]
    result = audit(saved({"j": torch.nested.nested_tensor(rows, layout=torch.jagged)}))
    jagged = result.tensors[0]
    assert (result.status, jagged["name"], jagged["kind"]) == (0, "j", "nested")
    assert (jagged["parts"][0]["shape"], jagged["parts"][0]["inf"]) == ([3, 3], 3)
