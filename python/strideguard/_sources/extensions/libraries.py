"""Finds the libraries that the program loads, and has their launches caught.

A library that links CUDA's runtime or driver has its imports of their functions replaced. One that
has the runtime compiled in, or that opens the driver by itself, gets the driver's functions from
dlsym, so its import of that is replaced.
"""

import ctypes
import functools
import os
import re
import struct
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader
from types import ModuleType
from typing import Any

from ... import _core
from ..._modes import owners
from ..._watch import state
from . import functions
from .elf import ElfFile

# The libraries of NVIDIA, AMD and PyTorch. A wheel may have a copy with a hash in its name.
_THEIRS = re.compile(
    r"/torch/(lib/|_C\.)[^/]*$|/nvidia/[^/]+/lib/[^/]+$|/lib(cuda|cudart|cudadebugger|cublas(Lt)?"
    r"|cudnn\w*|cufft\w*|cufile\w*|cupti|curand|cusolver\w*|cusparse\w*|cutensor\w*|nccl|npp\w*"
    r"|nvJitLink|nvjpeg|nvrtc|nvshmem\w*|nvidia|nvperf\w*|c10(_cuda|_hip)?|caffe2\w*"
    r"|amdhip64|aotriton\w*|MIOpen\w*|rccl"
    r"|(hip|roc)(blas|blaslt|fft|rand|rtc|shmem|solver|sparse|sparselt)"
    r"|torch(_cpu|_cuda|_hip|_cuda_linalg|_python|_nvshmem)?)[.-][^/]*$"
)
_DRIVER_FUNCTIONS = (b"cuGetProcAddress", b"cuLaunchKernel")
_LAUNCHERS_LOOKUP = b"strideguard_interpreter_"  # How a linked launcher finds this package.

_lock = threading.RLock()
_count_seen = 0
_seen: set[bytes] = set()
_calling_torch: dict[str, ElfFile] = {}
_with_own_runtime: list[bytes] = []
_has_launchers = False


def _note_unwatched(path: bytes, reason: str) -> None:
    state.write_event("unwatched", name=os.fsdecode(path), reason=reason)


def _watch(path: bytes, *, is_late: bool) -> None:
    global _has_launchers
    file = ElfFile(os.fsdecode(path))
    if file.has_amd_kernels:
        _note_unwatched(path, "it has kernels for AMD's GPUs, whose launches are not caught")
    imports = _core.hook_library(path)
    opens_driver = imports.lookups and file.has_any_text(_DRIVER_FUNCTIONS)
    if opens_driver:
        _core.hook_lookups(path)
    if imports.lookups and file.has_any_text([_LAUNCHERS_LOOKUP]):
        _core.note_linked_launcher()
    if imports.torch:
        _calling_torch[os.fsdecode(path)] = file
    if not (imports.launches or file.has_kernels):
        return
    _has_launchers = True
    if is_late:
        _note_unwatched(path, "native code loaded it, and may have launched its kernels unseen")
    elif imports.kernel_nodes:
        _note_unwatched(path, "it can add kernels to a CUDA graph without launching them")
    elif not imports.launches:
        _with_own_runtime.append(path)


def _watch_new(*, may_have_run: bool) -> None:
    global _count_seen
    with _lock:
        if (count := _core.count_of_loads()) == _count_seen:
            return
        _count_seen = count
        new = [each for each in _core.loaded_libraries() if each not in _seen]
        _seen.update(new)
        is_late = may_have_run and _core.has_cuda_started()
        before = len(_calling_torch)
        for path in new:
            name = os.fsdecode(path)
            # The program itself has no name, and the kernel's own library has no folder.
            if "/" not in name or _THEIRS.search(name) or name == _core.__file__:
                continue
            try:
                _watch(path, is_late=is_late)
            except (OSError, ValueError, struct.error, RuntimeError) as error:
                _note_unwatched(path, f"it cannot be watched ({error})")
        if _has_launchers and (added := dict(list(_calling_torch.items())[before:])):
            functions.wrap_operators(added)
            if state.modes.are_on:
                owners.packages.update(filter(None, map(owners.package_with_file, added)))


def _around_loading(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def watched_load(*args: Any, **kwargs: Any) -> Any:
        _watch_new(may_have_run=True)
        try:
            return load(*args, **kwargs)
        finally:
            _watch_new(may_have_run=False)

    return watched_load


def watch_all() -> None:
    """Python loads a library as an extension module, or through ctypes, as torch.ops does."""
    execute = _around_loading(ExtensionFileLoader.exec_module)

    def execute_and_wrap(loader: Any, module: ModuleType) -> None:
        execute(loader, module)
        wrap_if_launching(module)

    def wrap_if_launching(module: Any) -> None:
        if _has_launchers and getattr(module, "__file__", None) in _calling_torch:
            functions.wrap_module(module)
            owners.add(module.__name__)

    loader: Any = ExtensionFileLoader
    loader.create_module, loader.exec_module = (
        _around_loading(loader.create_module),
        execute_and_wrap,
    )
    ctypes.CDLL.__init__ = _around_loading(ctypes.CDLL.__init__)  # type: ignore[method-assign]
    # CuPy, for one, gets the driver's functions through ctypes.
    _core.hook_lookups(os.fsencode(getattr(sys.modules["_ctypes"], "__file__", "")))
    _watch_new(may_have_run=True)
    for module in list(sys.modules.values()) if _has_launchers else ():
        if isinstance(getattr(module, "__loader__", None), ExtensionFileLoader):
            wrap_if_launching(module)


def note_unwatched() -> None:
    """Adds to the journal the libraries whose launches may have been missed."""
    _watch_new(may_have_run=True)
    if not _core.has_cuda_started():
        return
    for path in set(_with_own_runtime) - set(_core.launching_libraries()):
        _note_unwatched(
            path, "it has kernels and a CUDA runtime of its own, and no launch was seen"
        )
