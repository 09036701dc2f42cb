"""Fills the memory that PyTorch hands out uninitialised, so that what stays unwritten is known.

A kernel of ours takes the place of those for `empty` and `empty_strided`. Every other way to an
uninitialised tensor leads through them, from an extension too. Inductor's graphs do not.
"""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .._arrays.libraries import is_torch_capturing
from .._watch.importing import uncompiled

_lock = threading.Lock()
_fillers: list[Callable[[torch.Tensor], None]] = []
_libraries: list[Any] = []


def has_host_kernels() -> bool:
    """Whether kernels run on host tensors, as they do in Triton's interpreter."""
    return os.environ.get("TRITON_INTERPRET") == "1" or not torch.cuda.is_available()


def _filling(original: Any) -> Callable[..., torch.Tensor]:
    @uncompiled
    def allocate(*args: Any, **kwargs: Any) -> torch.Tensor:
        tensor: torch.Tensor = original.call_boxed(*args, **kwargs)
        if tensor.numel() > 0 and not is_torch_capturing():
            for fill in list(_fillers):
                fill(tensor)
        return tensor

    return allocate


def start_filling(fill: Callable[[torch.Tensor], None]) -> None:
    with _lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns of any kernel that takes another's place.
        _fillers.append(fill)
        if _libraries:
            return
        _libraries.append(library := torch.library.Library("aten", "IMPL"))
        for key in ["CUDA"] * torch.cuda.is_available() + ["CPU"] * has_host_kernels():
            for name in ("empty.memory_format", "empty_strided"):
                original = torch.library.get_kernel(f"aten::{name}", key)
                library.impl(name, _filling(original), key, with_keyset=True, allow_override=True)


@contextmanager
def filling(fill: Callable[[torch.Tensor], None]) -> Iterator[None]:
    start_filling(fill)
    try:
        yield
    finally:
        with _lock:
            _fillers.remove(fill)
            if not _fillers:
                _libraries.pop()._destroy()
