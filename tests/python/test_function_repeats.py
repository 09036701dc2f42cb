"""A guard remembers the plan of a call. No later call may get a plan that does not fit it."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import strideguard as sg
import torch

from kernels import DEVICE, randn

# A plan is remembered from a guard's second call with copies on, and used from its third.
TIMES = range(4)


def flat(x):
    """What a kernel would take for the tensor's elements."""
    assert x.data_ptr() % 16 == 0
    return x.as_strided((x.numel(),), (1,))


def test_calls_that_differ_in_one_thing_each_get_their_own_copies():
    @sg.guard(policy="copy")
    def add_(x, y):
        flat(x.data).add_(flat(y))

    def views(memory, offset):
        start = memory[offset:]
        yield from (start[:24].view(4, 6), start[:24].view(6, 4).t(), start[:48:2].view(4, 6))
        yield start[:36].view(4, 9)[:, :6]

    dtypes = (torch.float32, torch.float16, torch.int8)
    for _, dtype, offset, i, j in itertools.product(TIMES, dtypes, (0, 1, 16), range(4), range(4)):
        memory, other = ((20 * randn(64)).to(dtype) for _ in range(2))
        expected, y = memory.clone(), [*views(other, 0)][j]
        [*views(expected, offset)][i].add_(y)
        add_([*views(memory, offset)][i], y)
        assert torch.equal(memory, expected)


def test_tensors_that_overlap_do_not_get_the_plan_of_tensors_that_lie_apart():
    @sg.guard(policy="copy")
    def double_and_read(x, y):
        x.mul_(2)
        return y.clone()

    for _ in TIMES:
        double_and_read(randn(6, 4).t(), randn(6, 4).t())
    x = randn(6, 4).t()
    expected = 2 * x
    assert torch.equal(double_and_read(x, x), expected)


def test_an_integer_is_a_stride_only_where_the_caller_asks_for_one():
    @sg.guard(policy="copy")
    def given(_, number):
        return number

    x = randn(4, 9)[:, :6]
    for _ in TIMES:
        assert [given(x, x.stride(0)) for _ in TIMES] == [6] * len(TIMES)
        assert [given(x, 9) for _ in TIMES] == [9] * len(TIMES)

    def passes_on(number):
        return given(x, number)

    def asks(x):
        return through(x, x.stride(0))

    def through(x, number):
        return given(x, number)

    for _ in TIMES:
        assert (asks(x), through(x, 9), passes_on(9)) == (6, 9, 9)


def test_a_declared_size_is_checked_at_every_call():
    @sg.guard(policy="copy", rows=sg.size_of("x", 0), pitch=sg.stride_of("x", 0))
    def given(x, rows=None, pitch=None):
        return rows, pitch, x.stride(0)

    x = randn(6, 4).t()
    for _ in TIMES:
        assert given(x) == given(x, rows=4) == given(x, pitch=1) == (4, 6, 6)
    for wrong in ({"rows": 1}, {"pitch": 4}):
        with pytest.raises(sg.Refusal):
            given(x, **wrong)


def test_a_declared_alignment_is_met_at_every_address():
    @sg.guard(policy="copy", x=sg.in_(align=64), y=sg.in_())
    def address(x, y):
        return x.data_ptr() if y.is_contiguous() else None

    memory, y = randn(64), randn(6, 4).t()
    for offset in (0, 0, 0, 0, 4, 8):
        assert address(memory[offset : offset + 8], y) % 64 == 0


def test_what_a_tensor_has_besides_its_layout_is_looked_at_anew():
    @sg.guard(policy="copy")
    def about(x):
        return type(x), x.requires_grad, x.is_leaf and x.grad is not None, x.is_neg()

    x = randn(6, 4).t()
    with_grad = x.clone()
    with_grad.grad = torch.ones_like(x)
    for _ in TIMES:
        assert about(x) == (torch.Tensor, False, False, False)
    assert about(x.clone().requires_grad_())[:2] == (torch.Tensor, True)
    assert about(torch.nn.Parameter(x))[:2] == (torch.nn.Parameter, True)
    assert about(with_grad)[2]
    assert not about(torch._neg_view(x))[3]


def test_a_tensor_whose_storage_has_shrunk_is_refused():
    guarded, x = sg.guard(lambda x: x.sum(), policy="copy"), randn(6, 4).t()
    for _ in TIMES:
        guarded(x)
    x.untyped_storage().resize_(16)
    with pytest.raises(sg.Error):
        guarded(x)


def test_a_write_to_a_broadcast_is_found_in_any_call():
    @sg.guard(policy="copy")
    def change(x, y, amount):
        x.data[-1, -1] += amount[0]
        y.data.add_(1)

    row, y = randn(7), torch.zeros(5, 3, device=DEVICE).t()
    before, amount = row.clone(), torch.zeros(1, device=DEVICE)
    for _ in TIMES:
        change(row.expand(3, 7), y, amount)
    with pytest.raises(sg.Refusal, match=r"has\s+written\s+to\s+its\s+copy"):
        change(row.expand(3, 7), y, amount + 1)
    assert torch.equal(row, before)
    assert y.unique().tolist() == [len(TIMES) + 1]


def test_each_call_is_counted_and_a_change_in_place_counts_as_a_write():
    @sg.guard(policy="copy")
    def step(x):
        return x.add_(1), (x, 3)

    x = torch.zeros(6, 4, device=DEVICE).t()
    for _ in TIMES:
        version = x._version
        first, (second, _) = step(x)
        assert first is second is x
        assert x._version > version
    assert x.unique().tolist() == [len(TIMES)]
    [counts] = sg.stats().values()
    assert counts.launches == len(TIMES)


def test_threads_share_a_guard_and_no_memory():
    @sg.guard(policy="copy")
    def add_one(x):
        time.sleep(0)
        x.data[0].add_(1)

    def work(start):
        x = torch.full((16, 8), float(start), device=DEVICE).t()
        for _ in range(1000):
            add_one(x)
        return x[0].unique().tolist(), x[1:].unique().tolist()

    with ThreadPoolExecutor(8) as pool:
        assert [*pool.map(work, range(8))] == [([i + 1000], [i]) for i in range(8)]


@pytest.mark.parametrize("pack", [lambda x: x, lambda x: [x]])
def test_a_write_in_inference_mode_is_counted_for_an_earlier_graph(pack):
    guarded = sg.guard(lambda x, factor: factor and x[0].mul_(factor), policy="copy")
    x, weight = randn(6, 4).t(), randn(4, 6).requires_grad_()
    loss = (x * weight).sum()
    with torch.inference_mode():
        guarded(pack(x), 0)
        assert torch.is_inference_mode_enabled()
    assert torch.equal(torch.autograd.grad(loss, weight, retain_graph=True)[0], x)
    with torch.inference_mode():
        guarded(pack(x), 2)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_an_integer_that_may_come_from_a_copied_layout_is_refused():
    guarded = sg.guard(lambda _, number: number, policy="copy")
    x, alike, is_fixed = randn(4, 8)[:, :4], randn(4, 8)[:, :4], False
    [alias] = (each for each in [x] if each is not None)
    with pytest.raises(sg.Refusal, match="stale"):
        guarded(x, alike.stride(0))
    with pytest.raises(sg.Refusal, match="stale"):
        guarded(x, 8 if is_fixed else x.stride(0))
    with pytest.raises(sg.Refusal, match="stale"):
        guarded(alias, x.is_contiguous())
    assert guarded(x, alike.is_contiguous()) is False
    assert guarded(x.detach(), x.stride(0)) == 4


def test_no_graph_is_recorded_of_a_backward_pass_that_uses_a_changed_copy():
    @sg.guard(policy="copy")
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, y):
            ctx.mark_dirty(x.mul_(y))
            ctx.save_for_backward(x, y)
            return x

        @staticmethod
        def backward(ctx, gradient):
            result, y = ctx.saved_tensors
            return None, gradient * result / y

    x, y = randn(6, 4).t(), (randn(4, 6).abs() + 1).requires_grad_()
    before = x.clone()
    loss = Scale.apply(x, y).sum()
    torch.testing.assert_close(torch.autograd.grad(loss, y, retain_graph=True)[0], before)
    with pytest.raises(sg.Error, match="twice"):
        torch.autograd.grad(loss, y, create_graph=True)


@pytest.mark.gpu
def test_a_copy_that_does_not_fit_raises_pytorchs_error():
    guarded = sg.guard(lambda x: x.shape, policy="copy", x=sg.in_())
    for _ in TIMES:
        guarded(randn(1).expand(8))
    with pytest.raises(torch.OutOfMemoryError):
        guarded(randn(1).expand(1 << 40))
