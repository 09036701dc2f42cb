"""python -m strideguard sees a launch however it is made."""

import importlib.util
import re
from collections import Counter

import pytest
import torch
from watched.running import HERE, printed, run_python, watch

pytestmark = pytest.mark.llvm

WAYS = HERE / "ways.py"
OF_TRITON = ["eager", "handle", "launcher", "spawned", "triton_op"]
OF_EXTENSIONS = ["pybind11", "method", "operator", "composite", "stable"]
ON_GPU_ONLY = [
    "compiled",
    "compiled_tuned",
    "compiled_triton_op",
    "without_inductor",
    "captured",
    "wrapped",
]
GROUPS = [
    pytest.param(OF_TRITON, id="triton"),
    pytest.param(OF_EXTENSIONS, id="extensions"),
    pytest.param(ON_GPU_ONLY, id="compiler", marks=pytest.mark.gpu),
    pytest.param(["raw_kernel", "raw_module"], id="cupy", marks=pytest.mark.gpu),
    pytest.param(["numba"], id="numba", marks=pytest.mark.gpu),
]


def line_of(way):
    lines = WAYS.read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if text.endswith(f"# {way}"))


@pytest.fixture
def ways(tmp_path, request):
    def run(names, *options, program=(WAYS,)):
        for library, way in (("cupy", "raw_kernel"), ("numba", "numba")):
            if way in names and importlib.util.find_spec(library) is None:
                pytest.skip(f"there is no {library}")
        settings = {}
        if "pybind11" in names:
            folder = request.getfixturevalue("extension")
            settings = {"path": [folder / "ptx"], "STABLE_LIBRARY": str(folder / "stable.so")}
        return watch(tmp_path, *options, *program, *names, **settings)

    return run


@pytest.mark.parametrize("names", GROUPS)
def test_a_wrong_launch_is_flagged_at_its_line_and_its_twin_is_not(ways, names):
    done = ways(names)
    assert printed(done) == {way: ["right", "wrong"] for way in names}
    flagged = {(each["file"], each["line"]) for each in done.report["findings"]}
    assert flagged == {(str(WAYS), line_of(way)) for way in names}
    launches = done.report["launches"]
    assert launches["wrong"] + launches["suspect"] == len(names)
    assert launches["safe"] + launches["undecided"] >= len(names)
    assert done.returncode == 1


@pytest.mark.parametrize("names", GROUPS)
def test_a_wrong_launch_is_refused(ways, names):
    done = ways(names, "--policy=refuse")
    assert printed(done) == {way: ["right", f"refused at ways.py:{line_of(way)}"] for way in names}


@pytest.mark.parametrize("names", GROUPS[:-1])
def test_a_wrong_launch_is_repaired(ways, names):
    done = ways(names, "--policy=copy")
    assert printed(done) == {way: ["right", "right"] for way in names}
    assert [each for each in done.report["findings"] if not each["repaired"]] == []
    assert done.returncode == 0


COUNTED = """\
import collections, json, sys, torch
from watched import ways
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    for way in sys.argv[1:] * 3:
        getattr(ways, way)(torch.randn(24, 40, device="cuda"))
    torch.cuda.synchronize()
events = [each.name for each in profile.events() if each.device_type.name == "CUDA"]
print(json.dumps(collections.Counter(events)))
"""


@pytest.mark.gpu
def test_every_launch_that_cupti_counts_is_judged_or_listed(ways, tmp_path):
    """torch.profiler gets its events from CUPTI, so this also shows that it still works."""
    (tmp_path / "counted.py").write_text(COUNTED)
    names = [*OF_EXTENSIONS, "eager", "handle", "launcher", "triton_op", "raw_kernel", "numba"]
    done = ways([*names, "compiled", "compiled_triton_op"], program=["counted.py"])
    counted = Counter()
    for name, count in printed(done).items():
        if not any(each in name for each in ("at::native", "Memcpy", "Memset", "triton_poi")):
            counted["by_numba" if "by_numba" in name else name.removesuffix("_0")] += count
    reported = Counter()
    for kernel in done.report["kernels"]:
        reported[kernel["kernel"]] += sum(kernel["launches"].values())
    assert reported == counted
    assert counted["flat"] == 3 * len(OF_EXTENSIONS)
    assert [each["kernel"][:8] for each in done.report["unjudged"] if each["launches"]] == [
        "cupy_add"
    ]


@pytest.mark.gpu
def test_a_compiled_transformer_trains_as_it_does_alone(extension, tmp_path):
    program, path = HERE / "transformer.py", [extension / "ptx"]
    done = watch(tmp_path, "--policy=refuse", program, path=path)
    assert printed(done) == printed(run_python(tmp_path, program, path=path))
    assert (done.returncode, done.report["findings"], done.report["unjudged"]) == (0, [], [])
    launches = {each["kernel"]: sum(each["launches"].values()) for each in done.report["kernels"]}
    assert launches == {"swiglu": 10, "swiglu_backward": 10, "flat": 20}


@pytest.mark.gpu
def test_a_missing_contiguous_in_it_is_named(extension, tmp_path):
    done = watch(tmp_path, HERE / "transformer.py", "broken", path=[extension / "ptx"])
    assert {(each["kernel"], each["argument"]) for each in done.report["findings"]} == {
        ("swiglu", "up")
    }
    assert done.returncode == 1


INDUCTOR = """\
import json, torch
from watched import tuner, ways
ways.through_tuner = tuner.through_tuner
x = torch.randn(24, 40)
print(json.dumps([ways.outcome("through_tuner", each) for each in (x, x.t().contiguous().t())]))
"""


@pytest.mark.skipif(torch.cuda.is_available(), reason="the real compiler is tested instead")
@pytest.mark.parametrize(
    ("option", "second"),
    [
        ("--exit-zero", "wrong"),
        ("--policy=warn", "wrong"),
        ("--policy=refuse", "refused at tuner.py:28"),
        ("--policy=copy", "right"),
    ],
)
def test_a_kernel_that_inductors_autotuner_launches(tmp_path, option, second):
    (tmp_path / "use.py").write_text(INDUCTOR)
    done = watch(tmp_path, option, "use.py")
    assert printed(done) == ["right", second]
    assert [each["kernel"] for each in done.report["findings"]] == ["double"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the real compiler is tested instead")
def test_an_autotuner_that_is_older_than_the_watch_and_a_copy_of_one(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import copy, torch\n"
        "from watched import tuner\n"
        "x = torch.randn(40, 24).t()\n"
        "def test_older(): tuner.through_tuner(x)\n"
        "def test_copy():\n"
        "    launchers, tuner.tuner.launchers = tuner.tuner.launchers, []\n"
        "    tuner.tuner = copy.copy(tuner.tuner)\n"
        "    tuner.tuner.launchers = launchers\n"
        "    tuner.through_tuner(x)\n"
    )
    options = ["-p", "strideguard.pytest_plugin", "--strideguard", "-rf"]
    done = run_python(tmp_path, "-c", f"import pytest, watched.tuner; pytest.main({options})")
    assert re.findall(r"FAILED test_it.py::(\w+)", done.stdout) == ["test_older", "test_copy"]
    assert "2 launches: 2 " in done.stdout, done.stdout
