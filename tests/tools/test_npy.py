import numpy as np
import pytest
from samples import npy

TYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "?"]


def with_header(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + data


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", TYPES)
def test_statistics_equal_numpys(audit, code, order):
    dtype = np.dtype(order + code)
    raw = np.random.default_rng(1).integers(0, 256, 6000 * dtype.itemsize, "u1")
    array = (raw > 99 if code == "?" else raw.view(dtype)).reshape(20, 300)
    finite = array[np.isfinite(array)]
    result = audit(npy(array))
    (tensor,) = result.tensors
    assert (result.status, tensor["dtype"], tensor["shape"]) == (0, dtype.name, [20, 300])
    assert (tensor["nan"], tensor["inf"]) == (np.isnan(array).sum(), np.isinf(array).sum())
    assert (tensor["min"], tensor["max"]) == (finite.min().item(), finite.max().item())


def test_complex_values_have_counts_and_no_range(audit):
    array = np.array([1, complex(0, np.nan), complex(np.inf, 0), complex(np.inf, np.nan)], ">c8")
    (tensor,) = audit(npy(array)).tensors
    assert (tensor["nan"], tensor["inf"], tensor["min"]) == (2, 2, None)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_fortran_order_is_transposed(audit, version):
    result = audit(npy(np.zeros((2, 3, 4), order="F"), version=version))
    assert result.tensors[0]["strides"] == [1, 2, 6]
    assert result.error_findings == [("", "layout")]


@pytest.mark.parametrize("dtype", ["U3", "V2", "M8[ns]", "O", [("a", "i4"), ("b", "f8", (2, 3))]])
def test_types_that_pytorch_lacks_keep_their_layout(audit, dtype):
    array = np.zeros((2, 5), dtype)
    (tensor,) = audit(npy(array)).tensors
    assert (tensor["dtype"], tensor["strides"], tensor["nan"]) == (None, [5, 1], None)
    assert tensor["storage_bytes"] == (None if dtype == "O" else array.nbytes)


def test_a_header_from_python_2_or_another_language(audit):
    header = b'{"shape":(2L,),u"fortran_order":False,"descr":"|u1"}'
    assert audit(with_header(header, b"\7\x09")).tensors[0]["max"] == 9


def test_a_file_cut_anywhere_is_called_truncated(rejection):
    contents = npy(np.arange(4.0))
    for length in range(1, len(contents)):
        assert "truncated" in rejection(contents[:length]), length


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (b"{'descr': '<f4', 'fortran_order': False}", "lacks 'shape'"),
        (b"{'descr': 'z9', 'fortran_order': False, 'shape': ()}", "not a NumPy type"),
        (b"{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", "negative"),
        (b"{'descr': '<f8', 'fortran_order': False, 'shape': (2000000000000000000,)}", "2^63"),
        (b"__import__('os')", "malformed"),
        (b"[" * 5000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header_is_named(rejection, header, cause):
    assert cause in rejection(with_header(header))


def test_a_second_array_is_not_passed_over(rejection):
    assert "several arrays" in rejection(npy(np.zeros(2)) * 2)
