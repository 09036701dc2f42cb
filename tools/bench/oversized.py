"""Files that are past a limit of stride-audit, each with words of the refusal that it must get."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import random
import struct
import zipfile
from collections.abc import Callable

import numpy as np

MIB = 2**20
STORAGE = b"(U\7storagectorch\nFloatStorage\nU\x010U\3cpuK\1tQ"
TENSOR = b"ctorch._utils\n_rebuild_tensor_v2\n(" + STORAGE + b"K\0))\x89}tR"


def zipped(members: dict[str, bytes], method: int = zipfile.ZIP_DEFLATED) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return file.getvalue()


def torch_zip(program: bytes) -> bytes:
    return zipped({"a/data.pkl": b"\x80\2" + program + b".", "a/data/0": bytes(4)})


def npy(shape: str, padding: int = 0) -> bytes:
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({shape},)}}{' ' * padding}"
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode()


def objects(count: int) -> bytes:
    return npy("1").replace(b"|u1", b"|O8") + pickle.dumps([np.zeros(1)] * count)


def safetensors(header: str) -> bytes:
    return struct.pack("<Q", len(header)) + header.encode()


def many_safetensors() -> bytes:
    entry = json.dumps({"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}, separators=(",", ":"))
    return safetensors("{" + ",".join(f'"{i}":{entry}' for i in range(500_001)) + "}")


def tensors_in_several_files() -> bytes:
    program = b"\x80\2(" + TENSOR * 130_000 + b"l."
    one = zipped({"a/data.pkl": program, "a/data/0": bytes(4)}, zipfile.ZIP_STORED)
    return zipped({f"{number}.pt": one for number in range(4)})


def gzip_bomb(start: bytes) -> bytes:
    return gzip.compress(start) + gzip.compress(bytes(64 * MIB)) * 160


def zip_bomb(members: int, bytes_each: int) -> bytes:
    """Only its directory claims as much, which is all that a reader may look at."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(members):
            archive.writestr(str(number), bytes(1000))
            archive.filelist[-1].file_size = bytes_each
    return file.getvalue()


def nested(wrap: Callable[[bytes], bytes]) -> bytes:
    contents = npy("0")
    for _ in range(20):
        contents = wrap(contents)
    return contents


CASES: dict[str, tuple[Callable[[], bytes], str]] = {
    "axes": (lambda: npy(",".join("1" * 65)) + b"\0", "more than 64 axes"),
    "a .npy header": (lambda: npy("0", 2 * MIB), "1 MiB"),
    "a safetensors header": (lambda: safetensors("{" + " " * 33 * MIB + "}"), "32 MiB"),
    "a layout file": (lambda: b'{"version": 1, "tensors": [' + b" " * 17 * MIB + b"]}", "16 MiB"),
    "arrays in a row": (lambda: npy("0") * 100_001, "100000 saves"),
    "arrays of objects": (lambda: objects(90_000) * 9, "100000 saves"),
    "tensors by reference": (lambda: torch_zip(b"(" + TENSOR + b"2" * 500_000 + b"l"), "500000"),
    "tensors one by one": (lambda: torch_zip(b"(" + TENSOR * 500_001 + b"l"), "more than"),
    "safetensors entries": (many_safetensors, "500000"),
    "a name": (lambda: torch_zip(b"}T\0\x08\0\0" + b"k" * 2048 + TENSOR + b"s"), "1024 bytes"),
    "pickle nesting": (lambda: torch_zip(TENSOR + b"\x85" * 90_000), "200 deep"),
    "lists in lists": (lambda: torch_zip(b"]" * 3_000_000 + b"a" * 2_999_999), "100000 deep"),
    "JSON nesting": (lambda: safetensors('{"a":' + "[" * 30 * MIB), "200 deep"),
    "pickle objects": (lambda: torch_zip(b"N" * 20 * MIB), "4000000 objects"),
    "pickle opcodes": (lambda: torch_zip(b"N" + b"q\0" * 21_000_000), "20000000 opcodes"),
    "JSON values": (lambda: safetensors('{"a":[' + f"[{'0,' * 999}0]," * 9000), "4000000 values"),
    "a gzip bomb": (lambda: gzip_bomb(npy(str(10 * 2**30))), "8 GiB"),
    "a gzip bomb of a zip": (lambda: gzip_bomb(b"PK\3\4"), "500 to 1"),
    "a gzip bomb after noise": (
        lambda: gzip_bomb(b"PK\3\4" + random.randbytes(3 * MIB)),
        "500 to 1",
    ),
    "an xz bomb": (
        lambda: lzma.compress(b"PK\3\4") + lzma.compress(bytes(32 * MIB), preset=1) * 99,
        "500 to 1",
    ),
    "a bzip2 bomb": (
        lambda: bz2.compress(b"PK\3\4") + bz2.compress(bytes(32 * MIB)) * 99,
        "500 to 1",
    ),
    "tensors of several files": (tensors_in_several_files, "500000 tensors"),
    "a zip bomb": (lambda: zip_bomb(1, 9 * 2**30), "8 GiB"),
    "a zip bomb of many": (lambda: zip_bomb(100, 2**30), "64 GiB"),
    "a zip directory": (lambda: zipped({f"{i:0200}": b"" for i in range(140_000)}, 0), "32 MiB"),
    "zips in zips": (lambda: nested(lambda inner: zipped({"x": inner})), "4 deep"),
    "gzips in gzips": (lambda: nested(gzip.compress), "4 deep"),
}
