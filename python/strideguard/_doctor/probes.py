"""Tries each feature on a tiny input, and holds the result to the right one.

A probe returns a few words on what has worked, and raises if anything has not. Each library is
imported inside the probes that need it.
"""

import functools
import os
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import strideguard as sg

from .. import _core
from .._core import HOST, View
from .._guard.source import cause_of

# These cancel, so only an exact sum gives 1.
_TERMS = (1e30, 1.0, -1e30)
_PTX = """.version 8.0
.target sm_80
.address_size 64
.visible .entry move(.param .u64 source, .param .u64 target) {
  .reg .b64 %rd<3>;
  .reg .b32 %r<2>;
  ld.param.u64 %rd1, [source];
  ld.param.u64 %rd2, [target];
  ld.global.u32 %r1, [%rd1];
  st.global.u32 [%rd2], %r1;
  ret;
}
"""
_CUDA_SOURCE = """extern "C" __global__ void twice(const float* x, float* out) {
  out[threadIdx.x] = 2 * x[threadIdx.x];
}
"""


class Unavailable(Exception):
    """Nothing is broken, but the feature cannot be had here. `advice` says how to get it."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.advice = advice


def cuda_text(version: int) -> str:
    return f"CUDA {version // 1000}.{version % 1000 // 10}"


def _expect(is_right: object, what: str) -> None:
    if not is_right:
        raise sg.Error(f"{what} gave a wrong result")


def _expect_refusal(launch: Callable[[], object]) -> None:
    try:
        with sg.policy("refuse"):
            launch()
    except sg.Refusal:
        return
    raise sg.Error("a launch that is wrong was not refused")


def _require_inference() -> None:
    if not _core.can_read_ir():
        raise Unavailable(
            "This strideguard was built without LLVM.",
            "To read kernels, install strideguard's wheel, or build it again with LLVM.",
        )


def _try_function_guard(x: Any) -> None:
    """`x` is a [2, 3] of 0 to 5, from any library."""

    @sg.guard
    def add_ten_to_second(tensor: Any) -> None:
        tensor.reshape(-1)[1] += 10  # Unless the tensor is contiguous, this changes a copy.

    _expect_refusal(lambda: add_ten_to_second(x.T))
    with sg.policy("copy"):
        add_ten_to_second(x.T)
    _expect(x.tolist() == [[0, 1, 2], [13, 4, 5]], "a repaired call")


def host_arrays() -> str:
    import numpy as np

    _try_function_guard(np.arange(6.0).reshape(2, 3))
    _expect(sg.sum(np.array(_TERMS)) == 1, "an exact sum")
    return "A call was refused and repaired, and a sum was exact."


def dumps() -> str:
    import numpy as np

    x = np.arange(6.0)
    with tempfile.TemporaryDirectory() as folder:
        sg.dump(path := Path(folder, "x.pt"), x=x)
        with zipfile.ZipFile(path) as file:
            _expect(any(x.tobytes() in file.read(each) for each in file.namelist()), "a dump")
    return "An array was saved."


def inference() -> str:
    _require_inference()
    places = [("source", 0), ("target", 1)]
    code = _core.Code.of_ptx(_PTX, "move", places, [0, 1], [_core.Trust.NONE] * 2)
    _expect(list(code.read_only) == ["source"], "the reading of a kernel")
    return "A kernel's PTX was read."


def _advice_on_kernels() -> str:
    if not _core.CUDA_VERSION:
        return "For sums on NVIDIA's GPUs, install strideguard's wheel, or build it with nvcc."
    if _core.driver_version() >= _core.NEEDED_DRIVER:
        return ""
    needed = cuda_text(_core.NEEDED_DRIVER)
    return f"If the machine has an NVIDIA GPU, install a driver for {needed} or later."


def own_kernels() -> str:
    if problem := _core.gpu_problem():
        raise Unavailable(problem, _advice_on_kernels())
    import numpy as np

    from .._arrays.libraries.dlpack import Dlpack
    from .._arrays.libraries.scratch import Scratch

    library, terms = Dlpack(None), np.array(_TERMS)
    with library.on(0):
        x, total = library.empty([3], "float64", 0), library.empty([], "float64", 0)
        _core.copy(x, View(terms.ctypes.data, "float64", [3], [1], HOST), 0)
        _core.reduce_into(total, None, _core.Sums(x, None, None, 0), "exact", Scratch(library, 0))
        found = library.fetch(View(total.address, "uint8", [8], [1], 0))
    _expect(np.frombuffer(found)[0] == 1, "an exact sum")
    return "A sum on cuda:0 was exact."


@functools.cache
def _torch_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _torch_place() -> str:
    import torch

    if _torch_device() == "cpu":
        return "the host"
    return "AMD's GPU" if torch.version.hip else "the GPU"


def pytorch() -> str:
    import torch

    _try_function_guard(torch.arange(6.0, device=_torch_device()).reshape(2, 3))
    return f"A call was refused and repaired on {_torch_place()}."


def pytorch_sums() -> str:
    import torch

    from .._arrays.libraries.torch import device_number

    terms = torch.tensor(_TERMS, device=_torch_device())
    if not _core.has_own_kernels(device_number(terms.device)):
        if torch.version.hip:
            raise Unavailable("strideguard has no kernels for AMD's GPUs. Sum on the host.")
        raise Unavailable(_core.gpu_problem(), _advice_on_kernels())
    _expect(sg.sum(terms).item() == 1, "an exact sum")
    return f"A sum on {_torch_place()} was exact."


def pytorch_gpu() -> str:
    import torch

    if _torch_device() == "cuda":
        _expect(torch.ones(3, device="cuda").sum().item() == 3, "PyTorch's own sum")
        return f"It runs on {torch.cuda.get_device_name()}."
    driver = _core.driver_version()
    if torch.version.hip:
        raise Unavailable("It finds no AMD GPU.", "For PyTorch's GPU, install AMD's driver.")
    if not driver:
        raise Unavailable("This machine has no NVIDIA driver.")
    advice = f"For the GPU, install a PyTorch that is built for CUDA {driver // 1000}."
    if not torch.version.cuda:
        raise Unavailable("This PyTorch was built for CPUs only.", advice)
    if int(torch.version.cuda.partition(".")[0]) > driver // 1000:
        raise Unavailable(f"The driver is too old for CUDA {torch.version.cuda}.", advice)
    raise Unavailable("It finds no GPU.")


def prepare_triton() -> None:
    """Without a GPU, the kernel is interpreted. Triton has to know that before it is defined."""
    if _torch_device() == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"


def _is_interpreted() -> bool:
    import triton

    return bool(triton.knobs.runtime.interpret)


def _triton_tensors() -> tuple[Any, Any]:
    import torch

    x = torch.arange(8.0, device=_torch_device()).reshape(2, 4).T
    return x, x.new_empty(4, 2)


def triton_guard() -> str:
    from .triton_kernel import twice

    x, out = _triton_tensors()
    kernel = sg.guard(twice, x=sg.in_(), out=sg.out())
    _expect_refusal(lambda: kernel[(1,)](x, out))
    with sg.policy("copy"):
        kernel[(1,)](x, out)
    _expect(out.equal(2 * x), "a repaired launch")
    where = "with TRITON_INTERPRET=1" if _is_interpreted() else f"on {_torch_place()}"
    return f"A launch was refused and repaired {where}."


def triton_inference() -> str:
    import torch

    from .triton_kernel import twice

    _require_inference()
    if torch.version.hip and not _is_interpreted():
        raise Unavailable("Code for AMD's GPUs is not read, so declare what each kernel needs.")
    x, out = _triton_tensors()
    # Both are contiguous, so only the code shows that the kernel reads too far.
    _expect_refusal(lambda: sg.guard(twice)[(1,)](x.contiguous()[:2], out))
    return "A kernel's code showed a read out of bounds."


def direct_launches() -> str:
    import torch

    from .._sources.triton import direct

    if torch.version.hip or _is_interpreted():
        raise Unavailable("They need an NVIDIA GPU. Guarded launches go through Triton.")
    if None in direct.tested_functions().values():
        *_, newest = direct.TESTED
        raise Unavailable(
            "This Triton's launch path was not tested, so guarded launches go through it.",
            f"For the quickest launches, install a Triton from 3.6 to {newest}.",
        )
    _require_inference()
    return "This Triton's launch path is one that was tested."


def _require_nvidia_driver() -> None:
    if not _core.driver_version():
        raise Unavailable("This machine has no NVIDIA driver.")


def cupy_guard() -> str:
    import cupy

    if not cupy.cuda.runtime.is_hip:
        _require_nvidia_driver()
    x, out = cupy.arange(8, dtype="float32").reshape(2, 4).T, cupy.empty((4, 2), "float32")
    kernel = sg.guard(cupy.RawKernel(_CUDA_SOURCE, "twice"))
    _expect_refusal(lambda: kernel((1,), (8,), (x, out)))
    with sg.policy("copy"):
        kernel((1,), (8,), (x, out))
    _expect(out.tolist() == [[0, 8], [2, 10], [4, 12], [6, 14]], "a repaired launch")
    return "A launch was refused and repaired."


def numba_guard() -> str:
    import numpy as np
    from numba import cuda

    _require_inference()
    _require_nvidia_driver()
    if not cuda.is_available():
        raise Unavailable(
            "Numba finds no GPU that it can use.", "For Numba: pip install numba-cuda"
        )

    def fill(out: Any) -> None:
        out[cuda.grid(1)] = 1

    try:
        cuda.jit(fill)[1, 8](cuda.to_device(np.zeros(8)))
    except Exception as error:
        raise Unavailable(
            f"Numba cannot launch a kernel even without a guard: {cause_of(error)}",
            "For Numba: install versions of numba-cuda and NumPy that work together.",
        ) from error
    kernel, out = sg.guard(cuda.jit(fill)), cuda.to_device(np.zeros(8))
    _expect_refusal(lambda: kernel[1, 9](out))
    kernel[1, 8](out)
    _expect(out.copy_to_host().sum() == 8, "a guarded launch")
    return "A launch that writes out of bounds was refused."
