import os
import subprocess

import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")

MEMORY = (torch.arange(3 << 20) % 251).byte()
PLAIN_INTEGERS = {"qint8": "int8", "qint32": "int32", "quint8": "uint8"}
PLAIN_INTEGERS |= {"quint4x2": "uint8", "quint2x4": "uint8"}
CARRIERS = PLAIN_INTEGERS | {"bits32": "int32", "bits64": "int64", "bits128": "complex128"}


@pytest.fixture(scope="module", params=["host", "gpu"])
def loaded(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("dump") / "views.pt"
    status = subprocess.run(
        [os.environ["WRITE_VIEWS"], path, request.param], check=False
    ).returncode
    if status == 77:
        pytest.skip("no GPU")
    assert status == 0
    return torch.load(path, weights_only=True)


def bytes_of(tensor):
    size, memory = tensor.element_size(), MEMORY.new_empty(0).set_(tensor.untyped_storage())
    steps = [step * size for step in tensor.stride()]
    return memory.as_strided([*tensor.shape, size], [*steps, 1], tensor.storage_offset() * size)


def test_every_dtype_keeps_its_strides_its_bits_and_its_sharing(loaded):
    names = list(loaded)[: list(loaded).index("transposed")]
    assert {"bool", "bfloat16", "float8_e5m2", "complex128"} < set(names)
    for name in names:
        tensor, dtype = loaded[name], getattr(torch, CARRIERS.get(name, name))
        assert (tensor.dtype, tensor.stride()) == (dtype, (1, 7))
        assert torch.equal(
            bytes_of(tensor), bytes_of(MEMORY.view(dtype).as_strided((3, 5), (1, 7), 2))
        )
    assert len({loaded[name].untyped_storage().data_ptr() for name in names}) == 1


def test_views_have_equal_values(loaded):
    ints = MEMORY.view(torch.int32).reshape(1024, 768)
    expected = {
        "transposed": ints.t(),
        "broadcast": ints.as_strided((2048, 8), (1, 0), 3),
        "reversed": ints[:, 4:9].flip(0),
        "empty": ints[:0],
        "conj": MEMORY.view(torch.complex64)[:4].conj(),
        "neg": -MEMORY.view(torch.float32)[:4],
        "misaligned": MEMORY[1:17].clone().view(torch.int32),
    }
    for name, tensor in expected.items():
        assert torch.equal(loaded[name], tensor), name
    assert (loaded["transposed"].stride(), loaded["broadcast"].stride()) == ((1, 768), (1, 0))
    assert loaded["broadcast"].data_ptr() == loaded["transposed"].data_ptr() + 12


def test_views_without_memory_are_meta_tensors(loaded):
    assert [(loaded[name].is_meta, loaded[name].shape) for name in ("outside", "null")] == [
        (True, (2,)),
        (True, (3,)),
    ]
