"""Ways to turn a NumPy array into another library's."""

import numpy as np
import pytest
import torch


class Foreign:
    """An array of a library that strideguard knows only through DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    @classmethod
    def from_dlpack(cls, lent):
        return cls(torch.from_dlpack(lent))


class Old(Foreign):
    """From before DLPack had versions."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def on_gpu(array):
    """With the same strides, which must not be negative."""
    tensor = torch.from_numpy(array)
    moved = torch.empty(0, dtype=tensor.dtype, device="cuda")
    return moved.set_(
        tensor.untyped_storage().cuda(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )


def in_cupy(array):
    return pytest.importorskip("cupy").from_dlpack(on_gpu(array))


def to_numpy(array):
    array = getattr(array, "array", array)
    if isinstance(array, torch.Tensor):
        return array.detach().cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)


each_library = pytest.mark.parametrize(
    "convert",
    [
        pytest.param(np.asarray, id="numpy"),
        pytest.param(torch.from_numpy, id="torch"),
        pytest.param(Foreign, id="dlpack"),
        pytest.param(lambda array: Old(torch.from_numpy(array)), id="old-dlpack"),
        pytest.param(on_gpu, id="torch-gpu", marks=pytest.mark.gpu),
        pytest.param(in_cupy, id="cupy", marks=pytest.mark.gpu),
        pytest.param(lambda array: Foreign(on_gpu(array)), id="dlpack-gpu", marks=pytest.mark.gpu),
    ],
)
