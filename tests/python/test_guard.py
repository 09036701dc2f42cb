"""Refusal and repair of Triton launches. PyTorch is the oracle."""

import copy
import inspect
import json
import pickle
from collections import namedtuple

import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl

from kernels import (
    DEVICE,
    add,
    add_bias,
    add_into,
    add_pair,
    autotuned,
    differentiable_double,
    double_rows,
    increment,
    randn,
    refused,
    transposed,
)


@pytest.fixture(params=["bare", "declared", "file"])
def guarded_add(request, tmp_path):
    if request.param == "bare":
        return sg.guard(add)
    if request.param == "declared":
        return sg.guard(out=sg.out())(add)
    roles = {"x": "in", "y": "in", "out": "out"}
    args = [{"name": name, "role": role, "dtype": "T"} for name, role in roles.items()]
    (tmp_path / "add.json").write_text(json.dumps({"version": 1, "args": args}))
    return sg.guard(tmp_path / "add.json")(add)


def test_a_valid_launch_runs_and_copies_nothing(guarded_add):
    for rows in (37, 300):  # The second is of a form that the screen knows.
        x, y = randn(rows, 8), randn(rows, 8)
        assert torch.equal(add_into(guarded_add, x, y, torch.empty_like(x)), x + y)
    assert sg.stats() == {}


def test_a_known_form_is_still_checked(guarded_add):
    add_into(guarded_add, randn(9, 7), randn(9, 7), randn(9, 7))
    out = torch.zeros(9, 7, device=DEVICE)
    assert refused(lambda: add_into(guarded_add, randn(9, 7), transposed(9, 7), out)) == [
        ("y", "layout")
    ]
    assert not out.any()


def gradient_of_row_sums(function, x, weights):
    return torch.autograd.grad((function(x).sum(1) * weights).sum(), x)[0]


def test_a_real_broadcast_gradient_is_refused_and_then_repaired(guarded_add):
    x, weights = randn(2048, 8, requires_grad=True), randn(2048)
    double = differentiable_double(guarded_add)
    with pytest.raises(sg.Refusal, match=r"float32 \[2048, 8\], strides \(1, 0\)") as caught:
        gradient_of_row_sums(double, x, weights)
    assert caught.value.findings[0].cause == "broadcast"
    with sg.policy("copy"):
        repaired = gradient_of_row_sums(double, x, weights)
    assert torch.equal(repaired, gradient_of_row_sums(lambda x: 2 * x, x, weights))
    assert sg.stats() == {"add": sg.CopyStats(launches=1, copies=1, bytes=65536)}


def test_a_refusal_has_the_usual_message_and_the_callers_line():
    guarded, grad, out = sg.guard(add, x=sg.in_()), randn(2048, 1).expand(2048, 8), randn(2048, 8)
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(sg.Refusal) as caught:
        guarded[(16,)](grad, out.clone(), out, 16384, BLOCK=1024)
    assert str(caught.value) == (
        f"add: launch refused (test_guard.py:{line})\n"
        "  x  float32 [2048, 8], strides (1, 0)\n"
        "    layout: the kernel needs contiguous strides (8, 1). Axis 1 is broadcast, as expand() or the\n"  # noqa: E501
        "    gradient of a sum leaves it: the kernel would read 65536 bytes where the view has 8192.\n"  # noqa: E501
        '    Fix: pass a contiguous copy, or launch with sg.policy("copy") (copies 64 KiB).'
    )
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.kernel, error.filename, error.lineno) == ("add", __file__, line)
        assert [(each.argument, each.repairable) for each in error.findings] == [("x", True)]


def test_a_transposed_output_is_written_back(guarded_add):
    x, y, out = randn(33, 7), randn(33, 7), transposed(33, 7)
    with sg.policy("copy"):
        add_into(guarded_add, x, y, out)
    assert torch.equal(out, x + y)
    assert sg.stats()["add"].copies == 2


def test_write_back_leaves_the_gaps_alone_and_overwrites_skips_the_copy_in():
    x, wide = randn(33, 7), randn(33, 10)
    before = wide.clone()
    add_into(sg.guard(add, out=sg.out(overwrites=True), policy="copy"), x, x, wide[:, :7])
    assert torch.equal(wide, torch.cat([x + x, before[:, 7:]], 1))
    assert sg.stats()["add"].copies == 1


def test_work_in_place_stays_in_place():
    x, y = transposed(33, 7), randn(33, 7)
    expected = x + y
    assert torch.equal(add_into(sg.guard(add, policy="copy"), x, y, x), expected)


def test_inputs_may_overlap_each_other_but_not_the_output():
    guarded, memory = sg.guard(add), randn(3001)
    early, late = memory[:-1], memory[1:]
    assert torch.equal(add_into(guarded, early, late, randn(3000)), early + late)
    assert refused(lambda: add_into(guarded, early, randn(3000), late)) == [("x", "aliasing")]
    y = randn(3000)
    expected = early + y
    with sg.policy("copy"):
        assert torch.equal(add_into(guarded, early, y, late), expected)


def test_alignment_and_dtype_are_repaired_when_declared():
    guarded = sg.guard(add, x=sg.in_(align=16), y=sg.in_(dtype=torch.float32, convert=True))
    x, y, out = randn(101)[1:], randn(100, dtype=torch.float16), randn(100)
    assert refused(lambda: add_into(guarded, x, y, out)) == [("x", "alignment"), ("y", "dtype")]
    with sg.policy("copy"):
        assert torch.equal(add_into(guarded, x, y, out), x + y)


def freed(count, offset):
    tensor = randn(count + offset)[offset:]
    tensor.untyped_storage().resize_(0)
    return tensor


def shrunk(count):
    tensor = randn(count)
    tensor.untyped_storage().resize_(4 * count - 1)
    return tensor


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (lambda: randn(8)._neg_view(), "lazy_flag"),
        (lambda: randn(8, dtype=torch.complex64).conj(), "lazy_flag"),
        (lambda: freed(8, 0), "null"),
        (lambda: freed(8, 4), "out_of_bounds"),
        (lambda: shrunk(8), "out_of_bounds"),
    ],
)
def test_what_dlpack_does_not_tell_is_seen(make, rule):
    guarded = sg.guard(add, policy="copy")
    add_into(guarded, randn(8), randn(8), randn(8))
    assert refused(lambda: add_into(guarded, make(), randn(8), randn(8))) == [("x", rule)]


def test_parameters_and_subclasses_are_checked():
    class Tagged(torch.Tensor):
        pass

    for wrap in (torch.nn.Parameter, lambda x: x.as_subclass(Tagged)):
        x, y, out = wrap(transposed(9, 7)), randn(9, 7), randn(9, 7)
        assert torch.equal(add_into(sg.guard(add, policy="copy"), x, y, out), x + y)


def test_keyword_arguments_defaults_and_none():
    guarded = sg.guard(add_bias, bias=sg.in_(), policy="copy")
    x, bias, out = transposed(9, 7), transposed(9, 7), transposed(9, 7)
    guarded[(1,)](out=out, n=63, bias=bias, x=x, num_warps=2)
    assert torch.equal(out, x + bias)
    guarded[(1,)](x, None, out, 63, scale=2.0, DTYPE=tl.float16)
    assert torch.equal(out, (2 * x).half().float())
    needed = sg.guard(add_bias, bias=sg.in_(optional=False))
    assert refused(lambda: needed[(1,)](randn(4), None, randn(4), 4)) == [("bias", "null")]


Pair = namedtuple("Pair", "first second")


@pytest.mark.parametrize(
    ("pair", "name"), [(lambda *two: two, "inputs.1"), (Pair, "inputs.second")]
)
def test_members_of_tuples(pair, name):
    guarded = sg.guard(add_pair)
    x, y, out = randn(9, 7), randn(9, 1).expand(9, 7), transposed(9, 7)
    guarded[(1,)](pair(x, x), (randn(9, 7),), 63)
    launch = lambda: guarded[(1,)](pair(x, y), (out,), 63)  # noqa: E731
    assert refused(launch) == [(name, "layout"), ("outputs.0", "layout")]
    with sg.policy("copy"):
        launch()
    assert torch.equal(out, x + y)


@pytest.mark.parametrize(
    "inputs", [sg.in_(dtype="T"), (sg.in_(dtype="T"), sg.in_(dtype="T"))], ids=["all", "each"]
)
def test_a_tuple_is_declared_whole_or_by_member(inputs):
    guarded = sg.guard(add_pair, inputs=inputs)
    pair = (randn(8), randn(8).half())
    assert refused(lambda: guarded[(1,)](pair, (randn(8),), 8)) == [("inputs.1", "dtype")]


def test_attributes_are_the_kernels_and_a_copy_is_the_guard():
    guarded = sg.guard(tuned := autotuned(increment))
    guarded.configs = [triton.Config({"BLOCK": 32})]
    assert [each.kwargs for each in tuned.configs] == [{"BLOCK": 32}]
    assert copy.deepcopy([guarded]) == [guarded]


def test_a_shape_is_tied_to_the_argument_of_that_name():
    guarded = sg.guard(add, x=sg.in_(shape=[">= n"]))
    assert refused(lambda: guarded[(1,)](randn(7), randn(8), randn(8), 8, 8)) == [("x", "shape")]


def test_a_grid_that_no_gpu_has_is_refused():
    launch = sg.guard(add)[(1, 65536)]
    assert refused(lambda: launch(randn(8), randn(8), randn(8), 8, 8)) == [("", "launch_config")]


def test_empty_tensors_launch_nothing_and_are_no_fault():
    assert add_into(sg.guard(add), transposed(0, 7), randn(0, 7), randn(0, 7)).shape == (0, 7)


@pytest.mark.parametrize("make", [lambda: randn(90, 7), lambda: transposed(90, 7)])
def test_an_autotuned_kernel_works_in_place_as_it_does_bare(make):
    grid = lambda meta: (triton.cdiv(630, meta["BLOCK"]),)  # noqa: E731
    x = make()
    bare, expected = x.contiguous().clone(), x + 1
    autotuned(increment, restore_value=["x"])[grid](bare, 630)
    guarded = sg.guard(autotuned(increment, restore_value=["x"]), x=sg.tensor(), policy="copy")
    guarded[grid](x, 630)
    assert torch.equal(x, bare)
    assert torch.equal(x, expected)
    assert guarded.best_config in guarded.configs
    assert sum(each.copies for each in sg.stats().values()) == (0 if x.is_contiguous() else 2)


def test_heuristics_see_the_repaired_arguments():
    kernel = triton.heuristics({"PITCH": lambda args: args["x"].stride(0)})(double_rows)
    x, out = randn(5, 1).expand(5, 16), randn(5, 16)
    sg.guard(kernel, policy="copy")[(5,)](x, out, COLS=16)
    assert torch.equal(out, 2 * x)


@triton.jit
def clear_if(x, CLEAR: tl.constexpr):
    if CLEAR:
        tl.store(x + tl.arange(0, 16), 0.0)


def test_a_write_that_only_the_repaired_launch_makes_is_not_lost():
    kernel = triton.heuristics({"CLEAR": lambda args: args["x"].is_contiguous()})(clear_if)
    x = transposed(4, 4)
    sg.guard(kernel, x=sg.tensor(), policy="copy")[(1,)](x)
    assert not x.any()


def test_a_kernel_that_fails_writes_nothing_back():
    def failing_grid(meta):
        raise ZeroDivisionError

    out = transposed(9, 7)
    before = out.clone()
    guarded = sg.guard(add, out=sg.out(overwrites=True), policy="copy")
    with pytest.raises(ZeroDivisionError):
        guarded[failing_grid](randn(9, 7), randn(9, 7), out, 63, 64)
    assert torch.equal(out, before)


@triton.jit
def move(x, out):
    tl.store(out + tl.arange(0, 64), tl.load(x + tl.arange(0, 64)))


def test_a_reinterpreted_tensor_is_repaired_as_one():
    x, out = transposed(8, 8), torch.zeros(8, 8, dtype=torch.int32, device=DEVICE)
    sg.guard(move, policy="copy")[(1,)](triton.reinterpret(x, tl.int32), out)
    assert torch.equal(out, x.contiguous().view(torch.int32))


def test_a_guard_below_an_autotuner_still_checks():
    kernel = autotuned(sg.guard(increment))
    assert refused(lambda: kernel[(5,)](randn(90, 9)[:, :7], 630)) == [("x", "layout")]


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (
            lambda: sg.guard(add, outt=sg.out()),
            sg.InvalidArgument,
            'no parameter .outt.; did you mean "out"',
        ),
        (lambda: sg.guard(add, n=sg.size_of("z", 0)), sg.InvalidArgument, "no parameter 'z'"),
        (lambda: sg.out(layout="row"), sg.InvalidArgument, 'did you mean "rows"'),
        (lambda: sg.in_(aling=16), sg.InvalidArgument, 'did you mean "align"'),
        (lambda: sg.guard(add, out=sg.out), TypeError, "must be a declaration"),
        (lambda: sg.guard(add, policy="cpy"), sg.InvalidArgument, "refuse, copy, warn or off"),
        (lambda: sg.policy("cöpy"), sg.InvalidArgument, "refuse, copy, warn or off"),
        (lambda: sg.guard(add, policy=True), TypeError, "a policy .* not by bool"),
        (lambda: sg.guard(add, max_copy_bytes=1e9), TypeError, "max_copy_bytes is an int, not f"),
        (lambda: sg.policy("\udc80"), sg.InvalidArgument, "no policy is called"),
        (lambda: sg.guard(add.fn), TypeError, "above @triton.jit"),
        (lambda: sg.guard(sg.guard(add)), TypeError, "guarded already"),
        (lambda: sg.guard("missing.json"), sg.InvalidArgument, "missing.json"),
        (lambda: sg.guard(add)[(1,)](*range(6)), TypeError, "takes 5 arguments, not 6"),
        (
            lambda: add_into(sg.guard(add), randn(2, 2).to_sparse(), None, randn(1)),
            sg.InvalidArgument,
            "sparse",
        ),
    ],
)
def test_misuse_names_its_cause(misuse, error, words):
    with pytest.raises(error, match=words):
        misuse()
