"""Guarded launches and reductions inside torch.compile. Eager PyTorch is the oracle."""

import sys
from functools import partial

import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from kernels import (
    add,
    add_bias,
    add_into,
    add_pair,
    autotuned,
    differentiable_double,
    double_rows,
    double_tiles,
    increment,
    randn,
    refused,
    transposed,
)

guarded_add = sg.guard(add)


@pytest.fixture(params=["aot_eager", "inductor"])
def compiled(request):
    torch.compiler.reset()
    return lambda function, **options: torch.compile(
        function, backend=request.param, **{"fullgraph": True, **options}
    )


def add_and_more(x, y, out):
    return add_into(guarded_add, x, y, out) * 2


def test_refusal_and_write_back_hold_after_the_layout_changes(compiled):
    function = compiled(add_and_more)
    x, y = randn(300, 7), randn(300, 7)
    assert torch.equal(function(x, y, randn(300, 7)), (x + y) * 2)
    assert sg.stats() == {}

    broadcast, out = randn(300, 1).expand(300, 7), transposed(300, 7)
    assert refused(lambda: function(broadcast, y, randn(300, 7))) == [("x", "layout")]
    assert refused(lambda: function(x, y, out)) == [("out", "layout")]
    with sg.policy("copy"):
        assert torch.equal(function(broadcast, y, out), (broadcast + y) * 2)
    assert torch.equal(out, broadcast + y)
    with pytest.raises(sg.Refusal) as caught:
        function(broadcast, y, out)
    assert caught.value.filename == __file__


def test_a_layout_that_the_graph_itself_makes_is_seen(compiled):
    def function(x, y):
        made = (x + 1).t()
        return add_into(guarded_add, made, y, torch.empty_like(made))

    x, y = randn(7, 30), randn(30, 7)
    assert refused(lambda: compiled(function)(x, y)) == [("x", "layout"), ("out", "layout")]
    with sg.policy("copy"):
        assert torch.equal(compiled(function)(x, y), (x + 1).t() + y)


def test_sizes_may_be_dynamic(compiled):
    function = compiled(add_and_more, dynamic=True)
    for index, rows in enumerate((300, 1000, 77)):
        x, y = randn(rows, 7), randn(rows, 7)
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            assert torch.equal(function(x, y, randn(rows, 7)), (x + y) * 2)


def test_a_policy_block_may_be_inside(compiled):
    def function(x, y):
        with sg.policy("copy"):
            return add_into(guarded_add, x, y, torch.empty_like(y))

    x, y = transposed(30, 7), randn(30, 7)
    assert torch.equal(compiled(function)(x, y), x + y)
    assert refused(lambda: add_into(guarded_add, x, y, randn(30, 7)))


def test_a_policy_block_survives_a_graph_break(compiled):
    def function(x, y):
        with sg.policy("copy"):
            torch._dynamo.graph_break()
            return add_into(guarded_add, x, y, torch.empty_like(y))

    x, y = transposed(30, 7), randn(30, 7)
    assert torch.equal(compiled(function, fullgraph=False)(x, y), x + y)
    assert refused(lambda: add_into(guarded_add, x, y, randn(30, 7)))


def test_a_backward_pass_is_guarded(compiled):
    double = differentiable_double(guarded_add)
    x, weights = randn(2048, 8, requires_grad=True), randn(2048)
    function = compiled(lambda x: (double(x).sum(1) * weights).sum())
    assert refused(lambda: function(x).backward()) == [("x", "layout"), ("y", "layout")]
    with sg.policy("copy"):
        function(x).backward()
    assert torch.equal(x.grad, 2 * weights[:, None].expand(2048, 8))


def test_an_autotuned_kernel_gets_the_grid_of_its_config(compiled):
    kernel = sg.guard(autotuned(increment, restore_value=["x"]), policy="copy")

    def function(x):
        kernel[lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)](x, x.numel())

    for x in (randn(300, 7), transposed(300, 7)):
        expected = x + 1
        compiled(function)(x)
        assert torch.equal(x, expected)


@triton.jit
def increment_runs(x, n, BLOCK: tl.constexpr, RUNS: tl.constexpr = 4):
    for run in range(RUNS):
        offsets = (tl.program_id(0) * RUNS + run) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + offsets, tl.load(x + offsets, offsets < n) + 1, offsets < n)


def increment_all(kernel, x):
    kernel[lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"] * meta.get("RUNS")),)](x)


def test_a_grid_sees_defaults_and_sizes_that_were_left_out(compiled):
    configs = [triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 16, "RUNS": 1})]
    times = iter([2.0, 1.0])
    tuned = triton.autotune(configs, [], do_bench=lambda *_, **__: [next(times)] * 3)
    kernel = sg.guard(tuned(increment_runs), n=sg.size_of("x", 0))
    for size in (96, 130, 200):
        x = randn(size)
        expected = x + 1
        compiled(increment_all)(kernel, x)
        assert torch.equal(x, expected)


def test_a_grid_is_never_used_for_values_that_it_was_not_made_from(compiled):
    chosen = triton.heuristics({"BLOCK": lambda args: 16 * args["x"].stride(0)})(increment_runs)
    kernel = sg.guard(chosen, n=sg.size_of("x", 0), policy="copy")
    with pytest.raises(sg.Error, match="the grid of increment_runs depends on BLOCK"):
        compiled(increment_all)(kernel, randn(400)[::2])

    x = randn(400)[::2]
    expected = x + 1
    compiled(lambda x: kernel[lambda meta: (triton.cdiv(meta["n"], 64),)](x))(x)
    assert torch.equal(x, expected)


def test_heuristics_and_constexpr_strides(compiled):
    kernel = sg.guard(
        triton.heuristics({"COLS": lambda args: args["x"].shape[1]})(double_rows),
        x=sg.in_(layout="rows"),
        PITCH=sg.stride_of("x", 0),
        policy="copy",
    )

    def function(x):
        out = x.new_empty(x.shape)
        kernel[lambda meta: (x.numel() // meta["COLS"],)](x, out, PITCH=x.stride(0))
        return out

    for x in (randn(5, 16), randn(5, 48)[:, 16:32], transposed(5, 16)):
        assert torch.equal(compiled(function)(x), 2 * x)


def test_none_floats_dtypes_and_tuples(compiled):
    biased, paired = sg.guard(add_bias, policy="copy"), sg.guard(add_pair, policy="copy")

    def function(x, scale):
        first, second = torch.empty_like(x), torch.empty_like(x)
        biased[(1,)](x, None, first, 63, scale=scale, DTYPE=tl.float16)
        paired[(1,)]((first, x), (second,), 63)
        return second

    x = transposed(9, 7)
    for scale in (2.0, 0.5, 0.25):
        assert torch.equal(compiled(function)(x, scale), (x * scale).half() + x)


@triton.jit
def negated(value):
    return -value


@triton.jit
def doubled(value):
    return 2 * value


@triton.jit
def apply(x, out, FUNCTION: tl.constexpr):
    tl.store(out + tl.arange(0, 16), FUNCTION(tl.load(x + tl.arange(0, 16))))


def applied(kernel, x, operation):
    out = x.new_empty(x.shape)
    kernel[(1,)](x, out, operation)
    return out


def test_one_function_may_be_given_several_kernels(compiled):
    function = compiled(lambda kernel, x, y: add_into(kernel, x, y, y.new_empty(y.shape)))
    x, y = transposed(30, 7), randn(30, 7)
    assert torch.equal(function(sg.guard(add, policy="copy"), x, y), x + y)
    assert refused(lambda: function(guarded_add, x, y)) == [("x", "layout")]


def test_an_argument_that_breaks_the_graph_keeps_the_guard(compiled):
    function = compiled(applied, fullgraph=False)
    for _ in range(12):  # More than Dynamo will compile one frame for.
        lenient, strict = sg.guard(apply, policy="copy"), sg.guard(apply)
        for x in (randn(4, 4), transposed(4, 4)):
            assert torch.equal(function(lenient, x, negated), -x)
            assert torch.equal(function(lenient, x, doubled), 2 * x)
        assert refused(partial(function, strict, x, negated)) == [("x", "layout")]


def test_tensor_descriptors(compiled):
    kernel = sg.guard(double_tiles, policy="copy")

    def function(x):
        out = x.new_empty(32, 16)
        source = TensorDescriptor(x, [32, 16], [16, 1], [16, 16])
        kernel[(2,)](source, TensorDescriptor.from_tensor(out, [16, 16]))
        return out

    x = transposed(32, 16)
    assert torch.equal(compiled(function, fullgraph=False)(x), 2 * x)


def test_a_triton_op_keeps_its_guard(compiled):
    @torch.library.triton_op("strideguard_test::add", mutates_args=())
    def operator(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return add_into(guarded_add, x, y, y.new_empty(y.shape))

    function = compiled(lambda x, y: operator(x, y) + 1)
    x, y = transposed(30, 7), randn(30, 7)
    assert refused(lambda: function(x, y)) == [("x", "layout")]
    with sg.policy("copy"):
        assert torch.equal(function(x, y), x + y + 1)

    # As in a later process, which compiles something else first and then finds the graph on disk.
    sys.modules["strideguard._sources.triton.torch_compile.operator"]._sites.clear()
    torch.compiler.reset()
    compiled(increment_all)(sg.guard(autotuned(increment_runs), n=sg.size_of("x", 0)), randn(8))
    assert torch.equal(function(y, y), y + y + 1)
    assert refused(lambda: function(x, y)) == [("x", "layout")]


@pytest.mark.gpu
def test_a_guard_below_an_autotuner_does_not_vanish():
    kernel = autotuned(sg.guard(increment), restore_value=["x"])
    torch.compiler.reset()
    with pytest.raises(Exception, match=r"launch refused|without its guard"):
        torch.compile(lambda x: kernel[(5,)](x, 630), fullgraph=True)(transposed(90, 7))
    x = randn(90, 7)
    assert torch.equal(torch.compile(lambda x: 2 * x)(x), 2 * x)


def test_reductions_and_copies_compile(compiled):
    def function(x, y):
        return sg.dot(sg.contiguous(x.t()), y, axis=1), sg.sum(x, return_bound=True).bound

    x, y = randn(7, 30, requires_grad=True), randn(30, 7)
    ours, eager = compiled(function)(x, y), function(x, y)
    assert all(map(torch.equal, ours, eager))
    assert torch.equal(torch.autograd.grad(ours[0].sum(), x)[0], y.t())


def test_a_compiled_copy_has_no_lazy_bit(compiled):
    z = randn(3, dtype=torch.complex64)
    copy = compiled(lambda z: sg.contiguous(z.conj()))(z)
    assert not copy.is_conj()
    assert torch.equal(copy, z.conj())


@pytest.mark.gpu
def test_repairs_are_replayed_under_reduce_overhead():
    torch.compiler.reset()
    kernel = sg.guard(add, policy="copy")
    function = torch.compile(
        lambda x, y: add_into(kernel, x, y, torch.empty_like(x)),
        fullgraph=True,
        mode="reduce-overhead",
    )
    for _ in range(5):
        x, y = transposed(300, 7), randn(300, 7)
        assert torch.equal(function(x, y), x + y)
    assert sg.stats()["add"].captured.launches == 1
