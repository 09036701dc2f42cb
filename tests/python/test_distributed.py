import json
import os
import subprocess
import sys

import numpy as np
import pytest
import sharded_dot
from exact import exact_dot, rounded


@pytest.mark.parametrize(
    ("backend", "cuts"),
    [
        ("gloo", []),
        ("gloo", [5004]),
        ("gloo", [0]),
        pytest.param("nccl", [], marks=pytest.mark.gpu),
    ],
    ids=["1 rank", "2 ranks", "an empty shard", "nccl"],
)
def test_every_rank_gets_the_correctly_rounded_bits(backend, cuts, tmp_path):
    expected = []
    for dtype in (np.float32, np.float64):
        x, y = sharded_dot.inputs(dtype)
        sums = [rounded(exact_dot(x, y), dtype), rounded(exact_dot(y, 1), np.float64)]
        expected += [float(each).hex() for each in sums]

    command = [sys.executable, "-B", sharded_dot.__file__, backend, tmp_path / "store"]
    loopback = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(
            [*command, str(rank), *map(str, cuts)], stdout=subprocess.PIPE, env=loopback
        )
        for rank in range(len(cuts) + 1)
    ]
    try:
        for rank in ranks:
            assert json.loads(rank.communicate(timeout=300)[0].splitlines()[-1]) == expected
    finally:
        for rank in ranks:
            rank.kill()
