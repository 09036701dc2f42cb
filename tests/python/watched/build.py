"""Builds the test extension in several ways: build.py FOLDER

With no GPU it is linked with stand-ins for CUDA's runtime and driver, which run its kernels on the
host. nvcc compiles the kernels all the same, so the PTX is real.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).with_name("extension")
ROOT = Path(__file__).parents[3]
NVCC = shutil.which(os.environ.get("CUDACXX", "nvcc"))
# With PTX, with none, with PTX for another architecture only, and with the runtime compiled in.
VARIANTS = ("ptx", "no_ptx", "other_ptx", "own_runtime")


def _run(*command):
    subprocess.run([str(each) for each in command], check=True)


def _all(*commands):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda each: _run(*each), commands))


def build(folder, torch_folder, architecture=None, linked_launcher=None, python_headers=None):
    """Each variant gets a subfolder. With no architecture, they are built for the stand-ins."""
    compiler = [*filter(None, [shutil.which("ccache")]), os.environ.get("CXX", "c++")]
    cxx = [*compiler, "-std=c++20", "-O1", "-fPIC", *([] if architecture else ["-DSTAND_IN"])]
    headers = [torch_folder / "include", python_headers or sysconfig.get_path("include")]
    cxx += [f"-isystem{each}" for each in headers]
    cxx += [f"-I{ROOT / each / 'include'}" for each in ("validator", "kernels", "launcher")]
    number = architecture or 90
    machine_code = f"-gencode=arch=compute_{number},code=sm_{number}"
    codes = {
        "ptx": [f"-arch=sm_{number}"],
        "no_ptx": [machine_code],
        "other_ptx": [machine_code, "-gencode=arch=compute_75,code=compute_75"],
    }
    nvcc = [
        NVCC,
        "-std=c++20",
        "-O2",
        "-lineinfo",
        "-Xcompiler=-fPIC",
        "-c",
        SOURCES / "kernels.cu",
    ]
    names = ["bindings", *["linked"] * bool(linked_launcher), "stable"]
    names += [] if architecture else ["stand_in_runtime", "stand_in_driver"]
    _all(
        *([*cxx, "-c", SOURCES / f"{each}.cpp", "-o", folder / f"{each}.o"] for each in names),
        *([*nvcc, *options, "-o", folder / f"{name}.o"] for name, options in codes.items()),
    )

    link = [*compiler, "-shared", "-s", "-Wl,-z,relro,-z,now"]
    if architecture:
        toolkit = f"-L{Path(NVCC).resolve().parents[1] / 'lib64'}"
        shared, static = [toolkit, "-lcudart"], [toolkit, "-lcudart_static"]
    else:
        # A version of its own keeps the real runtime, which PyTorch loads, from taking its place.
        runtime, driver = folder / "libcudart.stand_in.so", folder / "libcuda.so.1"
        _run(*link, folder / "stand_in_driver.o", "-Wl,-soname,libcuda.so.1", "-o", driver)
        _run(*link, folder / "stand_in_runtime.o", "-Wl,--default-symver", "-o", runtime)
        shared = [runtime, "-Wl,--no-as-needed", driver, f"-Wl,-rpath,{folder}"]
        static = [folder / "stand_in_runtime.o", "-Wl,-Bsymbolic", *shared[1:]]
    torch = [f"-L{torch_folder / 'lib'}", "-lc10", "-ltorch_cpu"]
    python = [*torch, "-ltorch_python"]
    for variant in VARIANTS:
        (folder / variant).mkdir(exist_ok=True)
        kernels = [folder / "ptx.o", *static]
        kernels = [folder / f"{variant}.o", *shared] if variant in codes else kernels
        output = folder / variant / "extension.so"
        _run(*link, folder / "bindings.o", *kernels, *python, "-o", output)
    _run(*link, folder / "stable.o", folder / "ptx.o", *shared, *torch, "-o", folder / "stable.so")
    if linked_launcher:
        launcher = [linked_launcher, f"-Wl,-rpath,{Path(linked_launcher).parent}"]
        _run(*link, folder / "linked.o", *launcher, *python, "-o", folder / "linked.so")


def built(folder):
    """The folder in STRIDEGUARD_TEST_EXTENSION, or else this one, built for this machine."""
    import torch

    if ready := os.environ.get("STRIDEGUARD_TEST_EXTENSION"):
        return Path(ready)
    has_gpu = torch.cuda.is_available()
    architecture = int("{}{}".format(*torch.cuda.get_device_capability())) if has_gpu else None
    build(folder, Path(torch.__file__).parent, architecture, os.environ.get("LINKED_LAUNCHER"))
    return folder


if __name__ == "__main__":
    os.makedirs(sys.argv[1], exist_ok=True)
    built(Path(sys.argv[1]).resolve())
