"""Tensor descriptors in guarded Triton launches. PyTorch is the oracle."""

import pytest
import strideguard as sg
import torch
from triton.tools.tensor_descriptor import TensorDescriptor

from kernels import (
    double_tiles,
    randn,
    refused,
    transposed,
)


def tiles(tensor):
    return TensorDescriptor.from_tensor(tensor, [16, 16])


def test_a_descriptor_carries_its_own_strides():
    guarded = sg.guard(double_tiles)
    for _ in range(2):
        x, out = randn(32, 48)[:, :16], randn(32, 16)
        guarded[(2,)](tiles(x), tiles(out))
        assert torch.equal(out, 2 * x)


def test_a_descriptor_that_overlaps_the_output_is_copied_with_its_strides():
    guarded, memory = sg.guard(double_tiles), randn(48, 32)[:, :16]
    source, target = tiles(memory[:32]), tiles(memory[16:])
    assert refused(lambda: guarded[(2,)](source, target)) == [("source", "aliasing")]
    expected = 2 * memory[:32]
    with sg.policy("copy"):
        guarded[(2,)](source, target)
    assert torch.equal(memory[16:], expected)
    assert source.base.data_ptr() == memory.data_ptr()


def test_a_descriptor_written_by_hand_is_held_to_its_tensor():
    guarded = sg.guard(double_tiles)
    flat = lambda x, rows=32: TensorDescriptor(x, [rows, 16], [16, 1], [16, 16])  # noqa: E731
    x, out = randn(16, 2, 16).transpose(0, 1), transposed(32, 16)
    assert refused(lambda: guarded[(2,)](flat(x), flat(out))) == [
        ("source", "layout"),
        ("target", "layout"),
    ]
    assert refused(lambda: guarded[(2,)](flat(randn(31, 16)), flat(randn(32, 16)))) == [
        ("source", "out_of_bounds")
    ]
    with sg.policy("copy"):
        guarded[(2,)](flat(x), flat(out))
    assert torch.equal(out, 2 * x.reshape(32, 16))
    wide = transposed(16, 32)
    guarded[(2,)](flat(wide), flat(dense := randn(32, 16)))
    assert torch.equal(dense, 2 * wide.t())


def test_a_descriptor_that_may_follow_its_tensors_memory_is_not_copied():
    square, out = transposed(16, 16), randn(16, 16)
    source = TensorDescriptor(square, [16, 16], [16, 1], [16, 16])
    with pytest.raises(sg.Refusal, match=r"source.strides\s+could\s+hold"):
        sg.guard(double_tiles, policy="copy")[(1,)](source, tiles(out))
    as_declared = sg.guard(double_tiles, source=(sg.in_(), sg.scalar()), policy="copy")
    as_declared[(1,)](source, tiles(out))
    assert torch.equal(out, 2 * square)
