"""check(), contiguous(), overlaps() and result_type()."""

import itertools
import json

import numpy as np
import pytest
import strideguard as sg
import torch
from libraries import each_library, to_numpy
from numpy.lib.stride_tricks import as_strided


def random_view(memory, random):
    typed = memory.view(random.choice(["u1", "i2", "f4", "f8"]))
    while True:
        shape = random.integers(0 if random.random() < 0.05 else 1, 6, random.integers(0, 4))
        strides = random.integers(-12, 13, len(shape))
        reach, start = (np.maximum(shape, 1) - 1) * strides, random.integers(len(typed))
        if start + reach[reach < 0].sum() >= 0 and start + reach[reach > 0].sum() < len(typed):
            return as_strided(typed[start:], shape, strides * typed.itemsize)


def test_overlap_agrees_with_numpy():
    memory, random, seen = np.zeros(256, np.uint8), np.random.default_rng(0), set()
    for _ in range(5000):
        a, b = random_view(memory, random), random_view(memory, random)
        shared = np.shares_memory(a, b)
        assert sg.overlaps(a, b) == shared
        seen.add((shared, np.may_share_memory(a, b)))
    assert seen == {(False, False), (False, True), (True, True)}


@each_library
def test_the_column_halves_of_a_matrix_do_not_overlap(convert):
    matrix = convert(np.zeros((4, 8), np.float32))
    cut = (
        (lambda i: type(matrix)(matrix.array[i]))
        if hasattr(matrix, "array")
        else matrix.__getitem__
    )
    assert not sg.overlaps(cut(np.s_[:, :4]), cut(np.s_[:, 4:]))
    assert sg.overlaps(cut(np.s_[:, :5]), cut(np.s_[:, 4:]))


def test_overlap_is_seen_between_libraries():
    tensor = torch.zeros(8, requires_grad=True)
    assert sg.overlaps(tensor[3:], tensor.detach().numpy()[:4])
    assert not sg.overlaps(tensor[4:], tensor.detach().numpy()[:4])


DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
OPERANDS = [
    *(
        torch.ones(shape, dtype=getattr(torch, name))
        for name in DTYPES.split()
        for shape in ([2], [])
    ),
    *(True, 1, 1.5),
]


def test_promotion_agrees_with_pytorch():
    for x, y in itertools.product(OPERANDS, repeat=2):
        expected = torch.result_type(x, y)
        if str(expected) == "torch.bcomplex32":  # Not in the dtype table, as contracts.md says.
            expected = torch.complex64
        assert getattr(torch, sg.result_type(x, y)) == expected
        roles = [sg.in_() if torch.is_tensor(each) else sg.scalar() for each in (x, y)]
        contract = sg.Contract(x=roles[0], y=roles[1], out=sg.out(dtype=sg.promote("x", "y")))
        for dtype in (expected, torch.bool, torch.float32):
            rules = [each.rule for each in sg.check(contract, x, y, torch.ones(2, dtype=dtype))]
            assert rules == ([] if dtype == expected else ["dtype"])


NORM = {
    "version": 1,
    "kernel": "norm",
    "args": [
        {
            "name": "x",
            "role": "in",
            "dtype": "T",
            "shape": ["rows", "cols"],
            "layout": "unit_stride",
        },
        {"name": "out", "role": "out", "dtype": "T", "shape": ["rows", "cols"]},
        {"name": "pitch", "role": "stride", "of": "x", "axis": 0},
    ],
}


def faults(*args, **kwargs):
    return [(each.argument, each.rule) for each in sg.check(*args, **kwargs)]


@each_library
def test_check_takes_any_librarys_arrays(convert):
    padded, dense = convert(np.zeros((4, 9), "f4")[:, :6]), convert(np.zeros((4, 6), "f4"))
    assert faults(NORM, padded, dense) == []
    assert faults(NORM, padded, pitch=np.int32(9), out=dense) == []
    assert faults(NORM, dense, padded, 9) == [("out", "layout"), ("pitch", "layout")]
    assert faults(NORM, dense) == [("out", "null")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_contract_file_is_read_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "nörm.json"
    path.write_text(json.dumps(NORM, indent=1), encoding, newline="\r\n")
    for contract in (path, str(path), sg.read_contract(path)):
        assert faults(contract, np.zeros((2, 3)), np.zeros((2, 4))) == [("out", "shape")]


def test_what_numpy_knows_of_its_memory_is_checked():
    read_only = np.zeros((2, 3))
    read_only.flags.writeable = False
    assert faults(NORM, np.zeros((2, 3)), read_only) == [("out", "read_only")]
    assert faults(NORM, np.zeros((2, 3))[:, ::-1], np.zeros((2, 3))) == [("x", "layout")]


def test_lists_pair_their_members():
    contract = sg.Contract(xs=sg.in_(list=True, shape=["n"]), outs=sg.out(list=True, shape=["n"]))
    xs = [np.zeros(2), np.zeros(3)]
    assert faults(contract, xs, [np.zeros(2), np.zeros(3)]) == []
    assert faults(contract, xs, [np.zeros(2), np.zeros(2)]) == [("outs.1", "shape")]
    with pytest.raises(sg.InvalidArgument, match="one length"):
        sg.check(contract, xs, [np.zeros(2)])


def test_names_stay_text_in_messages():
    contract = sg.Contract("k\x1b[2J", **{"x\x1b[2J%s": sg.in_()})
    with pytest.raises(TypeError) as caught:
        sg.check(contract, x=np.zeros(1))
    assert "\x1b" not in str(caught.value)


@each_library
@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "i8", "c16"])
def test_contiguous_copies_only_when_it_must(convert, dtype):
    values = np.random.default_rng(0).integers(0, 3, (5, 7, 6)).astype(dtype)
    dense, odd = convert(values), convert(values.transpose(2, 0, 1)[::2])
    assert sg.contiguous(dense) is dense
    copy = sg.contiguous(odd)
    assert type(copy) is type(odd)
    assert sg.check(sg.Contract(x=sg.in_()), copy) == []
    np.testing.assert_array_equal(to_numpy(copy), to_numpy(odd), strict=True)


def test_contiguous_applies_lazy_bits_and_passes_gradients():
    z = torch.randn(3, 4, dtype=torch.complex64)
    for lazy in (z.conj(), z.conj().t(), z.conj().imag):
        copy = sg.contiguous(lazy)
        assert not copy.is_conj()
        assert not copy.is_neg()
        assert torch.equal(copy, lazy)
    x = torch.randn(3, 4, dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: sg.contiguous(x.t().conj()), x)


def test_a_dtype_that_dlpack_lacks_is_still_seen():
    bits = torch.empty(3, 4, dtype=torch.bits16).t()
    assert [each.subject for each in sg.check(sg.Contract(x=sg.in_()), bits)] == [
        "bits16 [4, 3], strides (1, 4)"
    ]


def odd_tensors():
    z, shrunk = torch.zeros(4, 6, dtype=torch.complex64), torch.zeros(9)[2:]
    shrunk.untyped_storage().resize_(35)
    return [z, z.t()[1:], z.conj(), z.conj().imag, torch.nn.Parameter(z.real)[1, 2], z[:0], shrunk]


def test_pytorch_is_read_alike_natively_and_through_python(monkeypatch):
    contract, tensors = sg.Contract(x=sg.out(align=16)), odd_tensors()
    native = [sg.check(contract, each) for each in tensors]
    assert all(sg._core.torch_view(each) is not None for each in tensors)
    assert {finding.rule for each in native for finding in each} >= {"lazy_flag", "out_of_bounds"}
    monkeypatch.setattr(sg._core, "torch_view", lambda tensor: None)
    assert [sg.check(contract, each) for each in tensors] == native
