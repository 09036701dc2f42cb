"""Which tensors the IR proves to be only read. Nothing is launched.

The tests run this twice: with interpreted kernels, and with ones made for the compiler.
"""

import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from kernels import add, add_pair, autotuned, double_tiles, row_sums


def broadcast():
    return torch.zeros(1).expand(16)


def written(kernel, *args, **kwargs):
    """A broadcast is an error only where it is written."""
    findings = sg.check(sg.guard(kernel), *args, **kwargs)
    return {
        each.argument
        for each in findings
        if (each.rule, each.severity) == ("self_overlap", "error")
    }


@triton.jit
def advances_both(a, b, n):
    for _ in range(n):
        tl.store(b, tl.load(a))
        a += 1
        b += 1


@triton.jit
def swaps_in_a_loop(a, b, n):
    for _ in range(n):
        tl.store(b, tl.load(a))
        a, b = b, a


@triton.jit
def advances_while(a, b, n):
    while n > 0:
        a += 1
        b += 1
        n -= 1
    tl.store(b, tl.load(a))


@triton.jit
def swaps_while(a, b, n):
    while n > 0:
        a, b = b, a
        n -= 1
    tl.store(b, 0.0)


@triton.jit
def chooses_by_branch(a, b, n):
    target = b
    if n > 3:
        target = a + tl.load(b).to(tl.int32)
    tl.store(target, 0.0)


@triton.jit
def chooses_by_where(a, b, n):
    tl.store(tl.where(n > 3, a, b), 0.0)


@triton.jit
def returns_early(a, b, n):
    if n > 3:
        return
    tl.store(b, tl.load(a))


@triton.jit
def scatters(a, b, n):
    tl.store(b + tl.load(a).to(tl.int32), 0.0, tl.load(a) > 0)


@triton.jit
def adds_atomically(a, b, n):
    tl.atomic_add(b, tl.load(a))


@triton.jit
def through_an_integer(a, b, n):
    tl.store((b.to(tl.int64) + 4).to(tl.pointer_type(tl.float32)), tl.load(a))


@triton.jit
def lets_a_pointer_escape(a, b, n):
    tl.store(b.to(tl.pointer_type(tl.int64)), a.to(tl.int64))


@triton.jit
def uses_assembly(a, b, n):
    operands = b.to(tl.int64), tl.load(a)
    tl.inline_asm_elementwise(
        "st.global.f32 [$1], $2; mov.b32 $0, 0;", "=r,l,f", operands, tl.int32, False, 1
    )


@triton.jit
def put(target, value):
    tl.store(target, value)


@triton.jit
def calls_helpers(a, b, n):
    values = tl.load(a + tl.arange(0, 16))
    put(b, tl.max(tl.sigmoid(values)) + values.sum() + tl.sum(tl.cumsum(values, 0)) + tl.cdiv(n, 2))


@triton.jit(noinline=True)
def put_apart(target, value):
    tl.store(target, value)


@triton.jit
def calls_without_inlining(a, b, n):
    put_apart(b, tl.load(a))


@triton.jit
def makes_descriptors(a, b, n):
    source = tl.make_tensor_descriptor(a, [16], [1], [16])
    tl.make_tensor_descriptor(b, [16], [1], [16]).store([0], source.load([0]))


@triton.jit
def does_not_compile(a, b, n):
    tl.store(b, tl.load(a + tl.arange(0, 3)))


@triton.jit
def writes_unless_n_is_one(a, b, n):
    if n != 1:
        tl.store(b, tl.load(a))


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (advances_both, "b"),
        (swaps_in_a_loop, "ab"),
        (advances_while, "b"),
        (swaps_while, "ab"),
        (chooses_by_branch, "ab"),
        (chooses_by_where, "ab"),
        (returns_early, "b"),
        (scatters, "b"),
        (adds_atomically, "b"),
        (through_an_integer, "b"),
        (lets_a_pointer_escape, "ab"),
        (uses_assembly, "b"),
        (calls_helpers, "b"),
        (calls_without_inlining, "b"),
        (makes_descriptors, "b"),
        (does_not_compile, "ab"),
        (writes_unless_n_is_one, "b"),
    ],
    ids=lambda each: getattr(each, "__name__", None),
)
def test_a_pointer_is_written_unless_it_is_proved_not_to_be(kernel, expected):
    assert written(kernel, broadcast(), broadcast(), 1) == set(expected)


def test_the_log_says_once_why_every_tensor_counts_as_written(caplog):
    guarded = sg.guard(does_not_compile)
    for n in (1, 2):
        sg.check(guarded, broadcast(), broadcast(), n)
    [record] = (each for each in caplog.records if each.name == "strideguard")
    assert record.levelname == "WARNING"
    assert "every tensor counts as written" in record.message
    assert "power of 2" in record.message


@triton.jit
def saves_if_asked(a, b, SAVE: tl.constexpr):
    tl.static_assert(SAVE != 2)
    if SAVE:
        tl.store(a, 0.0)
    tl.store(b, tl.load(a))


def test_constants_choose_what_is_written():
    guarded = sg.guard(saves_if_asked)
    for save in (False, True, False):
        findings = sg.check(guarded, broadcast(), torch.zeros(1), SAVE=save)
        assert any(each.rule == "self_overlap" for each in findings) == save


@pytest.mark.parametrize(("choices", "expected"), [((0, 1), "ab"), ((0, 2), "b")])
def test_each_config_that_can_run_counts(choices, expected):
    kernel = triton.autotune([triton.Config({"SAVE": each}) for each in choices], [])(
        saves_if_asked
    )
    assert written(kernel, broadcast(), broadcast()) == set(expected)


def test_what_an_autotuner_zeroes_is_written():
    tensors = [broadcast() for _ in range(3)]
    assert written(autotuned(add), *tensors, 16) == {"out"}
    assert written(autotuned(add, reset_to_zero=["y"]), *tensors, 16) == {"y", "out"}


def test_pointers_are_told_apart_among_tuples_none_and_descriptors():
    assert written(add_pair, (broadcast(), broadcast()), (broadcast(), None, broadcast()), 1) == {
        "outputs.0"
    }
    source, target = (
        TensorDescriptor(torch.zeros(16), [16, 16], [0, 1], [16, 16]) for _ in range(2)
    )
    assert written(double_tiles, source, target) == {"target"}


@pytest.mark.skipif(isinstance(add, triton.JITFunction), reason="the interpreter is off")
def test_the_interpreter_and_the_compiler_can_take_turns():
    x, out = torch.ones(2, 16), torch.zeros(2)
    for _ in range(2):
        sg.guard(row_sums)[(2,)](x, out.zero_(), 16, 16, 16)
        assert out.tolist() == [16, 16]
        assert written(calls_helpers, broadcast(), broadcast(), 1) == {"b"}
