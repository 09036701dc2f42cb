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


def safetensors(header, data=b""):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def positions(tensor):
    """Where each element of a layout lies in its storage."""
    sizes_and_strides = zip(tensor["shape"], tensor["strides"], strict=True)
    steps = np.ix_(*(np.arange(size) * stride for size, stride in sizes_and_strides))
    return np.asarray(sum(steps, tensor.get("offset", 0)))


def random_layout(generator, name):
    """Small, and often with strides that meet those of a contiguous tensor."""
    shape = [generator.choice([1, 2, 2, 3, 4, 5, 9]) for _ in range(generator.randint(0, 5))]
    dense = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    strides = [
        generator.choice([step, step + generator.randint(-4, 4), 0, *dense]) for step in dense
    ]
    tensor = {"name": name, "dtype": "int16", "shape": shape, "strides": strides}
    tensor["offset"] = generator.randint(0, 3) - int(positions(tensor).min())
    return tensor | {"storage_bytes": 2 * (int(positions(tensor).max()) + generator.randint(1, 9))}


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
