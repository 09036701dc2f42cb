"""The views of torch.hpp and torch_stable.hpp, held to what PyTorch says of each tensor."""

import contextlib
import json
import re
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from setuptools import Distribution  # noqa: E402
from strideguard import cpp_extension, include_dir  # noqa: E402

PROBE = Path(__file__).with_name("probe.cpp")
# The stable ABI has strings, which the probe returns, from 2.10 on.
OLD_TARGET = "-DTORCH_TARGET_VERSION=0x020a000000000000"
DTYPES = sorted({each for each in vars(torch).values() if isinstance(each, torch.dtype)}, key=str)


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    """Built as a setup.py that asks for C++17 would build it."""
    folder = tmp_path_factory.mktemp("probe")
    flags = ["-std=c++17", "-O0", "-g0"]
    extension = cpp_extension.CppExtension("probe", [str(PROBE)], extra_compile_args=flags)
    build = cpp_extension.BuildExtension(Distribution({"ext_modules": [extension]}))
    build.build_lib = build.build_temp = str(folder)
    build.ensure_finalized()
    build.run()
    torch.ops.load_library(*folder.glob("*.so"))
    return torch.ops.probe


@pytest.fixture(scope="module")
def old_probe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old_probe")
    options = {"is_python_module": False, "build_directory": str(folder)}
    cpp_extension.load("old_probe", str(PROBE), ["-std=c++17", OLD_TARGET], **options)
    return torch.ops.old_probe


@pytest.fixture(params=["at::Tensor", "the newest stable ABI", "the stable ABI of 2.10"])
def way(request):
    return request.param


@pytest.fixture
def describe(request, way):
    operators = request.getfixturevalue("old_probe" if way.endswith("2.10") else "probe")
    return lambda tensor: json.loads(operators.describe(tensor, way != "at::Tensor"))


@pytest.fixture(params=["probe", "old_probe"])
def stable(request):
    return request.getfixturevalue(request.param)


def expected(tensor):
    storage = tensor.untyped_storage()
    return {
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "device": "host" if tensor.is_cpu else str(tensor.device),
        "shape": list(tensor.shape),
        "strides": list(tensor.stride()),
        "data": tensor.data_ptr(),
        "storage": [storage.data_ptr(), storage.nbytes()],
        "conj": tensor.is_conj(),
        "neg": tensor.is_neg(),
    }


def test_a_view_has_the_tensors_geometry_and_storage(describe, device):
    base = torch.zeros(6, 8, dtype=torch.float16, device=device)
    shrunk = base.clone()[2:]
    shrunk.untyped_storage().resize_(40)
    many_axes = base.view(1, 2, 1, 3, 1, 2, 1, 2, 1, 2).transpose(1, 9)
    for tensor in base, base[1:5].t(), base[2, 3], base[3:4].expand(5, 8), many_axes, shrunk:
        assert describe(tensor) == expected(tensor)


def test_a_tensor_with_no_memory_has_a_null_pointer(describe, device):
    freed = torch.zeros(6, 8, device=device)[1:]
    freed.untyped_storage().resize_(0)
    for tensor in freed, torch.zeros(0, 8, device=device), torch.zeros(4, device=device)[2:2]:
        seen = describe(tensor)
        assert (seen["data"], seen["shape"]) == (0, list(tensor.shape))


@contextlib.contextmanager
def as_in_a_kernel():
    """The state in which a kernel sees a lazy tensor that it has made, or that falls through."""
    libraries = [torch.library.Library(each, "IMPL") for each in ("probe", "old_probe")]
    for each in libraries:
        for key in ("Conjugate", "Negative"):
            each.impl("describe", torch.library.fallthrough_kernel, key)
    with torch._C._AutoDispatchBelowAutograd():
        yield
    for each in libraries:
        each._destroy()


@pytest.mark.parametrize(
    ("state", "inference"),
    [(contextlib.nullcontext, False), (as_in_a_kernel, False), (as_in_a_kernel, True)],
)
def test_the_conj_and_neg_bits_are_seen(describe, device, state, inference):
    with torch.inference_mode(inference):
        z = torch.ones(3, 4, dtype=torch.complex64, device=device)
        whole = torch.ones(5, dtype=torch.int32, device=device)
        lazy = [z.conj(), z.conj().imag, z._neg_view(), z.conj()._neg_view(), whole._neg_view()]
        tensors = [z, z.imag, z.conj().conj(), z.conj()[1, 2], z.conj().t()[1:], *lazy]
        wanted = [expected(each) for each in tensors]
        with state():
            assert [describe(each) for each in tensors] == wanted
    assert all(each["conj"] or each["neg"] for each in wanted[-len(lazy) :])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_dtype_is_its_own_or_opaque_bits_of_its_size(describe, dtype):
    name = str(dtype).removeprefix("torch.")
    if name.startswith("q"):
        tensor = torch._empty_affine_quantized([4], dtype=dtype)
    else:
        tensor = torch.zeros(64, dtype=torch.uint8).view(dtype)
    usual = r"bool|u?int(8|\d\d)|(b?float|complex)\d+|float8_(e4m3fn|e4m3fnuz|e5m2|e5m2fnuz)"
    is_usual = re.fullmatch(usual, name)
    is_known = is_usual or name.startswith(("q", "bits", "float8_e8m0fnu", "float4_e2m1fn_x2"))
    assert describe(tensor)["dtype"] == (name if is_known else f"bits{8 * dtype.itemsize}")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.skipif(not hasattr(torch, "bcomplex32"), reason="this PyTorch has no bcomplex32")
def test_the_conj_bit_of_an_unknown_dtype_is_an_error(describe):
    tensor = torch.zeros(8, dtype=torch.int32).view(torch.bcomplex32)
    assert describe(tensor._neg_view())["neg"]
    with pytest.raises(RuntimeError, match=r"conj bit set.*resolve_conj"):
        describe(tensor.conj())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_has_no_strided_memory_is_named(describe):
    rows = [torch.zeros(2), torch.zeros(3)]
    for tensor in torch.eye(3).to_sparse(), torch.eye(3).to_sparse_csr(), torch.eye(3).to_mkldnn():
        with pytest.raises(RuntimeError, match="has no strided storage"):
            describe(tensor)
    with pytest.raises(RuntimeError, match="has no strided storage"):
        describe(torch.nested.nested_tensor(rows))
    with pytest.raises(RuntimeError, match="neither the host nor a CUDA device"):
        describe(torch.zeros(3, device="meta"))
    assert describe(None) is None


def test_an_undefined_tensor_is_absent_or_an_error(stable):
    assert stable.describe_undefined(True) == "null"
    with pytest.raises(RuntimeError, match="the tensor is undefined"):
        stable.describe_undefined(False)


def test_the_functions_for_cuda_are_found_in_pytorch(stable):
    if torch.version.cuda is None:
        pytest.skip("this PyTorch was not built for CUDA")
    header = (include_dir() / "strideguard/detail/torch_shim.hpp").read_text()
    names = re.findall(r'>\(\s*"(aoti_\w+)"', header)
    assert len(names) == 3
    assert all(stable.has_cuda_function(each) for each in names)
    with pytest.raises(RuntimeError, match="this PyTorch has no aoti_torch_nothing"):
        stable.has_cuda_function("aoti_torch_nothing")


def test_the_current_stream_is_pytorchs(stable, device):
    tensor = torch.zeros(3, device=device)
    assert stable.stream_of(tensor) == 0
    if device == "cuda":
        with torch.cuda.stream(side := torch.cuda.Stream()):
            assert stable.stream_of(tensor) == side.cuda_stream != 0


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_block_belongs_to_the_stream_that_was_asked_for(stable, device):
    side, before = torch.cuda.Stream(), torch.cuda.memory_allocated()
    address = stable.take_and_give_back(1 << 22, side.cuda_stream)
    segments = torch.cuda.memory_snapshot()
    (segment,) = (each for each in segments if 0 <= address - each["address"] < each["total_size"])
    assert segment["stream"] == side.cuda_stream
    assert torch.cuda.memory_allocated() == before
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    with pytest.raises(RuntimeError, match="PyTorch failed to allocate"):
        stable.take_and_give_back(1 << 50, 0)


OLDEST = """
#include <strideguard/torch_stable.hpp>
namespace sg = strideguard;
bool use_everything(const torch::stable::Tensor& x) {
  return sg::optional_view(x) && sg::current_stream(x) && sg::torch_allocator().is_capture_safe();
}
"""


def test_for_the_oldest_target_it_takes_only_functions_of_2_9(tmp_path, taken_from_torch):
    """Every function that came later, and that the target would have hidden, starts with torch_."""
    cpp_extension.load_inline(
        "oldest",
        OLDEST,
        extra_cflags=["-DTORCH_TARGET_VERSION=0x0209000000000000"],
        build_directory=str(tmp_path),
        is_python_module=False,
        no_implicit_headers=True,
    )
    taken = taken_from_torch(tmp_path / "oldest.so")
    assert {"aoti_torch_call_dispatcher", "aoti_torch_empty_strided"} <= taken
    assert [each for each in taken if not each.startswith("aoti_torch_")] == []
