"""The guard of CuPy's RawKernel."""

import numpy as np
import pytest
import strideguard as sg
from strideguard._arrays.libraries import describe, library_named
from strideguard._guard.policy import Settings
from strideguard._sources.cupy import guard as raw
from strideguard._sources.cupy.c_signature import CParameter, read_signature

from kernels import refused


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("const float* x", ("float32", True, True)),
        ("float const *__restrict__ x", ("float32", True, True)),
        ("float* const x", ("float32", True, False)),
        ("const double x[]", ("float64", True, True)),
        ("unsigned long long x", ("uint64", False, False)),
        ("long int x", ("int64", False, False)),
        ("const unsigned x /* , y */", ("uint32", False, False)),
        ("std::int16_t x = 3", ("int16", False, False)),
        ("const complex<float>* x", ("complex64", True, True)),
        ("const char* x", (None, True, True)),
        ("const float** x", (None, True, False)),
        ("Pair<int, float> x", (None, False, False)),
    ],
)
def test_a_parameter_is_read_from_source(text, expected):
    source = f"""
__global__ void other(int) {{}}
extern "C" __global__ __launch_bounds__(64) void k(
{text}) {{}}"""
    assert read_signature(source, "k") == [CParameter("x", *expected)]


@pytest.mark.parametrize(
    "source",
    [
        "__global__ void k(PARAMETERS) {}",
        "__global__ void k(float* x) {} __global__ void k(int* x) {}",
        "__global__ void k(float* x\n#if A\n, int n\n#endif\n) {}",
        "__global__ void k(float*, unsigned int) {}",
        "__global__ void k(float* x, unsigned int) {}",
        "__global__ void k(const float, int n) {}",
        "// __global__ void k(float* x) {}",
    ],
)
def test_a_signature_that_is_not_plain_is_not_guessed(source):
    assert read_signature(source, "k") is None


def test_a_macro_may_change_what_a_type_means():
    source = "#define float double\n__global__ void k(const float* x, int n) {}"
    assert [each.dtype for each in read_signature(source, "k")] == [None, "int32"]


SOURCE = """
extern "C" __global__ void scale(const float* x, float* out, float factor, int cols,
                                 long long pitch) {
  const int row = blockIdx.x, col = threadIdx.x;
  if (col < cols) out[row * cols + col] = factor * x[row * pitch + col];
}"""


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def scale(cupy, **keywords):
    rows = {"x": sg.in_(layout="rows"), "cols": sg.size_of("x", 1), "pitch": sg.stride_of("x", 0)}
    return sg.guard(cupy.RawKernel(SOURCE, "scale"), **rows, **keywords)


@pytest.mark.gpu
def test_the_signature_is_the_contract(cupy):
    kernel = sg.guard(cupy.RawKernel(SOURCE, "scale"))
    x, out = cupy.random.rand(5, 9, dtype="f4"), cupy.zeros((5, 9), "f4")
    for factor in (2.0, 4, np.float64(8)):  # Bare, each of these would be misread.
        kernel((5,), (32,), (x, out, factor, 9, 9))
        assert (out == np.float32(factor) * x).all()
    assert refused(lambda: kernel((5,), (32,), (x.astype("f8"), out, 1.0, 9, 9))) == [
        ("x", "dtype")
    ]
    assert refused(lambda: kernel((5,), (32,), (x, out, 1.0, 2**31, 9))) == [
        ("cols", "scalar_range")
    ]
    assert refused(lambda: kernel((5,), (2048,), (x, out, 1.0, 9, 9))) == [("", "launch_config")]
    with pytest.raises(TypeError, match="cols as int32"):
        kernel((5,), (32,), (x, out, 1.0, 9.5, 9))
    kernel.max_dynamic_shared_size_bytes = 60000
    assert kernel.attributes["max_dynamic_shared_size_bytes"] == 60000


@pytest.mark.gpu
def test_repair_replaces_or_fills_in_strides_and_writes_back(cupy):
    x = cupy.random.rand(9, 5, dtype="f4").T
    for strides in ((), (9, np.int64(1))):
        out = cupy.zeros((9, 5), "f4").T
        assert refused(lambda out=out: scale(cupy)((5,), (32,), (x, out, 2.0))) == [
            ("x", "layout"),
            ("out", "layout"),
        ]
        scale(cupy, policy="copy")((5,), (32,), (x, out, 2.0, *strides))
        assert (out == 2 * x).all()


@pytest.mark.gpu
@pytest.mark.llvm
def test_a_raw_kernel_is_judged_from_its_ptx(cupy):
    kernel, out = sg.guard(cupy.RawKernel(SOURCE, "scale")), cupy.zeros((5, 9), "f4")

    def launch(x, rows=5):
        kernel((rows,), (32,), (x, out, 2.0, 9, x.strides[0] // x.itemsize))

    fused, transposed = cupy.random.rand(5, 27, dtype="f4"), cupy.random.rand(9, 5, dtype="f4").T
    launch(fused[:, 9:18])
    assert (out == 2 * fused[:, 9:18]).all()
    assert refused(lambda: launch(cupy.zeros((6, 9), "f4"), 6)) == [("out", "out_of_bounds")]
    assert refused(lambda: launch(transposed)) == [("x", "layout")]
    with sg.policy("copy"):
        launch(transposed)
    assert (out == 2 * transposed).all()


@pytest.mark.gpu
@pytest.mark.llvm
def test_an_instance_of_a_template_with_cupys_headers(cupy):
    source = """#include <cupy/complex.cuh>
    template <class T> __global__ void fill(T* out, int n) {
      if (threadIdx.x < n) out[threadIdx.x] = 1;
    }
    """
    module = cupy.RawModule(code=source, name_expressions=["fill<float>"])
    kernel, out = sg.guard(module.get_function("fill<float>")), cupy.zeros(9, "f4")
    kernel((1,), (32,), (out, 9))
    assert out.sum() == 9
    assert refused(lambda: kernel((1,), (32,), (out, 10))) == [("out", "out_of_bounds")]


@pytest.mark.gpu
def test_a_repair_is_captured_on_the_given_stream(cupy):
    kernel, stream = scale(cupy, policy="copy"), cupy.cuda.Stream(non_blocking=True)
    x, out = cupy.ones((5, 1), "f4"), cupy.zeros((5, 9), "f4")
    arguments = (cupy.broadcast_to(x, (5, 9)), out, 2.0)
    cupy.cuda.Device().synchronize()
    kernel((5,), (32,), arguments, stream=stream)
    with stream:
        stream.begin_capture()
        kernel((5,), (32,), arguments)
        graph = stream.end_capture()
        bystanders = [cupy.zeros((5, 9), "f4") for _ in range(8)]
        for expected in (4, 6):
            x += 1
            graph.launch()
            assert (out == expected).all()
        assert not any(each.any() for each in bystanders)


@pytest.mark.gpu
def test_a_captured_reduction_keeps_its_scratch(cupy):
    x, stream = cupy.ones(1 << 22, "f4"), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    with stream:
        sg.sum(x)
        stream.begin_capture()
        total = sg.sum(x)
        graph = stream.end_capture()
        bystanders = [cupy.zeros(1 << size, "u1") for size in range(6, 22) for _ in range(4)]
        for value in (2, 3):
            x += 1
            graph.launch()
            assert total == value << 22
        assert not any(each.any() for each in bystanders)


@pytest.mark.gpu
def test_a_signature_out_of_sight_needs_every_parameter_declared(cupy):
    renamed = "#define NAME scale" + SOURCE.replace("scale", "NAME")
    function = cupy.RawModule(code=renamed).get_function("scale")
    with pytest.raises(sg.InvalidArgument, match="declare each"):
        sg.guard(function)
    scalars = dict.fromkeys(["factor", "cols", "pitch"], sg.scalar())
    kernel = sg.guard(function, x=sg.in_(), out=sg.out(), **scalars, policy="copy")
    x, out = cupy.random.rand(9, 5, dtype="f4").T, cupy.zeros((5, 9), "f4")
    kernel((5,), (32,), (x, out, np.float32(2), np.int32(9), 9))
    assert (out == 2 * x).all()


@pytest.mark.gpu
@pytest.mark.llvm
def test_a_write_to_the_launching_functions_own_copy_is_refused_or_written_back(cupy):
    kernel = sg.guard(cupy.RawKernel(SOURCE, "scale"))

    def double_into(x, out):
        out = cupy.ascontiguousarray(out)
        kernel((5,), (32,), (x, out, 2.0, 9, 9))

    x, out = cupy.random.rand(5, 9, dtype="f4"), cupy.zeros((9, 5), "f4").T
    with pytest.raises(sg.Refusal, match=r"double_into\(\)"):
        double_into(x, out)
    with sg.policy("copy"):
        double_into(x, out)
    assert (out == 2 * x).all()


STORE_ONE = """
.version 8.0
.target sm_90
.address_size 64
.visible .entry fill(.param .u64 out) {
  .reg .b32 %r<3>;
  .reg .b64 %rd<5>;
  ld.param.u64 %rd1, [out];
  cvta.to.global.u64 %rd2, %rd1;
  mov.u32 %r1, %tid.x;
  mul.wide.u32 %rd3, %r1, 4;
  add.s64 %rd4, %rd2, %rd3;
  mov.u32 %r2, 1;
  st.global.u32 [%rd4], %r2;
  ret;
}"""


@pytest.mark.llvm
@pytest.mark.parametrize("arrays", [np])
def test_a_lost_write_is_found_in_a_raw_kernels_call_on_the_host(monkeypatch, arrays):
    """NumPy stands in for CuPy. It is passed, as a library that serves both would have it."""

    class Kernel:
        name, code = "fill", "__global__ void fill(int* out) {}"

        def __call__(self, _grid, _block, args):
            args[0].fill(1)

    monkeypatch.setattr(raw, "compile_to_ptx", lambda *_: STORE_ONE)
    monkeypatch.setattr(raw, "library_named", lambda _: library_named("numpy"))
    monkeypatch.setattr(raw.RawKernelSource, "describe", staticmethod(describe))
    monkeypatch.setattr(raw.RawKernelSource, "device", lambda _: None)
    plain = raw.RawKernelSource.of(Kernel(), sg.Contract(), Settings(None, None))
    judged = raw.JudgedRawKernelSource(Kernel(), plain, (), "90")
    monkeypatch.setattr(raw.RawKernelGuard, "_source_of_launches", lambda _: judged)
    kernel = raw.RawKernelGuard(Kernel(), plain, ())

    def fill_(out):
        out = arrays.ascontiguousarray(out)
        kernel((1,), (12,), (out,))

    whole = np.zeros((3, 6), "i4")
    out = whole[:, :4]
    with pytest.raises(sg.Refusal, match=r"fill_\(\)"):
        fill_(out)
    with sg.policy("copy"):
        fill_(out)
    assert whole.tolist() == [[1, 1, 1, 1, 0, 0]] * 3
