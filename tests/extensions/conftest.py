"""These tests build extensions against the strideguard that is importable, such as a wheel's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session", autouse=True)
def torch():
    torch = pytest.importorskip("torch")
    major, minor = torch.cuda.get_device_capability() if torch.cuda.is_available() else (9, 0)
    os.environ["TORCH_CUDA_ARCH_LIST"] = f"{major}.{minor}+PTX"  # The judge reads the PTX.
    return torch


@pytest.fixture(scope="session")
def cpp_extension_with_nvcc(torch):
    from strideguard import _installed, cpp_extension

    if cpp_extension.CUDA_HOME is None or not _installed.libraries_have_cuda():
        pytest.skip("kernels need nvcc, and both PyTorch and strideguard built for CUDA")
    nvcc = Path(cpp_extension.CUDA_HOME, "bin/nvcc")
    major = torch.version.cuda.partition(".")[0]
    if f"release {major}." not in subprocess.check_output([nvcc, "--version"], text=True):
        pytest.skip(f"this PyTorch builds kernels only with a toolkit of CUDA {major}")
    return cpp_extension


def build_example(name, folder):
    command = [sys.executable, "-B", "setup.py", "build_ext", f"-b{folder}", f"-t{folder}/objects"]
    subprocess.run(command, cwd=EXAMPLES / name, check=True)
    (library,) = folder.glob("*.so")
    return library


@pytest.fixture(scope="session")
def example(tmp_path_factory, cpp_extension_with_nvcc):
    return build_example("torch_extension", tmp_path_factory.mktemp("example"))


@pytest.fixture(scope="session")
def stable_example(tmp_path_factory, cpp_extension_with_nvcc):
    return build_example("stable_extension", tmp_path_factory.mktemp("stable_example"))


@pytest.fixture(params=["cpu", "cuda"])
def device(request, torch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture(scope="session")
def symbols():
    """The names in a library's table of dynamic symbols: symbols(library, "--defined-only")."""

    def read(library, *options):
        command = ["nm", "--dynamic", "--format=just-symbols", *options, library]
        lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return {line.partition("@")[0] for line in lines.splitlines()}

    return read


@pytest.fixture(scope="session")
def taken_from_torch(torch, symbols):
    """The symbols that a library leaves to one of PyTorch's to define."""
    libraries = Path(torch.__file__).with_name("lib")
    theirs = [*libraries.glob("libtorch*.so"), *libraries.glob("libc10*.so")]
    defined = set().union(*(symbols(each, "--defined-only") for each in theirs))
    # PyTorch's libraries also export a few functions of the C++ library.
    standard = ["c++", "-print-file-name=libstdc++.so"]
    path = subprocess.run(standard, check=True, capture_output=True, text=True).stdout.strip()
    defined -= symbols(path, "--defined-only")
    return lambda library: symbols(library, "--undefined-only") & defined
