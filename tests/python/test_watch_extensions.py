"""python -m strideguard on an extension in C++ and CUDA, and one that links strideguard."""

import textwrap

import pytest
import torch
from watched.build import VARIANTS
from watched.running import printed, run_python, squeezed, watch

pytestmark = pytest.mark.llvm

START = """\
import ctypes, json, os, torch, extension as e, strideguard as sg
device = "cuda" if os.path.exists("/dev/nvidiactl") else "cpu"
torch.manual_seed(0)
def randn(*shape): return torch.randn(*shape, device=device)
LAYOUTS = {
    "dense": randn(24, 40),
    "transposed": randn(40, 24).t(),
    "sliced": randn(24, 120)[:, 40:80],
    "stepped": randn(24, 80)[:, ::2],
    "broadcast": randn(24, 40)[:1].expand(24, 40),
}
T = LAYOUTS["transposed"]
def outcome(function, x):
    try: return "right" if torch.equal(function(x), 2 * x) else "wrong"
    except sg.Refusal: return "refused"
"""
EVERY_LAYOUT = """
names = ["flat", "flat_untyped", "flat_of_contiguous", "pitched", "strided", "elementwise"]
print(json.dumps({f"{name} {layout}": outcome(getattr(e, name), x)
                  for name in names for layout, x in LAYOUTS.items()}))
"""


@pytest.fixture
def run(extension, tmp_path):
    def run(program, *options, variant="ptx"):
        (tmp_path / "use.py").write_text(START + textwrap.dedent(program))
        path = [extension / variant, extension]
        if options == ("alone",):
            return run_python(tmp_path, "use.py", path=path)
        return watch(tmp_path, *options, "use.py", path=path)

    return run


@pytest.fixture(scope="module")
def truth(extension, tmp_path_factory):
    folder = tmp_path_factory.mktemp("truth")
    (folder / "use.py").write_text(START + EVERY_LAYOUT)
    outcomes = printed(run_python(folder, "use.py", path=[extension / "ptx"]))
    assert list(outcomes.values()).count("wrong") == 13
    return outcomes


@pytest.mark.parametrize("variant", VARIANTS)
def test_just_the_wrong_calls_are_refused(run, truth, variant):
    done = run(EVERY_LAYOUT, "--policy=refuse", variant=variant)
    assert printed(done) == {name: each.replace("wrong", "refused") for name, each in truth.items()}
    launches = done.report["launches"]
    assert sum(launches.values()) == len(truth)
    assert (launches["safe"] > 0) == (variant in ("ptx", "own_runtime"))
    reasons = {each["reason"] for each in done.report["unjudged"]}
    without_ptx = {"it has no PTX, so its parameters were only searched for strides"}
    assert reasons == (without_ptx if variant == "no_ptx" else set())
    assert ("its PTX is for compute_75" in squeezed(done.stderr)) == (variant == "other_ptx")


@pytest.mark.parametrize("variant", ["ptx", "no_ptx", "own_runtime"])
def test_every_call_is_right_under_copy(run, truth, variant):
    done = run(EVERY_LAYOUT * 2, "--policy=copy", variant=variant)
    assert printed(done) == dict.fromkeys(truth, "right")
    assert done.returncode == 0


def test_with_no_policy_nothing_changes(run, truth):
    done = run(EVERY_LAYOUT)
    assert printed(done) == truth
    assert done.report["launches"]["wrong"] + done.report["launches"]["suspect"] == 13
    assert "Warning" not in done.stderr


@pytest.mark.parametrize("variant", ["ptx", "own_runtime"])
def test_a_repaired_call_acts_once_and_writes_back(run, variant):
    program = """
    counter, fused = torch.zeros(1, device=device), torch.zeros(24, 120, device=device)
    for calls in (1, 2):
        assert torch.equal(e.count_and_flat(counter, T), 2 * T) and counter.item() == 11 * calls
        middle = fused[:, 40:80]
        assert e.add_column(middle) is middle
        assert torch.equal(middle, calls * torch.arange(40.0, device=device).expand(24, 40))
        assert fused.sum() == middle.sum()
    assert torch.equal(e.flat(x=T), 2 * T) and torch.equal(e.flat_of_first([T, counter]), 2 * T)
    e.strided(T)
    print(json.dumps({name: each.launches for name, each in sg.stats().items()}))
    """
    done = run(program, "--policy=copy", variant=variant)
    assert printed(done) == {"flat": 4, "add_column": 2}
    assert "add_column: 2 repaired" in done.stderr


def test_a_call_that_copies_cannot_mend_is_refused(run):
    program = """
    def is_refused(function, *args, why=""):
        try: function(*args)
        except sg.Refusal as refusal: return why in str(refusal)
        return False
    pitch = int(str(T.stride(0)))  # Its origin cannot be followed.
    both, row, counter = randn(41, 24), randn(24, 40), torch.zeros(1, device=device)
    before = row.clone()
    with sg.policy("copy", max_copy_bytes=100): too_large = is_refused(e.flat, T)
    with sg.policy("refuse"): blocked = is_refused(e.count_and_flat, counter, T)
    print(json.dumps({
        "too large": too_large,
        "a block": blocked and counter.item() == 1,
        "overlap": is_refused(e.flat_into, both[:40].t(), both[1:].view(24, 40), 2, why="overlaps"),
        "short": is_refused(e.flat_into, T, randn(23, 40), 2, why="with copies too"),
        "a written broadcast": is_refused(e.add_column, row[:1].expand(24, 40)),
        "a stride": is_refused(e.with_pitch, T, pitch, why="may be a stride"),
        "sparse": is_refused(e.flat_of_first, [T, row.to_sparse()], why="cannot be saved"),
        "a quotient": is_refused(lambda: e.with_pitch(T, T.stride(1) // 4), why="worked out from"),
        "a view": is_refused(e.add_column_and_select, row.t(), why="returns a view"),
        "kept": is_refused(e.Doubler().keep, row.t(), why="keeps a tensor"),
        "untouched": torch.equal(row, before),
    }))
    """
    done = run(program, "--policy=copy")
    assert [name for name, holds in printed(done).items() if not holds] == []
    assert not any(each["repaired"] for each in done.report["findings"])
    assert done.returncode == 1


def test_a_repaired_call_is_the_call_on_contiguous_tensors(run):
    program = """
    def effects(x):
        leaf = x.clone().requires_grad_()
        in_place = leaf * 1
        e.add_column_and_triple(in_place)
        in_place.sum().backward()
        failed = x.clone()
        try: e.add_column_and_fail(failed)
        except ValueError: pass
        state, generator = {"sum": torch.zeros(3, device=device)}, torch.Generator(device)
        doubled = e.draw_and_flat(state, x, generator.manual_seed(1))
        return in_place, leaf.grad, failed, state["sum"], doubled
    print(json.dumps(list(map(torch.equal, effects(T), effects(T.contiguous())))))
    """
    assert printed(run(program, "--policy=copy")) == [True] * 5


def test_a_waived_tensor_is_not_copied_for_anothers_sake(run):
    program = """
    out = randn(24, 120)[:, :40]
    torch.ops.watched.flat_into(T, out, 2)
    print(json.dumps(torch.equal(out, 2 * T.t().view(24, 40))))
    """
    assert printed(run(program, "--policy=copy", "--waive=flat:x")) is True


def test_a_view_that_the_function_makes_leaves_its_pointer_undecided(run):
    program = """
    e.flat_of_transpose(LAYOUTS["dense"])
    print(json.dumps(torch.equal(e.flat_of_transpose(T), 2 * T.t())))
    """
    done = run(program, "--policy=copy")
    assert (printed(done), done.report["findings"], done.report["launches"]["safe"]) == (
        True,
        [],
        0,
    )


def test_a_launch_on_a_thread_of_the_extensions_is_reported_and_not_stopped(run):
    done = run("print(json.dumps(outcome(e.flat_on_a_thread, T)))", "--policy=refuse")
    assert (printed(done), done.returncode, done.report["launches"]["suspect"]) == ("wrong", 1, 1)


def test_two_views_at_one_address_are_not_mistaken_for_each_other(run):
    program = """
    x = randn(24, 40)
    print(json.dumps(torch.equal(e.flat_of_first([x, x[:, 0]]), 2 * x)))
    """
    done = run(program, "--policy=refuse")
    assert printed(done) is True
    assert done.report["launches"]["safe"] == 0


def test_waivers_name_the_arguments_of_the_call(run):
    program = "print(json.dumps([outcome(each, T) for each in (e.flat, torch.ops.watched.flat)]))"
    done = run(program, "--policy=refuse", "--waive=fl*:x")
    assert printed(done) == ["wrong", "wrong"]
    assert (done.returncode, done.report["launches"]["waived"]) == (0, 2)


def test_a_launch_with_no_known_tensor_is_listed(run):
    program = """
    x, out = randn(24, 40), randn(24, 40)
    addresses = [ctypes.c_void_p(each.data_ptr()) for each in (x, out)]
    for _ in range(3):
        ctypes.CDLL(e.__file__).launch_flat(*addresses, 24, 40, None)
    """
    done = run(program)
    assert [(each["kernel"], each["launches"]) for each in done.report["unjudged"]] == [("flat", 3)]
    assert squeezed(done.stderr).endswith(
        "Not judged: flat (3): 3 launches from extension.so, since none of its pointers is of a "
        "known tensor. "
    )


def test_a_library_that_native_code_loads_is_listed(run, extension):
    program = f"""
    e.flat(randn(24, 40))
    ctypes.CDLL(None).dlopen(b"{extension / "stable.so"}", os.RTLD_NOW)
    """
    (listed,) = run(program).report["unjudged"]
    assert listed["kernel"].endswith("stable.so")


def test_operators_keep_their_gradients_and_compile_as_before(run):
    program = """
    import torch._dynamo.testing
    x = randn(40, 24).t().requires_grad_()
    counter = torch._dynamo.testing.CompileCounterWithBackend("aot_eager")
    def model(x): return torch.ops.watched.squared(x).sum() + e.strided(x.detach()).sum()
    torch.compile(model, backend=counter)(x).backward()
    assert torch.equal(x.grad, 2 * x)
    print(json.dumps([counter.frame_count, counter.op_count, repr(type(e.flat)), e.flat.__doc__]))
    """
    alone = printed(run(program, "alone"))
    assert printed(run(program)) == printed(run(program, "--policy=copy")) == alone


def test_after_a_fault_the_last_unproved_launches_are_named(run):
    program = """
    e.strided(T)
    e.pitched(LAYOUTS["sliced"])
    e.flat(LAYOUTS["dense"])
    if device == "cpu":
        ctypes.CDLL("libcuda.so.1").stand_in_set_fault(700)
    else:
        ctypes.CDLL(e.__file__).launch_add_column(None, 1, 1, None)
        torch.cuda.synchronize()
    """
    lines = run(program).stderr.partition("The GPU stopped with CUDA_ERROR_ILLEGAL_ADDRESS")[2]
    names = [each.split()[0] for each in lines.partition("strideguard:")[0].splitlines()[1:]]
    assert names == ["add_column"] * torch.cuda.is_available() + ["pitched", "strided"]


LINKED = """
import linked
x = torch.randn(40, 24).t()
def attempt(function):
    try: function(x)
    except sg.Refusal as refusal:
        return [refusal.kernel, refusal.lineno, *(each.cause for each in refusal.findings)]
    except RuntimeError as error:
        return str(error).partition(" (")[0]
with sg.policy("copy"):
    assert torch.equal(linked.twice(x), 2 * x) and torch.equal(torch.ops.linked.twice(x), 2 * x)
size = sg.stats()["twice"].bytes
print(json.dumps([size, *map(attempt, [linked.twice, torch.ops.linked.twice])]))
"""


@pytest.mark.parametrize(("options", "status"), [([], 1), (["--waive=twice:x"], 0)])
def test_a_refusal_of_a_linked_launcher_fails_the_run_though_it_is_caught(
    run, extension, options, status
):
    if not (extension / "linked.so").exists():
        pytest.skip("LINKED_LAUNCHER is not set")
    done = run(LINKED, *options)
    [finding] = done.report["findings" if status else "waived"]
    assert (finding["kernel"], finding["argument"], finding["rule"]) == ("twice", "x", "layout")
    assert (done.returncode, finding["line"]) == (status, START.count("\n") + 5)


@pytest.mark.parametrize("how", [["alone"], []])
def test_an_extension_that_links_the_launcher_is_one_with_the_package(run, extension, how):
    if not (extension / "linked.so").exists():
        pytest.skip("LINKED_LAUNCHER is not set")
    refusal = ["twice", START.count("\n") + 5, "transposed"]
    size, of_function, of_operator = printed(run(LINKED, *how))
    assert (size, of_function) == (2 * 24 * 40 * 4, refusal)
    # Some versions of PyTorch make a RuntimeError of it, unless the operator is wrapped.
    assert of_operator == refusal or (how and of_operator == "twice: launch refused")
