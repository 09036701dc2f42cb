"""Extensions with kernels: the two examples, each by its own setup.py, and one of load_inline."""

import ctypes
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import strideguard as sg

USE = Path(__file__).parents[2] / "examples/torch_extension/use.py"


@pytest.fixture(params=["example", "stable_example"])
def library(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def add_rows(torch, library):
    torch.ops.load_library(library)
    return getattr(torch.ops, library.name.partition(".")[0]).add_rows_


def test_both_refuse_and_repair_and_agree_with_pytorch(example, stable_example, device):
    command = [sys.executable, "-B", USE, "--device", device, example, stable_example]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert printed.count("layout: the kernel needs rows of stride 1") == 2
    assert printed.count("right: the same transposed input, repaired") == 2


def test_a_refusal_reaches_python_whole(torch, add_rows, device):
    x, y = torch.zeros(4, 6, device=device), torch.ones(6, 4, device=device).t()
    with pytest.raises(RuntimeError) as raised:
        add_rows(x, y)
    first, argument, finding, *_, fix = str(raised.value).splitlines()
    assert re.fullmatch(r"add_rows: launch refused \(add_rows\.cuh:\d+\)", first)
    assert argument == "  y  float32 [4, 6], strides (1, 4)"
    assert finding.startswith("    layout: ")
    assert fix.endswith("96 bytes).")
    assert not x.any()


def test_the_policy_and_the_counters_of_python_reach_it(torch, add_rows, device):
    x, y = torch.randn(4, 6, device=device), torch.randn(6, 4, device=device).t()
    expected = x + y
    sg.reset_stats()
    with sg.policy("copy"):
        with pytest.raises(RuntimeError, match="layout:"):
            add_rows(x, y, repair=False)
        add_rows(x, y)
    assert torch.equal(x, expected)
    assert sg.stats()["add_rows"].bytes == y.nbytes


def test_it_exports_nothing_of_strideguard(library, symbols):
    exported = symbols(library, "--defined-only", "--demangle")
    assert [each for each in exported if re.search("strideguard|spdlog|hwy::", each)] == []


def test_its_kernels_and_the_launcher_use_the_shared_runtime(library, symbols):
    """With a static runtime, the library would define these itself."""
    imported = symbols(library, "--undefined-only")
    assert {"__cudaRegisterFatBinary", "cudaLaunchKernel", "cudaFuncGetAttributes"} <= imported


def test_the_stable_one_takes_only_c_functions_from_pytorch(
    example, stable_example, taken_from_torch, symbols
):
    assert any(each.startswith("_ZN3c10") for each in taken_from_torch(example))
    taken = taken_from_torch(stable_example)
    assert "aoti_torch_get_strides" in taken
    assert [each for each in taken if not each.startswith(("aoti_torch_", "torch_"))] == []
    assert stable_example.name == "guarded_stable.abi3.so"
    of_python = {each for each in symbols(stable_example, "--undefined-only") if "Py" in each[:3]}
    assert of_python == {"Py_IsInitialized"}


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_its_launches_are_judged_under_python_m_strideguard(library, device, tmp_path):
    program, report = tmp_path / "program.py", tmp_path / "report.json"
    program.write_text(f"""
import torch
torch.ops.load_library({str(library)!r})
x, y = torch.zeros(2, 4, 6, device="cuda").unbind()
torch.ops.{library.name.partition(".")[0]}.add_rows_(x, y)
""")
    command = [sys.executable, "-B", "-m", "strideguard", "--report", report, program]
    subprocess.run(command, check=True)
    found = json.loads(report.read_text())
    (launches,) = (each["launches"] for each in found["kernels"] if "add_rows" in each["kernel"])
    assert launches["safe"] + launches["undecided"] == 1
    assert found["findings"] == []


HALVES = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <strideguard/strideguard.hpp>
namespace sg = strideguard;

__global__ void fill(__half* x, __nv_bfloat162*, __half value) { *x = value; }
void fill_on_host(__half* x, __nv_bfloat162*, __half value) { *x = value; }

extern "C" void fill_with_three(void* data, int on_gpu) {
  const sg::View x = sg::view(static_cast<__half*>(data), {1});
  const auto target = on_gpu ? sg::Target(fill) : sg::host(fill_on_host);
  sg::launch(target, {}, x, nullptr, __float2half(3));
}
"""


@pytest.fixture(scope="module")
def halves(tmp_path_factory, cpp_extension_with_nvcc):
    folder = tmp_path_factory.mktemp("halves")
    options = {"is_python_module": False, "no_implicit_headers": True}
    cpp_extension_with_nvcc.load_inline(
        "halves", "", HALVES, build_directory=str(folder), **options
    )
    return ctypes.CDLL(str(folder / "halves.so"))


def test_load_inline_launches_halves_under_pytorchs_flags(torch, halves, device):
    """PyTorch compiles with __CUDA_NO_HALF_CONVERSIONS__ and its kin."""
    x = torch.zeros(1, dtype=torch.float16, device=device)
    halves.fill_with_three(ctypes.c_void_p(x.data_ptr()), device == "cuda")
    assert x.item() == 3
