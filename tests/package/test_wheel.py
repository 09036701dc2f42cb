"""Uses a wheel from a fresh environment.

STRIDEGUARD_DIST names a folder with a release to test. Without it, a wheel is built here as if
there were no CUDA Toolkit.
"""

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
DIST = os.environ.get("STRIDEGUARD_DIST") and Path(os.environ["STRIDEGUARD_DIST"]).resolve()
DUMP = PROJECT / "tests/tools/fixtures/scores_grad.pth"
needs_release = pytest.mark.skipif(not DIST, reason="STRIDEGUARD_DIST is not set")


def run(*command, cwd=None, status=0, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def run_alone(python, *arguments, **variables):
    """With no compiler or other program on the path, and so with Triton's interpreter."""
    on_cpu = {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "1"}
    return run(python, *arguments, PATH=str(python.parent), **on_cpu, **variables)


def readmes_example():
    """Its source, and what the README says that it prints."""
    readme = (PROJECT / "README.md").read_text()
    return re.search(r"```python\n(.*?)```\s*```\n(.*?)```", readme, re.DOTALL).groups()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if DIST:
        [released] = DIST.glob("*.whl")
        return released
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
    report = run(python.with_name("stride-audit"), DUMP, status=1)
    assert re.search(r"scores_grad.*broadcast", report, re.DOTALL)


@pytest.mark.parametrize("scheme", ["--target", "--prefix"])
def test_stride_audit_runs_from_outside_pythons_own_folders(wheel, tmp_path, scheme):
    run(*PIP, "install", "--no-deps", "--no-index", "--ignore-installed", scheme, tmp_path, wheel)
    [package] = tmp_path.glob("**/strideguard/__init__.py")
    report = run(tmp_path / "bin/stride-audit", DUMP, status=1, PYTHONPATH=str(package.parents[1]))
    assert re.search(r"scores_grad.*broadcast", report, re.DOTALL)


def test_stride_audit_runs_in_an_environment_whose_path_has_a_space(wheel, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", folder := tmp_path / "my env")
    run(*PIP, "--python", folder / "bin/python", "install", "--no-deps", "--no-index", wheel)
    assert "broadcast" in run(folder / "bin/stride-audit", DUMP, status=1)


def test_stride_audit_ends_quietly_when_its_reader_has_gone(python):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        command = [python.with_name("stride-audit"), DUMP]
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(
            command, stdout=pipe, stderr=subprocess.PIPE, env=environment, check=False
        )
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


def test_the_readmes_example_prints_what_it_says(python_with_torch):
    example, shown = readmes_example()
    Path("example.py").write_text(example)
    assert run_alone(python_with_torch, "example.py") == shown


def test_it_judges_the_readmes_example_as_a_whole_program(python_with_torch):
    Path("train.py").write_text(readmes_example()[0].split("with sg.")[0].replace("@sg.guard", ""))
    run_alone(python_with_torch, "-m", "strideguard", "--report", "r.json", "train.py", status=1)
    [finding] = json.loads(Path("r.json").read_text())["findings"]
    assert (finding["kernel"], finding["argument"]) == ("add", "x")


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


@needs_release
def test_a_release_serves_every_later_python_and_holds_what_it_needs(wheel, python):
    assert wheel.name.endswith("-cp312-abi3-manylinux_2_28_x86_64.whl")
    program = "from strideguard import _core; print(_core.can_read_ir(), _core.CUDA_VERSION)"
    assert run_alone(python, "-c", program) == "True 12080\n"
    with zipfile.ZipFile(wheel) as archive:
        assert any("/licenses/bundled/llvmdev/" in name for name in archive.namelist())


@needs_release
def test_the_stand_alone_stride_audit_needs_only_its_own_folder(tmp_path):
    [packed] = DIST.glob("stride-audit-*.tar.gz")
    with tarfile.open(packed) as archive:
        archive.extractall(tmp_path, filter="data")
    [program] = tmp_path.glob("*/bin/stride-audit")
    assert re.search(r"scores_grad.*broadcast", run(program, DUMP, status=1, PATH=""), re.DOTALL)
    of_every_system = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|z)\.so")
    for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", program)):
        assert of_every_system.match(name) or Path(path).is_relative_to(tmp_path)
