"""--provoke, which calls a program's functions again with their tensors in other layouts."""

import collections
import json
import re
import textwrap

import pytest
import torch
from watched.running import HERE, printed, run_python, squeezed, watch

pytestmark = pytest.mark.llvm

# Each seeded bug: the function, the arguments at fault, and a layout that has to be named.
SEEDED = {
    "flat": (["x"], "transposed"),
    "second_forgotten": (["y"], "stepped"),
    "unit_stride_assumed": (["x"], "transposed"),
    "rows_of_a_batch": (["x"], "sliced along axis -2"),
    "one_pitch_for_both": (["x", "y"], "with padded rows"),
    "stale_pitch": (["x"], "with padded rows"),
    "output_like_input": (["x"], "transposed"),
    "given_output": (["out"], "with padded rows"),
    "lost_write": (["x"], "transposed"),
    "weight": (["scale"], "stepped"),
    "indices": (["ids"], "stepped"),
    "right_operand": (["b"], "transposed"),
    "channels_last_passes": (["x"], "channels-last"),
    "in_a_list": (["pair[1]"], "transposed"),
    "incoming_gradient": (["the gradient of the result"], "broadcast along axis 0"),
    "SavedAsGiven": (["x"], "transposed"),
    "Scale.forward": (["x"], "stepped"),
    "latent::squared": (["x"], "transposed"),
}
SEEDED_NATIVELY = {
    "flat": (["x"], "transposed"),
    "pitched": (["arg0"], "stepped"),
    "elementwise": (["arg0"], "with padded rows"),
    "vectors": (["x"], "misaligned"),
    "add_column": (["arg0"], "transposed"),
    "add_column_to_copy": (["arg0"], "stepped"),
    "lookup": (["table", "ids"], "stepped"),
    "watched::flat": (["x"], "transposed"),
}


@pytest.fixture(scope="module")
def suite(extension, tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    done = run_python(
        folder,
        *("-m", "pytest", "-p", "strideguard.pytest_plugin", "-p", "no:cacheprovider", "-rA"),
        *("--noconftest", "--rootdir=.", "--strideguard-provoke", "--strideguard-report=r.json"),
        HERE / "dense_suite.py",
        path=[extension / "no_ptx"],
    )
    print(done.stdout[-20000:], done.stderr[-3000:])
    done.report = json.loads((folder / "r.json").read_text())
    return done


def test_each_seeded_bug_is_found_and_nothing_else(suite):
    found = {}
    for each in suite.report["findings"]:
        is_native = "extension" in str(each["reproduce"])
        found.setdefault((is_native, each["kernel"]), []).append(each)
    seeded = {(False, name): each for name, each in SEEDED.items()}
    seeded |= {(True, name): each for name, each in SEEDED_NATIVELY.items()}
    assert found.keys() == seeded.keys()
    for key, (arguments, layout) in seeded.items():
        assert [each["argument"] for each in found[key]] == arguments, key
        assert all(layout in each["layouts"] for each in found[key]), key
        assert all(each["file"].endswith("dense_suite.py") for each in found[key]), key


def test_just_the_tests_of_those_functions_fail_and_the_twins_are_tried(suite):
    outcomes = re.findall(r"^(PASSED|FAILED) \S*::(\S+)", suite.stdout, re.MULTILINE)
    assert len(outcomes) == 53
    assert all((outcome == "FAILED") == ("latent" in name) for outcome, name in outcomes)
    tried = collections.Counter(each["function"] for each in suite.report["provoked"])
    # A guarded twin has the name and the line of what it guards, and so shares its entry.
    apart = SEEDED.keys() - {"output_like_input", "lost_write", "SavedAsGiven", "latent::squared"}
    assert all(tried[name] >= 2 for name in apart)
    assert {"with_atomics", "with_dropout", "with_padding", "mended.vectors"} <= tried.keys()
    assert not [each for each in suite.report["unjudged"] if "called again" in each["reason"]]
    assert suite.returncode == 1


def test_the_report_has_the_kernels_line_and_a_declaration(suite):
    text = squeezed(suite.stdout)
    assert re.search(r"In softmax_kernel, x is suspect at launches.py:\d+", text)
    guards = [(each["function"], each["guard"]) for each in suite.report["provoked"]]
    for function, declared in [
        ("rows_of_a_batch", ', x=sg.tensor(layout="rows")'),
        ("second_forgotten", ', x=sg.tensor(layout="strided")'),
        ("vectors", ', x=sg.tensor(layout="strided", align=16)'),
        ("lost_write", ""),
    ]:
        assert (function, f'@sg.guard(policy="copy"{declared})') in guards


def test_the_printed_lines_reproduce_each_finding(suite, extension, tmp_path):
    snippets = [
        "\n".join(each["reproduce"])
        for each in suite.report["findings"]
        # One needs the reader's own module, and the others would fault or leave their tensors.
        if each["kernel"]
        in ("flat", "in_a_list", "SavedAsGiven", "latent::squared", "watched::flat")
    ]
    (tmp_path / "again.py").write_text(
        f"for snippet in {snippets!r}:\n"
        "    try: exec(snippet, {})\n"
        "    except AssertionError as error: print(str(error).splitlines()[0])\n"
    )
    done = run_python(tmp_path, "again.py", path=[extension / "no_ptx"])
    assert done.stdout.splitlines() == ["the result depends on layout:"] * 6, done.stderr


TRAINING = """
import json, random, torch, triton, triton.language as tl, strideguard as sg
from watched.seeded import DEVICE, launches
kernel = launches.product_kernel
calls, history = 0, []
counts = torch.zeros(6, 12, device=DEVICE)

def step(model, optimiser, x):
    global calls
    calls += 1
    print("step", calls)
    kernel[(6,)](x, x, counts, 12, 12, 12)
    counts.add_(calls)
    loss = (model(x) * counts).square().mean() * random.random()
    loss.backward()
    optimiser.step()
    history.append(loss.item())
    return sg.guard(lambda x: x + 0, policy="copy")(x.t())

torch.manual_seed(0), random.seed(0)
layers = torch.nn.Linear(12, 12), torch.nn.BatchNorm1d(12), torch.nn.Dropout()
model = torch.nn.Sequential(*layers).to(DEVICE)
optimiser = torch.optim.Adam(model.parameters())
for _ in range(3):
    step(model, optimiser, torch.randn(6, 12, device=DEVICE))
state = [each.tolist() for each in (*model.state_dict().values(), counts, torch.rand(2))]
versions = [each._version for each in model.parameters()]
print(json.dumps([history, state, versions, random.random(), str(sg.stats())]))
"""


def test_the_program_computes_and_prints_what_it_does_alone(tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    done = watch(tmp_path, "--provoke", "train.py")
    assert [(each["kernel"], each["argument"]) for each in done.report["findings"]] == [
        ("step", "x")
    ]
    assert done.stdout == run_python(tmp_path, "train.py").stdout
    assert done.report["launches"]["safe"] == sum(done.report["launches"].values()) == 3
    assert done.returncode == 1


CALLS = """
import torch
from watched.seeded import DEVICE, latent, launches
def randn(*shape): return torch.randn(shape, device=DEVICE)
"""


def provoked(tmp_path, program, *options, **variables):
    (tmp_path / "use.py").write_text(CALLS + textwrap.dedent(program))
    return watch(tmp_path, "--provoke", *options, "use.py", **variables)


def test_a_function_is_tried_once_for_its_ranks_and_dtypes_whatever_the_policy(tmp_path):
    program = """
        for shape in [(4, 8), (5, 8), (4, 8), (2, 2, 8)]:
            latent.flat(randn(*shape), randn(*shape))
    """
    done = provoked(tmp_path, program, "--policy=copy")
    # A matrix has 6 odd layouts, and a tensor of rank 3 has 9.
    assert done.report["provoked"][0]["layouts"] == 2 * 6 + 2 * 9
    assert [each["argument"] for each in done.report["findings"]] == ["x"]


def test_a_waiver_lets_a_functions_argument_through(tmp_path):
    done = provoked(tmp_path, "latent.flat(randn(4, 8), randn(4, 8))", "--waive=flat:x")
    assert (done.returncode, done.report["findings"], done.report["unused_waivers"]) == (0, [], [])
    assert [each["argument"] for each in done.report["waived"]] == ["x"]


def test_what_cannot_be_tried_is_listed(tmp_path, extension):
    program = """
        import extension
        def both(x):
            kernel[(4,)](x, extension.flat(x), out := torch.empty(4, 8, device=DEVICE), 8, 8, 8)
            return out
        def once(x, seen=iter([0])):
            kernel[(4,)](x, x, out := torch.empty(4, 8, device=DEVICE), 8, 8, 8)
            return out + next(seen)
        both(randn(4, 8)), once(randn(4, 8))
    """
    program = "kernel = launches.product_kernel" + textwrap.dedent(program)
    done = provoked(tmp_path, program, path=[extension / "no_ptx"])
    reasons = {each["kernel"]: each["reason"] for each in done.report["unjudged"]}
    assert "a worker process cannot import it" in reasons["both"]
    assert "StopIteration" in reasons["once"]
    assert "Not called again:" in done.stderr


PYTORCH = """
import json, torch, torch.nn.functional as F
device = "cuda" if torch.cuda.is_available() else "cpu"
def randn(*shape): return torch.randn(shape, device=device)
torch.manual_seed(0)
a, mean, variance = randn(5, 5), randn(8), randn(8).abs()
torch.linalg.eig(a)
F.batch_norm(randn(4, 8, 3, 3), mean, variance, randn(8), randn(8), training=True)
torch.Tensor.sum(F.dropout(a @ a).softmax(1).t().contiguous().view(-1), 0)
print(json.dumps([a.stride(), a.is_contiguous(), mean.tolist()]))
"""


def test_pytorchs_own_functions_are_tried_only_by_an_option(tmp_path):
    (tmp_path / "use.py").write_text(PYTORCH)
    plain, done = (watch(tmp_path, each, "use.py") for each in ("--provoke", "--provoke-torch"))
    assert plain.report["provoked"] == []
    tried = {each["function"] for each in done.report["provoked"]}
    assert {"torch.linalg.eig", "torch.nn.functional.batch_norm", "torch.Tensor.softmax"} <= tried
    assert printed(done) == printed(plain)
    found = {(each["kernel"], each["argument"]) for each in done.report["findings"]}
    assert {name for name, _ in found} <= {"torch.linalg.eig", "torch.nn.functional.batch_norm"}
    if torch.cuda.is_available() and torch.__version__.startswith("2.11"):
        assert {
            ("torch.linalg.eig", "input"),
            ("torch.nn.functional.batch_norm", "running_mean"),
        } <= found


def functions_named(done):
    return sorted({each["kernel"] for each in done.report["findings"]})


OWN_KERNEL = """
kernel = launches.product_kernel
def product(x, y, x_pitch=8):
    kernel[(len(x),)](x, y, out := launches.new_like(x), x_pitch, 8, 8)
    return out
"""
STATEFUL = """
    import numpy, torch.utils.checkpoint, torch.utils.flop_counter

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return product(x.contiguous(), x.contiguous())
        backward = staticmethod(lambda ctx, gradient: 2 * gradient * ctx.saved_tensors[0])

    class Counter:
        __slots__ = ("calls", "seen", "raw")
        def run(self, x, callback):
            self.calls += 1
            self.seen += 1
            self.raw.append(0)
            callback(0)
            return Square.apply(x.sin())

    def freeing(x):
        result = Square.apply(x)
        x.untyped_storage().resize_(0)
        return result

    torch.manual_seed(0)
    counter, called, x = Counter(), [], randn(4, 8).requires_grad_()
    counter.calls, counter.seen, counter.raw = 0, numpy.zeros(1), bytearray()
    step = lambda: counter.run(x.cos(), called.append)
    with torch.utils.flop_counter.FlopCounterMode(display=False) as flops:
        torch.utils.checkpoint.checkpoint(step, use_reentrant=False).sum().backward()
    print(counter.calls, counter.seen, counter.raw, called, x.grad, flops.get_total_flops())
    print(freeing(randn(4, 8)))
"""


def test_trials_leave_checkpoints_arrays_slots_and_callbacks_alone(tmp_path):
    done = provoked(tmp_path, OWN_KERNEL + textwrap.dedent(STATEFUL))
    assert {each["function"] for each in done.report["provoked"]} == {"Counter.run", "freeing"}
    assert (done.returncode, done.stdout) == (0, run_python(tmp_path, "use.py").stdout)


def test_a_stride_that_the_caller_passes_changes_with_the_layout(tmp_path):
    program = """
        def right(x, pitch, step):
            return product(x.as_strided(x.shape, (pitch, step)).contiguous(), ONES)
        def in_a_tuple(x, strides):
            return right(x, *strides)
        def ignores_the_step(x, pitch, scale=1):
            return product(x, ONES, x_pitch=pitch)
        def by_a_flag(x, is_dense):
            return product(x if is_dense else x.contiguous(), ONES)
        x, ONES = randn(4, 8), randn(4, 8)
        right(x, x.stride(0), step=x.stride(1))
        in_a_tuple(x, x.stride())
        ignores_the_step(x, x.stride(0))
        by_a_flag(x, x.is_contiguous())
    """
    done = provoked(tmp_path, OWN_KERNEL + textwrap.dedent(program))
    assert [each["layouts"] for each in done.report["provoked"]] == [6, 6, 6]
    (finding,) = done.report["findings"]
    assert finding["kernel"] == "ignores_the_step"
    assert "stepped" in finding["layouts"]
    assert "with padded rows" not in finding["layouts"]
    assert "ignores_the_step(x, x.stride(0), 1)" in str(finding["reproduce"])
    reasons = {each["kernel"]: each["reason"] for each in done.report["unjudged"]}
    assert "works out is_dense" in reasons["by_a_flag"]


def test_a_batch_of_one_a_string_and_a_twin_module_each_get_their_own_trials(tmp_path):
    for name, mends in {"good": True, "bad": False}.items():
        (tmp_path / f"{name}.py").write_text(
            f"{CALLS}{OWN_KERNEL}MENDS = {mends}\n"
            "def twin(x): return product(y := x.contiguous() if MENDS else x, y)\n"
        )
    program = """
        import bad, good
        def batched(x):
            rows = x if x.stride(1) == 1 else x.contiguous()
            return product(rows, torch.ones(x.shape, device=DEVICE), x_pitch=8)
        def by_name(x, mode):
            return product(y := x.contiguous() if mode == "safe" else x, y)
    """
    (tmp_path / "library.py").write_text(CALLS + OWN_KERNEL + textwrap.dedent(program))
    calls = """
        from library import bad, batched, by_name, good
        batched(randn(1, 8)), batched(randn(4, 8))
        by_name(randn(4, 8), "safe"), by_name(randn(4, 8), "fast")
        good.twin(randn(4, 8)), bad.twin(randn(4, 8))
    """
    assert functions_named(provoked(tmp_path, calls)) == ["batched", "by_name", "twin"]
