"""The same numbers are judged by where they came from."""

import functools
import gc
import weakref
from collections import namedtuple
from types import SimpleNamespace

import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl

from kernels import DEVICE, randn, refused, transposed

pytestmark = pytest.mark.llvm


@triton.jit
def copy(x, out, row_stride, col_stride, rows, cols):
    row, col = tl.program_id(0), tl.arange(0, 16)
    value = tl.load(x + row * row_stride + col * col_stride, col < cols)
    tl.store(out + row * cols + col, value, col < cols)


@triton.jit
def copy_rows(x, out, pitch, cols):
    row, col = tl.program_id(0), tl.arange(0, 16)
    tl.store(out + row * cols + col, tl.load(x + row * pitch + col, col < cols), col < cols)


@triton.jit
def every_nth(x, out, step, n):
    at = tl.arange(0, 16)
    tl.store(out + at, tl.load(x + at * step, at < n), at < n)


def unknown(value):
    """The result of another function, which is not followed."""
    return value


def inline(kernel, x, out):
    kernel[(len(x),)](x, out, x.stride(0), x.shape[1])


def by_keyword(kernel, x, out):
    kernel[(len(x),)](cols=x.size(1), pitch=x.stride(dim=-2), out=out, x=x)


def unpacked(kernel, x, out):
    (rows, cols), (pitch, _) = x.shape, x.stride()
    kernel[(rows,)](x, out, pitch, cols)


def starred(kernel, x, out):
    kernel[(len(x),)](x, out, *x.stride()[:-1], *x.shape[1:])


def in_a_list(kernel, x, out):
    arguments = [x, out]
    arguments.append(x.stride(0))
    arguments += [x.shape[1]]
    kernel[(len(x),)](*arguments)


def in_a_dict(kernel, x, out):
    named = {"cols": x.shape[1]}
    named["pitch"] = x.stride(0)
    kernel[(len(x),)](x, out, **named)


def renamed(kernel, x, out):
    if x.dtype != out.dtype:
        x = x.to(out.dtype)
    source = x
    kernel[(len(x),)](source, out, x.stride(0), x.shape[1])


def by_a_variable_axis(kernel, x, out, axis=0):
    kernel[(len(x),)](x, out, x.stride()[axis], x.shape[1])


def unless_none(kernel, x, out):
    pitch = 0
    if x is not None:
        pitch = x.stride(0)
    kernel[(len(x),)](x, out, pitch, x.shape[1])


def of_one_of_two(kernel, x, out, spare=None):
    pitch = x.stride(0)
    if is_split := unknown(spare is not None):
        pitch = spare.stride(1)
    kernel[(len(x),)](spare if is_split else x, out, pitch, x.shape[1])


def of_an_attribute(kernel, x, out):
    layer = SimpleNamespace(weight=x)
    kernel[(len(x),)](layer.weight, out, layer.weight.stride(0), x.shape[1])


def in_a_loop(kernel, x, out):
    for each in [x]:
        try:
            kernel[(len(x),)](each, out, each.stride(0), x.shape[1])
        finally:
            del each


def in_a_closure(kernel, x, out):
    pitch = x.stride(0)
    (lambda: kernel[(len(x),)](x, out, pitch, x.shape[1]))()


def by_run(kernel, x, out):
    kernel.run(x, out, x.stride(0), x.shape[1], grid=(len(x),), warmup=False)


def _launch(kernel, x, out, pitch):
    kernel[(len(x),)](x, out, pitch, x.shape[1])


def through_a_helper(kernel, x, out):
    _launch(kernel, x, out, x.stride(0))


class Launcher:
    def __call__(self, *args):
        assert args
        return _launch(*args)


def through_a_method(kernel, x, out):
    Launcher()(kernel, x, out, x.stride(0))


def before_a_copy(kernel, x, out):
    pitch = x.stride(0)
    x = x.contiguous()
    kernel[(len(x),)](x, out, pitch, x.shape[1])


FOLLOWED = [
    *(inline, by_keyword, unpacked, starred, in_a_list, in_a_dict, renamed, by_a_variable_axis),
    *(unless_none, of_an_attribute, in_a_loop, in_a_closure, by_run, through_a_helper),
    *(through_a_method, of_one_of_two),
]


@pytest.mark.parametrize("launch", FOLLOWED)
def test_a_stride_is_followed_and_replaced(launch):
    guarded = sg.guard(copy_rows)
    for _ in range(2):
        launch(guarded, x := randn(6, 24)[:, :8], out := randn(6, 8))
        assert torch.equal(out, x)
        # A stride of unknown origin would block these copies.
        for x in (transposed(6, 8), randn(6, 16)[:, ::2], randn(1).expand(6, 8)):
            assert refused(functools.partial(launch, guarded, x, out)) == [("x", "layout")]
            with sg.policy("copy"):
                launch(guarded, x, out)
            assert torch.equal(out, x)


def test_a_literal_is_no_stride_and_the_refusal_says_how_to_declare_it():
    x, out = randn(6, 24)[:, :8], randn(6, 8)
    with pytest.raises(sg.Refusal) as caught, sg.policy("copy"):
        sg.guard(copy_rows)[(6,)](x, out, 24, 8)
    assert 'declare pitch with stride_of("x", 0)' in caught.value.findings[0].fix
    sg.guard(copy_rows, pitch=sg.stride_of("x", 0))[(6,)](x, out, 24, 8)
    assert torch.equal(out, x)


def test_a_step_is_not_taken_for_the_stride_that_it_equals():
    x, out, guarded = randn(32)[::2], randn(8), sg.guard(every_nth)
    assert refused(lambda: guarded[(1,)](x, out, unknown(2), 8)) == [("x", "layout")]
    assert refused(lambda: guarded[(1,)](x, out, 2, 8)) == [("x", "layout")]
    guarded[(1,)](x, out, x.stride(0), 8)
    assert torch.equal(out, x[:8])
    guarded[(1,)](x, out, 2 * x.stride(0), 8)
    assert torch.equal(out, x[::2])
    sg.guard(every_nth, x=sg.in_(), policy="copy")[(1,)](x, out.zero_(), 2, 8)
    assert torch.equal(out, x[::2])


def test_one_helper_is_judged_for_each_of_its_callers():
    x, out, guarded = randn(6, 24)[:, :8], randn(6, 8), sg.guard(copy_rows)

    def with_a_literal():
        _launch(guarded, x, out, 24)

    for _ in range(2):
        through_a_helper(guarded, x, out)
        assert refused(with_a_literal) == [("x", "layout")]


def test_a_partial_does_not_shift_the_origins():
    x, out = randn(32)[::2], randn(8)
    launch = functools.partial(sg.guard(every_nth)[(1,)], x, out, 2)
    assert refused(lambda: launch(x.stride(0) * 4)) == [("x", "layout")]


def test_strides_of_unknown_origin_may_run_but_block_a_copy():
    x, out = transposed(6, 8), randn(6, 8)
    sg.guard(copy)[(6,)](x, out, *unknown((1, 6)), 6, 8)
    assert torch.equal(out, x)
    pitch = unknown(1)
    with pytest.raises(sg.Refusal, match=r"pitch\s+is\s+of\s+unknown\s+origin"):
        sg.guard(copy_rows, policy="copy")[(6,)](x, out, pitch, 8)


def test_a_launch_with_no_source_has_unknown_origins():
    names = {"kernel": sg.guard(copy_rows), "x": randn(6, 24)[:, :8], "out": randn(6, 8)}
    exec("kernel[(6,)](x, out, x.stride(0), 8)", names)
    assert torch.equal(names["out"], names["x"])


def test_a_stride_from_before_a_copy_is_flagged_and_replaced():
    guarded, out = sg.guard(copy_rows), randn(6, 8)
    before_a_copy(guarded, randn(6, 8), out)
    for x in (transposed(6, 8), randn(8).expand(6, 8)):
        assert refused(functools.partial(before_a_copy, guarded, x, out)) == [("x", "layout")]
        with sg.policy("copy"):
            before_a_copy(guarded, x, out)
        assert torch.equal(out, x)
    assert (sg.stats()["copy_rows"].launches, sg.stats()["copy_rows"].copies) == (2, 0)


def test_a_stride_of_the_whole_serves_a_part():
    fused, out = randn(6, 24), randn(6, 8)
    for part in fused.chunk(3, 1):
        sg.guard(copy_rows)[(6,)](part, out, fused.stride(0), 8)
        assert torch.equal(out, part)


@pytest.mark.parametrize("policy", ["refuse", "copy"])
def test_a_launch_that_a_layout_chose_is_not_copied(policy):
    x, out, guarded = transposed(6, 8), randn(6, 8), sg.guard(copy_rows, policy=policy)

    def launch():
        if x.stride(0) == 1:
            guarded[(6,)](x, out, 8, 8)

    with pytest.raises(sg.Refusal, match=r"chose\s+this\s+launch"):
        launch()


def test_reading_a_frame_keeps_no_tensor_alive():
    def launch():
        fused = randn(6, 24)
        alive = weakref.ref(fused)
        sg.guard(copy_rows)[(6,)](fused[:, :8].detach(), randn(6, 8), fused.stride(0), 8)
        del fused
        gc.collect()
        return alive()

    assert launch() is None


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_origins_are_read_in_a_compiled_function(backend):
    guarded = sg.guard(copy_rows)

    def with_stride(x):
        out = torch.empty(x.shape, device=DEVICE)
        guarded[(6,)](x, out, x.stride(0), 8)
        return out

    def with_literal(x):
        out = torch.empty(x.shape, device=DEVICE)
        guarded[(6,)](x, out, 24, 8)
        return out

    torch._dynamo.reset()
    compiled = functools.partial(torch.compile, backend=backend, fullgraph=True)
    x, odd = randn(6, 24)[:, :8], transposed(6, 8)
    assert torch.equal(compiled(with_stride)(x), x)
    assert refused(lambda: compiled(with_literal)(x)) == [("x", "layout")]
    with sg.policy("copy"):
        assert torch.equal(compiled(with_stride)(odd), odd)


Strides = namedtuple("Strides", "row col")


def by_size(kernel, x, out):
    kernel[(len(x),)](x, out, max(x.stride()), min(x.stride()), *x.shape)


def by_sorting(kernel, x, out):
    small, large = sorted(x.stride())
    kernel[(len(x),)](x, out, large, small, *x.shape)


def in_a_named_tuple(kernel, x, out):
    strides = Strides(*x.stride())
    kernel[(len(x),)](x, out, strides.row, strides.col, *x.shape)


def by_map(kernel, x, out):
    kernel[(len(x),)](x, out, *map(int, x.stride()), len(x), x.shape[1])


def beside_the_sizes(kernel, x, out):
    sizes, strides = [], []
    for size, step in zip(x.shape, x.stride(), strict=True):
        sizes.append(size)
        strides.append(step)
    kernel[(len(x),)](x, out, strides[0], strides[1], sizes[0], sizes[1])


@pytest.mark.parametrize(
    "launch", [by_size, by_sorting, in_a_named_tuple, by_map, beside_the_sizes]
)
def test_a_number_that_is_picked_from_the_strides_may_be_one(launch):
    launch(sg.guard(copy), x := randn(8, 24)[:, :8], out := randn(8, 8))
    assert torch.equal(out, x)


@pytest.mark.parametrize("launch", [by_size, by_sorting])
@pytest.mark.parametrize("policy", ["refuse", "copy"])
def test_strides_that_are_picked_by_size_prove_nothing(launch, policy):
    # The first walks a square backwards. The second reads row 0 down, where it should go across.
    for x in (transposed(8, 8), randn(8).expand(8, 8)):
        call = functools.partial(launch, sg.guard(copy, policy=policy), x, randn(8, 8))
        assert refused(call) == [("x", "layout")]


@triton.jit
def copy_from(x, out, start, FROM: tl.constexpr):
    at = tl.arange(0, 4)
    tl.store(out + at, tl.load(x + start + FROM + at))


def test_an_offset_that_is_derived_from_a_stride_proves_nothing():
    guarded, out = sg.guard(copy_from), randn(4)
    # A contiguous x would be read from column 2, and this one from column 4.
    x = randn(6, 16)[:, :8]
    assert refused(lambda: guarded[(1,)](x, out, x.stride(0) // 4, 0)) == [("x", "layout")]
    assert refused(lambda: guarded[(1,)](x, out, 0, x.stride(0) // 4)) == [("x", "layout")]
    y = x.contiguous()
    guarded[(1,)](y, out, y.stride(0) // 4, 0)
    assert torch.equal(out, x[0, 2:6])


def before_a_reshape(kernel, x, out):
    _, row_stride, col_stride = x.stride()
    x = x.reshape(-1, x.shape[-1])
    kernel[(len(x),)](x, out, row_stride, col_stride, *x.shape)


def test_strides_from_before_a_reshape_are_flagged():
    guarded, out = sg.guard(copy), randn(8, 4)
    before_a_reshape(guarded, x := randn(2, 4, 4), out)
    assert torch.equal(out, x.flatten(0, 1))
    held = randn(2, 4, 4).mT
    for call in (
        lambda: before_a_reshape(guarded, held, out),
        lambda: before_a_reshape(guarded, randn(2, 4, 4).mT, out),
        lambda: before_a_reshape(guarded, randn(2, 1, 4).expand(2, 4, 4), out),
    ):
        assert refused(call) == [("x", "layout")]


def test_a_refusal_names_every_literal_that_may_be_a_stride():
    x, out = randn(6, 48)[:, :16:2], randn(6, 8)
    with pytest.raises(sg.Refusal) as caught:
        sg.guard(copy)[(6,)](x, out, 48, 2, 6, 8)
    advice = 'row_stride with stride_of("x", 0) and col_stride with stride_of("x", 1)'
    assert advice in caught.value.findings[0].fix


@pytest.mark.parametrize("stride", [0, 1, 2])
def test_the_stride_of_an_axis_of_size_one_is_no_pitch(stride):
    guarded, out = sg.guard(copy_rows), randn(6, 4)
    x = randn(24).as_strided((6, 1, 4), (4, stride, 1))
    assert x.is_contiguous()
    assert refused(lambda: guarded[(6,)](x, out, x.stride(1), 4)) == [("x", "layout")]
    guarded[(1,)](x, out, x.stride(1), 4)
    assert torch.equal(out[0], x[0, 0])
