"""A kernel writes to a copy that the launching function has made of its caller's tensor."""

import functools
import importlib.util
import inspect
import logging
import os
import subprocess
import sys

import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl

from kernels import DEVICE, randn

pytestmark = pytest.mark.llvm


@sg.guard
@triton.jit
def double(x, n):
    at = tl.arange(0, 64)
    tl.store(x + at, 2 * tl.load(x + at, at < n), at < n)


@sg.guard
@triton.jit
def double_into(x, out, n):
    at = tl.arange(0, 64)
    tl.store(out + at, 2 * tl.load(x + at, at < n), at < n)


def rebinds(x):
    x = x.contiguous()
    double[(1,)](x, x.numel())


def renames(x):
    dense = x.contiguous()
    double[(1,)](dense, x.numel())
    return x


def inline(x):
    double[(1,)](x=x.contiguous(), n=x.numel())


def reshapes(x):
    flat = x.reshape(-1)
    double[lambda _: (triton.cdiv(flat.numel(), 64),)](flat, len(flat))


def asks_first(x):
    if not x.is_contiguous():
        x = x.contiguous()
    double[(1,)](x, x.numel())


def in_a_comprehension(x):
    x, other = (each.contiguous() for each in (x, torch.ones_like(x)))
    double[(1,)](x, other.numel())


def returns_it(x):
    x = x.contiguous().view(-1)
    double[(1,)](x, x.numel())
    return x.view(4, -1)


def launch(n, out):
    double[(1,)](out.view(-1), n)
    return out


def leaves_the_launch_to_another(x):
    x = x.contiguous()
    launch(x.numel(), x)


def returns_what_another_does(x):
    return launch(out=x.contiguous(), n=x.numel())


def has_an_optional_output(out=None):
    if out is None:
        out = randn(4, 6)
    out = out.contiguous(memory_format=torch.contiguous_format)
    double[(1,)](out, out.numel())


def checks_first(x):
    assert torch.is_floating_point(x)
    x = x.contiguous()
    double[(1,)](x, x.numel())


class Callable:
    def __call__(self, x):
        x = x.contiguous()
        double[(1,)](x, x.numel())


class Derived(Callable):
    def __call__(self, x):
        super().__call__(x)


class Module(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        double[(1,)](x, x.numel())


LOSING = [
    *(rebinds, renames, inline, reshapes, asks_first, in_a_comprehension, returns_it),
    *(leaves_the_launch_to_another, returns_what_another_does),
    *(has_an_optional_output, checks_first, Callable(), Derived()),
    functools.partial(Callable.__call__, None),
    *(Module(), Module().forward, torch.no_grad()(rebinds)),
]


def sliced():
    """A tensor, and a view of its first columns."""
    whole = randn(4, 9)
    return whole, whole[:, :6]


@pytest.mark.parametrize("function", LOSING)
def test_a_lost_write_is_refused_and_repaired(function):
    whole, x = sliced()
    expected = whole.clone()
    with pytest.raises(sg.Refusal, match=r"copy that \w+\(\)") as refusal:
        function(x)
    assert "strides (9, 1)" in refusal.value.findings[0].message
    assert 'sg.policy("copy")' in refusal.value.findings[0].fix
    assert torch.equal(whole, expected)

    for _ in range(2):
        with sg.policy("copy"):
            function(x)
        expected[:, :6] *= 2
        assert torch.equal(whole, expected)
    assert sg.stats()["double"].launches == 2


@pytest.mark.parametrize("function", LOSING)
def test_each_launch_is_judged_by_the_tensor_of_its_own_call(function):
    dense, x = randn(4, 6), randn(6, 4).t()
    expected = 4 * dense
    function(dense)
    with pytest.raises(sg.Refusal):
        function(x)
    function(dense)
    assert torch.equal(dense, expected)


def test_the_callers_tensor_is_found_however_it_is_passed():
    whole, x = sliced()
    holder, columns, expected = Module(), 3, whole.clone()
    holder.register_buffer("cache", whole)
    named, listed = {"x": x}, [x]
    with sg.policy("copy"):
        rebinds(x=x)
        rebinds(**named)
        rebinds(*listed)
        rebinds(named["x"])
        rebinds(whole[:, : 2 * columns])
        rebinds(holder.cache.narrow(1, 0, 6).t())
    expected[:, :6] *= 2**6
    assert torch.equal(whole, expected)


def test_no_other_tensor_is_taken_for_the_callers():
    def second_is_unused(x, _):
        x = x.contiguous()
        double[(1,)](x, x.numel())

    class Holder:
        reads = 0

        @property
        def tensor(self):
            self.reads += 1
            return other

    dense, other, holder = randn(4, 6), randn(6, 4).t(), Holder()
    expected, shifted = other.clone(), functools.partial(second_is_unused, dense)
    replacing = Module()
    replacing.register_forward_pre_hook(lambda *_: (dense,))
    with sg.policy("copy"):
        shifted(other)
        replacing(other)
        rebinds(holder.tensor.clone())
        rebinds(other[[0, 1, 2, 3]])
    assert torch.equal(other, expected)
    assert holder.reads == 1


def test_what_has_changed_since_the_call_is_not_taken_for_the_argument():
    class Buffers:
        def step(self, x):
            x = x.contiguous()
            self.current, self.next = self.next, self.current
            double[(1,)](x, x.numel())

    def consume(x, queue):
        x = x.contiguous()
        queue.pop(0)
        double[(1,)](x, x.numel())

    def advance(x):
        nonlocal cursor
        x, cursor = x.contiguous(), other
        double[(1,)](x, x.numel())

    def with_another(x, _):
        x = x.contiguous()
        double[(1,)](x, x.numel())

    class Index:
        uses = 0

        def __index__(self):
            self.uses += 1
            return 0

    cursor, other, buffers, index = randn(4, 6), randn(6, 4).t(), Buffers(), Index()
    buffers.current, buffers.next = cursor, other
    queue, first, expected = [cursor, other], randn(4, 6), other.clone()
    with sg.policy("copy"):
        rebinds(queue[index])
        buffers.step(buffers.current)
        consume(queue[0], queue)
        queue = [cursor, other]
        with_another(queue[0], queue.pop(0))
        with_another(first, first := other)
        advance(cursor)
    assert torch.equal(other, expected)
    assert index.uses == 1


def copies_back(x):
    dense = x.contiguous()
    double[(1,)](dense, x.numel())
    if dense is not x:
        x.copy_(dense)


def copies_back_by_another_name(x):
    saved = [x]
    x = x.contiguous()
    double[(1,)](x, x.numel())
    saved[0][...] = x


def copies_back_what_another_returns(x):
    x.copy_(launch(x.numel(), x.contiguous()))


def copies_back_in_a_closure(x):
    dense = x.contiguous()

    def finish():
        x.copy_(dense)

    double[(1,)](dense, x.numel())
    finish()


@pytest.mark.parametrize(
    "function",
    [
        *(copies_back, copies_back_by_another_name, copies_back_in_a_closure),
        copies_back_what_another_returns,
        sg.guard(rebinds, policy="copy"),
    ],
)
def test_a_copy_that_is_written_back_passes(function):
    x = randn(6, 4).t()
    expected = 2 * x
    function(x)
    assert torch.equal(x, expected)


def only_reads(x):
    x = x.contiguous()
    double_into[(1,)](x, out := torch.empty_like(x), x.numel())
    return out


def clones(x):
    x = x.contiguous().clone()
    double[(1,)](x, x.numel())
    return x


def copies_any_layout(x):
    x = x.t().contiguous()
    double[(1,)](x, x.numel())
    return x.t()


def computes_from_it(x):
    x = x.contiguous()
    double[(1,)](x, x.numel())
    return x + 0


def computes_from_what_another_returns(x):
    return launch(x.numel(), x.contiguous()) + 0


class Function(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return returns_it(x)


def takes_the_result(x):
    result = returns_it(x)
    return result + 0


@pytest.mark.parametrize("policy", ["refuse", "copy"])
@pytest.mark.parametrize(
    "function",
    [
        only_reads,
        clones,
        copies_any_layout,
        computes_from_it,
        Function.apply,
        takes_the_result,
        computes_from_what_another_returns,
    ],
)
def test_a_function_that_gives_a_result_leaves_its_argument_alone(function, policy):
    _, x = sliced()
    before = x.clone()
    with sg.policy(policy):
        assert torch.equal(function(x), 2 * before)
        function(x)
    assert torch.equal(x, before)


def takes_it_for_scratch(x):
    x = x.contiguous()
    double[(1,)](x, x.numel())
    return torch.ones(())


def test_a_write_that_may_not_be_wanted_is_not_called_safe(tmp_path):
    program = tmp_path / "program.py"
    imports = "import torch, triton, triton.language as tl, strideguard as sg"
    kernel = inspect.getsource(sys.modules[__name__]).split("\n\n\n")[1]
    call = f"x = torch.ones(6, 4, device='{DEVICE}')\nkept = takes_it_for_scratch(x.t())"
    parts = [imports, "import kernels", kernel, inspect.getsource(takes_it_for_scratch), call]
    program.write_text("\n".join(parts))
    path = os.pathsep.join([os.environ.get("PYTHONPATH", ""), os.path.dirname(__file__)])
    command = [sys.executable, "-m", "strideguard", "--policy=refuse", program]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, check=True
    )
    assert "1 undecided" in done.stderr
    assert "takes_it_for_scratch() has made" in " ".join(done.stderr.split())


def test_a_broadcast_has_no_write_to_lose():
    row = randn(6)
    before = row.clone()
    x = row.expand(4, 6)
    rebinds(x)
    assert torch.equal(row, before)


def test_a_reshape_that_makes_no_copy_is_judged_as_any_view():
    @sg.guard
    @triton.jit
    def stepped(x, step, n):
        at = tl.arange(0, 64)
        tl.store(x + at * step, 1, at < n)

    def fill(x):
        x = x.reshape(-1)
        stepped[(1,)](x, x.stride(0), len(x))

    whole = torch.zeros(8, device=DEVICE)
    fill(whole[::2])
    assert whole.tolist() == [1, 0] * 4


@pytest.fixture
def library(tmp_path):
    """The functions that return their copies, in a package of their own."""
    path = tmp_path / "other_package.py"
    api = "def api(x):\n    return returns_it(x)\n"
    path.write_text("\n".join([*map(inspect.getsource, (returns_it, takes_the_result)), api]))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.double = double
    return module


@pytest.mark.parametrize("name", ["returns_it", "api"])
def test_a_caller_in_another_package_misses_the_write_though_it_takes_the_result(library, name):
    function, (_, x) = getattr(library, name), sliced()
    expected = 2 * x
    with pytest.raises(sg.Refusal):
        result = function(x)
    with sg.policy("copy"):
        result = function(x)
    assert torch.equal(result, expected)
    assert torch.equal(x, expected)


def test_a_caller_that_stores_the_result_over_the_tensor_passes(library):
    (_, x), (_, y) = sliced(), sliced()
    expected, listed = 2 * x, [y]
    result = library.api(x)
    x.copy_(result)
    assert torch.equal(x, expected)
    assert torch.equal(library.takes_the_result(x), 2 * expected)
    x = library.api(x) + 0
    assert torch.equal(x, 2 * expected)
    listed = [library.api(each) for each in listed]
    assert torch.equal(listed[0], 2 * y)


def test_a_caller_that_makes_the_view_and_takes_the_result_keeps_its_tensor(library):
    whole = randn(4, 9)
    before = whole.clone()
    with sg.policy("copy"):
        assert torch.equal(library.api(whole[:, :6]) + whole[:, :6], 3 * before[:, :6])
        half = whole[:, :4].t()
        assert torch.equal(library.api(half), 2 * half)
    assert torch.equal(whole, before)


def test_there_is_no_write_back_that_could_leave_a_write_out():
    def writes_later(x):
        x = x.contiguous()
        double[(1,)](x, x.numel())
        x.add_(1)

    def writes_both(x, out):
        out = out.contiguous()
        double_into[(1,)](x, out, out.numel())

    @sg.guard
    @triton.autotune([triton.Config({})], key=[], reset_to_zero=["x"])
    @triton.jit
    def tuned(x, n):
        tl.store(x + tl.arange(0, 64), 1, tl.arange(0, 64) < n)

    def resets(x):
        x = x.contiguous()
        tuned[(1,)](x, x.numel())

    @sg.guard
    @triton.jit
    def count(x):
        tl.atomic_add(x, 1.0)

    def adds(x):
        count[(1,)](x.contiguous())

    square = randn(4, 4)
    before = square.clone()
    with sg.policy("copy"):
        with pytest.raises(sg.Refusal, match=r"other\s+than\s+this\s+launch"):
            writes_later(square.t())
        with pytest.raises(sg.Refusal, match=r"other\s+than\s+this\s+launch"):
            resets(square.t())
        with pytest.raises(sg.Refusal, match=r"overlaps\s+another"):
            writes_both(square, square.t())
        with pytest.raises(sg.Refusal, match="atomically"):
            adds(square.t())
    with sg.policy("copy", max_copy_bytes=8), pytest.raises(sg.Refusal, match="max_copy_bytes"):
        rebinds(square.t())
    assert torch.equal(square, before)


def test_a_write_back_goes_with_the_copy_of_another_argument():
    def into(x, out):
        out = out.contiguous()
        double_into[(1,)](x, out, 20)

    (_, x), (whole, out) = sliced(), sliced()
    expected = whole.clone()
    expected[:, :6] = torch.cat([2 * x[:, :5].flatten(), out.flatten()[20:]]).view(4, 6)
    with sg.policy("copy"):
        into(x[:, :5], out)
    assert torch.equal(whole, expected)


def test_a_copy_in_a_tuple_of_the_launch_is_written_back():
    @sg.guard
    @triton.jit
    def fill(pair):
        tl.store(pair[0] + tl.arange(0, 64), 1, tl.arange(0, 64) < pair[1])

    def fill_(x):
        x = x.contiguous()
        fill[(1,)]((x, x.numel()))

    _, x = sliced()
    with sg.policy("copy"):
        fill_(x)
    assert x.unique().tolist() == [1]


def test_a_lost_write_can_be_waived_or_only_logged(caplog):
    @sg.guard(waive=["x"])
    @triton.jit
    def waived(x, n):
        tl.store(x + tl.arange(0, 64), 1, tl.arange(0, 64) < n)

    def scratch(x):
        waived[(1,)](x.contiguous(), x.numel())

    _, x = sliced()
    before = x.clone()
    scratch(x)
    with sg.policy("warn"), caplog.at_level(logging.WARNING, "strideguard"):
        inline(x)
    assert "launched against its contract" in caplog.text
    assert torch.equal(x, before)
