"""python -m strideguard and pytest --strideguard, on programs that know nothing of either."""

import re

import pytest
from watched.running import run_python, squeezed

pytestmark = pytest.mark.llvm

PROGRAM = """\
import os, sys
assert "triton" not in sys.modules
import torch, triton, triton.language as tl
device = "cuda" if torch.cuda.is_available() else __import__("stand_in").install() or "cpu"

@triton.heuristics({"BLOCK": lambda args: 64})
@triton.jit
def double(x, out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, at < n), at < n)

def is_right(x):
    out = torch.empty(x.shape, device=device)
    double[(1,)](x, out, x.numel())
    return torch.equal(out, 2 * x)

def test_it():
    x = torch.randn(9, 7, device=device)
    assert is_right(x) and is_right(x)
    assert is_right(x.t())
"""
MAIN = """
x = torch.randn(9, 7, device=device)
print(__name__, sys.argv[1:], is_right(x), is_right(x), is_right(x.t()))
sys.exit(3)
"""


@pytest.fixture
def python(tmp_path):
    def python(*arguments, program=PROGRAM + MAIN, interpret="0"):
        (tmp_path / "train.py").write_text(program)
        return run_python(tmp_path, *arguments, TRITON_INTERPRET=interpret)

    return python


@pytest.mark.parametrize("interpret", "01")
def test_with_no_policy_it_only_reports(python, interpret):
    done = python("-m", "strideguard", "train.py", "--policy", "mine", interpret=interpret)
    assert (done.returncode, done.stdout) == (3, "__main__ ['--policy', 'mine'] True True False\n")
    report = squeezed(done.stderr)
    assert "double (train.py:6): 1 suspect, 2 safe" in report
    assert "x float32 [7, 9], strides (1, 7): suspect at train.py:10" in report
    assert "Launched at train.py:14." in report


def test_it_runs_on_a_python_without_memfd_create_as_condas_are(python, tmp_path):
    (tmp_path / "as_conda.py").write_text(
        "import os, runpy\n"
        "vars(os).pop('memfd_create', None)\n"
        "runpy.run_module('strideguard', run_name='__main__')\n"
    )
    assert "1 suspect, 2 safe" in python("as_conda.py", "train.py", interpret="1").stderr


@pytest.mark.parametrize("interpret", "01")
def test_a_policy_repairs_and_copies_are_reported(python, interpret):
    done = python("-m", "strideguard", "--policy", "copy", "-m", "train", interpret=interpret)
    assert done.stdout == "__main__ [] True True True\n"
    assert "double: 1 repaired, by copying 252 bytes" in done.stderr


def test_the_report_follows_a_refusal(python):
    done = python("-m", "strideguard", "--policy=refuse", "train.py")
    assert done.returncode == 1
    assert done.stderr.index("double: launch refused (train.py:14)") < done.stderr.index(
        "1 suspect, 2 safe"
    )


def test_overlap_is_reported_even_after_a_launch_of_that_shape(python):
    program = PROGRAM + (
        "x = torch.randn(128, device=device)\n"
        "double[(1,)](x[:60], x[64:124], 60)\n"
        "double[(1,)](x[:60], x[4:64], 60)\n"
    )
    done = python("-m", "strideguard", "train.py", program=program)
    assert "double (train.py:6): 1 wrong, 1 safe" in done.stderr
    assert "(aliasing)" in done.stderr
    assert (
        "double: 1 refused"
        in python("-m", "strideguard", "--policy=refuse", "train.py", program=program).stderr
    )


@pytest.mark.parametrize("how", [["train.py"], ["-m", "train"]])
def test_the_program_stays_the_main_module(python, how):
    program = (
        "import atexit, os, pickle\n"
        "class State: pass\n"
        "print(os.path.isabs(__file__))\n"
        "atexit.register(lambda: print(pickle.loads(pickle.dumps(State))))\n"
    )
    assert (
        python("-m", "strideguard", *how, program=program).stdout
        == python(*how, program=program).stdout
        != ""
    )


def test_overlap_is_reported_for_a_kernel_that_makes_a_descriptor(python):
    program = PROGRAM + (
        "from inferred_kernels import add_described\n"
        "triton.set_allocator(lambda n, *_: torch.empty(n, dtype=torch.int8, device=device))\n"
        "x = torch.randn(48, 16, device=device)\n"
        "add_described[(1,)](x[:16], x[8:24], x[32:])\n"
        "add_described[(1,)](x[:16], x[32:], x[8:24])\n"
    )
    report = squeezed(python("-m", "strideguard", "train.py", program=program).stderr)
    assert "1 wrong, 1 safe x (aliasing)" in report


def test_launches_that_are_refused_count_as_judged(python):
    program = PROGRAM + (
        "import contextlib, strideguard as sg\n"
        "x = torch.randn(128, device=device)\n"
        "for kernel in (double, sg.guard(double, x=sg.in_())):\n"
        "    with contextlib.suppress(sg.Refusal): kernel[(1,)](x[:60], x[4:64], 60)\n"
    )
    done = python("-m", "strideguard", "--policy=refuse", "train.py", program=program)
    assert done.stderr.endswith("2 launches: 2 wrong; 2 refused\n")


UNTOUCHED = """\
import functools, gc, os, sys, weakref
import triton, triton.language as tl
print(sorted({"torch", "numpy"} & sys.modules.keys()))
import torch
device = "cuda" if torch.cuda.is_available() else __import__("stand_in").install() or "cpu"

def made():
    @triton.jit
    def fill(out, BLOCK: tl.constexpr):
        tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)
    return fill

class Preset(triton.runtime.KernelInterface):
    def __init__(self, kernel, **constants):
        self.fn = functools.partial(kernel.run, **constants)
    def run(self, *args, **kwargs):
        return self.fn(*args, **kwargs)

fill, out, grids = made(), torch.zeros(48, device=device), []
fill.add_pre_run_hook(lambda *args, **kwargs: print("hook"))
triton.heuristics({"BLOCK": lambda args: 16 // args["grid"][0]})(fill)[(2,)](out)
Preset(fill, BLOCK=16)[(1,)](out[16:])
fill[lambda meta: grids.append(meta["BLOCK"]) or (1,)](out[32:], 16)
print(out.sum().item(), grids)
alive, fill = weakref.ref(fill), made()  # Triton itself keeps the last of each name.
gc.collect()
print(alive())
"""


def test_a_right_program_does_just_what_it_does_alone(python):
    alone = python("train.py", program=UNTOUCHED).stdout
    assert alone.endswith("hook\nhook\nhook\n48.0 [16]\nNone\n")
    for options in ([], ["--policy=copy"]):
        done = python("-m", "strideguard", *options, "train.py", program=UNTOUCHED)
        assert done.stdout == alone
        assert done.stderr.endswith("strideguard: 3 launches: 3 safe\n")


@pytest.mark.parametrize("how", [["train.py"], ["-m", "train"]])
def test_the_programs_own_modules_are_neither_hidden_nor_taken_for_ours(python, tmp_path, how):
    names = ["argparse", "dataclasses", "json", "logging", "numbers", "textwrap"]
    for name in names:
        (tmp_path / f"{name}.py").write_text(f"print('own {name}')")
    done = python("-m", "strideguard", *how, program=f"print('start'); import {', '.join(names)}")
    assert done.stdout.splitlines() == ["start", *(f"own {name}" for name in names)]
    assert done.stderr.endswith("no launch was seen\n")


def test_the_option_ranks_below_a_block_and_reaches_guards(python):
    program = PROGRAM + (
        "import strideguard as sg\n"
        "x = torch.randn(9, 7, device=device).t()\n"
        "with sg.policy('off'): print(is_right(x))\n"
        "double = sg.guard(double)\n"
        "print(is_right(x))\n"
    )
    done = python("-m", "strideguard", "--policy=copy", "train.py", program=program)
    assert done.stdout == "False\nTrue\n"


def test_a_traceback_is_the_programs_own(python):
    alone = python("train.py", program="def fail(): 1 / 0\nfail()")
    done = python("-m", "strideguard", "train.py", program="def fail(): 1 / 0\nfail()")
    assert done.returncode == alone.returncode == 1
    assert done.stderr.startswith(alone.stderr)


def test_a_waiver(python):
    done = python("-m", "strideguard", "--policy=refuse", "--waive", "dou*:x", "train.py")
    assert done.returncode == 3
    assert "It is waived." in squeezed(done.stderr)


def test_a_declared_contract_wins_and_run_is_guarded_too(python):
    program = PROGRAM + (
        "import strideguard as sg\n"
        "x, out = torch.randn(9, 7, device=device).t(), torch.empty(63, device=device)\n"
        "sg.guard(double, x=sg.in_(layout='strided'))[(1,)](x, out, 63)\n"
        "print('declared')\n"
        "double.run(x, out, 63, grid=(1,), warmup=False)\n"
    )
    done = python("-m", "strideguard", "--policy=refuse", "train.py", program=program)
    assert done.stdout == "declared\n"
    assert "double: launch refused (train.py:25)" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name a script"),
        (["absent.py"], "no script 'absent.py'"),
        (["--waive", "x", "train.py"], "KERNEL:ARGUMENT"),
    ],
)
def test_wrong_usage(python, arguments, words):
    done = python("-m", "strideguard", *arguments)
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.parametrize(
    ("option", "status"), [("--strideguard", 1), ("--strideguard-policy=copy", 0)]
)
def test_the_pytest_option(python, option, status):
    done = python(
        "-m", "pytest", "-p", "strideguard.pytest_plugin", option, "train.py", program=PROGRAM
    )
    assert done.returncode == status
    assert re.search(r"= strideguard =+\ndouble \(train.py:6\): 1 suspect", done.stdout)


def test_launches_are_listed_as_not_judged_if_the_package_cannot_read_them(python):
    broken = "import sys; sys.modules['executing'] = None\n"
    done = python("-m", "strideguard", "train.py", program=broken + PROGRAM + MAIN, interpret="1")
    report = squeezed(done.stderr)
    assert "3 launches: 3 not judged" in report
    assert "executing" in report
