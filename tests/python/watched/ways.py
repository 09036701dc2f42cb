"""Doubles a matrix in each way that a kernel can be launched: ways.py WAY...

Each way is right for a contiguous matrix, and wrong for a transposed one. The program prints what
became of the two. The line that a way launches from is marked with its name. For a compiled
graph, that is the first line of its function.
"""

import concurrent.futures
import functools
import json
import multiprocessing
import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = "cuda" if os.path.exists("/dev/nvidiactl") else "cpu"
if DEVICE == "cpu":
    __import__("stand_in").install()


@triton.jit
def double(x, out, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    tl.store(out + at, 2 * tl.load(x + at, col < cols), col < cols)


def empty(x):
    return torch.empty(x.shape, device=x.device)


def eager(x):
    double[(x.shape[0],)](x, out := empty(x), x.shape[1], BLOCK=64)  # eager
    return out


def _plain(x):  # compiled
    out = empty(x)
    double[(x.shape[0],)](x, out, x.shape[1], BLOCK=64)
    return out + 0


def compiled(x):
    return _compiled(_plain)(x)


def _calling_plain(x):  # without_inductor
    return _plain(x)


def without_inductor(x):
    return _compiled(_calling_plain, backend="aot_eager")(x)


tuned_double = triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], [])(
    double
)


def _tuned(x):  # compiled_tuned
    out = empty(x)
    tuned_double[lambda meta: (x.shape[0], triton.cdiv(x.shape[1], meta["BLOCK"]))](
        x, out, x.shape[1]
    )
    return out


def compiled_tuned(x):
    return _compiled(_tuned, dynamic=True)(x)


@functools.cache
def _compiled(function, **options):
    return torch.compile(function, fullgraph=True, **options)


@functools.cache
def _operator():
    @torch.library.triton_op("ways::double", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        out = empty(x)
        torch.library.wrap_triton(double)[(x.shape[0],)](x, out, x.shape[1], BLOCK=64)  # triton_op
        return out

    return operator


def triton_op(x):
    return _operator()(x)


def _through_operator(x):  # compiled_triton_op
    return torch.ops.ways.double(x) + 0


def compiled_triton_op(x):
    _operator()
    return _compiled(_through_operator)(x)


def captured(x):
    eager(x.contiguous())
    graph, out = torch.cuda.CUDAGraph(), empty(x)
    with torch.cuda.graph(graph):
        double[(x.shape[0],)](x, out, x.shape[1], BLOCK=64)  # captured
    graph.replay()
    return out


@functools.cache
def _handle():
    signature = {"x": "*fp32", "out": "*fp32", "cols": "i32", "BLOCK": "constexpr"}
    return triton.compile(triton.compiler.ASTSource(double, signature, {"BLOCK": 64}))


def handle(x):
    _handle()[(x.shape[0], 1, 1)](x, out := empty(x), x.shape[1], 64)  # handle
    return out


def launcher(x):
    kernel, out = _handle(), empty(x)
    run = kernel.run
    stream = triton.runtime.driver.active.get_current_stream(0)
    before = (stream, kernel.function, kernel.packed_metadata, None, None, None)
    run(x.shape[0], 1, 1, *before, x, out, x.shape[1], 64)  # launcher
    return out


class _Wrapper:
    def __init__(self, x):
        self.data_ptr, self.stride = x.data_ptr, x.stride
        self.shape, self.dtype, self.device = x.shape, x.dtype, x.device


def wrapped(x):
    double[(x.shape[0],)](_Wrapper(x), out := empty(x), x.shape[1], BLOCK=64)  # wrapped
    return out


CUDA_SOURCE = """extern "C" __global__ void raw(const float* x, float* out, int cols) {
  const int at = blockIdx.x * cols + threadIdx.x;
  if (threadIdx.x < cols) out[at] = 2 * x[at];
}"""


def raw_kernel(x):
    import cupy

    kernel, out = cupy.RawKernel(CUDA_SOURCE, "raw"), empty(x)
    kernel((x.shape[0],), (64,), (cupy.asarray(x), cupy.asarray(out), x.shape[1]))  # raw_kernel
    return torch.as_tensor(cupy.asarray(out) + 0, device=DEVICE)


def raw_module(x):
    import cupy

    kernel, out = cupy.RawModule(code=CUDA_SOURCE).get_function("raw"), empty(x)
    kernel((x.shape[0],), (64,), (cupy.asarray(x), cupy.asarray(out), x.shape[1]))  # raw_module
    return out


@functools.cache
def _numba_kernel():
    global cuda
    from numba import cuda

    @cuda.jit
    def by_numba(x, out):
        if cuda.threadIdx.x < out.shape[1]:
            out[cuda.blockIdx.x, cuda.threadIdx.x] = 2 * x[cuda.blockIdx.x, cuda.threadIdx.x]

    return by_numba


def numba(x):
    """Numba follows strides, so the wrong launch has a row too few to write to."""
    out = torch.zeros(x.shape, device=DEVICE)
    _numba_kernel()[x.shape[0], 64](x, out if x.is_contiguous() else out[1:])  # numba
    return out


def pybind11(x):
    return __import__("extension").flat(x)  # pybind11


def method(x):
    return __import__("extension").Doubler().run(x)  # method


def operator(x):
    __import__("extension")
    return torch.ops.watched.flat(x)  # operator


def composite(x):
    __import__("extension")
    return torch.ops.watched.composite(x)  # composite


def stable(x):
    torch.ops.load_library(os.environ["STABLE_LIBRARY"])
    torch.ops.stable.flat_into(x, out := empty(x))  # stable
    return out


def _in_child(rows, is_transposed):
    x = torch.tensor(rows, device=DEVICE)
    x = x.t().contiguous().t() if is_transposed else x
    double[(x.shape[0],)](x, out := empty(x), x.shape[1], BLOCK=64)  # spawned
    return out.tolist()


def spawned(x):
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return torch.tensor(pool.submit(_in_child, x.tolist(), not x.is_contiguous()).result())


def outcome(way, x):
    try:
        return "right" if torch.equal(globals()[way](x).cpu(), 2 * x.cpu()) else "wrong"
    except Exception as error:
        if type(error).__name__ != "Refusal":
            raise
        return f"refused at {os.path.basename(error.filename)}:{error.lineno}"


if __name__ == "__main__":
    outcomes = {}
    for way in sys.argv[1:]:
        x = torch.randn(24, 40, device=DEVICE)
        outcomes[way] = [outcome(way, x), outcome(way, x.t().contiguous().t())]
    print(json.dumps(outcomes))
