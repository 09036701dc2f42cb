import io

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


def test_arrays_that_were_saved_in_a_row(audit):
    tensors = audit(npy(np.zeros(2)) + npy(np.ones(3, "i1"))).tensors
    assert [(t["name"], t["shape"], t["max"]) for t in tensors] == [("0", [2], 0), ("1", [3], 1)]


def test_a_dict_that_np_save_pickled(audit):
    tensors = audit(npy(np.array({"x": np.array([np.nan, 2])}))).tensors
    assert [(t["name"], t["nan"], t["max"]) for t in tensors] == [("", None, None), ("0.x", 1, 2)]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(audit, save):
    file = io.BytesIO()
    save(
        file, np.arange(3), **{"a/b": np.asfortranarray([[1.5, np.inf], [0, 1]]), "é": np.zeros(0)}
    )
    result = audit(file.getvalue())
    assert result.files[0]["format"] == "npz"
    found = [(t["name"], t["storage"], t["inf"], t["max"]) for t in result.tensors]
    assert found == [("a/b", 0, 1, 1.5), ("é", 1, 0, None), ("arr_0", 2, 0, 2)]
    assert result.error_findings == [("a/b", "layout")]
