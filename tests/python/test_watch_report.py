"""The report of python -m strideguard: its exit status, files, waivers and child processes."""

import json
import signal
import sys
import textwrap

import pytest
from watched.running import run_python, squeezed, watch

pytestmark = pytest.mark.llvm

START = """\
import os, sys, torch
from watched.ways import DEVICE, eager
X = torch.randn(24, 40, device=DEVICE)
def right(*_): eager(X)
def wrong(*_): eager(X.t())
"""
PYTEST = ["-m", "pytest", "-p", "strideguard.pytest_plugin", "-p", "no:cacheprovider", "-rA"]


@pytest.fixture
def program(tmp_path):
    def write(text, start=START):
        (tmp_path / "test_it.py").write_text(start + textwrap.dedent(text))
        return "test_it.py"

    return write


@pytest.mark.parametrize(
    ("text", "options", "status"),
    [
        ("right()", [], 0),
        ("wrong()", ["--exit-zero"], 0),
        ("import atexit; atexit.register(wrong); log = open('log', 'w'); log.write('kept')", [], 1),
    ],
)
def test_a_finding_fails_the_run(tmp_path, program, text, options, status):
    assert watch(tmp_path, *options, program(text)).returncode == status
    if status:
        assert (tmp_path / "log").read_text() == "kept"


def test_a_program_that_leaves_at_once_has_its_report(tmp_path, program):
    done = watch(tmp_path, program("wrong(); os._exit(0)"))
    assert (done.returncode, len(done.report["findings"])) == (1, 1)
    replaced = "import os, sys; os.execv(sys.executable, [sys.executable, '-c', 'print(1)'])"
    done = watch(tmp_path, program(replaced, start=""))
    assert done.stdout == "1\n"
    assert [each["kernel"] for each in done.report["unjudged"]] == [sys.executable]


def test_a_finding_is_printed_once_and_before_a_signal_can_lose_it(tmp_path, program):
    (tmp_path / "report.json").write_text('{"findings": []}')
    done = watch(tmp_path, program("wrong(); wrong(); os.kill(os.getpid(), 15)"))
    assert (done.returncode, done.report) == (-signal.SIGTERM, None)
    assert done.stderr.count("strideguard: double: suspect launch (ways.py:") == 1


def test_sarif_has_the_place_and_marks_what_is_waived(tmp_path, program):
    text = """
    from watched.ways import double
    double[(24,)](X.t(), X.clone().t(), 24, BLOCK=32)
    """
    options = ["--report=out/my report.sarif", "--waive=double:out", "--waive=absent:{x}"]
    run_python(tmp_path, "-m", "strideguard", *options, program(text))
    sarif = json.loads((tmp_path / "out/my report.sarif").read_text())
    assert sarif["version"] == "2.1.0"
    (run,) = sarif["runs"]
    place = {"artifactLocation": {"uri": "test_it.py"}, "region": {"startLine": 8}}
    assert [
        (each["ruleId"], each["properties"]["argument"], each["locations"], each["suppressions"])
        for each in run["results"]
    ] == [
        ("layout", "x", [{"physicalLocation": place}], []),
        ("layout", "out", [{"physicalLocation": place}], [{"kind": "external"}]),
    ]
    (note,) = run["invocations"][0]["toolExecutionNotifications"]
    assert note["message"]["text"] == "The waiver absent:{{x}} matches no finding."


def test_waivers_come_from_the_nearest_pyproject(tmp_path, program):
    settings = '[tool.strideguard]\r\nwaive = ["dou*:x", "ops::gone<float>:y"]\r\n'
    (tmp_path / "pyproject.toml").write_text(settings, encoding="utf-8-sig")
    (tmp_path / "below").mkdir()
    text = """
    from watched.ways import double
    wrong()
    double[(1,)](X[0], X.view(-1)[4:44], 40, BLOCK=64)
    """
    done = watch(tmp_path / "below", tmp_path / program(text))
    assert (done.returncode, done.report["findings"]) == (0, [])
    assert {each["rule"] for each in done.report["waived"]} == {"layout", "aliasing"}
    assert done.report["unused_waivers"] == ["ops::gone<float>:y"]
    assert "The waiver ops::gone<float>:y matches no finding." in done.stderr


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('[tool.strideguard]\nwaive = "a:b"', "waive is a list"),
        ('[tool.strideguard]\nwaive = ["ops::kernel"]', "KERNEL:ARGUMENT"),
        ("[tool.strideguard]\nwaives = []", "the only setting"),
        ("[tool", "pyproject.toml: Expected"),
    ],
)
def test_a_wrong_pyproject_is_named(tmp_path, program, settings, words):
    (tmp_path / "pyproject.toml").write_text(settings)
    done = run_python(tmp_path, "-m", "strideguard", program("print('ran')", start=""))
    assert (done.returncode, done.stdout) == (2, "")
    assert words in squeezed(done.stderr)


def test_a_report_that_cannot_be_written_costs_no_run(tmp_path, program):
    done = run_python(
        tmp_path, "-m", "strideguard", "--report=.", program("print('ran')", start="")
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot be written" in done.stderr


def test_children_are_in_one_report_however_they_end(tmp_path, program):
    text = """
    import multiprocessing, subprocess
    def work():
        from launches import right, wrong
        right(); wrong()
        os.kill(os.getpid(), 9)
    if __name__ == "__main__":
        for method in ("fork", "spawn", "forkserver"):
            child = multiprocessing.get_context(method).Process(target=work)
            child.start(); child.join()
        subprocess.run([sys.executable, "-c", "import launches; launches.right()"], check=True)
    """
    (tmp_path / "launches.py").write_text(START)
    done = watch(tmp_path, program(text, start="import os, sys"))
    assert done.stderr.endswith("strideguard: 7 launches: 3 suspect, 4 safe\n")
    assert (len(done.report["findings"]), done.returncode) == (1, 1)


def test_the_ranks_of_torchrun_are_in_one_report(tmp_path, program):
    script = program("wrong() if os.environ['RANK'] == '1' else right()")
    options = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    done = watch(tmp_path, "-m", "torch.distributed.run", *options, script)
    assert done.stderr.endswith("strideguard: 2 launches: 1 suspect, 1 safe\n")


def test_a_child_keeps_its_own_modules_and_sitecustomize(tmp_path, program):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        "import os; os.environ['MARK'] = str(os.getpid())"
    )
    (tmp_path / "textwrap.py").write_text("print('own')")
    child = "import os, textwrap; print(os.environ['MARK'] == str(os.getpid()))"
    text = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    done = watch(tmp_path, program(text, start=""), path=[tmp_path / "site"])
    assert done.stdout == "own\nTrue\n"


def test_a_child_that_cannot_import_the_package_is_listed(tmp_path, program):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/strideguard.py").write_text("raise ImportError")
    text = """
    import os, subprocess, sys
    path = os.environ["PYTHONPATH"].replace(":", ":other:", 1)
    subprocess.run([sys.executable, "-c", "pass"], env=os.environ | {"PYTHONPATH": path})
    """
    (listed,) = watch(tmp_path, program(text, start="")).report["unjudged"]
    assert (listed["kernel"], "cannot import" in listed["reason"]) == (sys.executable, True)


def test_a_python_program_on_the_path_can_be_named(tmp_path):
    (tmp_path / "bin").mkdir()
    (script := tmp_path / "bin/train").write_text("#!/usr/bin/env python3\nprint('ran')")
    script.chmod(0o755)
    assert watch(tmp_path, "train", PATH=str(script.parent)).stdout == "ran\n"


def test_importing_the_package_patches_nothing(tmp_path, program):
    text = """
    import ctypes, importlib.machinery as machinery, strideguard, triton
    from triton.compiler import CompiledKernel
    strideguard.guard(sys.modules["watched.ways"].double)[(24,)](X, X.clone(), 40, BLOCK=64)
    loader = machinery.ExtensionFileLoader
    parts = [ctypes.CDLL.__init__, loader.exec_module]
    parts += [triton.JITFunction.run, CompiledKernel.run.fget]
    print([each for each in parts if "strideguard" in each.__code__.co_filename])
    print([each for each in os.environ if "STRIDEGUARD_WATCH" in each])
    """
    assert run_python(tmp_path, program(text)).stdout == "[]\n[]\n"


TESTS = """
import pytest
@pytest.fixture
def wrong_afterwards():
    yield
    wrong()
def test_first(): wrong(); open("finished", "w").close()
def test_right(): right()
def test_second(): wrong(); pytest.skip()
def test_teardown(wrong_afterwards): pass
"""


def outcomes_in(done):
    lines = (each.split() for each in done.stdout.splitlines())
    return sorted(
        (each[1].partition("::")[2], each[0]) for each in lines if "::" in "".join(each[1:2])
    )


@pytest.mark.parametrize("workers", [[], ["-p", "xdist.plugin", "-n2"]])
def test_under_pytest_a_finding_fails_the_test_that_launched_it(tmp_path, program, workers):
    options = ["--strideguard", "--strideguard-report=report.json", *workers]
    done = run_python(tmp_path, *PYTEST, *options, program(TESTS))
    assert outcomes_in(done) == [
        ("test_first", "FAILED"),
        ("test_right", "PASSED"),
        ("test_second", "FAILED"),
        ("test_teardown", "ERROR"),
        ("test_teardown", "PASSED"),
    ]
    assert (done.returncode, (tmp_path / "finished").exists()) == (1, True)
    launches = json.loads((tmp_path / "report.json").read_text())["launches"]
    assert (launches["suspect"], launches["safe"]) == (3, 1)
    assert "strideguard: 4 launches: 3 suspect, 1 safe" in done.stdout


def test_under_pytest_findings_can_be_kept_from_failing(tmp_path, program):
    done = run_python(tmp_path, *PYTEST, "--strideguard-exit-zero", program(TESTS))
    assert (done.returncode, "3 suspect" in done.stdout) == (0, True)


def test_under_pytest_a_finding_in_an_import_fails_the_run_and_no_test(tmp_path, program):
    done = run_python(tmp_path, *PYTEST, "--strideguard", program("wrong()\ndef test_it(): pass"))
    assert (done.returncode, outcomes_in(done)) == (1, [("test_it", "PASSED")])
