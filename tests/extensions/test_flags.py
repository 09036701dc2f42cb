"""What strideguard.cpp_extension adds to an extension, and when it refuses. Nothing is compiled."""

import copy
import inspect
import shlex

import pytest
import strideguard as sg

torch = pytest.importorskip("torch")

from strideguard import _installed, cpp_extension  # noqa: E402
from torch.utils import cpp_extension as pytorchs  # noqa: E402

LIBRARIES = [f"libstrideguard_{name}.a" for name in ("launcher", "kernels", "validator")]
CONFIG = "lib64/cmake/strideguard/strideguard-config.cmake"


@pytest.fixture(autouse=True)
def prefix(tmp_path, monkeypatch):
    """An installation of empty files, in a folder whose name a shell would split."""
    prefix = tmp_path / "site packages"
    libraries = [f"lib64/{each}" for each in LIBRARIES]
    for name in "include/strideguard/strideguard.hpp", CONFIG, *libraries:
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).touch()
    (prefix / CONFIG).write_text("set(strideguard_HAS_CUDA ON)\n")
    monkeypatch.setattr(_installed, "cmake_prefix", lambda: prefix)
    monkeypatch.setattr(pytorchs, "CUDA_HOME", str(tmp_path / "cuda"))
    return prefix


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("", "-std=c++20"),
        ("-O3 -DSTD=c++17", "-O3 -DSTD=c++17 -std=c++20"),
        ("-std=c++17 -O3", "-std=c++20 -O3"),
        ("-std=gnu++1z", "-std=gnu++20"),
        ("--std=c++14", "-std=c++20"),
        ("--std c++17 -O3", "-std=c++20 -O3"),
        ("-std c++20", "-std=c++20"),
        ("-std=c++23", "-std=c++23"),
        ("-std=gnu++2a", "-std=gnu++2a"),
        ("-Xcompiler=-O2,-std=c++17", "-Xcompiler=-O2,-std=c++20 -std=c++20"),
        ("-Xcompiler -std=c++17", "-Xcompiler -std=c++20 -std=c++20"),
    ],
)
def test_the_language_level_is_at_least_20(given, wanted):
    as_list = cpp_extension.CUDAExtension("a", ["a.cu"], extra_compile_args=given.split())
    assert as_list.extra_compile_args == wanted.split()
    as_dict = cpp_extension.CUDAExtension("a", ["a.cu"], extra_compile_args={"nvcc": given.split()})
    assert as_dict.extra_compile_args == {"cxx": ["-std=c++20"], "nvcc": wanted.split()}


def test_the_users_own_settings_are_kept_and_come_first(prefix):
    shared = {
        "extra_compile_args": {"cxx": ["-std=c++17"], "nvcc_dlink": ["-dlink"]},
        "extra_link_args": ["libmine.a"],
        "depends": ["mine.hpp"],
    }
    before = copy.deepcopy(shared)
    extension = cpp_extension.CUDAExtension(
        "a", ["a.cu"], include_dirs=["mine"], libraries=["z"], py_limited_api=True, **shared
    )
    assert shared == before
    assert extension.extra_compile_args["nvcc_dlink"] == ["-dlink"]
    assert (extension.include_dirs[0], extension.libraries[0]) == ("mine", "z")
    assert str(prefix / "include") in extension.include_dirs
    assert extension.py_limited_api
    libraries = [str(prefix / "lib64" / each) for each in LIBRARIES]
    assert extension.extra_link_args[:5] == ["libmine.a", *libraries, "-lcudart"]
    assert extension.depends == ["mine.hpp", *libraries]


def test_a_version_script_of_the_users_is_the_only_one():
    own = ["-Wl,--version-script=mine.map"]
    flags = cpp_extension.CUDAExtension("a", ["a.cu"], extra_link_args=own).extra_link_args
    assert [each for each in flags if "version-script" in each] == own


def test_load_quotes_its_paths_for_the_shell(prefix, monkeypatch):
    def load(name, sources, extra_cflags=None, extra_cuda_cflags=None, **rest):
        return extra_cflags, extra_cuda_cflags, rest

    load.__signature__ = inspect.signature(pytorchs.load)
    monkeypatch.setattr(pytorchs, "load", load)
    for_cxx, for_nvcc, rest = cpp_extension.load("a", "a.cu", ["-O2"], extra_ldflags=["-L. -lz"])
    assert (for_cxx, for_nvcc) == (["-O2", "-std=c++20"], ["-std=c++20"])
    assert rest["extra_include_paths"] == [str(prefix / "include")]
    libraries = [str(prefix / "lib64" / each) for each in LIBRARIES]
    assert shlex.split(" ".join(rest["extra_ldflags"]))[:6] == [
        "-L.",
        "-lz",
        *libraries,
        "-lcudart",
    ]


def test_every_other_name_is_pytorchs():
    assert cpp_extension.BuildExtension is pytorchs.BuildExtension
    assert cpp_extension.include_paths is pytorchs.include_paths
    assert not hasattr(cpp_extension, "no_such_name")


WITH_KERNELS = [
    lambda: cpp_extension.CUDAExtension("a", ["a.cpp", "b.cu"]),
    lambda: cpp_extension.CppExtension("a", ["b.cu"]),
    lambda: cpp_extension.load("a", "b.cu"),
    lambda: cpp_extension.load_inline("a", "", "__global__ void b() {}"),
]


@pytest.mark.parametrize("build", WITH_KERNELS)
def test_a_host_only_package_refuses_kernels(prefix, build):
    (prefix / CONFIG).write_text("set(strideguard_HAS_CUDA OFF)\n")
    with pytest.raises(sg.Error, match="built without CUDA"):
        build()
    flags = cpp_extension.CppExtension("a", ["a.cpp"]).extra_link_args
    assert not any("cudart" in each for each in flags)


@pytest.mark.parametrize("build", WITH_KERNELS)
def test_rocm_is_refused(monkeypatch, build):
    monkeypatch.setattr(torch.version, "hip", "7.1.0")
    with pytest.raises(sg.Error, match=r"ROCm.*@sg\.guard"):
        build()


def test_the_old_abi_of_strings_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "compiled_with_cxx11_abi", lambda: False)
    with pytest.raises(sg.Error, match="_GLIBCXX_USE_CXX11_ABI=0"):
        cpp_extension.CppExtension("a", ["a.cpp"])


@pytest.mark.parametrize(
    "name", ["include/strideguard/strideguard.hpp", f"lib64/{LIBRARIES[1]}", CONFIG]
)
def test_a_missing_file_is_named(prefix, name):
    (prefix / name).unlink()
    with pytest.raises(sg.Error, match=f"has no .*{name.rpartition('/')[2]}"):
        cpp_extension.CUDAExtension("a", ["a.cu"])


def test_beside_a_pytorch_without_cuda_the_runtime_is_the_toolkits(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(sg.Error, match="Set CUDA_HOME"):
        cpp_extension.CppExtension("a", ["a.cpp"])
    (tmp_path / "lib").mkdir()
    (runtime := tmp_path / "lib/libcudart_static.a").touch()
    assert str(runtime) in cpp_extension.CppExtension("a", ["a.cpp"]).extra_link_args
