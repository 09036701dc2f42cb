"""AMD's GPUs, through stand-ins. No test has run on a real one."""

import os
import subprocess
import textwrap

import elsewhere
import numpy as np
import pytest
import strideguard as sg
from relabelled import CUDA, ROCM, ROCM_HOST, Relabelled
from watched.running import run_python, squeezed, watch

LAUNCH = """
from elsewhere import rocm
import torch
from kernels import add, add_into

def test_launch():
    x, out = torch.randn(7, 9).t(), torch.empty(9, 7)
    assert torch.equal(add_into(add, out.zero_(), out, torch.empty(9, 7)), out)
    print("right:", torch.equal(add_into(add, x, x, out), 2 * x))
"""


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return elsewhere.build(tmp_path_factory.mktemp("stand_ins"))


@pytest.mark.llvm
def test_pytorch_for_rocm(tmp_path, stand_ins):
    elsewhere.run_cases("rocm_cases.py", tmp_path, stand_ins)


@pytest.mark.llvm
def test_a_whole_program_is_watched(tmp_path, stand_ins):
    (tmp_path / "train.py").write_text(LAUNCH + "test_launch()")
    done = watch(tmp_path, "--verify", "train.py", **stand_ins)
    assert (done.stdout, done.returncode) == ("right: False\n", 1)
    assert {each["argument"] for each in done.report["findings"]} == {"x", "y"}
    assert "AMD's GPUs" in done.report["unjudged"][0]["reason"]
    assert done.stderr.count("Inference cannot read") == 1


@pytest.mark.llvm
def test_an_extension_with_hip_kernels_is_listed(tmp_path):
    source = '[[gnu::used, gnu::section(".hip_fatbin")]] const char kernels[] = "code";'
    command = [os.environ.get("CXX", "c++"), "-shared", "-xc++", "-", "-o", tmp_path / "ops.so"]
    subprocess.run(command, input=source, text=True, check=True)
    (tmp_path / "train.py").write_text("import ctypes, os; ctypes.CDLL(os.path.abspath('ops.so'))")
    done = watch(tmp_path, "train.py")
    (listed,) = done.report["unjudged"]
    assert (listed["kernel"], done.returncode) == (str(tmp_path / "ops.so"), 0)
    assert "AMD's GPUs" in listed["reason"]


@pytest.mark.llvm
def test_pytest_is_watched(tmp_path, stand_ins):
    (tmp_path / "test_it.py").write_text(LAUNCH)
    options = ["-p", "strideguard.pytest_plugin", "--strideguard"]
    done = run_python(tmp_path, "-m", "pytest", *options, **stand_ins)
    assert "1 failed" in done.stdout
    assert "compiled for AMD's GPUs" in squeezed(done.stdout)


@pytest.mark.llvm
def test_the_doctor_tells_what_works(tmp_path, stand_ins):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nif sys.orig_argv[3:4] == ['1']: from elsewhere import rocm"  # PyTorch's group.
    )
    done = run_python(tmp_path, "-m", "strideguard", "--doctor", path=[tmp_path], **stand_ins)
    text = squeezed(done.stdout)
    assert "built for ROCm 7.0.0" in text
    assert "works Function guards for PyTorch A call was refused and repaired on AMD's GPU" in text
    assert "works Contracts on Triton kernels A launch was refused and repaired on AMD's" in text
    for feature in ("Inference for Triton", "Sums of PyTorch's tensors", "Direct launches"):
        assert f"no {feature}" in text
    assert "cupy-cuda" not in text


def test_a_dlpack_array_on_rocm_is_checked():
    x = Relabelled(np.zeros((3, 4)).T, (ROCM, 1))
    assert [each.cause for each in sg.check(sg.Contract(x=sg.in_()), x)] == ["transposed"]
    assert x.streams == [0], "on ROCm, DLPack allows no stream 1"
    with pytest.raises(sg.Refusal, match="transposed"):
        sg.guard(lambda x: None)(x)
    with pytest.raises(sg.CudaError, match="on rocm:1"):
        sg.sum(x)


def test_memory_that_rocm_has_pinned_is_the_hosts():
    assert sg.sum(Relabelled(np.arange(4.0), (ROCM_HOST, 0))).array == 6


def test_one_makers_gpu_0_is_not_the_others():
    x, y = (Relabelled(np.zeros(3), (kind, 0)) for kind in (ROCM, CUDA))
    findings = sg.check(sg.Contract(x=sg.in_(), y=sg.in_()), x, y)
    assert [each.message for each in findings] == [
        "the kernel runs on rocm:0, and the tensor is on cuda:0."
    ]


@pytest.mark.gpu
def test_pytorchs_own_copies_repair_on_a_real_gpu(tmp_path):
    """strideguard is told that NVIDIA's GPU is AMD's, and so keeps its own kernels off it."""
    program = """
        import pytest, torch
        torch.version.hip = "7.0.0"
        import strideguard as sg, strideguard._arrays.libraries.torch
        torch.version.hip = None  # Or Triton would look for AMD's driver.
        from kernels import add, add_into, transposed

        kernel = sg.guard(add, x=sg.in_(), y=sg.in_(), out=sg.out(), policy="copy")
        x, y, out = (transposed(300, 7) for _ in range(3))
        with pytest.raises(sg.CudaError, match="rocm:0"):
            sg.sum(x)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            assert torch.equal(add_into(kernel, x, y, out), x + y)
            pinned = torch.randn(7, 300).pin_memory().t()
            assert torch.equal(add_into(kernel, x, pinned, out), x + pinned.cuda())
            assert torch.equal(sg.contiguous(x), x)
            expected = x + 1
            sg.guard(lambda x: x.view(-1).add_(1), policy="copy")(x)
            assert torch.equal(x, expected)
            sg.dump("x.pt", x=x)
            assert torch.equal(torch.load("x.pt")["x"], x.cpu())
    """
    done = run_python(tmp_path, "-c", textwrap.dedent(program))
    assert done.returncode == 0, done.stderr
