"""Stand-ins for machines that the tests do not have: one with AMD's GPU, and one with two GPUs.

A stand-in changes its whole process, so each file of cases gets a process of its own.
"""

import ctypes
import os
import subprocess
from pathlib import Path

from watched.running import run_python

HERE = Path(__file__).parent


def build(folder):
    """Compiles the stand-ins' libraries, and returns the variable that tells a child of them."""
    for source, library in (("driver.cpp", "libcuda.so.1"), ("rocm.cpp", "librocm_stand_in.so")):
        options = ["-std=c++20", "-shared", "-fPIC", f"-Wl,-soname,{library}"]
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, *options, HERE / source, "-o", folder / library], check=True)
    return {"STAND_INS": str(folder)}


def load(library, mode=ctypes.RTLD_LOCAL):
    return ctypes.CDLL(str(Path(os.environ["STAND_INS"], library)), mode)


def run_cases(name, folder, variables):
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", "--import-mode=importlib"]
    done = run_python(folder, "-m", "pytest", *options, HERE / name, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout
