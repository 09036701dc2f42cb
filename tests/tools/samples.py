"""Files for the tests, among them torch.save archives that are assembled without PyTorch."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parent / "fixtures"
GRADIENT = {"name": "g", "dtype": "float32", "shape": [2048, 8], "strides": [1, 0]}


def npy(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, **options)
    return file.getvalue()


def layout(*tensors):
    return json.dumps({"version": 1, "tensors": tensors}, ensure_ascii=False, indent=1).encode()


def archive(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as zipped:
        for name, contents in members.items():
            zipped.writestr(name, contents)
    return file.getvalue()


def opcodes(value):
    """A value's pickle without its first and last opcodes, to splice into another."""
    return pickle.dumps(value, 2)[2:-1]


def tensor_opcodes(shape, strides, offset=0, count=4):
    """A float32 tensor over storage "0", which claims `count` elements."""
    storage = b"(" + opcodes("storage") + b"ctorch\nFloatStorage\n"
    storage += opcodes("0") + opcodes("cpu") + opcodes(count) + b"tQ"
    rest = b"".join(opcodes(value) for value in (offset, shape, strides, False, {}))
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + rest + b"tR"


def torch_zip(program, values=(1, 2, 3, 4), method=zipfile.ZIP_STORED):
    data = np.asarray(values, "<f4").tobytes()
    return archive({"a/data.pkl": b"\x80\x02" + program + b".", "a/data/0": data}, method)
