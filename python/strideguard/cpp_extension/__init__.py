"""torch.utils.cpp_extension, with strideguard's headers and libraries added to what it builds.

    from strideguard.cpp_extension import BuildExtension, CUDAExtension

CUDAExtension, CppExtension, load and load_inline take the arguments of PyTorch's own. Every other
name is PyTorch's.
"""

import inspect
import shlex
from collections.abc import Callable
from typing import Any

from torch.utils import cpp_extension as _torch

from .._installed import checked_include_dir, launcher_libraries
from ._link import link_flags, require_support
from ._standard import with_cxx20


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_torch, name)


def _has_cuda_files(sources: Any) -> bool:
    names = [sources] if isinstance(sources, str) else sources
    return any(str(each).endswith((".cu", ".cuh")) for each in names)


def _linked(extension: Any, *, with_cuda: bool) -> Any:
    """Each list is replaced and not changed, since a setup.py may share it among extensions."""
    flags = extension.extra_compile_args
    if isinstance(flags, dict):
        raised = {compiler: with_cxx20(flags.get(compiler, [])) for compiler in ("cxx", "nvcc")}
        extension.extra_compile_args = flags | raised
    else:
        extension.extra_compile_args = with_cxx20(flags)
    extension.include_dirs = [*extension.include_dirs, str(checked_include_dir())]
    extension.depends = [*extension.depends, *map(str, launcher_libraries())]
    extension.extra_link_args = link_flags(extension.extra_link_args, with_cuda=with_cuda)
    return extension


def CUDAExtension(name: str, sources: Any, *args: Any, **kwargs: Any) -> Any:
    """A setuptools.Extension whose C++ and CUDA sources can launch through strideguard."""
    require_support(with_cuda=True, has_kernels=_has_cuda_files(sources))
    return _linked(_torch.CUDAExtension(name, sources, *args, **kwargs), with_cuda=True)


def CppExtension(name: str, sources: Any, *args: Any, **kwargs: Any) -> Any:
    """A setuptools.Extension whose C++ sources can launch through strideguard."""
    has_kernels = _has_cuda_files(sources)
    require_support(with_cuda=has_kernels, has_kernels=has_kernels)
    return _linked(_torch.CppExtension(name, sources, *args, **kwargs), with_cuda=False)


def _build_and_load(build: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    given = dict(inspect.signature(build).bind(*args, **kwargs).arguments)
    has_kernels = bool(given.get("cuda_sources")) or _has_cuda_files(given.get("sources", []))
    with_cuda = has_kernels if given.get("with_cuda") is None else given["with_cuda"]
    require_support(with_cuda=with_cuda, has_kernels=has_kernels)
    for key in ("extra_cflags", "extra_cuda_cflags"):
        given[key] = with_cxx20(given.get(key) or [])
    folders = given.get("extra_include_paths") or []
    given["extra_include_paths"] = [*folders, str(checked_include_dir())]
    # PyTorch hands these flags to a shell as they are.
    own = given.get("extra_ldflags") or []
    given["extra_ldflags"] = link_flags(own, with_cuda=with_cuda, quote=shlex.quote)
    return build(**given)


def load(*args: Any, **kwargs: Any) -> Any:
    """Builds and loads source files that can launch through strideguard."""
    return _build_and_load(_torch.load, *args, **kwargs)


def load_inline(*args: Any, **kwargs: Any) -> Any:
    """Builds and loads source text that can launch through strideguard."""
    return _build_and_load(_torch.load_inline, *args, **kwargs)
