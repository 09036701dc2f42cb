"""Puts back the program's own tensors, which a trial may reach through a module or a global."""

import bisect
import gc
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .._arrays.libraries.torch import PLAIN_TYPES
from .._errors import Error
from .._guard.containers import values_in
from .trial import is_freed


def has_memory(value: Any) -> bool:
    """Whether it is an ordinary tensor, on the host or a GPU."""
    return (
        type(value) in PLAIN_TYPES
        and value.layout == torch.strided
        and value.device.type in ("cpu", "cuda")
        and not (value.is_nested or value.is_quantized)
        and not torch._C._functorch.is_functorch_wrapped_tensor(value)
        and not torch._is_functional_tensor(value)
        and not is_freed(value)
    )


class SavedTensors(TorchDispatchMode):  # type: ignore[misc]
    """It knows each tensor that Python holds when it is made. A storage of theirs is saved when an
    operator or a launch is first about to write it."""

    def __init__(self) -> None:
        super().__init__()
        live = [each for each in gc.get_objects() if has_memory(each)]
        self._before = [
            (each, each.data, each._version, each.grad if each.is_leaf else None)
            for each in live
            if not each.is_inference()
        ]
        storages = (each.untyped_storage() for each in live)
        self._storages = {each.data_ptr(): each for each in storages if each.nbytes()}
        self._starts = sorted(self._storages)
        self._saved: dict[int, Any] = {}
        self._touched: set[int] = set()

    def before_write(self, address: int) -> None:
        index = bisect.bisect_right(self._starts, address) - 1
        start = self._starts[index] if index >= 0 else None
        if start is None or address >= start + self._storages[start].nbytes():
            return
        self._touched.add(start)
        if start not in self._saved:
            self._saved[start] = self._storages[start].clone()

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if "c10d" in func.namespace:
            raise Error("it communicates with other processes")
        for position, formal in enumerate(func._schema.arguments):
            given = args[position] if position < len(args) else kwargs.get(formal.name)
            # A schema may not tell of a write: batch_norm's does not, nor do many extensions'.
            may_hide = func.namespace != "aten" or formal.name.startswith("running_")
            if may_hide or (formal.alias_info is not None and formal.alias_info.is_write):
                for tensor in filter(has_memory, values_in(given)):
                    self.before_write(tensor.data_ptr())
        return func(*args, **kwargs)

    def restore(self) -> None:
        for start in self._touched:
            self._storages[start].copy_(self._saved[start])
        self._touched.clear()
        for tensor, data, version, gradient in self._before:
            if tensor.data_ptr() != data.data_ptr() or tensor.shape != data.shape:
                tensor.data = data
            if tensor._version != version:
                torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))
            if tensor.is_leaf and tensor.grad is not gradient:
                tensor.grad = gradient
