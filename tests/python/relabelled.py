"""DLPack arrays in host memory that claim any device and any dtype."""

import ctypes

import numpy as np

CPU, CUDA, ROCM, ROCM_HOST = 1, 2, 10, 11


class _Tensor(ctypes.Structure):
    """How a DLTensor begins."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _relabel(capsule, device, dtype):
    """Returns the device and the dtype that the capsule had."""
    tensor = _Tensor.from_address(_pointer_in(capsule, b"dltensor"))
    before = tuple(tensor.device), (tensor.code, tensor.bits, tensor.lanes)
    tensor.device[:] = device
    tensor.code, tensor.bits, tensor.lanes = dtype or before[1]
    return before


class _Capsule:
    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, **_):
        return self.capsule


class Relabelled:
    """`dtype` is a code, bits and lanes. `streams` has the stream of each export."""

    def __init__(self, array, device=(CPU, 0), dtype=None):
        self.array, self.device, self.dtype, self.streams = array, device, dtype, []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__()
        _relabel(capsule, self.device, self.dtype)
        return capsule

    @classmethod
    def from_dlpack(cls, lent):
        """The array has the dtype that was lent, if NumPy has that, and else one of its size."""
        capsule = lent.__dlpack__()
        device, dtype = _relabel(capsule, (CPU, 0), None)
        code, bits, lanes = dtype
        if code > 2 or lanes > 1:
            _relabel(capsule, (CPU, 0), (5 if bits * lanes == 128 else 0, bits * lanes, 1))
        return cls(np.from_dlpack(_Capsule(capsule)), device, dtype)
