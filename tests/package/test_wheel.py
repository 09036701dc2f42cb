"""Builds a wheel as if there were no CUDA Toolkit, and uses it from a fresh environment."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def run(*command, cwd=None, status=0, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder, build = tmp_path_factory.mktemp("wheel"), tmp_path_factory.mktemp("build")
    options = ["--no-deps", "--no-build-isolation", "--wheel-dir", folder, f"-Cbuild-dir={build}"]
    options += ["-Ccmake.define.CMAKE_CUDA_COMPILER=NOTFOUND"]
    # With paths taken from the build folder, ccache has most objects from the project's own build.
    run(*PIP, "wheel", *options, PROJECT, CCACHE_BASEDIR=str(build))
    [built] = folder.iterdir()
    return built


@pytest.fixture
def python(wheel, tmp_path, monkeypatch):
    """Of an environment that has the wheel and nothing else."""
    monkeypatch.chdir(tmp_path)
    run(sys.executable, "-m", "venv", "--without-pip", "fresh")
    program = tmp_path / "fresh/bin/python"
    run(*PIP, "--python", program, "install", "--no-deps", "--no-index", wheel)
    return program


@pytest.fixture
def python_with_torch(python):
    [packages] = python.parents[1].glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return python


def test_it_imports_alone_and_has_one_version(python, wheel):
    version = run(python, "-c", "import strideguard; print(strideguard.__version__)").strip()
    assert wheel.name.startswith(f"strideguard-{version}-")
    assert version in run(python.with_name("stride-audit"), "--version")


def test_stride_audit_finds_the_broadcast_gradient(python):
    dump = PROJECT / "tests/tools/fixtures/scores_grad.pth"
    report = run(python.with_name("stride-audit"), dump, status=1)
    assert re.search(r"scores_grad.*broadcast", report, re.DOTALL)


def test_the_readmes_example_prints_what_it_says(python_with_torch):
    readme = (PROJECT / "README.md").read_text()
    example, shown = re.search(r"```python\n(.*?)```\s*```\n(.*?)```", readme, re.DOTALL).groups()
    Path("example.py").write_text(example)
    printed = run(python_with_torch, "example.py", CUDA_VISIBLE_DEVICES="", TRITON_INTERPRET="1")
    assert printed == shown


def test_type_checkers_see_its_types(python_with_torch):
    Path("use.py").write_text("import strideguard as sg\nreveal_type(sg.stats()['add'].bytes)\n")
    assert re.search(r'type is "(builtins\.)?int"', run(python_with_torch, "-m", "mypy", "use.py"))


def test_a_cmake_project_links_its_libraries(python):
    program = "import strideguard as sg; print(sg.cmake_prefix()); print(sg.include_dir())"
    prefix, headers = run(python, "-c", program).splitlines()
    assert Path(headers, "strideguard/strideguard.hpp").is_file()
    run("cmake", "-S", PROJECT / "examples/package", "-B", "b", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "b")
    run("b/scale_on_host")
