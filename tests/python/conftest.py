"""Kernels run on the GPU if there is one, and otherwise on CPU tensors.

There they are interpreted, or with TRITON_INTERPRET=0 compiled and launched through stand_in.py.
"""

import os

import pytest
import torch

os.environ.setdefault("TRITON_INTERPRET", "0" if torch.cuda.is_available() else "1")

import strideguard as sg
from strideguard import _core
from watched import build

import kernels  # noqa: F401  It installs the stand-in driver.


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: skipped without a GPU")
    config.addinivalue_line("markers", "llvm: skipped in a build without LLVM")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    if item.get_closest_marker("llvm") and not _core.can_read_ir():
        pytest.skip("this build has no LLVM")


@pytest.fixture(autouse=True)
def _fresh_start():
    torch.manual_seed(0)
    sg.reset_stats()


@pytest.fixture(scope="session")
def extension(tmp_path_factory):
    """The folder with each variant of the test extension."""
    if build.NVCC is None:
        pytest.skip("there is no nvcc")
    return build.built(tmp_path_factory.mktemp("extension"))
