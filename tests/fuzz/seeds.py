"""Writes a first corpus for each reader: seeds.py FOLDER"""

import gzip
import json
import pickle
import re
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import torch

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests/tools"))
from samples import FIXTURES, GRADIENT, archive, layout  # noqa: E402
from test_attachments import ARCHIVES, packed, save_in_chunks  # noqa: E402


def attachments():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "ck")
        save_in_chunks(
            folder, torch.ones(2, 3), [(slice(0, 2), slice(*each)) for each in [(0, 1), (1, 3)]]
        )
        members = {each.name: each.read_bytes() for each in folder.iterdir()}
        yield "archive", archive(members, zipfile.ZIP_DEFLATED)
        for each in ARCHIVES:
            yield "archive", packed(folder, *each).read_bytes()
        for each in folder.iterdir():
            each.unlink()
        (folder / "x.npy").write_bytes((FIXTURES / "fortran.npy").read_bytes())
        (folder / "link.npy").symlink_to("x.npy")
        for each in ARCHIVES:
            yield "archive", packed(folder, *each).read_bytes()


def seeds():
    for path in FIXTURES.iterdir():
        contents = path.read_bytes()
        if contents.startswith(b"PK"):
            yield "archive", contents
            with zipfile.ZipFile(path) as members:
                for name in members.namelist():
                    if name.endswith((".pkl", ".npy")):
                        yield "pickle" if name.endswith(".pkl") else "npy", members.read(name)
        elif path.suffix != ".json":
            yield "pickle" if path.suffix == ".pt" else path.suffix[1:], contents
            yield "archive", gzip.compress(contents)
    arrays = {"x": np.ones((2, 3, 2)).transpose(1, 0, 2), (1, 2.0): [np.float32(1), {b"a"}]}
    for protocol in range(2, 6):
        yield "pickle", pickle.dumps(arrays, protocol)
    shard = (FIXTURES / "float4.safetensors").read_bytes()
    index = json.dumps({"weight_map": {"x": "a.safetensors"}}).encode()
    yield "archive", archive({"m.index.json": index, "a.safetensors": shard})
    yield from attachments()
    yield "json", index
    shared = {**GRADIENT, "storage": 0, "storage_bytes": 9000, "offset": 2}
    yield "json", layout(shared, {**shared, "name": "é", "strides": [-1, 3]})
    yield "json", layout(GRADIENT).decode().encode("utf-16")
    for example in re.findall(r"```json\n(.*?)```", (ROOT / "docs/contracts.md").read_text(), re.S):
        yield "json", example.encode()
    arguments = [
        {"name": "x", "role": "in", "dtype": ["fp16", "bf16"], "shape": ["...", ">= n"]},
        {"name": "y", "role": "inout", "layout": "rows", "pitch_align": 16, "may_alias": ["x"]},
        {"name": "z", "role": "out", "dtype": {"promote": ["x", "y"]}, "shape": ["2 * n + 1"]},
        {"name": "n", "role": "scalar", "dtype": "int32"},
        {"name": "s", "role": "stride", "of": ["y"], "axis": 0, "scale": 2},
    ]
    yield "json", json.dumps({"version": 1, "kernel": "k", "args": arguments}).encode()


for number, (reader, contents) in enumerate(seeds()):
    folder = Path(sys.argv[1], reader)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"seed-{number}").write_bytes(contents)
