"""Under every tracer, a function of tensors either gives a graph for new inputs or raises."""

import itertools
from functools import partial

import pytest
import strideguard as sg
import torch
from strideguard import _core
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y):
        return self.function(x, y)


def with_make_fx(function, inputs, **options):
    return make_fx(lambda x, y: function(x, y), **options)(*inputs)


def with_export(function, inputs, strict):
    return torch.export.export(Wrapped(function), inputs, strict=strict).module()


def with_jit(function, inputs):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")
    return torch.jit.trace(function, inputs, check_trace=False)


def make_fx_tracers(pre_dispatch):
    return {
        f"make_fx-{mode}{'-pre_dispatch' * pre_dispatch}": partial(
            with_make_fx, tracing_mode=mode, pre_dispatch=pre_dispatch
        )
        for mode in ("real", "fake", "symbolic")
    }


BEFORE_DISPATCH = make_fx_tracers(pre_dispatch=True) | {
    "export": partial(with_export, strict=False),
    "export-strict": partial(with_export, strict=True),
    "jit": with_jit,
}
TRACERS = make_fx_tracers(pre_dispatch=False) | BEFORE_DISPATCH


def each_of(name, cases):
    return pytest.mark.parametrize(name, cases.values(), ids=cases.keys())


def whole_numbers(*, requires_grad=False):
    """Two new matrices, whose sums PyTorch too gets exactly."""
    return tuple(torch.randint(1, 99, (3, 4)).float().requires_grad_(requires_grad) for _ in "xy")


RECORDED = {
    "sum": (lambda x, _: sg.sum(x), lambda x, _: x.sum()),
    "sum-keepdims": (
        lambda x, _: sg.sum(x.t(), -1, method="kahan", dtype=torch.float64, keepdims=True),
        lambda x, _: x.t().double().sum(-1, keepdim=True),
    ),
    "dot": (lambda x, y: sg.dot(x, y[0], 1), lambda x, y: (x * y[0]).sum(1)),
    "dot-bounded": (
        lambda x, y: sg.dot(x, y, return_bound=True).value,
        lambda x, y: (x * y).sum(),
    ),
    "copy": (lambda x, _: sg.contiguous(x.t()), lambda x, _: x.t().contiguous()),
    "no-copy": (lambda x, y: sg.contiguous(x) + y, lambda x, y: x + y),
}


@each_of("trace", TRACERS)
@each_of("functions", RECORDED)
def test_a_graph_is_right_on_new_inputs(trace, functions):
    ours, theirs = functions
    for requires_grad in (False, True):
        graph = trace(ours, whole_numbers(requires_grad=requires_grad))
        inputs = whole_numbers()
        torch.testing.assert_close(
            graph(*inputs), theirs(*inputs), rtol=0, atol=0, check_stride=True
        )


def test_dynamo_is_not_led_into_sys_modules():
    """It would walk the whole dictionary, and fail if anything were imported meanwhile."""
    double = sg.guard(lambda x: 2 * x)

    def function(x, y):
        with sg.policy("copy"):
            return sg.sum(sg.contiguous(double(x.t()))) + sg.dot(x, y)

    explanation = torch._dynamo.explain(function)(*whole_numbers())
    assert (explanation.graph_count, explanation.graph_break_count) == (1, 0)
    assert [each.name for each in explanation.out_guards if ".modules" in each.name] == []


@each_of("trace", TRACERS)
def test_a_graph_is_right_where_the_operators_go_through_python(trace, monkeypatch):
    monkeypatch.setattr(_core, "torch_contiguous", lambda *_: None)
    monkeypatch.setattr(_core, "torch_reduce", lambda *_: None)
    graph = trace(lambda x, y: sg.dot(sg.contiguous(x.t()), y.t(), 0), whole_numbers())
    x, y = whole_numbers()
    assert torch.equal(graph(x, y), (x * y).sum(1))


@each_of("trace", BEFORE_DISPATCH)
def test_a_graph_copies_an_input_though_its_example_needed_no_copy(trace):
    graph = trace(lambda x, _: sg.contiguous(x), whole_numbers())
    x, y = whole_numbers()
    assert graph(x, y).data_ptr() == x.data_ptr()
    result = graph(x.t().contiguous().t(), y)
    torch.testing.assert_close(result, x, rtol=0, atol=0, check_stride=True)


@pytest.fixture
def _one_rank(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


UNRECORDED = {
    "overlaps": lambda x, y: x + sg.overlaps(x, y),
    "distributed-sum": lambda x, _: sg.distributed.sum(x),
    "distributed-dot": lambda x, y: sg.distributed.dot(x, y),
    "condition": lambda x, _: x * sg.testing.condition_numbers(sg.testing.exact_sum(x))[0],
    "compare": lambda x, y: x + sg.testing.compare(y[0], sg.testing.exact_sum(x, 0)).most_ulps,
}


@pytest.mark.usefixtures("_one_rank")
@each_of("trace", TRACERS)
@each_of("function", UNRECORDED)
def test_what_no_graph_can_hold_raises(trace, function):
    # Dynamo raises its own error. In a sharded sum it stops before it has reached ours.
    is_dynamo = trace is TRACERS["export-strict"]
    error = torch._dynamo.exc.Unsupported if is_dynamo else sg.InvalidArgument
    is_sharded = "distributed" in function.__code__.co_names
    with pytest.raises(error, match=None if is_dynamo and is_sharded else "cannot be traced"):
        trace(function, whole_numbers())


@each_of("trace", TRACERS)
def test_a_result_type_is_right_or_raises(trace):
    def promote(x, y):
        return x.to(getattr(torch, sg.result_type(x, y.double())))

    if trace is with_jit or trace.keywords.get("tracing_mode") == "real":
        x, y = whole_numbers()
        torch.testing.assert_close(trace(promote, whole_numbers())(x, y), x.double())
        return
    errors = sg.InvalidArgument, torch._dynamo.exc.Unsupported
    with pytest.raises(errors, match=r"cannot be traced|no memory of its own"):
        trace(promote, whole_numbers())


@each_of("trace", TRACERS)
def test_a_tensor_beside_another_librarys_array_raises(trace):
    weights = whole_numbers()[0].numpy()
    with pytest.raises((TypeError, torch._dynamo.exc.Unsupported), match="only go with another"):
        trace(lambda x, _: sg.dot(x, weights), whole_numbers())


def test_what_makes_no_graph_of_it_may_still_ask_about_memory():
    def ask(x, y):
        return x + sg.overlaps(x, y)

    x, y = whole_numbers()
    compiled = torch.compile(ask, backend="eager")
    for call, (other, overlap) in itertools.product((ask, compiled), [(y, 0), (x[1], 1), (y, 0)]):
        assert torch.equal(call(x, other), x + overlap)
    with FlopCounterMode(display=False):
        assert sg.overlaps(x, x[1])
