"""Notes which kernels run, and on which strided tensors, so that a miss can name them.

It wraps the driver's launcher, which is below both the guard and the library. The guard therefore
sees the same callers as it would in any program.
"""

from typing import Any

import torch
import triton

# For each kernel that has run since this was last cleared, its tensors that are not contiguous.
seen: dict[str, list[str]] = {}


def _strided_text(value: Any) -> str | None:
    """It takes a tensor, a descriptor of one, or a library's own wrapper of one."""
    value = getattr(value, "base", value)
    if not hasattr(value, "stride") or not hasattr(value, "shape"):
        return None
    shape, strides = list(value.shape), tuple(value.stride())
    if torch.ops.aten.empty_strided(shape, strides, device="meta").is_contiguous():
        return None
    return f"{shape}, strides {strides}"


class _Noting:
    def __init__(self, launcher: Any, kernel: str, parameters: list[str]) -> None:
        self._launcher, self._kernel, self._parameters = launcher, kernel, parameters

    def __getattr__(self, name: str) -> Any:
        return getattr(self._launcher, name)

    def __call__(self, *args: Any) -> Any:
        strided = seen.setdefault(self._kernel, [])
        for name, value in zip(self._parameters, args[-len(self._parameters) :], strict=False):
            if (text := _strided_text(value)) and f"{name} {text}" not in strided:
                strided.append(f"{name} {text}")
        return self._launcher(*args)


def start_noting() -> None:
    driver = triton.runtime.driver.active
    make = driver.launcher_cls
    driver.launcher_cls = lambda source, metadata: _Noting(
        make(source, metadata), metadata.name, source.fn.arg_names
    )
