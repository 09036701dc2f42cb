"""sg.guard on a function of NumPy's or CuPy's arrays."""

import numpy as np
import pytest
import strideguard as sg
from libraries import in_cupy, to_numpy
from raw import copying


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.zeros(5, [("a", "u1"), ("b", "f4")])["b"],
        lambda: np.zeros((3, 4), ">f4").T,
        lambda: np.ma.zeros((3, 4)).T,
    ],
    ids=["packed field", "big-endian", "masked"],
)
def test_a_strided_array_that_cannot_be_described_never_reaches_the_function(make):
    guarded = copying(lambda x: x.flags.c_contiguous)
    with pytest.raises(sg.InvalidArgument):
        guarded(make())
    assert guarded(make().copy())


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_copy_has_the_class_of_a_numpy_array():
    matrix = np.matrix([[0.0, 1], [2, 3]]).T
    matrix.unit = "metres"
    square, unit, is_dense = copying(lambda x: (x * x, x.unit, x.flags.c_contiguous))(matrix)
    assert (square.tolist(), unit, is_dense) == ([[2, 6], [3, 11]], "metres", True)
    records = np.rec.fromarrays([np.arange(6, dtype="i4")] * 2, names="a,b")[::2]
    assert copying(lambda x: x.a.tolist())(records) == [0, 2, 4]


@pytest.mark.parametrize("convert", [np.asarray, pytest.param(in_cupy, marks=pytest.mark.gpu)])
def test_arrays_of_numpy_and_cupy(convert):
    def function(a, b):
        a.ravel("K")[:3] += 100
        return a, b.ravel("K").copy()

    x = convert(np.arange(12.0).reshape(3, 4).T)
    same, seen = copying(function)(x, x[0])
    assert same is x
    assert to_numpy(x)[0].tolist() == to_numpy(seen).tolist() == [100, 104, 108]


def test_a_read_only_array_is_read_and_never_written():
    x = np.arange(12.0).reshape(3, 4).T
    x.flags.writeable = False
    assert copying(lambda x: x.ravel("K")[1])(x) == 4
    with pytest.raises(sg.Refusal, match="read-only"):
        copying(lambda x: x.fill(0))(x)
