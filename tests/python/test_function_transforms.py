"""A guarded function's writes under torch.func, forward-mode AD and torch.compile.

The truth is the unguarded function, whose operators follow strides.
"""

import pytest
import strideguard as sg
import torch
from raw import LAYOUTS, WRITABLE_LAYOUTS, copying, transposed
from torch.autograd import forward_ad

from kernels import randn

each_backend = pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])


def compiled(function, backend="aot_eager"):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend)


def in_inference_mode(function):
    def call(x):
        with torch.inference_mode():
            own = x.clone()
            return function(own), own

    return call


def as_dual(function):
    def call(x):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, x.cos())
            return [forward_ad.unpack_dual(each) for each in (function(dual), dual)]

    return call


def on_a_clone(function):
    def call(x):
        own = x.clone()
        return (function(own) * own).sum()

    return call


TRANSFORMS = {
    "vmap": torch.vmap,
    "vmap over the last axis": lambda function: torch.vmap(function, in_dims=1),
    "vmap in inference mode": lambda function: in_inference_mode(torch.vmap(function)),
    "compiled vmap": lambda function: compiled(torch.vmap(function)),
    "gradient of vmap": lambda function: torch.func.grad(on_a_clone(torch.vmap(function))),
    "jacfwd of vmap": lambda function: torch.func.jacfwd(on_a_clone(torch.vmap(function))),
    "functionalize": torch.func.functionalize,
    "dual": as_dual,
}


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("passes_a_view", [False, True])
def test_a_write_reaches_the_callers_tensor(transform, layout, passes_a_view):
    def triple(x, _=None):
        return x.mul_(3) + 1

    def outcome(function):
        x = LAYOUTS[layout](values)
        call = (lambda x: function(x, x[1:])) if passes_a_view else function
        return TRANSFORMS[transform](call)(x), x

    values = randn(4, 6)
    if passes_a_view and "gradient" in transform and layout == "transposed":
        with pytest.raises(sg.Refusal, match="cannot share a copy"):
            outcome(copying(triple))
    else:
        torch.testing.assert_close(outcome(copying(triple)), outcome(triple))


@each_backend
def test_a_compiled_write_before_an_exception_is_kept(backend):
    @copying
    def function(x):
        x.add_(1)
        raise KeyError("late")

    def caller(x):
        try:
            function(x)
        except KeyError:
            return x * 2

    x = transposed(randn(6, 8))
    expected = x + 1
    torch.testing.assert_close((compiled(caller, backend)(x), x), (expected * 2, expected))


def test_a_list_that_is_passed_twice_stays_one_list_in_a_graph():
    @copying
    def function(a, b):
        a[0] = a[0] + 1
        return b[0] * 2

    listed = [x := transposed(randn(6, 8))]
    torch.testing.assert_close((compiled(function)(listed, listed), listed), ((x + 1) * 2, [x + 1]))


@each_backend
@pytest.mark.parametrize("is_saved", [True, False])
@pytest.mark.parametrize("writes", [True, False])
def test_a_compiled_backward_pass_may_only_read_a_kept_copy(backend, is_saved, writes):
    @sg.guard(policy="copy")
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale):
            ctx.save_for_backward(scale if is_saved else None)
            ctx.scale = None if is_saved else scale
            return x * scale

        @staticmethod
        def backward(ctx, gradient):
            scale = ctx.saved_tensors[0] if is_saved else ctx.scale
            return gradient * (scale.add_(1) if writes else scale), None

    x, scale = randn(6, 8, requires_grad=True), transposed(randn(6, 8))
    function = compiled(lambda x, scale: Scale.apply(x, scale).sum(), backend)
    if writes:
        with pytest.raises(sg.Refusal, match="a compiled graph cannot write that back"):
            function(x, scale).backward()
    else:
        function(x, scale).backward()
        torch.testing.assert_close(x.grad, scale)


@pytest.mark.parametrize("make", [torch.nn.Parameter, torch.Tensor.requires_grad_])
@pytest.mark.parametrize("has_grad", [True, False])
def test_a_backward_pass_inside_that_leaves_the_copy_a_stale_grad_is_refused(make, has_grad):
    x = make(transposed(randn(6, 8)))
    x.grad = torch.zeros_like(x) if has_grad else None
    [gradient] = copying(lambda x: torch.autograd.grad((x * x).sum(), x))(x)
    torch.testing.assert_close(gradient, 2 * x)
    with pytest.raises(sg.Refusal, match="did not follow"):
        copying(lambda x: (x * x).sum().backward())(x)
    assert not x._post_accumulate_grad_hooks


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x]], ids=["alone", "in a list"])
def test_a_write_to_a_view_of_a_parameter_with_gradients_off(wrap):
    def step(row, column):
        row.add_(1)
        return (column[0] if isinstance(column, list) else column).add_(1)

    weight = torch.nn.Parameter(torch.zeros_like(randn(4, 4)))
    with torch.no_grad():
        copying(step)(weight[0], wrap(weight[1:, 0]))
    assert weight.tolist() == [[1, 1, 1, 1], *3 * [[1, 0, 0, 0]]]
