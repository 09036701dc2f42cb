"""sg.guard on an autograd.Function and on a custom operator, eagerly and under torch.compile."""

import dataclasses

import pytest
import strideguard as sg
import torch
from raw import LAYOUTS, add_ramp, copying, flat, ramp, transposed
from torch.fx.experimental.proxy_tensor import make_fx

from kernels import add, differentiable_double, increment, randn

each_layout = pytest.mark.parametrize("layout", LAYOUTS)


@torch.library.custom_op("function_tests::flat", mutates_args=())
def flat_op(x: torch.Tensor) -> torch.Tensor:
    return flat(x)


@torch.library.custom_op("function_tests::add_ramp", mutates_args=["x"])
def add_ramp_op(x: torch.Tensor) -> None:
    add_ramp(x)


flat_op.register_fake(lambda x: x.new_empty(x.shape))


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return flat_op(x) ** 2 * x.requires_grad

    @staticmethod
    def backward(ctx, gradient):
        return 2 * flat_op(ctx.saved_tensors[0]) * flat_op(gradient)


class SetUpSquare(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return flat_op(x) ** 2

    @staticmethod
    def setup_context(ctx, inputs, _output):
        ctx.save_for_backward(inputs[0])

    backward = Square.backward


class SquareByMethods(torch.autograd.Function):
    @staticmethod
    @sg.guard(policy="copy")
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return flat_op(x) ** 2

    @staticmethod
    @sg.guard(policy="copy")
    def backward(ctx, gradient):
        return 2 * flat_op(ctx.saved_tensors[0]) * flat_op(gradient)


@sg.guard(policy="copy")
@torch.library.custom_op("function_tests::square", mutates_args=())
def square_op(x: torch.Tensor) -> torch.Tensor:
    return (flat(x) ** 2).as_strided(x.shape, torch.empty_like(x).stride())


square_op.register_fake(lambda x: torch.empty_like(x))
square_op.register_autograd(Square.backward, setup_context=SetUpSquare.setup_context)
GuardedSquare, GuardedSetUpSquare = copying(Square), copying(SetUpSquare)
SQUARES = {
    "class": lambda x: GuardedSquare.apply(x),
    "setup_context": lambda x: GuardedSetUpSquare.apply(x),
    "methods": lambda x: SquareByMethods.apply(x),
    "operator": lambda x: torch.ops.function_tests.square(x),
}


@pytest.fixture(autouse=True)
def _no_old_graphs():
    torch.compiler.reset()


def assert_squares(function, layout):
    x, gradient = (LAYOUTS[layout](randn(6, 8)) for _ in range(2))
    result = function(x.requires_grad_())
    torch.testing.assert_close(result, x**2)
    torch.testing.assert_close(torch.autograd.grad(result, x, gradient)[0], 2 * x * gradient)


@each_layout
@pytest.mark.parametrize("kind", SQUARES)
def test_forward_and_backward(kind, layout):
    assert_squares(SQUARES[kind], layout)


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
@pytest.mark.parametrize("kind", SQUARES)
def test_forward_and_backward_in_one_graph(kind, backend):
    assert_squares(torch.compile(SQUARES[kind], fullgraph=True, backend=backend), "transposed")


def test_the_original_class_is_left_as_it_was():
    with pytest.raises(AssertionError):
        assert_squares(Square.apply, "transposed")


def test_declarations_reach_the_step_that_has_the_parameter():
    guarded = sg.guard(Square, x=sg.in_(), gradient=sg.in_(policy="copy"))
    x = randn(6, 8, requires_grad=True)
    guarded.apply(x).sum().backward()
    torch.testing.assert_close(x.grad, 2 * x)
    with pytest.raises(sg.Refusal, match=r"Square\.forward: call refused"):
        guarded.apply(transposed(x))
    with pytest.raises(sg.InvalidArgument, match="no parameter 'grad'"):
        sg.guard(Square, grad=sg.in_())


def test_a_backward_pass_may_use_a_broadcast_gradient_for_its_result():
    class InPlace(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, gradient: add_ramp(gradient))

    x = randn(6, 8, requires_grad=True)
    copying(InPlace).apply(x).sum().backward()
    assert torch.equal(x.grad, 1.0 + ramp(x))


@copying
class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return flat(x) ** 3

    @staticmethod
    def backward(ctx, gradient):
        return 3 * ctx.saved_tensors[0] ** 2 * gradient


def test_second_derivatives():
    x = transposed(randn(3, 4, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.gradgradcheck(Cube.apply, x)


def test_an_input_that_is_marked_dirty_is_the_callers():
    @copying
    class AddRamp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return add_ramp(x)

        backward = staticmethod(lambda ctx, gradient: 3 * gradient)

    leaf = randn(8, 6, requires_grad=True)
    x = (leaf * 1).t()
    assert AddRamp.apply(x) is x
    torch.testing.assert_close(x, leaf.t() + ramp(x))
    x.sum().backward()
    assert leaf.grad.unique().tolist() == [3]


def test_gradients_flow_through_a_plain_function_and_its_work_in_place():
    def function(x, y, same):
        return x.view(-1).mul_(y.view(-1)).sum() + same.view(-1)[1]

    gradients = []
    for guard, lay_out in [(copying, transposed), (lambda each: each, torch.clone)]:
        torch.manual_seed(0)
        leaves = [randn(6, 8, requires_grad=True) for _ in range(2)]
        x, y = map(lay_out, leaves)
        gradients.append(torch.autograd.grad(guard(function)(x, y, y) + (x**2).sum(), leaves))
    torch.testing.assert_close(*gradients)


def test_transforms_and_tracers():
    guarded, x = copying(lambda x: x.view(-1).sin()), transposed(randn(2, 6, 8))
    torch.testing.assert_close(torch.vmap(guarded)(x), x.flatten(1).sin())
    torch.testing.assert_close(torch.func.grad(lambda x: guarded(x).sum())(x), x.cos())
    torch.testing.assert_close(torch.func.jvp(guarded, (x,), (x,))[1], (x * x.cos()).flatten())
    graph, other = make_fx(guarded)(x), transposed(randn(2, 6, 8))
    torch.testing.assert_close(graph(other), other.flatten().sin())


def test_an_operator_from_torch_ops():
    x = transposed(randn(6, 8))
    expected = x + ramp(x)
    copying(torch.ops.function_tests.add_ramp)(x=x)
    assert torch.equal(copying(torch.ops.function_tests.flat.default, x=sg.in_())(x), expected)


@sg.guard
def add_and_read(x, more):
    add_ramp_op(x)
    more["seen"] = flat_op(more["same"])
    return x


@each_layout
@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_a_compiled_read(layout, backend):
    x, guarded = LAYOUTS[layout](randn(6, 8)), copying(lambda x: (flat_op(x), x.stride(0)))
    version = x._version
    result, pitch = torch.compile(lambda x: guarded(x), fullgraph=True, backend=backend)(x)
    assert (torch.equal(result, x), pitch, x._version) == (True, 8, version)


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_a_compiled_write_obeys_the_policy_of_each_run(backend):
    compiled = torch.compile(add_and_read, fullgraph=True, backend=backend)
    x = transposed(randn(6, 8))
    expected, more = x + ramp(x), {"same": x}
    with pytest.raises(sg.Refusal, match="add_and_read: call refused"):
        compiled(x, more)
    with sg.policy("copy"):
        assert compiled(x, more) is x
    assert more["same"] is x
    assert torch.equal(x, expected)
    assert torch.equal(more["seen"], expected)
    assert sg.stats()["add_and_read"].launches == 1


def test_a_graph_break_inside_loses_no_write():
    guarded = copying(torch.compiler.disable(add_ramp))
    x = transposed(randn(6, 8))
    expected = x + ramp(x)
    assert torch.equal(torch.compile(lambda x: guarded(x) + 0, backend="aot_eager")(x), expected)
    assert torch.equal(x, expected)


def test_dynamic_shapes_keep_one_graph_and_are_checked():
    @sg.guard(policy="copy", x=sg.in_(shape=("n", "_")), y=sg.in_(shape=("n",)))
    def function(x, y, pitch=None):
        return flat_op(x) + y.sum()

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(recompile_limit=1):
        for rows in (5, 6, 7):
            x, y = transposed(randn(rows, rows + 9)), randn(rows)
            torch.testing.assert_close(compiled(x, y), x + y.sum())
    with pytest.raises(sg.Refusal):
        compiled(x, randn(3))


def test_strides_that_are_passed_in_a_graph():
    def pitch_of(x, pitch):
        return x.sum() * 0 + pitch

    declared, bare = copying(pitch_of, pitch=sg.stride_of("x", 0)), copying(pitch_of)

    def passes_to_bare(x):
        return bare(x, x.stride(0))

    x, options = randn(6, 11)[:, :8], {"fullgraph": True, "backend": "aot_eager"}
    assert torch.compile(lambda x: declared(x, x.stride(0)), **options)(x) == 8
    with pytest.raises(sg.Refusal, match="stride_of"):
        torch.compile(passes_to_bare, **options)(x)


@dataclasses.dataclass
class Batch:
    rows: torch.Tensor
    scale: float


def test_arguments_of_every_kind_in_one_graph():
    @copying
    def function(module, batch, pair, dtype, mode, act, eps=None, **others):
        total = flat_op(batch.rows) * batch.scale + flat_op(pair[0]) + flat_op(others["extra"][0])
        return module(act(total)).to(dtype), mode

    def caller(x):
        return function(module, Batch(x, 2.0), (x, 3), torch.float64, "sum", abs, extra=[x + 1])

    module, x = torch.nn.Identity(), transposed(randn(6, 8))
    result, mode = torch.compile(caller, fullgraph=True, backend="aot_eager")(x)
    torch.testing.assert_close(result, (4 * x + 1).abs().double(), rtol=1e-5, atol=1e-5)
    assert mode == "sum"


@pytest.mark.gpu
@pytest.mark.parametrize("guard_kernel", [lambda kernel: kernel, sg.guard])
def test_triton_kernels_in_a_compiled_function(guard_kernel):
    double, in_place = differentiable_double(guard_kernel(add)), guard_kernel(increment)

    @copying
    def function(x, counts):
        in_place[(1,)](counts, 48, 64)
        return double(x)

    x, counts = transposed(randn(6, 8)).requires_grad_(), LAYOUTS["padded"](randn(6, 8))
    expected = counts + 1
    result = torch.compile(function, fullgraph=True)(x, counts)
    torch.testing.assert_close((result, counts), (2 * x, expected))
    assert torch.autograd.grad(result, x, torch.ones_like(result))[0].unique().tolist() == [2]


@pytest.mark.parametrize("is_saved", [True, False])
def test_what_a_backward_pass_writes_to_a_kept_input_reaches_the_caller(is_saved):
    @sg.guard(policy="copy")
    class Counting(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, total):
            ctx.save_for_backward(total if is_saved else None)
            ctx.total = None if is_saved else total
            return x * 2

        @staticmethod
        def backward(ctx, gradient):
            add_ramp(ctx.saved_tensors[0] if is_saved else ctx.total)
            return gradient * 2, None

    x, total = randn(3).requires_grad_(), transposed(randn(6, 8))
    result = Counting.apply(x, total) + Counting.apply(x, total)
    expected = total + 2 * ramp(total)
    result.sum().backward()
    torch.testing.assert_close(total, expected)


def test_a_guarded_operator_passes_opcheck():
    @torch.library.custom_op("function_tests::checked", mutates_args=())
    def square(x: torch.Tensor) -> torch.Tensor:
        return x.contiguous() ** 2

    square.register_fake(lambda x: x.new_empty(x.shape))
    square.register_autograd(
        lambda ctx, gradient: 2 * gradient * ctx.saved_tensors[0],
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    outcome = torch.library.opcheck(copying(square), [transposed(randn(3, 4)).requires_grad_()])
    assert set(outcome.values()) == {"SUCCESS"}


def test_a_compiled_step_updates_a_parameter():
    @sg.guard(policy="copy")
    def step(weight, gradient):
        with torch.no_grad():
            weight.sub_(flat_op(gradient))

    weight, gradient = torch.nn.Parameter(transposed(randn(6, 8))), transposed(randn(6, 8))
    expected = weight.detach() - gradient
    torch.compile(lambda *args: step(*args), fullgraph=True, backend="aot_eager")(weight, gradient)
    assert torch.equal(weight, expected)


def test_a_stride_is_seen_in_a_compiled_call_that_is_part_of_an_expression():
    @sg.guard(policy="copy")
    def scaled(x, pitch):
        return x * pitch

    def caller(x):
        return torch.relu(scaled(x, x.stride(0))) + 1

    with pytest.raises(sg.Refusal, match="stride_of"):
        torch.compile(caller, fullgraph=True, backend="aot_eager")(transposed(randn(6, 8)))
