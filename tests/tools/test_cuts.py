import gzip
import pickle

import numpy as np
import pytest
from samples import FIXTURES, GRADIENT, archive, layout, npy

FORMATS = {
    name: (FIXTURES / name).read_bytes()
    for name in [
        "expanded.pt",
        "repacked_deflate.pt",
        "legacy.pt",
        "legacy_protocol4.pt",
        "torchscript.pt",
        "structured.npy",
        "object.npy",
        "deflated.npz",
        "dtypes.safetensors",
    ]
} | {
    "npy": npy(np.arange(4.0)),
    "gzip": gzip.compress(npy(np.arange(40.0))),
    "zip": archive({"x.npy": npy(np.arange(4.0)), "notes.txt": b"hello"}),
    "pickle": pickle.dumps({"x": np.arange(4.0)}, 5),
    "layout": layout(GRADIENT),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_cut_anywhere_is_called_truncated(run, audit, tmp_path, name):
    contents = FORMATS[name]
    assert audit(contents).tensors
    paths = [tmp_path / str(length) for length in range(1, len(contents))]
    for path in paths:
        path.write_bytes(contents[: int(path.name)])
    result = run("--json", *paths)
    assert (result.status, len(result.files)) == (2, len(paths))
    for file in result.files:
        assert "truncated" in file["error"], file


@pytest.mark.parametrize("name", ["expanded.pt", "legacy.pt", "pickle", "npy"])
def test_a_cut_in_the_second_save_is_not_passed_over(rejection, name):
    contents = FORMATS[name]
    for length in [1, 3, *range(4, len(contents), 41), len(contents) - 1]:
        assert "truncated" in rejection(contents + contents[:length]), length
