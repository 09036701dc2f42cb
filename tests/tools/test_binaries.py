"""stride-audit --kernel, on each kind of file that nvcc writes."""

import json
import os
import subprocess

import numpy as np
import pytest

NVCC = os.environ.get("NVCC")
pytestmark = pytest.mark.skipif(NVCC is None, reason="StrideAudit.Binaries runs these, with nvcc")

SOURCE = """
struct Params { int count; float* out; };
__global__ void fill(Params params) {
  if (threadIdx.x < params.count) params.out[threadIdx.x] = 1;
}
__global__ void other() {}
int main() {}
"""


@pytest.fixture
def compiled(tmp_path):
    def compiled(options):
        known = subprocess.run([NVCC, "--help"], capture_output=True, text=True, check=True).stdout
        for newer in ("--compress-mode", "compute_120"):
            if newer in options and newer not in known:
                pytest.skip(f"nvcc has {newer} only from CUDA 12.8 on")
        (tmp_path / "fill.cu").write_text(SOURCE)
        command = [NVCC, "-lineinfo", *options.split(), "-o", "code", "fill.cu"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return tmp_path / "code"

    return compiled


@pytest.fixture
def judge(run, tmp_path):
    np.save(tmp_path / "out.npy", np.zeros(20, np.float32))

    def judge(code, count=20):
        launch = ["--grid", "1", "--block", "32", "--args", f"{{0:{count},8:out}}", "--json"]
        return run(tmp_path / "out.npy", "--kernel", f"{code}:fill", *launch)

    return judge


@pytest.mark.parametrize(
    "options",
    [
        "-ptx",
        "-fatbin -arch=sm_80",
        "-c --compress-mode=none",
        "-c --compress-mode=speed",
        "-c --compress-mode=size",
        "-c -Xfatbin=-compress-all",
        "-c -rdc=true",
        "-lib",
        "-shared -Xcompiler=-fPIC",
        "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_120,code=compute_120",
    ],
)
def test_the_ptx_is_found(compiled, judge, options):
    code = compiled(options)
    assert json.loads(judge(code).text)["verdict"] == "safe"
    finding = judge(code, 21).tensors[0]["findings"][0]
    assert "fill.cu:4" in finding["message"]
    assert "thread 20" in finding["message"]


@pytest.mark.parametrize("options", ["-cubin", "-c -gencode=arch=compute_90,code=sm_90"])
def test_machine_code_alone_gets_advice(compiled, judge, options):
    result = judge(compiled(options))
    assert result.status == 2
    assert "only machine code" in result.errors
    assert "To keep PTX" in result.errors


def test_a_kernel_may_lack_ptx_that_others_have(compiled, judge, tmp_path):
    (tmp_path / "more.cu").write_text("__global__ void more() {}")
    subprocess.run([NVCC, "-c", "more.cu"], cwd=tmp_path, check=True)
    assert "To keep PTX" in judge(compiled("-gencode=arch=compute_90,code=sm_90 more.o")).errors


def test_a_program_with_no_kernels_is_named_for_that(judge):
    assert "no code for NVIDIA GPUs" in judge("/bin/sh").errors


def test_a_damaged_binary_is_refused(compiled, judge):
    code = compiled("-fatbin -arch=compute_90 --compress-mode=size")
    whole = code.read_bytes()
    for damaged in (whole[:-9], whole[:100] + bytes(len(whole) - 100)):
        code.write_bytes(damaged)
        result = judge(code)
        assert result.status == 2
        assert "damaged" in result.errors
