"""Tells the native side what it needs to start a compiled kernel without Triton's Python code.

src/triton/direct_launch.hpp describes such a direct launch. It repeats parts of four of Triton's
functions, so it stands in only for the versions of each that tests/python/test_direct_launch.py has
held it to. To add a version of Triton, read those functions and the C code that its launcher calls,
add their digests below, and run that test.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

import torch
import triton
import triton.language as tl
from triton.compiler import CompiledKernel
from triton.runtime import Autotuner, Heuristics, JITFunction, driver

from ... import _core, _slower
from .layers import run_below

# For each tested version of Triton, the digests of the sources of the functions in _functions().
TESTED = {
    "3.6": ("966265fd6647", "f4a25180f554", "a2af557a8da7", "9412a64d532d"),
    "3.7": ("8686893714b9", "f4a25180f554", "a2af557a8da7", "152cac529364"),
    "3.8": ("8686893714b9", "ff1f0037e8ac", "a2af557a8da7", "6afde16b206e"),
    "3.9": ("3293f3bc9eab", "ff1f0037e8ac", "a2af557a8da7", "7858736667ea"),
}
# The letters of src/triton/plain_launch.hpp, for each type that it passes to a kernel.
_LETTERS = {
    "constexpr": "x",
    "i1": "?",
    "u1": "?",
    "i32": "i",
    "u32": "I",
    "i64": "q",
    "u64": "Q",
    "fp32": "f",
    "fp64": "d",
}
# A kernel for which its launcher has any of these set needs more than a plain launch.
_NEEDS = (
    "global_scratch_size",
    "profile_scratch_size",
    "launch_cooperative_grid",
    "launch_pdl",
    "gsan_enabled",
)
_MAX_PLAIN_SHARED_BYTES = 228 << 10
_WARP = 32


def _launcher_type() -> Any:
    """None in a Triton that was built for other GPUs only."""
    try:
        from triton.backends.nvidia.driver import CudaLauncher
    except ImportError:
        return None
    return CudaLauncher


def _functions() -> dict[str, Any]:
    return {
        "kernel_run": JITFunction.run,
        "autotuner_run": Autotuner.run,
        "heuristics_run": Heuristics.run,
        "launcher_call": inspect.getattr_static(_launcher_type(), "__call__", None),
    }


def digest(function: Any) -> str | None:
    try:
        return hashlib.sha256(inspect.getsource(function).encode()).hexdigest()[:12]
    except (OSError, TypeError):  # It has no source to read.
        return None


def version() -> str:
    return ".".join(triton.__version__.split(".")[:2])


def tested_functions() -> dict[str, Callable[..., Any] | None]:
    """Each function without any wrapper, or None if it is not as it was tested.

    A launch that goes through a wrapper, such as a profiler's, is never direct.
    """
    functions = _functions()
    digests = TESTED.get(version(), ("",) * len(functions))
    return {
        name: inspect.unwrap(function) if digest(function) == expected else None
        for (name, function), expected in zip(functions.items(), digests, strict=True)
    }


def _key_of(device_cache: tuple[Any, ...], compiled: CompiledKernel) -> str | None:
    """The key under which Triton has found this kernel, unless there is any doubt of it."""
    kernels, _, _, backend, _ = device_cache
    # Another backend may tell more kinds of argument apart, as AMD's does by a tensor's size.
    if type(backend).__module__ != "triton.backends.nvidia.compiler":
        return None
    keys = [key for key, each in list(kernels.items()) if each is compiled]
    return keys[0] if len(keys) == 1 else None


def _letters(kind: Any) -> str:
    """With a "!" for each type that has no letter."""
    if isinstance(kind, tuple):
        return f"({''.join(map(_letters, kind))})"
    return "P" if kind.startswith("*") else _LETTERS.get(kind, "!")


def _parameters_of(compiled: CompiledKernel) -> tuple[str, int, int] | None:
    """Its types, threads and shared bytes, or None if only its own launcher can launch it."""
    launcher = compiled.run
    if type(launcher) is not _launcher_type():
        return None
    if not isinstance(getattr(launcher, "launch", None), BuiltinFunctionType):
        return None
    warps, blocks_per_program, shared_bytes = compiled.packed_metadata
    types = "".join(map(_letters, compiled.src.signature.values()))
    is_plain = blocks_per_program == 1 and shared_bytes <= _MAX_PLAIN_SHARED_BYTES
    if not is_plain or "!" in types or any(getattr(launcher, each, None) for each in _NEEDS):
        return None
    return types, _WARP * warps, shared_bytes


@functools.cache
def turn_on() -> None:
    functions = tested_functions()
    if functions["kernel_run"] is None:
        _slower.note(
            f"The launch path of this Triton {triton.__version__} is not one that was tested",
            "guarded launches go through it, which is slower",
        )
        return
    knobs = triton.knobs
    compiled_with = (
        (knobs.runtime, "debug"),
        (knobs.compilation, "instrumentation_mode"),
        (knobs.compilation, "fpsan_homomorphic_casts"),
    )
    current_gpu = getattr(torch._C, "_cuda_getDevice", None)
    _core.use_triton_runtime(
        **functions,
        run_below=run_below,
        compiled_type=CompiledKernel,
        chain_type=knobs.HookChain,
        driver=driver,
        runtime_knobs=knobs.runtime,
        knobs=tuple(each for each in compiled_with if hasattr(*each)),
        constant_types=(torch.dtype, tl.dtype),
        shortcuts={torch.cuda.current_device: current_gpu} if current_gpu else {},
        key_of=_key_of,
        parameters_of=_parameters_of if functions["launcher_call"] else lambda _: None,
    )
