"""A direct launch does what Triton's own would.

Twins of a kernel, one bare and one guarded, get the same seeded calls, and all that can be seen of
their launches is compared.
"""

import collections
import contextvars
import enum
import functools
import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl
from launch_log import HAS_GPU, LaunchLog, shown
from strideguard import _core, _slower
from strideguard._sources.triton import direct
from strideguard._sources.triton.guard import TritonGuard
from strideguard._sources.triton.layers import innermost, nested
from triton import knobs
from triton.backends.nvidia.driver import CudaLauncher

from kernels import DEVICE, add, randn, transposed

pytestmark = [
    pytest.mark.skipif(
        not isinstance(add, triton.JITFunction), reason="the interpreter compiles nothing"
    ),
    pytest.mark.skipif(direct.version() not in direct.TESTED, reason="this Triton is not tested"),
]

DTYPES = (torch.float32, torch.float16)
SCALE = tl.constexpr(2)
Pair = collections.namedtuple("Pair", "first second")
Colour = enum.IntEnum("Colour", "RED GREEN")


def probe(
    x,
    out,
    n,
    number,
    loose,
    unaligned,
    wide: tl.int64,
    pair,
    spare=None,
    shift=0.5,
    TAG: tl.constexpr = 0,
    BLOCK: tl.constexpr = 64,
):
    """Its result depends on every argument and on the grid, and it uses shared memory."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n, 0).to(tl.float32) * SCALE + shift + BLOCK
    value += tl.sum(value) + tl.num_programs(0) + 10 * tl.num_programs(1) + 99 * tl.num_programs(2)
    value += number + 2 * loose + 3 * unaligned + 4 * wide + 5 * pair[0] + 6 * pair[1]
    tl.store(out + at, value, at < n)


@triton.jit
def helper(x):
    return x


class Subclass(torch.Tensor):
    pass


@functools.cache
def memory(dtype=torch.float32):
    return (torch.arange(1024, device=DEVICE) % 100).to(dtype)


def usual_call(draw):
    """Its values differ from call to call, but Triton compiles the same code for them all."""

    def odd():
        return 2 * draw.randrange(1, 200) + 1

    return {
        "x": memory()[4 * draw.randrange(9) :],
        "n": odd(),
        "number": odd(),
        "loose": odd(),
        "unaligned": odd(),
        "wide": odd(),
        "pair": (odd(), odd()),
    }


def changes_of_one_value():
    """Each is one step from the usual call, where a key that is too coarse would show."""
    values = {
        "x": [
            memory()[1:],
            memory()[2:],
            memory(torch.float16),
            memory(torch.int32),
            torch.nn.Parameter(memory(), requires_grad=False),
        ],
        "n": [0, 1, 32, 24],
        "number": [1, -1, 48, -16, 2**31 - 1, 2**31 + 1, 2**31, -(2**31), -(2**31) - 1, 2.5, True],
        "loose": [1, 16, 2**40 + 1],
        "unaligned": [1, 16],
        "wide": [1, 16, 2**40 + 1],
        "pair": [(1, 3), (3, 16), (3, 2.5), (3, 5, 7), (3, 5, (7,)), (3, 5, memory()[1:])],
        "spare": [None, memory(), memory()[1:], memory(torch.uint8), memory(torch.int8), 3, ()],
        "shift": [0.5, 1.5, 3],
        "TAG": [0, 7, 2.5, 3.5, "a", "b", None, (2, 3), (2, 4), ((2,), 3), tl.float16, tl.int8],
        "BLOCK": [64, 128],
        "num_warps": [2, 4],
        "num_stages": [2],
        "debug": [True, False],
        "enable_fp_fusion": [False],
    }
    return [{name: value} for name, each in values.items() for value in each]


def changes_left_to_triton():
    return [
        {"x": memory().as_subclass(Subclass)},
        {"x": triton.reinterpret(memory(), tl.int32)},
        {"number": 2**63 + 1},
        {"number": 2**64},
        {"number": "three"},
        {"number": tl.constexpr(3)},
        {"pair": Pair(3, 5)},
        {"pair": [3, 5]},
        {"TAG": Colour.GREEN},
        {"TAG": helper},
        {"TAG": tl.constexpr(8)},
        {"BLOCK": 48},
        {"no_such_option": 1},
    ]


@contextmanager
def in_list(members, member):
    members.append(member)
    try:
        yield
    finally:
        members.remove(member)


@contextmanager
def knob(owner, name, value):
    with owner.scope():
        setattr(owner, name, value)
        yield


def other_stream(draw):
    if not HAS_GPU:
        stream = draw.randrange(1, 99)
        driver = triton.runtime.driver.active
        return mock.patch.object(driver, "get_current_stream", lambda device: 100 * device + stream)
    torch.cuda.synchronize()
    return torch.cuda.stream(torch.cuda.Stream())


def other_device():
    if HAS_GPU:  # The tensors are on the first.
        return nullcontext()
    return mock.patch.object(triton.runtime.driver.active, "get_current_device", return_value=1)


def tuners_in(kernel):
    layers = nested(kernel.fn if isinstance(kernel, TritonGuard) else kernel)
    return [each for each in layers if hasattr(each, "best_config")]


class Twins:
    """The same kernel twice. `wrap` puts autotuners and heuristics around each."""

    def __init__(self, log, wrap=lambda kernel, _: kernel, **declared):
        def describe(grid, metadata, named):
            return {"seen": (grid, metadata.name, named)}

        compile_it = triton.jit(
            do_not_specialize=["loose"],
            do_not_specialize_on_alignment=["unaligned"],
            launch_metadata=describe,
        )
        self.log, self.bare = log, wrap(compile_it(probe), log)
        self.guarded = sg.guard(wrap(compile_it(probe), log), policy="off", **declared)
        self.kernels = [innermost(self.bare), innermost(self.guarded)]
        self.out = torch.empty(1024, device=DEVICE)

    def compare(self, grid, args, kwargs):
        """Whether the guarded launch was direct."""
        seen = []
        for kernel in (self.bare, self.guarded):
            self.out.zero_()
            events = self.log.of(kernel, grid, args, kwargs)
            layers = [(str(each.best_config), each.nargs) for each in tuners_in(kernel)]
            seen.append((events, shown(layers), self.out.view(torch.int32).tolist()))
        assert seen[1] == seen[0]
        return "kernel" not in self.log.steps

    def usual(self, draw, changes=None, grid=(7,)):
        """The steps of Triton's own path that the guarded launch of a call by keywords took."""
        self.compare(grid, [], {**usual_call(draw), "out": self.out, **(changes or {})})
        return self.log.steps

    def call(self, draw, changes, grid=None):
        named = {**usual_call(draw), "out": self.out, **changes}
        names = self.kernels[0].arg_names[: draw.choice([0, 3, 8])]
        args = [named.pop(name) for name in names]
        return self.compare(grid or self.any_grid(draw), args, named)

    def any_grid(self, draw):
        def blocks(named):
            self.log.note("grid", named)
            return [triton.cdiv(named["n"], named["BLOCK"])]

        return draw.choice([(draw.randrange(8),), (7, 2), [7, 1, 2], (7, 1, 1, 5), blocks])

    def hook(self, name):
        def note(about):
            seen = None if about is None else dict(about.get(), function=None)
            self.log.note(name, seen)

        return note

    def circumstances(self, draw):
        """What may hold during a launch, without changing the code that it runs."""
        runtime = knobs.runtime
        return draw.choice(
            [
                nullcontext,
                nullcontext,
                lambda: other_stream(draw),
                lambda: in_list(runtime.launch_enter_hook.calls, self.hook("enter")),
                lambda: in_list(runtime.launch_exit_hook.calls, self.hook("exit")),
                lambda: knob(runtime, "launch_enter_hook", self.hook("plain function")),
                lambda: knob(runtime, "launch_enter_hook", None),
                lambda: in_list(runtime.launch_enter_hook.calls, lambda _: 1 / 0),
            ]
        )()

    @contextmanager
    def on_both(self, make):
        with ExitStack() as undo:
            for kernel in self.kernels:
                undo.enter_context(make(kernel))
            yield

    def upsets(self):
        """What changes the code that Triton runs, or what it does on the way there."""

        def before(*args, **kwargs):
            self.log.note("pre-run", args, kwargs)

        def stages(*args):
            return ("key", "hash") if not args else None

        def forget(part):
            for kernel in self.kernels:
                for each in part(kernel.device_caches):
                    each.clear()
            return nullcontext()

        return [
            other_device,
            lambda: knob(knobs.runtime, "debug", True),
            lambda: knob(knobs.compilation, "instrumentation_mode", "other"),
            lambda: knob(knobs.compilation, "fpsan_homomorphic_casts", True),
            lambda: knob(knobs.runtime, "add_stages_inspection_hook", stages),
            lambda: self.on_both(lambda kernel: mock.patch.object(kernel, "debug", True)),
            lambda: self.on_both(lambda kernel: in_list(kernel.pre_run_hooks, before)),
            lambda: mock.patch.dict(globals(), SCALE=tl.constexpr(3)),
            lambda: mock.patch.dict(globals(), SCALE=tl.constexpr(2)),
            lambda: forget(lambda caches: [caches]),
            lambda: forget(lambda caches: [each[0] for each in caches.values()]),
        ]


@pytest.fixture
def log():
    log = LaunchLog()
    with log.taking_notes():
        yield log


def test_each_function_of_a_tested_version_is_recognised():
    assert None not in direct.tested_functions().values()


def test_a_usual_launch_takes_no_step_of_tritons_and_is_seen_to_differ_from_another(log):
    twins = Twins(log)
    assert twins.usual(random.Random(0)) == {"kernel", "launcher"}
    seen = []
    for seed in (1, 1, 2):
        assert twins.usual(random.Random(seed)) == set()
        seen.append((log.events, twins.out.tolist()))
    assert seen[0] == seen[1] != seen[2]


@pytest.mark.parametrize("part", range(4))
def test_each_kind_of_call_starts_the_kernel_that_triton_starts(log, part):
    draw, twins = random.Random(part), Twins(log)
    changes = [{}, *changes_of_one_value()[part::4]]
    for _ in range(30 * len(changes)):
        with twins.circumstances(draw):
            twins.call(draw, draw.choice(changes))
    for change in changes:
        seed = draw.random()
        twins.call(random.Random(seed), change)
        assert twins.call(random.Random(seed), change), change


def test_neighbouring_values_of_one_parameter_are_told_apart(log):
    draw, twins = random.Random(4), Twins(log)
    for change in changes_of_one_value():
        twins.usual(draw, change)
    for change in changes_of_one_value():
        assert twins.usual(draw, change) == set(), change


@pytest.mark.parametrize(
    "option", [{"launch_pdl": True}, {"launch_cooperative_grid": True}, {"num_ctas": 2}], ids=str
)
def test_a_kernel_that_needs_more_than_a_plain_launch_gets_its_own_launcher(log, option):
    kernels, x, out = (triton.jit(add.fn), sg.guard(triton.jit(add.fn))), randn(999), randn(999)
    for _ in range(2):
        seen = [
            (log.of(each, (2,), (x, x, out.zero_(), 999, 512), option), out.tolist())
            for each in kernels
        ]
        assert seen[1] == seen[0]
    assert log.steps == {"launcher"}


@pytest.mark.parametrize(
    "kind", ["int8", "int32", "uint32", "int64", "uint64", "int1", "float16", "float32", "float64"]
)
def test_an_annotated_parameter_gets_the_bytes_or_the_error_that_triton_gives_it(log, kind):
    def store(out, value):
        tl.store(out, value.to(tl.float64))

    def make():
        store.__annotations__["value"] = getattr(tl, kind)
        return triton.jit(do_not_specialize=["value"])(store)

    bare, guarded = make(), sg.guard(make(), policy="off")
    out = torch.zeros(1, dtype=torch.float64, device=DEVICE)
    integers = [0, 1, 2, -1, -200, 2**31 - 1, 2**31, -(2**31) - 1, 2**32, 2**63 - 1, 2**63, True]
    reals = [0.1, -0.0, 1 + 2**-24 + 2**-50, 1e-45, 1e39, float("inf"), float("nan")]
    plain_launches = 0
    for value in (integers + reals) * 2:
        seen = [
            (log.of(each, (1,), (out.zero_(), value), {}), out.view(torch.int64).item())
            for each in (bare, guarded)
        ]
        assert seen[1] == seen[0], value
        plain_launches += not log.steps
    assert (plain_launches > 0) == (kind not in ("int8", "float16"))


def test_opaque_dtypes_of_one_size_each_get_their_own_kernel(log, monkeypatch):
    """Triton is taught two dtypes, as a later version may know some that strideguard does not."""
    for name, kind in (("uint4", "u8"), ("int4", "i8")):
        monkeypatch.setitem(triton._utils.type_canonicalisation_dict, name, kind)

    def widen(x, out):
        tl.store(out, tl.load(x).to(tl.float32))

    bare, guarded = triton.jit(widen), sg.guard(triton.jit(widen))
    x, out = torch.full((1,), 255, dtype=torch.uint8, device=DEVICE), randn(1)
    launched = set()
    for dtype in (torch.uint4, torch.int4, torch.int8) * 2:
        seen = [
            (log.of(each, (1,), (x.view(dtype), out.zero_()), {}), out.item())
            for each in (bare, guarded)
        ]
        assert seen[1] == seen[0], dtype
        assert bool(log.steps) == (dtype not in launched or not _core.can_read_ir())
        launched.add(dtype)


def test_a_kernel_with_scratch_memory_is_launched_as_under_triton(log):
    def copy_tile(x, out):
        tiles = tl.make_tensor_descriptor(x, [16, 16], [16, 1], [16, 16])
        at = tl.arange(0, 16)
        tl.store(out + 16 * at[:, None] + at[None, :], tiles.load([0, 0]))

    def allocate(size, align, stream):
        log.note("allocate", size, align, stream)
        return scratch

    def launch_both():
        triton.set_allocator(allocate)
        for _ in range(3):
            seen = [(log.of(each, (2,), (x, out.zero_()), {}), out.tolist()) for each in kernels]
            assert seen[1] == seen[0]

    scratch, x, out = randn(1024), randn(16, 16), randn(16, 16)
    kernels = triton.jit(copy_tile), sg.guard(triton.jit(copy_tile), policy="off")
    contextvars.copy_context().run(launch_both)
    assert log.steps == {"launcher"}
    assert log.events


def test_a_tensor_that_the_gpu_cannot_reach_raises_tritons_error(log):
    draw, twins = random.Random(12), Twins(log)
    twins.usual(draw)
    elsewhere = torch.zeros(1024)
    with nullcontext() if HAS_GPU else log.cuda.out_of_reach(elsewhere):
        assert twins.usual(draw, {"x": elsewhere}) == {"launcher"}


@pytest.mark.skipif(HAS_GPU, reason="a real driver cannot be told to fail")
def test_a_launch_that_fails_raises_tritons_error(log):
    draw, twins = random.Random(12), Twins(log)
    twins.usual(draw)
    log.cuda.status = 1
    assert twins.usual(draw) == set()
    with pytest.raises(RuntimeError, match="the stand-in says no"):
        twins.guarded[(7,)](out=twins.out, **usual_call(draw))


def test_a_new_thread_gets_its_context(log):
    draw, twins = random.Random(13), Twins(log)
    usual, seen = {**usual_call(draw), "out": twins.out}, []
    twins.compare((7,), [], usual)
    for kernel in (twins.bare, twins.guarded):
        twins.out.zero_()
        with ThreadPoolExecutor(1) as thread:
            seen.append(
                (thread.submit(log.of, kernel, (7,), [], usual).result(), twins.out.tolist())
            )
    assert seen[1] == seen[0]


@pytest.mark.parametrize("part", ["type", "launcher", "native function"])
def test_a_tool_that_wraps_the_launcher_sees_each_launch(log, part):
    def wrapped(function):
        return lambda *args: (log.note("wrapper"), function(*args))

    draw, twins = random.Random(14), Twins(log)
    twins.usual(draw)
    with ExitStack() as undo:
        for kernel in twins.kernels[: 1 if part == "type" else 2]:
            (compiled,) = kernel.device_caches[0][0].values()
            owner, name = {
                "type": (CudaLauncher, "__call__"),
                "launcher": (compiled, "_run"),
                "native function": (compiled.run, "launch"),
            }[part]
            undo.enter_context(mock.patch.object(owner, name, wrapped(getattr(owner, name))))
        twins.usual(draw)
        assert shown(("wrapper",)) in log.events


def test_constants_that_are_equal_share_code_just_as_under_triton(log):
    draw, twins = random.Random(5), Twins(log)
    for _ in range(60):
        twins.call(draw, {"TAG": draw.choice([1, True, 1.0, 0.0, -0.0, False, (1,), (True,)])})


def test_unusual_values_go_through_triton(log):
    draw, twins = random.Random(6), Twins(log)
    for change in changes_left_to_triton():
        for _ in range(2):
            twins.call(draw, {})
            assert "kernel" in twins.usual(draw, change), change


@pytest.mark.parametrize("seed", range(2))
def test_knobs_hooks_devices_globals_and_cleared_caches(log, seed):
    draw, twins = random.Random(seed), Twins(log)
    direct_launches = 0
    for upset in draw.sample(twins.upsets() * 4, 4 * len(twins.upsets())):
        for context in (nullcontext, upset):
            with context():
                for _ in range(3):
                    named = {**usual_call(draw), "out": twins.out}
                    with twins.circumstances(draw):
                        direct_launches += twins.compare((7,), [], named)
    assert direct_launches > 150


def test_a_kernel_that_is_put_in_tritons_cache_is_the_one_that_runs(log):
    draw, twins = random.Random(7), Twins(log)
    usual = {**usual_call(draw), "out": twins.out}
    for block in (64, 128, 64):
        twins.compare((7,), [], usual | {"BLOCK": block})
    for kernel in twins.kernels:
        kernels = kernel.device_caches[0][0]
        kernels.update(zip(list(kernels), reversed(list(kernels.values())), strict=True))
    assert twins.compare((7,), [], usual | {"BLOCK": 64})


def test_a_call_or_a_grid_that_triton_rejects_is_rejected_alike(log):
    twins = Twins(log)
    usual = {"out": twins.out, **usual_call(random.Random(8))}
    x = usual.pop("x")
    for _ in range(2):
        twins.compare((7,), [x], usual)
        for args, kwargs in [([x], usual | {"x": x}), ([], usual), ([x] * 13, {})]:
            with pytest.raises(TypeError):  # The guard has words of its own for these.
                twins.guarded[(7,)](*args, **kwargs)
        empty, odd = [(0,), (7, 0), (1 << 16, 1 << 15)], [(7.0,), (True,)]
        for grid in ((), 7, *empty, *odd, lambda _: 7, lambda _: (), lambda _: 1 / 0):
            twins.compare(grid, [x], usual)


def tuned(kernel, log, has_hook=False):
    times = itertools.cycle([3.0, 1.0, 2.0, 2.5, 0.5])

    def bench(call, quantiles):
        call()
        return [next(times)] * len(quantiles)

    hook = (lambda named: log.note("config", named)) if has_hook else None
    configs = [
        triton.Config({"BLOCK": 64}),
        triton.Config({"BLOCK": 128}, num_warps=2, pre_hook=hook),
    ]
    keys = ["TAG", "n", "spare"]
    return triton.autotune(configs, keys, reset_to_zero=["out"], do_bench=bench)(kernel)


def with_heuristics(kernel, log):
    def tag(named):
        log.note("heuristic", named)
        return named["n"] % 3

    return triton.heuristics({"TAG": tag, "shift": lambda named: named["TAG"] / 2})(kernel)


LAYERS = {
    "autotuner": tuned,
    "one config": lambda kernel, _: triton.autotune([triton.Config({}, num_warps=2)], [])(kernel),
    "a config with a hook": lambda kernel, log: tuned(kernel, log, has_hook=True),
    "heuristics": with_heuristics,
    "heuristics below": lambda kernel, log: tuned(with_heuristics(kernel, log), log),
    "heuristics above": lambda kernel, log: with_heuristics(tuned(kernel, log), log),
    "a heuristic for the grid": lambda kernel, _: triton.heuristics({"grid": lambda _: (5,)})(
        kernel
    ),
}


@pytest.mark.llvm
@pytest.mark.parametrize("layers", LAYERS)
def test_autotuners_and_heuristics_do_what_they_did(log, layers):
    draw, twins = random.Random(9), Twins(log, LAYERS[layers])
    steps = collections.Counter()
    for _ in range(300):
        changes = {"n": draw.choice([33, 35, 64, 99]), "x": memory(draw.choice(DTYPES))}
        if draw.random() < 0.05:
            changes |= draw.choice([{"BLOCK": 64}, {"num_warps": 2}, {"n": Colour.GREEN}])
        with twins.circumstances(draw):
            twins.call(draw, changes)
        steps.update(log.steps)
    assert steps["kernel"] < 100
    assert steps["autotuner"] + steps["heuristics"] < (250 if "hook" in layers else 60)


@pytest.mark.llvm
def test_a_change_to_an_autotuner_holds_at_the_next_launch(log):
    draw, twins = random.Random(15), Twins(log, tuned)

    def swap(tuner):
        for key, config in tuner.cache.items():
            tuner.cache[key] = tuner.configs[1 - tuner.configs.index(config)]

    changes = [
        swap,
        lambda tuner: tuner.cache.clear(),
        lambda tuner: [each.kwargs.update(BLOCK=256) for each in tuner.configs],
        lambda tuner: tuner.keys.append("wide"),
        lambda tuner: tuner.configs.pop(),
        lambda tuner: setattr(tuner.configs[0], "num_warps", 8),
        lambda tuner: setattr(tuner.configs[0], "pre_hook", lambda named: log.note("new", named)),
    ]
    for change in [*changes, lambda _: None]:
        for _ in range(3):
            twins.usual(draw, {"n": 33, "wide": 5})
        change(twins.bare)
        change(twins.guarded.fn)


@pytest.mark.llvm
def test_a_kernel_that_is_also_guarded_under_an_autotuner_launches_directly(log):
    draw, twins = random.Random(16), Twins(log)
    sg.guard(tuned(twins.kernels[1], log))
    twins.usual(draw)
    assert twins.usual(draw) == set()


def test_a_declared_guard_launches_directly_too(log):
    draw, twins = random.Random(10), Twins(log, x=sg.in_(), out=sg.out())
    assert sum(twins.call(draw, {}) for _ in range(40)) > 30


def test_a_kernel_with_a_run_of_its_own_gets_every_launch(log):
    calls = []

    class Counting(triton.JITFunction):
        def run(self, *args, warmup, **kwargs):
            calls.append(warmup)
            return super().run(*args, warmup=warmup, **kwargs)

    guarded, x = sg.guard(Counting(add.fn)), randn(64)
    for _ in range(4):
        guarded[(1,)](x, x, randn(64), 64, 64)
    assert calls.count(False) == 4


def test_a_direct_launch_is_still_refused_and_repaired():
    guarded, x, out = sg.guard(triton.jit(add.fn)), transposed(8, 8), randn(8, 8)
    for _ in range(3):
        guarded[(1,)](x.contiguous(), x.contiguous(), out, 64, 64)
        with pytest.raises(sg.Refusal):
            guarded[(1,)](x, x.contiguous(), out, 64, 64)
        with sg.policy("copy"):
            guarded[(1,)](x, x.contiguous(), out.zero_(), 64, 64)
        assert torch.equal(out, x + x)


@pytest.mark.gpu
def test_a_graph_captures_a_direct_launch(log):
    guarded, x, out = sg.guard(triton.jit(add.fn)), randn(64), randn(64)
    guarded[(1,)](x, x, out, 64, 64)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), log.following_steps():
        guarded[(1,)](x, x, out, 64, 64)
    assert not log.steps
    x.normal_()
    graph.replay()
    assert torch.equal(out, x + x)


@pytest.mark.parametrize(
    "change",
    [(triton, "__version__", "3.99.0"), (triton.JITFunction, "run", lambda *_: None)],
    ids=["another version", "another run"],
)
def test_a_triton_that_is_not_tested_is_left_to_launch_by_itself(monkeypatch, caplog, change):
    monkeypatch.setattr(*change)
    monkeypatch.setattr(_core, "use_triton_runtime", lambda **_: pytest.fail("it is turned on"))
    _slower.note.cache_clear()
    direct.turn_on.__wrapped__()
    assert "is not one that was tested" in caplog.text


@pytest.mark.parametrize("name", ["autotuner_run", "heuristics_run", "launcher_call"])
def test_a_function_that_was_changed_is_left_to_run_by_itself(monkeypatch, name):
    owner, method = {
        "autotuner_run": (triton.runtime.Autotuner, "run"),
        "heuristics_run": (triton.runtime.Heuristics, "run"),
        "launcher_call": (CudaLauncher, "__call__"),
    }[name]
    monkeypatch.setattr(owner, method, lambda *_: None)
    assert [each for each, found in direct.tested_functions().items() if not found] == [name]
