"""What a guarded function's copy has besides its values: its gradient, its history and its shape.

The truth is the unguarded function, whose operators follow strides.
"""

import pytest
import strideguard as sg
import torch
from raw import LAYOUTS, WRITABLE_LAYOUTS, copying, memory_of, ramp
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from kernels import randn

each_layout = pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)


def values(layout="transposed", shape=(4, 6)):
    return LAYOUTS[layout](ramp(randn(*shape)).float())


def compare(scenario, function, **declared):
    """`scenario` calls the function that it is given, and returns all that can be observed."""
    torch.compiler.reset()
    result = scenario(copying(function, **declared))
    torch.compiler.reset()
    torch.testing.assert_close(result, scenario(function), rtol=0, atol=0)


@each_layout
@pytest.mark.parametrize("declared", [{}, {"a": sg.in_(), "b": sg.in_()}])
@pytest.mark.parametrize("other", [lambda w: w, lambda w: w.data, lambda w: w[1]])
def test_the_gradient_of_a_tied_weight_accumulates(layout, declared, other):
    def scenario(function):
        weight = torch.nn.Parameter(values(layout))
        for _ in range(3):
            function(weight, other(weight)).backward()
        return weight.grad

    compare(scenario, lambda a, b: (a * b).sum(), **declared)


def test_aliases_keep_their_own_gradients_and_attributes():
    def scenario(function):
        a = values()
        b = a.detach()
        a.grad, a.rate, b.grad, b.rate = values() + 1, 2, values() + 2, 3
        result, returned = function(a, b)
        return result, returned is b, a.grad, b.grad

    compare(scenario, lambda a, b: (a.grad * a.rate - b.grad * b.rate, b))


@each_layout
@pytest.mark.parametrize("make", [torch.nn.Parameter, lambda x: x])
def test_gradients_stay_aliased_with_their_flat_buffer(layout, make):
    def step(buffer, weights):
        buffer.mul_(0.5)
        for each in weights:
            each.data.sub_(each.grad)
            each.grad.add_(1)
        return buffer.sum()

    def scenario(function):
        weights, buffer = values(layout), values(layout)
        parts = [make(each) for each in weights.chunk(2)]
        for part, grad in zip(parts, buffer.chunk(2), strict=True):
            part.grad = grad
        return function(buffer, parts), weights, buffer

    compare(scenario, step)


def test_a_write_that_would_be_lost_to_a_gradient_is_refused():
    def function(weight, column):
        weight.grad.add_(1)
        column.add_(1)

    weight = values()
    weight.grad = values()
    with pytest.raises(sg.Refusal, match="one of the two writes would be lost"):
        copying(function)(weight, weight.grad[:, 1])


def test_clearing_the_gradient_of_the_original_is_refused_with_its_cause():
    weight = torch.nn.Parameter(values())
    weight.grad, optimiser = values(), torch.optim.SGD([weight], 1)
    with pytest.raises(sg.Refusal, match=r"zero_grad\(\)"):
        copying(lambda _: optimiser.zero_grad())(weight)


@pytest.mark.parametrize("make", [torch.nn.Parameter, torch.Tensor.requires_grad_])
def test_a_sparse_gradient_flows_through_a_copy(make):
    def scenario(function):
        weight = make(values())
        function(torch.tensor([1, 3], device=weight.device), weight).sum().backward()
        return weight.grad

    compare(scenario, lambda index, w: torch.nn.functional.embedding(index, w, sparse=True))


def by_backward(wrap):
    def derivative(function, x):
        wrap(function)(x.requires_grad_()).backward()
        return x.grad

    return derivative


def by_a_dual(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x + 1))).tangent


DERIVATIVES = {
    "eager": by_backward(lambda function: function),
    "aot_eager": by_backward(lambda f: torch.compile(f, fullgraph=True, backend="aot_eager")),
    "grad": lambda function, x: torch.func.grad(function)(x),
    "jvp": lambda function, x: torch.func.jvp(function, (x,), (x + 1,))[1],
    "jacfwd": lambda function, x: torch.func.jacfwd(function)(x),
    "dual": by_a_dual,
}


@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x, x.detach()),
        lambda x: (x.detach(), x),
        lambda x: (x, x.detach()[1]),
        lambda x: (x.detach(), x[1]),
        lambda x: (x, x[1]),
    ],
)
def test_a_detached_alias_gets_no_derivative(derivative, views):
    def scenario(function):
        return DERIVATIVES[derivative](lambda x: function(*views(x)), values())

    compare(scenario, lambda a, b: (a * b).sum())


def test_a_compiled_write_to_a_detached_alias_is_seen_through_the_other():
    def function(a, b):
        b.add_(1)
        return (a * a).sum()

    def scenario(function):
        x = values()
        return DERIVATIVES["aot_eager"](lambda x: function(x, x.detach()), x), x

    compare(scenario, function)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_statistics_may_be_rows_of_one_buffer(backend):
    def norm(x, mean, variance):
        return torch.nn.functional.batch_norm(x, mean, variance, training=True)

    def scenario(function):
        torch.compiler.reset()
        x, statistics = values().contiguous().requires_grad_(), values(shape=(2, 6)).contiguous()
        compiled = torch.compile(lambda x: function(x, *statistics[:2]), backend=backend)
        compiled(x)[0].sum().backward()
        return x.grad, statistics

    torch.testing.assert_close(scenario(copying(norm)), scenario(norm))


def keep_rows(x):
    x.mul_(2)
    x.data = x.data[1:]


RESHAPES = {
    "unsqueeze_": lambda x: x.unsqueeze_(0).mul_(2),
    "t_": lambda x: x.mul_(2).t_()[0].add_(1),
    "split by data": lambda x: setattr(x.mul_(2), "data", x.data.unflatten(0, (2, 2))),
}


@each_layout
@pytest.mark.parametrize("shape", [(4, 6), (4, 4)])
@pytest.mark.parametrize("reshape", RESHAPES)
@pytest.mark.parametrize("beside", [lambda _: None, lambda _: [], lambda x: x[1]])
def test_a_tensor_that_is_reshaped_in_place_keeps_its_memory(layout, shape, reshape, beside):
    def function(x, other):
        if isinstance(other, torch.Tensor):
            other.add_(100)
        RESHAPES[reshape](x)

    def scenario(function):
        x = values(layout, shape)
        memory = memory_of(x)
        function(x, beside(x))
        seen = x.clone()
        x.neg_()
        return seen, memory

    compare(scenario, function)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x]], ids=["alone", "in a list"])
def test_a_tensor_that_shrinks_has_its_earlier_writes_in_its_old_memory(wrap):
    def scenario(function):
        x = values()
        memory = memory_of(x)
        function(wrap(x))
        return x, memory

    compare(scenario, lambda x: keep_rows(x[0] if isinstance(x, list) else x))


def test_new_memory_for_one_alias_loses_no_write_to_another():
    def function(x, row):
        x.data = x.data + 1
        row.add_(100)

    def scenario(function):
        x = values()
        row = x[1]
        function(x, row)
        return x, row

    compare(scenario, function)


def by_make_fx(function, x):
    return make_fx(function)(x)


@pytest.mark.parametrize("record", [*DERIVATIVES.values(), by_make_fx], ids=[*DERIVATIVES, "fx"])
def test_a_recorded_change_of_shape_is_refused(record):
    torch.compiler.reset()
    guarded = copying(RESHAPES["unsqueeze_"])
    with pytest.raises(sg.Refusal, match="changes its shape or strides in place"):
        record(lambda x: guarded(x * 1).sum(), values())
