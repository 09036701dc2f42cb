"""python -m strideguard --doctor."""

import platform
import re
from pathlib import Path

import numpy as np
import pytest
import strideguard as sg
import torch
import triton
from strideguard import _core
from watched.running import run_python, squeezed

LIBRARIES = ("torch", "triton", "cupy", "numba")


def doctor(folder, *, hidden=(), **variables):
    """Its output, with single spaces. The modules in `folder` come first on its path."""
    (folder / "sitecustomize.py").write_text(
        f"import sys\nsys.modules.update(dict.fromkeys({hidden!r}))"
    )
    done = run_python(folder, "-m", "strideguard", "--doctor", path=[folder], **variables)
    assert (done.returncode, done.stderr) == (0, "")
    assert max(map(len, done.stdout.splitlines())) <= 100
    return squeezed(done.stdout)


def test_with_nothing_but_the_wheel(tmp_path):
    text = doctor(tmp_path, hidden=LIBRARIES, CUDA_VISIBLE_DEVICES="", STRIDEGUARD_POLICY="off")
    for version in (f"strideguard {sg.__version__}", platform.python_version(), np.__version__):
        assert version in text
    assert "PyTorch not installed" in text
    assert "works Guards and sums for NumPy" in text
    assert "works sg.dump" in text
    assert f"{'works' if _core.can_read_ir() else 'no'} Inference " in text
    assert "no strideguard's GPU kernels" in text
    assert "no Contracts on Triton kernels PyTorch is not installed." in text
    assert "For PyTorch: pip install 'torch>=2.11'" in text
    assert "fails" not in text


def test_it_advises_the_versions_that_the_package_asks_for(tmp_path):
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    advised = re.findall(r"'(\w+>=[\d.]+)'", doctor(tmp_path, hidden=LIBRARIES))
    assert len(advised) == 2
    assert all(f'"{each}"' in project for each in advised)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise OSError('libcudnn.so.9: no such file')", "OSError: libcudnn.so.9: no such file"),
        ("import its_dependency", "ModuleNotFoundError: No module named 'its_dependency'"),
        ("import os; os.kill(os.getpid(), 9)", "It ended Python with signal 9"),
        ("import os; os._exit(0)", "It ended Python with status 0"),
    ],
)
def test_a_library_whose_import_fails(tmp_path, source, cause):
    (tmp_path / "torch.py").write_text(source)
    (tmp_path / "triton.py").write_text("__version__ = '3.7.1'")
    text = doctor(tmp_path, hidden=("cupy", "numba"))
    assert f"PyTorch cannot be imported. {cause}" in text
    assert "Triton 3.7.1" in text
    assert "no Function guards for PyTorch PyTorch cannot be imported." in text
    assert "PyTorch is broken" in text
    assert "works Guards and sums for NumPy" in text


def test_a_good_version_alone_is_not_called_working(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.11.0'")
    text = doctor(tmp_path, hidden=LIBRARIES[1:])
    assert "PyTorch 2.11.0" in text
    assert "fails Function guards for PyTorch AttributeError" in text
    assert "A feature that fails has its error above" in text


def test_with_what_is_installed_here(tmp_path):
    text = doctor(tmp_path)
    assert f"PyTorch {torch.__version__}" in text
    assert f"Triton {triton.__version__}" in text
    for feature in ("Function guards for PyTorch", "Contracts on Triton kernels"):
        assert f"works {feature}" in text
    assert ("works Inference for Triton" in text) == _core.can_read_ir()
    assert ("works strideguard's GPU kernels" in text) == _core.has_gpu()
    assert ("works PyTorch on a GPU" in text) == torch.cuda.is_available()
    assert "fails" not in text


def test_it_takes_no_program(tmp_path):
    done = run_python(tmp_path, "-m", "strideguard", "--doctor", "train.py")
    assert (done.returncode, "runs no program" in done.stderr) == (2, True)
