from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core import HOST, View
from ..._errors import InvalidArgument
from .base import Library, byte_strides, element_strides
from .opaque import carrier_of, name_of_numpy_dtype


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


class Numpy(Library):
    def view(self, array: Any) -> View:
        if hasattr(array, "mask"):
            raise InvalidArgument("a masked array's mask would be ignored; pass its filled()")
        array = np.asarray(array)
        if not array.dtype.isnative:
            raise InvalidArgument("the array's bytes are not in this machine's order")
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        return View(
            _address(array),
            name_of_numpy_dtype(array.dtype),
            array.shape,
            element_strides(array),
            HOST,
            storage=(_address(owner), owner.nbytes) if owner.flags.owndata else None,
            read_only=not array.flags.writeable,
            owner=array,
        )

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> Any:
        try:
            return np.empty(shape, carrier_of(dtype))
        except TypeError:
            raise InvalidArgument(f"NumPy has {dtype} only once ml_dtypes is imported") from None

    def over(self, memory: Any, view: View) -> Any:
        offset = view.address - _address(memory)
        return np.ndarray(view.shape, carrier_of(view.dtype), memory, offset, byte_strides(view))

    def typed_like(self, array: Any, model: Any) -> Any:
        """It also has the class and the attributes of a model such as a numpy.matrix."""
        array = super().typed_like(array, model)
        if type(model) is np.ndarray or not isinstance(model, np.ndarray):
            return array
        array = np.ndarray.__array_wrap__(model, array)
        for name, value in getattr(model, "__dict__", {}).items():
            vars(array).setdefault(name, value)
        return array

    def readable(self, array: Any) -> Any:
        name_of_numpy_dtype(array.dtype)  # No copy would help if this raises.
        whole = not any(stride % array.itemsize for stride in array.strides)
        if whole and array.dtype.isnative and array.flags.aligned:
            return array
        return array.astype(array.dtype.newbyteorder("="), order="C")

    def finish(self, array: Any) -> Any:
        return array if array.ndim else array[()]
