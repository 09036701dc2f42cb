"""Importing this, before PyTorch, makes the process look like one with PyTorch for ROCm.

Every tensor is then on "cuda:0", and on ROCm to DLPack, though its memory is the host's. Triton
compiles for gfx942, and its interpreter runs the launches. The machine also seems to have an NVIDIA
driver, which counts the calls that it gets.
"""

import ctypes
import functools
from contextlib import nullcontext
from types import SimpleNamespace

from elsewhere import load

nvidia = load("libcuda.so.1")
load("librocm_stand_in.so", ctypes.RTLD_GLOBAL)

import stand_in  # noqa: E402
import torch  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402

STREAM = 0xA3D0


def _on_host(device):
    assert torch.device(device).index in (None, 0), f"there is no {device}"
    return torch.device("cpu")


def _making_on_host(make):
    @functools.wraps(make)
    def made(*args, device="cpu", **kwargs):
        return make(*args, device=_on_host(device), **kwargs)

    return made


def _of_gpu_0(answer):
    def ask(device=0):
        _on_host(torch.device("cuda", device) if isinstance(device, int) else device)
        return answer

    return ask


def _install():
    # This build of PyTorch asks NVIDIA's driver for its GPUs at the first backward pass.
    torch.ones((), requires_grad=True).backward()
    torch.version.hip, torch.version.cuda = "7.0.0", None
    torch.Tensor.device = property(lambda _: torch.device("cuda", 0))
    for name in ("arange", "empty", "full", "ones", "tensor"):
        setattr(torch, name, _making_on_host(getattr(torch, name)))
    storage_at = torch._C._construct_storage_from_data_pointer
    torch._C._construct_storage_from_data_pointer = lambda address, device, size: storage_at(
        address, _on_host(device), size
    )
    torch._C._cuda_getCurrentRawStream = _of_gpu_0(STREAM)
    torch._C._cuda_getDevice = lambda: 0
    vars(torch.cuda).update(
        is_available=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        get_device_name=lambda: "a stand-in",
        is_current_stream_capturing=lambda: False,
        device=_of_gpu_0(nullcontext()),
        synchronize=_of_gpu_0(None),
        current_stream=_of_gpu_0(SimpleNamespace(synchronize=lambda: None)),
    )
    stand_in.install(GPUTarget("hip", "gfx942", 64))


_install()
