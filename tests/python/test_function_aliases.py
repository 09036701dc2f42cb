"""sg.guard on a function whose arguments share memory."""

import numpy as np
import pytest
import strideguard as sg
import torch
from raw import LAYOUTS, WRITABLE_LAYOUTS, add_ramp, copying, flat, ramp, transposed
from torch.fx.experimental.proxy_tensor import make_fx

from kernels import randn


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x, x),
        lambda x: (x, x[:]),
        lambda x: (x, x[2]),
        lambda x: (x[2:4], x),
        lambda x: (x, x[3, 4:]),
        lambda x: (x[:4], x[2:]),
        lambda x: (x[1:], x[:-1]),
        lambda x: (x, x.unsqueeze(0)),
    ],
)
def test_tensors_that_alias_stay_aliased(layout, views):
    def function(a, b):
        add_ramp(a)
        seen = flat(b)
        add_ramp(b)
        return seen, flat(a)

    x = LAYOUTS[layout](randn(6, 8))
    dense = x.clone(memory_format=torch.contiguous_format)
    results, expected = copying(function)(*views(x)), function(*views(dense))
    assert all(map(torch.equal, (*results, x), (*expected, dense)))


def test_aliases_that_cannot_both_be_contiguous_keep_their_writes():
    def function(a, b):
        a[0, 1] = 5
        b[0, 2] = 7

    x = torch.zeros_like(randn(4, 4))
    copying(function)(x, x.t())
    assert (x[0, 1], x[2, 0], x.sum()) == (5, 7, 12)


@pytest.mark.parametrize("zeros", [lambda shape: torch.zeros_like(randn(*shape)), np.zeros])
@pytest.mark.parametrize("views", [lambda x: (x, x[:, 1]), lambda x: (x[::2], x.T)])
def test_a_write_that_would_be_lost_to_an_alias_is_refused(zeros, views):
    def increment_both(a, b):
        a += 1
        b += 1

    with pytest.raises(sg.Refusal, match="one of the two writes would be lost"):
        copying(increment_both)(*views(zeros((4, 4))))


def test_numpy_aliases_keep_writes_to_different_elements():
    def function(a, b):
        a[0, 1], b[0, 2] = 5, 7

    copying(function)(x := np.zeros((4, 4)), x.T)
    assert (x[0, 1], x[2, 0], x.sum()) == (5, 7, 12)


def test_an_output_that_is_overwritten_does_not_erase_a_write_to_an_alias():
    def function(row, out):
        out.fill_(1)
        row.fill_(5)

    x = torch.zeros_like(randn(4, 4))
    with pytest.raises(sg.Refusal, match="one of the two writes would be lost"):
        copying(function, out=sg.out(overwrites=True))(x[0], x.t())


def test_a_tensor_and_a_numpy_view_of_it_may_only_be_read():
    x = torch.arange(8.0).view(4, 2).t()
    assert (
        copying(lambda tensor, array: (flat(tensor) - array.ravel("K")[1]).sum())(x, x.numpy())
        == 12
    )
    for write in (lambda tensor, _: add_ramp(tensor), lambda _, array: array.fill(9)):
        with pytest.raises(sg.Refusal, match="not seen through the other"):
            copying(write)(x, x.numpy())


def test_runs_of_a_reversed_array_stay_aliased():
    def function(a, b):
        a += 100
        return b.tolist()

    for index in (np.s_[::-1], np.s_[:, ::-1], np.s_[::-1, ::-2]):
        for run in (np.s_[1:], np.s_[2], np.s_[1, 1:]):
            x = np.arange(12.0).reshape(3, 4)[index]
            dense = x.copy()
            assert copying(function)(x, x[run]) == function(dense, dense[run])


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x]], ids=["alone", "in a list"])
@pytest.mark.parametrize("write", [add_ramp, torch.Tensor.neg_])
def test_a_write_that_would_be_lost_to_a_closure_is_refused(wrap, write):
    def function(given):
        write(given[0] if isinstance(given, list) else given)
        x.mul_(5)

    x = transposed(randn(6, 8))
    with pytest.raises(sg.Refusal, match="one of the two writes would be lost"):
        copying(function)(wrap(x))


# The next tests record the call in each way that PyTorch has. The truth is the unguarded function.


@torch.library.custom_op("alias_tests::bump", mutates_args=["x"])
def bump(x: torch.Tensor, row: int, column: int) -> None:
    x[row, column] += 100


def under_autograd(function):
    return lambda x: function(x.add_(torch.zeros_like(x, requires_grad=True)))


RECORDERS = {
    "autograd": under_autograd,
    "make_fx": lambda function: lambda x: make_fx(function)(x.clone())(x),
    "vmap": lambda function: lambda x: torch.vmap(function)(x[None])[0],
    "functionalize": torch.func.functionalize,
    "aot_eager": lambda function: torch.compile(function, fullgraph=True, backend="aot_eager"),
    "inductor": lambda function: torch.compile(function, fullgraph=True),
}


def compare(recorder, views, function, **declared):
    torch.compiler.reset()
    guarded = copying(function, **declared)
    x, truth = (transposed(ramp(randn(6, 6)).float()) for _ in range(2))
    result = RECORDERS[recorder](lambda x: guarded(*views(x)))(x)
    torch.testing.assert_close((result, x), (function(*views(truth)), truth), rtol=0, atol=0)


def only_first(a, b):
    a[0, 1] += 100
    return a.sum()


def one_element_of_each(a, b):
    a[0, 1] += 100
    b[2, 2] += 100
    return a[0, 0] + 0


def by_an_operator(a, b):
    bump(a, 0, 1)
    bump(b, 2, 2)
    return a[0, 0] + 0


each_overlap = pytest.mark.parametrize(
    "views",
    [lambda x: (x, x.t()), lambda x: (x.t(), x), lambda x: (x[:, :4], x[:, 1:])],
    ids=["first is copied", "second is copied", "both are copied"],
)


@each_overlap
@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_recorded_write_to_one_alias_is_kept(recorder, views):
    # make_fx does not show a kernel's writes, so it has to be told which tensor has none.
    compare(recorder, views, only_first, **({"b": sg.in_()} if recorder == "make_fx" else {}))


@each_overlap
@pytest.mark.parametrize(
    ("recorder", "function"),
    [*((each, one_element_of_each) for each in RECORDERS), ("inductor", by_an_operator)],
)
def test_recorded_writes_to_two_aliases_are_refused(recorder, function, views):
    with pytest.raises(sg.Refusal, match="the other write would be lost"):
        compare(recorder, views, function)


@pytest.mark.parametrize("recorder", RECORDERS)
def test_recorded_writes_to_slices_that_do_not_overlap_are_kept(recorder):
    compare(recorder, lambda x: (x[:, :3], x[:, 3:]), one_element_of_each)


def test_an_input_that_shares_a_written_copy_erases_no_write():
    def function(column, element, whole):
        element += 100
        column += 100

    with pytest.raises(sg.Refusal, match="the other write would be lost"):
        compare("aot_eager", lambda x: (x[:, 2], x[1, 1], x), function, whole=sg.in_())


@pytest.mark.parametrize("recorder", ["make_fx", "aot_eager", "inductor"])
def test_runs_that_a_graph_cannot_keep_aliased_may_only_be_read(recorder):
    def write_and_read(a, b):
        a[3, 0] += 100
        return b.sum()

    def shifted(x):
        return x[:4], x[2:]

    declared = {"a": sg.in_(), "b": sg.in_()} if recorder == "make_fx" else {}
    compare(recorder, shifted, lambda a, b: (a * b).sum(), **declared)
    compare(recorder, lambda x: (x, x[2:]), write_and_read)
    for declared in ({}, {"b": sg.in_()}):
        with pytest.raises(sg.Refusal, match="not seen through the other"):
            compare(recorder, shifted, write_and_read, **declared)


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_compiled_write_to_a_broadcast_raises_the_usual_refusal(backend, requires_grad):
    torch.compiler.reset()
    guarded, weight = copying(lambda x: x.add_(1)), randn(8, requires_grad=requires_grad)
    compiled = torch.compile(lambda x: guarded(x) * weight, fullgraph=True, backend=backend)
    with pytest.raises(sg.Refusal, match="several of its indices"):
        compiled(randn(8).expand(6, 8))
