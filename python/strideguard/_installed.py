"""The C++ library that comes in the wheel."""

from pathlib import Path


def cmake_prefix() -> Path:
    """For CMAKE_PREFIX_PATH, so that find_package(strideguard) finds this installation."""
    return Path(__file__).parent


def include_dir() -> Path:
    """The folder that holds <strideguard/strideguard.hpp>."""
    return cmake_prefix() / "include"
