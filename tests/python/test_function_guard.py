"""sg.guard on plain functions. The truth is always the same function on contiguous tensors."""

import collections
import dataclasses
import inspect
import logging
import pickle

import pytest
import strideguard as sg
import torch
import triton.language as tl
from raw import LAYOUTS, WRITABLE_LAYOUTS, add_ramp, copying, flat, memory_of, ramp, transposed

from kernels import add, randn

each_layout = pytest.mark.parametrize("layout", LAYOUTS)


@each_layout
def test_the_function_gets_a_fresh_tensor(layout):
    x = LAYOUTS[layout](randn(6, 8))
    assert torch.equal(copying(flat)(x), x)
    assert copying(lambda x: (x.stride(), x.data_ptr() % 16))(x) == ((8, 1), 0)


@each_layout
def test_the_default_is_to_refuse(layout):
    with pytest.raises(sg.Refusal, match=r"flat: call refused \(test_function_guard.py:") as caught:
        sg.guard(flat)(LAYOUTS[layout](randn(6, 8)))
    assert [each.argument for each in caught.value.findings] == ["x"]
    assert 'call with sg.policy("copy")' in str(caught.value)
    assert caught.value.filename == __file__


def test_a_block_gives_the_policy(caplog):
    x, guarded = transposed(randn(6, 8)), sg.guard(lambda x: x.stride())
    for policy, strides in {"copy": (8, 1), "off": (1, 6), "warn": (1, 6)}.items():
        caplog.clear()
        with sg.policy(policy), caplog.at_level(logging.WARNING, "strideguard"):
            assert guarded(x) == guarded(x) == strides
        assert len(caplog.records) == (policy != "off")
    with sg.policy("copy", max_copy_bytes=100), pytest.raises(sg.Refusal, match="max_copy_bytes"):
        guarded(x)


def test_fresh_tensors_and_their_containers_are_passed_as_they_are():
    given = (randn(3, 4), [randn(2), {"a": randn(0, 3)}], "text", None, torch.float32)
    seen = sg.guard(lambda *args: args)(*given)
    assert all(a is b for a, b in zip(seen, given, strict=True))
    assert sg.stats() == {}


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
@pytest.mark.parametrize("declared", [{}, {"x": sg.inout()}, {"x": sg.tensor()}])
@pytest.mark.parametrize("returns", [True, False])
def test_a_write_reaches_the_callers_tensor_and_nothing_beside_it(layout, declared, returns):
    x = LAYOUTS[layout](randn(6, 8))
    expected, whole = x + ramp(x), memory_of(x)
    before = whole.clone()
    result = copying(add_ramp if returns else lambda x: add_ramp(x) is None, **declared)(x)
    assert result is (x if returns else False)
    assert torch.equal(x, expected)
    assert (whole != before).sum() == x.numel()


def test_a_write_by_pytorch_is_kept_and_seen_by_autograd_even_if_an_input_was_declared():
    for declared in ({}, {"x": sg.in_()}):
        x = transposed(randn(6, 8))
        expected, version = x * 2, x._version
        assert copying(lambda x: x.mul_(2), **declared)(x) is x
        assert torch.equal(x, expected)
        assert x._version > version


def test_a_tensor_that_is_only_read_keeps_its_version():
    x = transposed(randn(6, 8))
    version = x._version
    copying(flat)(x)
    assert x._version == version


def test_what_the_function_writes_to_the_original_is_not_erased():
    x = transposed(torch.zeros_like(randn(6, 8)))

    def function(copy):
        x[0] = 1
        copy[1] = 2

    copying(function)(x)
    assert x[:, 0].tolist() == [1, 2, 0, 0, 0, 0]


def test_a_write_before_an_exception_is_kept():
    def function(x):
        add_ramp(x)
        raise KeyError("late")

    for wrap in (lambda x: x, lambda x: [x]):
        x = transposed(randn(6, 8))
        expected = x + ramp(x)
        with pytest.raises(KeyError):
            copying(lambda x: function(x[0] if isinstance(x, list) else x))(wrap(x))
        assert torch.equal(x, expected)


def test_a_write_to_a_broadcast_is_refused_and_not_lost():
    x = randn(8).expand(6, 8)
    before = x.clone()
    for declared in ({}, {"x": sg.inout()}):
        with pytest.raises(sg.Refusal, match=r"several of its indices|reach one element"):
            copying(add_ramp, **declared)(x)
    assert torch.equal(x, before)


@pytest.mark.parametrize("lazy", [torch.conj, torch._neg_view, lambda x: x.conj().t()])
def test_lazy_bits_are_resolved_and_written_back(lazy):
    x = lazy(randn(4, 4, dtype=torch.complex64))
    expected = x.clone()
    assert torch.equal(copying(flat)(x), expected)
    copying(lambda x: memory_of(x).add_(1j))(x)
    assert torch.equal(x, expected + 1j)
    with pytest.raises(sg.Refusal, match="bit is set"):
        sg.guard(flat)(x)


def test_an_axis_of_size_one_gets_its_usual_stride_with_no_copy():
    x = randn(4, 32)[:1, :8]
    assert copying(lambda x: (x.stride(), x.data_ptr()))(x) == ((8, 1), x.data_ptr())
    assert copying(lambda x: x)(x) is x
    assert sg.guard(lambda x: x.stride())(x) == (32, 1)
    assert sg.stats() == {}


@dataclasses.dataclass
class Batch:
    rows: object
    parent: object = None


Pair = collections.namedtuple("Pair", "first second")


def test_containers_are_looked_into():
    tensors = [transposed(randn(6, 8)) for _ in range(5)]
    expected = [each + ramp(each) for each in tensors]

    def function(listed, *more, batch, **others):
        for each in (listed[0], listed[1]["k"].second, more[0], batch.rows, others["extra"]):
            add_ramp(each)
        return batch, {"first": listed[0]}

    batch = Batch(tensors[3])
    batch.parent = batch
    listed = [tensors[0], {"k": Pair(1, tensors[1])}]
    result = copying(function)(listed, tensors[2], batch=batch, extra=tensors[4])
    assert all(map(torch.equal, tensors, expected))
    assert result[0] is batch
    assert result[1]["first"] is listed[0] is tensors[0]
    with pytest.raises(sg.Refusal) as caught:
        sg.guard(function)(listed, batch=None)
    assert [each.argument for each in caught.value.findings] == ["listed.0", "listed.1.k.second"]


def test_a_change_to_a_container_is_kept():
    def function(listed, table, batch):
        listed.append(listed[0])
        table["sum"] = table.pop("x").sum()
        batch.parent = batch.rows

    x = transposed(randn(6, 8))
    listed, table, batch = [x], {"x": x}, Batch(x)
    copying(function)(listed, table, batch)
    assert [each is x for each in (*listed, batch.rows, batch.parent)] == 4 * [True]
    assert list(table) == ["sum"]


def test_a_declared_layout_spares_the_copy():
    guarded = copying(lambda x: x.data_ptr(), x=sg.in_(layout="rows"))
    padded, other = randn(6, 11)[:, 1:9], transposed(randn(6, 8))
    assert guarded(padded) == padded.data_ptr()
    assert sg.stats() == {}
    assert guarded(other) != other.data_ptr()
    assert copying(lambda x: x, waive="x")(other).stride() == other.stride()


@pytest.mark.parametrize(
    ("declared", "strides"),
    [
        (sg.in_(layout="column_major"), (1, 6)),
        (sg.inout(layout="rows", pitch_align=64), (16, 1)),
        (sg.in_(align=256), (7, 1)),
    ],
)
def test_the_copy_has_the_declared_layout(declared, strides):
    x = randn(6, 15)[:, 1::2]
    copy = copying(lambda x: x.view_as(x), x=declared)(x)
    assert (copy.stride(), copy.data_ptr() % declared.keys.get("align", 16)) == (strides, 0)
    assert torch.equal(copy, x)


def test_dtypes_and_shapes_are_checked_and_converted():
    guarded = copying(lambda x, y: None, x=sg.in_(shape=("n",)), y=sg.in_(shape=("n",)))
    with pytest.raises(sg.Refusal) as caught:
        guarded(randn(3), randn(4))
    assert [each.rule for each in caught.value.findings] == ["shape"]
    assert [each.rule for each in sg.check(guarded, randn(3), randn(4))] == ["shape"]

    narrow = copying(lambda x: x.add_(1).dtype, x=sg.inout(dtype="int32", convert=True))
    x = torch.arange(4, device=randn(1).device)
    assert (narrow(x), x.tolist()) == (torch.int32, [1, 2, 3, 4])
    with pytest.raises(sg.Refusal, match="does not fit"):
        narrow(x << 40)


def pitched(x, pitch):
    return memory_of(x).as_strided(x.shape, (pitch, 1), x.storage_offset()).clone()


def test_a_stride_that_the_caller_passes_is_replaced():
    x = randn(6, 11)[:, :8]
    assert torch.equal(copying(pitched)(x, x.stride(0)), x)
    declared = copying(pitched, pitch=sg.stride_of("x", 0))
    assert torch.equal(declared(x, 11), x)
    assert torch.equal(declared(x), x)
    assert copying(lambda x, count: count)(x, 11) == 11


def test_another_argument_that_comes_from_the_layout_is_refused():
    x, guarded = transposed(randn(6, 8)), copying(lambda x, is_transposed: None)
    with pytest.raises(sg.Refusal, match="works out is_transposed from its layout"):
        guarded(x, not x.is_contiguous())


def test_copies_are_counted():
    x = transposed(randn(6, 8))
    for declared, copies in [({"x": sg.in_()}, 1), ({}, 2), ({"x": sg.out(overwrites=True)}, 1)]:
        for given in (x, [x]):
            sg.reset_stats()
            copying(lambda x: None, **declared)(given)
            [counted] = sg.stats().values()
            assert counted == sg.CopyStats(1, copies, copies * 6 * 8 * 4)


def test_an_output_that_is_resized_keeps_its_values():
    out = transposed(randn(6, 8))
    copying(lambda out: out.resize_(3).fill_(4))(out)
    assert out.tolist() == [4, 4, 4]


class Tagged(torch.Tensor):
    pass


def test_other_kinds_of_tensor():
    x = transposed(randn(6, 8))
    expected = x + ramp(x)
    copying(add_ramp)(x.as_subclass(Tagged))
    assert torch.equal(x, expected)
    with torch.inference_mode():
        y = transposed(randn(6, 8))
        expected = y + ramp(y)
        assert torch.equal(copying(add_ramp)(y), expected)
    assert copying(lambda x: x.stride())(x.to("meta")) == (8, 1)
    assert sg.guard(lambda x: x.is_sparse)(x.to_sparse())


@sg.guard(policy="copy")
def documented(x, scale=2):
    """Its documentation."""
    return flat(x) * scale


class Layer(torch.nn.Module):
    @sg.guard(policy="copy")
    def forward(self, x):
        return flat(x)

    @sg.guard(policy="copy")
    @staticmethod
    def helper(x):
        return flat(x)


def test_it_stays_an_ordinary_function():
    assert (documented.__name__, documented.__doc__) == ("documented", "Its documentation.")
    assert str(inspect.signature(documented)) == "(x, scale=2)"
    assert pickle.loads(pickle.dumps(documented)) is documented
    x = transposed(randn(6, 8))
    assert torch.equal(documented(scale=1, x=x), x)
    assert torch.equal(Layer()(x), x)
    assert torch.equal(Layer().helper(x), x)


def test_what_cannot_be_guarded_is_told():
    def kernel(x):
        tl.store(x, 1)

    def generator(x):
        yield x

    cases = {kernel: "above @triton.jit", generator: "before the", documented: "already", 3: "int"}
    for function, message in cases.items():
        with pytest.raises(TypeError, match=message):
            sg.guard(function)
    with pytest.raises(sg.InvalidArgument, match="no parameter 'y'"):
        sg.guard(flat, y=sg.in_())


@pytest.mark.llvm
def test_a_launch_that_cannot_be_repaired_suggests_it():
    def launch(x, kernel=sg.guard(add, policy="copy")):  # noqa: B008
        out = torch.empty(x.shape, device=x.device)
        kernel[(1,)](x, x, out, len(x) * max(x.stride()) + 12 * (x.stride(0) == 1), 64)
        return out

    x = transposed(randn(6, 8))
    with pytest.raises(sg.Refusal, match=r'put @sg.guard\(policy="copy"\) on the function'):
        launch(x)
    assert torch.equal(copying(launch)(x), 2 * x)


@pytest.mark.gpu
def test_a_large_tensor_and_a_captured_graph():
    x = transposed(randn(2048, 1024))
    expected, guarded = x + ramp(x) + ramp(x), copying(add_ramp)
    guarded(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        guarded(x)
        read = copying(flat)(x[0].expand(4, -1))
    graph.replay()
    assert torch.equal(x, expected)
    assert torch.equal(read, x[0].expand(4, -1))
    assert sg.stats()["add_ramp"].captured.launches == 1


def assign_data(x):
    x.data = x.data * 2


def descend(x):
    if x.grad is not None:
        with torch.no_grad():
            x.sub_(flat(x.grad) * x.rate)


def clear_grad(x):
    x.grad = None


def set_grad(x):
    x.grad = flat(x) + 1


def write_grad(x):
    if x.grad is not None:
        add_ramp(x.grad)


def note(x):
    x.noted = (x.rate, type(x))


@pytest.mark.filterwarnings("ignore:The .grad attribute")
@pytest.mark.parametrize("function", [assign_data, descend, clear_grad, set_grad, write_grad, note])
@pytest.mark.parametrize("make", [torch.nn.Parameter, torch.Tensor.requires_grad_, lambda x: x])
@pytest.mark.parametrize("has_grad", [True, False])
def test_a_copy_has_the_class_the_attributes_and_the_gradient(function, make, has_grad):
    values, grad = randn(60, 80), randn(60, 80)
    truth, x = make(values.clone()), make(transposed(values))
    truth.rate = x.rate = 3
    if has_grad:
        truth.grad, x.grad = grad.clone(), transposed(grad)
    function(truth)
    copying(function)(x)
    torch.testing.assert_close((x, x.grad), (truth, truth.grad), rtol=0, atol=0)
    assert vars(x) == vars(truth)


@pytest.mark.parametrize("slots", [True, False])
def test_a_containers_other_state_is_handed_back(slots):
    @dataclasses.dataclass
    class Cache:
        rows: torch.Tensor
        if slots:
            __slots__ = ("rows", "used")

        def __post_init__(self):
            self.used = 0

        @sg.guard(policy="copy")
        def append(self, row):
            self.rows[self.used] = row
            self.used += 1

    cache, rows = Cache(transposed(randn(2, 4))), randn(2, 4)
    for row in rows:
        cache.append(row)
    assert (cache.used, torch.equal(cache.rows, rows)) == (2, True)

    recent = collections.OrderedDict(a=cache.rows, b=1)
    copying(lambda recent: recent.move_to_end("a"))(recent)
    assert (list(recent), recent["a"] is cache.rows) == (["b", "a"], True)
