"""What an extension links to get the launcher, and which builds of PyTorch it can be linked for."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from .._errors import Error
from .._installed import launcher_libraries, libraries_have_cuda


def require_support(*, with_cuda: bool, has_kernels: bool) -> None:
    """Raises Error for an extension that could not be linked, or whose launches would all fail."""
    if with_cuda and torch.version.hip is not None:
        raise Error(
            "This PyTorch was built for ROCm, and strideguard's C++ launcher runs CUDA kernels "
            "only. Build the extension with torch.utils.cpp_extension, and put @sg.guard on the "
            "Python functions that call it."
        )
    if has_kernels and not libraries_have_cuda():
        raise Error(
            "The extension has CUDA sources, but this strideguard was built without CUDA and "
            "cannot launch their kernels. Install the wheel, or build it with nvcc on the path."
        )
    if not torch.compiled_with_cxx11_abi():
        raise Error(
            "This PyTorch was built with _GLIBCXX_USE_CXX11_ABI=0, so its std::string differs "
            "from that of strideguard's libraries. Install PyTorch 2.11 or later."
        )


def _runtime_without_nvcc() -> str:
    """The CUDA runtime for an extension that PyTorch links with none.

    The libraries call one even if every launch is on the host. PyTorch's own needs no toolkit, and
    is loaded before the extension is. If PyTorch has none, the extension has to hold its own.
    """
    if torch.version.cuda is not None:
        major = torch.version.cuda.partition(".")[0]
        loaded = os.fsdecode(Path("/proc/self/maps").read_bytes())
        if found := re.search(rf"/.*/libcudart[^/\n]*\.so\.{major}[.\d]*$", loaded, re.MULTILINE):
            return found[0]
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    if static := next(toolkit.glob("lib*/libcudart_static.a"), None):
        return str(static)
    raise Error(
        "strideguard's libraries call the CUDA runtime, but this PyTorch has none, and there is no "
        f"libcudart_static.a in {toolkit}. Set CUDA_HOME to a CUDA Toolkit, or install strideguard "
        "from source with STRIDEGUARD_CUDA=OFF."
    )


def link_flags(
    own: Sequence[str], *, with_cuda: bool, quote: Callable[[str], str] = str
) -> list[str]:
    """The extension's own flags, and then strideguard's, which its own libraries may call."""
    libraries = launcher_libraries()
    flags = [str(each) for each in libraries]
    if libraries_have_cuda():
        # A kernel can be launched only by the runtime with which it was registered. So this is the
        # shared one that PyTorch links, and not the static one of strideguard's CMake targets.
        flags.append("-lcudart" if with_cuda else _runtime_without_nvcc())
    flags += ["-ldl", "-lpthread", "-lrt"]
    # Another extension in the process may have another version of strideguard. The first flag
    # hides what is in the libraries, and the second what the extension compiles from the headers.
    flags.append("-Wl,--exclude-libs," + ":".join(each.name for each in libraries))
    if not any("-version-script" in each for each in own):  # The linker could not merge the two.
        flags += ["-Xlinker", f"--version-script={Path(__file__).with_name('hidden.map')}"]
    return [*own, *map(quote, flags)]
