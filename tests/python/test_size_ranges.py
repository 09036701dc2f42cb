"""A launch with a new size shares the proof of a range, and a faulty one beside it never does."""

import random

import pytest
import strideguard as sg
import torch
import triton
import triton.language as tl
from strideguard._sources.triton.source import TritonSource

from kernels import add, randn, refused

pytestmark = pytest.mark.llvm
BLOCK = 64


@pytest.fixture
def launches_in_ranges(monkeypatch):
    """A function that counts them, for all code that is read from now on."""
    codes, read = [], TritonSource.code

    def keep(*args):
        answer = read(*args)
        codes.append(answer[0])
        return answer

    monkeypatch.setattr(TritonSource, "code", keep)
    return lambda: sum(each.launches_in_ranges for each in codes)


@triton.jit
def double_rows(x, out, pitch, cols, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out + row * cols + col, 2 * tl.load(x + row * pitch + col, col < cols), col < cols)


@triton.jit
def fill_blocks(out, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)


def launch_add(kernel, x, y, out, n):
    kernel[(triton.cdiv(n, BLOCK),)](x, y, out, n, BLOCK)


def launch_rows(kernel, x, out, rows, cols):
    kernel[(rows,)](x, out, x.stride(0), cols, BLOCK)


def test_most_new_sizes_need_no_judgement_and_give_the_right_result(launches_in_ranges):
    guarded = sg.guard(add)
    for n in random.Random(0).sample(range(3, 600, 2), 40):
        x, y, out = randn(n), randn(n), randn(n)
        launch_add(guarded, x, y, out, n)
        assert torch.equal(out, x + y)
    assert launches_in_ranges() >= 35


def test_a_fault_beside_a_proved_range_is_refused(launches_in_ranges):
    guarded = sg.guard(add)
    for n in (101, 203, 305, 77):
        launch_add(guarded, randn(n), randn(n), randn(n), n)
    assert launches_in_ranges() > 0
    n, memory = 151, randn(400)
    faults = [
        ((randn(n - 1), randn(n), randn(n)), ("x", "out_of_bounds")),
        ((randn(n), randn(n), randn(n - 1)), ("out", "out_of_bounds")),
        ((randn(n), memory[::2][:n], randn(n)), ("y", "layout")),
        ((randn(1).expand(n), randn(n), randn(n)), ("x", "layout")),
        ((memory[:n], randn(n), memory[4 : 4 + n]), ("x", "aliasing")),
    ]
    for tensors, finding in faults:
        assert refused(lambda tensors=tensors: launch_add(guarded, *tensors, n)) == [finding]


def test_a_kernel_with_no_mask_is_refused_for_a_part_of_a_block(launches_in_ranges):
    guarded = sg.guard(fill_blocks)

    def launch(n):
        guarded[(triton.cdiv(n, BLOCK),)](randn(n), BLOCK)

    for blocks in (2, 3, 7, 5):
        launch(blocks * BLOCK)
    assert launches_in_ranges() == 2
    for n in (4 * BLOCK - 1, 4 * BLOCK + 16):
        assert refused(lambda n=n: launch(n)) == [("out", "out_of_bounds")]


def test_an_odd_first_launch_does_not_keep_later_ones_from_a_range(launches_in_ranges):
    guarded = sg.guard(double_rows)
    launch_rows(guarded, randn(9, 21), randn(9, 21), 4, 21)
    for rows in range(10, 30):
        launch_rows(guarded, randn(rows, 21), randn(rows, 21), rows, 21)
    assert launches_in_ranges() >= 15


def test_a_tensor_of_a_fixed_size_ends_the_range(launches_in_ranges):
    guarded, tensors = sg.guard(add), (randn(500), randn(500), randn(500))
    for n in range(101, 500, 6):
        launch_add(guarded, *tensors, n)
    assert launches_in_ranges() > 10
    assert refused(lambda: launch_add(guarded, *tensors, 501))


@pytest.mark.parametrize("varies", ["rows", "strided rows", "cols"])
def test_launches_in_and_beside_a_range_are_decided_as_they_are_alone(launches_in_ranges, varies):
    def findings(kernel, call):
        try:
            launch_rows(kernel, *call)
        except sg.Refusal as refusal:
            return [(each.argument, each.rule) for each in refusal.findings]
        return []

    draw, guarded, refusals = random.Random(varies), sg.guard(double_rows), 0
    # A kernel's first finding gives it another contract, and ranges are proved for each anew.
    assert findings(guarded, (randn(2, 21), randn(2, 21), 3, 21))
    for step in range(80):
        rows, cols = (
            (5, draw.randrange(3, 90, 2)) if varies == "cols" else (draw.randrange(2, 70), 21)
        )
        numbers = [
            rows,
            cols,
            3 * cols if varies == "strided rows" else cols,
            rows,
            cols,
            rows,
            cols,
        ]
        if step > 8 and draw.random() < 0.5:
            numbers[draw.randrange(len(numbers))] += draw.choice([-1, 2])
        x = randn(10_000).as_strided(numbers[:2], (numbers[2], 1))
        call = (x, randn(*numbers[3:5]), *numbers[5:])
        alone = findings(sg.guard(double_rows), call)
        assert findings(guarded, call) == alone, numbers
        refusals += bool(alone)
    assert refusals > 8
    assert launches_in_ranges() > 10
