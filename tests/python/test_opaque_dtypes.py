"""A dtype that strideguard does not know is opaque bits of its size."""

from types import SimpleNamespace

import numpy as np
import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl
from relabelled import Relabelled
from strideguard._sources.numba.source import laid_flat

from kernels import DEVICE, refused

RECORDS = np.dtype([("key", "i4"), ("value", "f4")])
NUMPY_DTYPES = ["V1", "V2", "S4", "datetime64[ns]", "timedelta64[s]", RECORDS, "U4"]
TORCH_NAMES = ["uint4", "int3", "bits8", "bits16", "bcomplex32"]
each_numpy_dtype = pytest.mark.parametrize("dtype", [*map(np.dtype, NUMPY_DTYPES)], ids=str)
each_torch_dtype = pytest.mark.parametrize(
    "dtype", [getattr(torch, name) for name in TORCH_NAMES if hasattr(torch, name)], ids=str
)
INPUT = sg.Contract(x=sg.in_())


def random_bytes(itemsize):
    """For each element of a [3, 4]. Most are 0, so that they also make valid text."""
    values = np.zeros((3, 4, itemsize), "u1")
    values[..., ::4] = np.random.default_rng(0).integers(1, 128, values[..., ::4].shape)
    return values


def transposed_array(dtype):
    memory = random_bytes(dtype.itemsize)
    return memory, memory.reshape(3, -1).view(dtype).T


def transposed_tensor(dtype):
    memory = torch.from_numpy(random_bytes(dtype.itemsize)).to(DEVICE)
    return memory, memory.view(3, -1).view(dtype).t()


def subjects(x):
    return [each.subject for each in sg.check(INPUT, x)]


@each_numpy_dtype
def test_an_array_is_checked_and_copied(dtype):
    memory, x = transposed_array(dtype)
    assert subjects(x) == [f"bits{8 * dtype.itemsize} [4, 3], strides (1, 4)"]
    copy = sg.contiguous(x)
    assert (copy.dtype, copy.flags.c_contiguous) == (dtype, True)
    assert copy.tobytes() == memory.transpose(1, 0, 2).tobytes()


@each_torch_dtype
def test_a_tensor_is_checked_and_copied(dtype):
    memory, x = transposed_tensor(dtype)
    assert subjects(x) == [f"bits{8 * dtype.itemsize} [4, 3], strides (1, 4)"]
    copy = sg.contiguous(x)
    assert copy.dtype == dtype
    assert torch.equal(copy.view(torch.uint8).view(4, 3, -1), memory.transpose(0, 1))


@pytest.mark.parametrize(
    ("carrier", "dtype"), [("i1", (7, 8, 1)), ("i2", (200, 16, 1)), ("i4", (2, 16, 2))]
)
def test_a_dlpack_array_is_checked_and_copied(carrier, dtype):
    values = np.arange(12, dtype=carrier).reshape(3, 4).T
    x = Relabelled(values, dtype=dtype)
    assert subjects(x) == [f"bits{8 * values.itemsize} [4, 3], strides (1, 4)"]
    copy = sg.contiguous(x)
    assert copy.dtype == dtype
    assert (copy.array.tolist(), copy.array.flags.c_contiguous) == (values.tolist(), True)


@each_numpy_dtype
def test_a_function_gets_an_array_of_its_own_dtype(dtype):
    @sg.guard
    def clear_second(x):
        assert x.dtype == dtype
        x.view("u1").reshape(12, -1)[1] = 0

    memory, x = transposed_array(dtype)
    expected = memory.copy()
    expected[1, 0] = 0
    assert refused(lambda: clear_second(x)) == [("x", "layout")]
    with sg.policy("copy"):
        clear_second(x)
    np.testing.assert_array_equal(memory, expected)


@each_torch_dtype
@pytest.mark.parametrize("declared", [sg.tensor(), sg.out(overwrites=True)], ids=["inout", "out"])
def test_a_function_gets_a_tensor_of_its_own_dtype(dtype, declared):
    memory, x = transposed_tensor(dtype)
    new = memory.flatten().flip(0)

    @sg.guard(x=declared, policy="copy")
    def fill(x):
        assert x.dtype == dtype
        x.view(-1).view(torch.uint8).copy_(new)
        return x

    assert fill(x) is x
    assert torch.equal(memory.transpose(0, 1).flatten(), new)


def test_two_dtypes_over_the_same_memory_each_keep_their_own():
    _, x = transposed_tensor(torch.uint4)
    dtypes = sg.guard(lambda x, y: (x.dtype, y.dtype), policy="copy")
    assert dtypes(x, x.view(torch.int4)) == (torch.uint4, torch.int4)


def test_a_broadcast_of_opaque_bits_can_be_read():
    x = torch.tensor([1, 2], dtype=torch.uint8, device=DEVICE).view(torch.uint4).expand(2, 2)
    values = sg.guard(lambda x: x.view(-1).view(torch.uint8).tolist(), policy="copy")
    assert values(x) == [1, 2, 1, 2]


@triton.jit
def widen(x, out):
    offsets = tl.arange(0, 16)
    tl.store(out + offsets, tl.load(x + offsets, offsets < 12).to(tl.int32), offsets < 12)


def test_a_kernel_gets_a_copy_of_the_tensors_own_dtype():
    seen = []
    noting = triton.heuristics({"num_warps": lambda named: seen.append(named["x"].base.dtype) or 4})
    kernel = sg.guard(noting(widen), x=sg.in_(), out=sg.out(), policy="copy")
    memory, x = transposed_tensor(torch.uint4)
    out = torch.empty(12, dtype=torch.int32, device=DEVICE)
    kernel[(1,)](triton.reinterpret(x, tl.uint8), out)
    assert out.tolist() == memory.transpose(0, 1).flatten().tolist()
    assert set(seen) == {torch.uint4}


@pytest.mark.llvm
@pytest.mark.skipif(triton.knobs.runtime.interpret, reason="the interpreter compiles no kernel")
def test_two_opaque_dtypes_of_one_size_share_no_code(monkeypatch, caplog):
    """Triton is taught two dtypes, as a later version may know some that strideguard does not."""
    for name, kind in (("uint4", "u8"), ("int4", "i8")):
        monkeypatch.setitem(triton._utils.type_canonicalisation_dict, name, kind)
    source = sg.guard(widen, policy="copy")._source
    asked = []
    read = source.code
    monkeypatch.setattr(source, "code", lambda *each: asked.append(each[1][0].dtype) or read(*each))
    memory, out = (
        torch.zeros(3, 4, dtype=torch.uint8, device=DEVICE),
        torch.empty(12, device=DEVICE),
    )
    kinds = []

    def compile_only(*args, grid, warmup):
        compiled = widen.run(*args, grid=grid, warmup=True)
        kinds.append(compiled.src.signature["x"])
        return compiled

    for x in (memory, memory.t()) * 2:
        for dtype in (torch.uint4, torch.int4, torch.uint8):
            source.launch(widen, compile_only, (x.view(dtype), out), {}, (1,), None, True, None)
    assert kinds == ["*u8", "*i8", "*u8"] * 4
    assert asked == [torch.uint4, torch.int4, torch.uint8]
    assert "ran other code" not in caplog.text


def test_a_declaration_takes_such_a_dtype_for_its_bits():
    def rules(dtype, x, **keys):
        findings = sg.check(sg.Contract(x=sg.in_(dtype=dtype, **keys)), x)
        return [(each.rule, each.repairable) for each in findings]

    nibbles, records = torch.empty(3, dtype=torch.uint4), np.zeros(3, RECORDS)
    assert rules(torch.uint4, nibbles) == rules("bits8", nibbles) == rules(RECORDS, records) == []
    assert rules(torch.uint8, nibbles, convert=True) == [("dtype", False)]
    assert rules("float64", records, convert=True) == [("dtype", False)]
    assert rules(RECORDS, np.zeros(3), convert=True) == [("dtype", False)]


@pytest.mark.parametrize(
    "x",
    [
        torch.empty(3, dtype=torch.uint4),
        np.zeros(3, "datetime64[s]"),
        Relabelled(np.zeros(3, "f4"), dtype=(2, 16, 2)),
    ],
    ids=["torch", "numpy", "dlpack"],
)
def test_opaque_bits_are_never_added(x):
    for work in (sg.sum, lambda x: sg.sum(x, dtype="float32"), lambda x: sg.dot(x, x)):
        with pytest.raises(sg.Error, match=r"bits\d+"):
            work(x)


@pytest.mark.parametrize("dtype", [object, [("name", object), ("size", "i8")]], ids=str)
def test_references_are_never_copied_as_bits(dtype):
    x = np.zeros((3, 4), dtype).T
    with pytest.raises(sg.InvalidArgument, match="holds references"):
        sg.contiguous(x)
    assert sg.guard(lambda given: given is x, policy="copy")(x)


@pytest.mark.parametrize("dtype", ["V3", "f4,f4,f4"])
def test_another_size_is_a_clear_error(dtype):
    x = np.zeros((3, 4), dtype)
    is_same = sg.guard(lambda given: given is x, policy="copy")
    assert is_same(x)
    for work in (sg.contiguous, is_same, subjects):
        with pytest.raises(sg.InvalidArgument, match=f"elements have {x.itemsize} bytes"):
            work(x.T)


@pytest.mark.parametrize(
    ("dtype", "saved"), [("V2", torch.bits16), ("S4", torch.int32), ("V16", torch.complex128)]
)
@pytest.mark.filterwarnings("ignore:Saved as")
def test_a_dump_keeps_the_bits_and_the_strides(tmp_path, dtype, saved):
    memory, x = transposed_array(np.dtype(dtype))
    sg.dump(tmp_path / "x.pt", x=x)
    loaded = torch.load(tmp_path / "x.pt")["x"]
    assert (loaded.dtype, loaded.stride()) == (saved, (1, 4))
    assert loaded.t().view(torch.uint8).numpy().tobytes() == memory.tobytes()


def test_a_dump_says_that_it_has_lost_the_dtype(tmp_path):
    with pytest.warns(UserWarning, match="Saved as int64 with the same bits.*: x"):
        sg.dump(tmp_path / "x.pt", x=np.zeros(3, RECORDS))


@pytest.mark.parametrize("x", [transposed_array(RECORDS)[1], transposed_tensor(torch.int3)[1]])
def test_layouts_are_tried_with_the_same_dtype(x):
    def misread(given):
        assert given.dtype == x.dtype
        return given[0] if sg.contiguous(given) is given else given[1]

    sg.testing.assert_layout_invariant(sg.guard(misread, policy="copy"), x)
    with pytest.raises(AssertionError, match=r"transposed: bits\d+ .* changes the result"):
        sg.testing.assert_layout_invariant(misread, x, layouts=["transposed"])


@pytest.mark.parametrize(("typestr", "dtype"), [("|V8", "bits64"), ("<M8[ns]", "bits64")])
def test_the_cuda_array_interface_gives_a_view(typestr, dtype):
    interface = {"typestr": typestr, "shape": (3,), "strides": (16,), "data": (4096, False)}
    array, kind = SimpleNamespace(__cuda_array_interface__=interface), type("Array", (), {})()
    view = dict(laid_flat("x", kind, array, 0))["x"]
    assert (view.dtype, view.strides, view.device) == (dtype, (2,), 0)


@pytest.mark.gpu
def test_a_raw_kernel_gets_records_repaired():
    cupy = pytest.importorskip("cupy")
    source = """struct Record { int key; float value; };
    extern "C" __global__ void keys(const Record* x, int* out) {
      out[threadIdx.x] = x[threadIdx.x].key;
    }"""
    memory, _ = transposed_array(RECORDS)
    on_gpu, out = cupy.asarray(memory), cupy.empty(12, "int32")
    x = cupy.ndarray((4, 3), RECORDS, on_gpu.data, (8, 32))
    sg.guard(cupy.RawKernel(source, "keys"), x=sg.in_(), policy="copy")((1,), (12,), (x, out))
    assert out.tolist() == memory[..., 0].T.flatten().tolist()
    assert sg.contiguous(x).dtype == RECORDS
