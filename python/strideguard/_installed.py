"""The C++ library that comes in the wheel."""

import re
from pathlib import Path

from ._errors import Error


def cmake_prefix() -> Path:
    """For CMAKE_PREFIX_PATH, so that find_package(strideguard) finds this installation."""
    return Path(__file__).parent


def include_dir() -> Path:
    """The folder that holds <strideguard/strideguard.hpp>."""
    return cmake_prefix() / "include"


def _find(pattern: str) -> Path:
    found = next(cmake_prefix().glob(pattern), None)
    if found is None:
        raise Error(
            f"{cmake_prefix()} has no {pattern}, which an extension needs. Install strideguard "
            "with pip: the package in a build folder has neither the headers nor the libraries."
        )
    return found


def checked_include_dir() -> Path:
    """As include_dir(), but raises Error if the headers are not there."""
    return _find("include/strideguard/strideguard.hpp").parents[1]


def launcher_libraries() -> list[Path]:
    """The static libraries of strideguard::launcher, each before those that it calls."""
    return [_find(f"lib*/libstrideguard_{name}.a") for name in ("launcher", "kernels", "validator")]


def libraries_have_cuda() -> bool:
    """Whether those libraries can launch on a GPU, and so call the CUDA runtime."""
    config = _find("lib*/cmake/strideguard/strideguard-config.cmake").read_text()
    return re.search(r"\bset\(strideguard_HAS_CUDA ON\)", config) is not None
