"""--verify, which reads the values that metadata leaves open."""

import os
import re
import subprocess
import textwrap

import pytest
from watched.running import HERE, printed, run_python, watch

pytestmark = pytest.mark.llvm

FAULTY = HERE / "faulty.py"
# For each case: the kernel or function, its argument, the rule, and a part of the message.
EXPECTED = {
    "ignored_label": ("pick", "logits", "out_of_bounds", "labels[1] = -100"),
    "label_past_its_row": ("pick", "logits", "out_of_bounds", "labels[0] = 200"),
    "padding_slot": ("store_rows", "cache", "out_of_bounds", "slots[2] = -1"),
    "token": ("lookup_kernel", "table", "out_of_bounds", "ids[1] = 50"),
    "page": ("paged_sum", "cache", "out_of_bounds", "table[1, 1] = -1"),
    "nan": ("logarithm", "out", "values", "10 of 100 elements. The first is [0, 0], which is nan"),
    "infinity": ("logarithm", "out", "values", "The first is [0], which is -inf"),
    "nan_in_place": ("logarithm", "out", "values", "100 of 100 elements"),
    "nan_beside_a_mask": ("softmax_kernel", "out", "values", "The first is [1, 0], which is nan"),
    "tail": ("logarithm", "out", "unwritten", "36 of 100 elements unwritten"),
    "tail_in_a_workspace": ("logarithm", "out", "unwritten", "The first is [64]"),
    "tail_outside_a_function": ("logarithm", "out", "unwritten", "The first is [64]"),
    "lost_write": ("lost_write", "x", "layout", "changes what is left in x"),
}
RIGHT = re.findall(r'"(right_\w+)":', FAULTY.read_text())


def findings_of(done):
    keys = ("kernel", "argument", "rule", "message")
    return [tuple(each[key] for key in keys) for each in done.report["findings"]]


# The cases of one run have different kernels or rules, so each has a finding of its own.
@pytest.mark.parametrize(
    "cases",
    [
        ["ignored_label", "padding_slot", "token", "page", "nan", "tail", "lost_write"],
        ["label_past_its_row", "infinity", "tail_in_a_workspace", "tail_outside_a_function"],
        ["nan_in_place", "nan_beside_a_mask"],
    ],
)
def test_each_fault_is_named_with_its_launch(tmp_path, cases):
    done = watch(tmp_path, "--verify", FAULTY, *cases)
    found = findings_of(done)
    assert sorted(each[:3] for each in found) == sorted(EXPECTED[name][:3] for name in cases)
    for name in cases:
        *key, part = EXPECTED[name]
        assert any(each[:3] == (*key,) and part in each[3] for each in found), name
    assert {each["verdict"] for each in done.report["findings"]} == {"wrong"}
    assert done.returncode == 1


def test_right_launches_are_proved_and_nothing_is_found(tmp_path):
    plain, done = (watch(tmp_path, *option, FAULTY, *RIGHT) for option in ([], ["--verify"]))
    assert plain.report["launches"]["undecided"] == 10
    assert done.report["launches"]["safe"] == sum(plain.report["launches"].values())
    assert (done.returncode, done.report["findings"], done.report["unjudged"]) == (0, [], [])


def test_a_wrong_index_is_refused_before_it_is_used(tmp_path):
    done = watch(tmp_path, "--verify", "--policy=refuse", FAULTY, "right_slots", "padding_slot")
    assert "Refusal: store_rows: launch refused" in done.stderr


@pytest.mark.skipif("STRIDE_AUDIT" not in os.environ, reason="stride-audit is not built")
def test_a_launch_is_dumped_for_stride_audit(tmp_path):
    done = watch(tmp_path, "--dump=dumps", FAULTY, "nan", "tail")
    for finding, values in zip(done.report["findings"], ("10 NaN", "36 NaN"), strict=True):
        command = [os.environ["STRIDE_AUDIT"], finding["dump"]]
        audit = subprocess.run(command, capture_output=True, text=True, check=False)
        assert audit.returncode == 0, audit.stdout + audit.stderr
        assert values in audit.stdout
        assert "logarithm" in audit.stdout


EXTENSION = """
import json, torch, extension as e
from watched.seeded import DEVICE
def rand(*shape): return torch.rand(3, *shape, device=DEVICE)[1] + 1
"""


@pytest.mark.parametrize("variant", ["ptx", "no_ptx"])
def test_an_extension(tmp_path, extension, variant):
    program = """
        e.reciprocal(rand(8), 8), e.mended.flat(rand(8, 8).t()), e.strided(rand(8, 8).t())
        e.reciprocal(torch.arange(8.0, device=DEVICE), 8)
        e.reciprocal(rand(8), 5)
        e.flat(rand(8, 8).t())
        e.lookup(torch.rand(3, 5, 4, device=DEVICE)[1], torch.tensor([0, 5], device=DEVICE))
    """
    (tmp_path / "use.py").write_text(EXTENSION + textwrap.dedent(program))
    done = watch(tmp_path, "--verify", "use.py", path=[extension / variant])
    found = {(each["kernel"], each["rule"], each["line"]) for each in done.report["findings"]}
    expected = {("reciprocal", "values", 7), ("reciprocal", "unwritten", 8), ("flat", "layout", 9)}
    assert found == expected | ({("lookup", "out_of_bounds", 10)} if variant == "ptx" else set())
    assert "beside the same call on contiguous tensors" in str(findings_of(done))


def test_under_pytest_the_test_that_launched_fails(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from watched.faulty import CASES\n"
        "def test_right(): CASES['right_tokens']()\n"
        "def test_tail(): CASES['tail_outside_a_function']()\n"
        "def test_after(): CASES['right_mask']()\n"
    )
    options = ("-p", "strideguard.pytest_plugin", "--strideguard-verify", "-rA")
    done = run_python(tmp_path, "-m", "pytest", *options)
    outcomes = re.findall(r"^(PASSED|FAILED) \S*::(\w+)", done.stdout, re.MULTILINE)
    assert outcomes == [("PASSED", "test_right"), ("PASSED", "test_after"), ("FAILED", "test_tail")]


@pytest.mark.gpu
def test_a_training_run_is_silent_and_has_the_same_losses(tmp_path, extension):
    options = {"path": [extension / "ptx"]}
    for compiles in ("0", "1"):
        program = (HERE / "transformer.py",)
        alone = run_python(tmp_path, *program, TORCHDYNAMO_DISABLE=compiles, **options)
        done = watch(tmp_path, "--verify", *program, TORCHDYNAMO_DISABLE=compiles, **options)
        assert (done.returncode, done.report["findings"]) == (0, [])
        assert printed(done) == printed(alone)
