"""One rank of test_distributed.py: sharded_dot.py BACKEND STORE RANK CUT..."""

import json
import sys

import numpy as np
import strideguard as sg
import torch
from exact import cancelling


def inputs(dtype):
    x, y = cancelling(5000, dtype), cancelling(5000, dtype, 1)
    # The first and last shards cancel, so that shards which were rounded first would lose all.
    return np.concatenate([x, x[:9] / 4096, x]), np.concatenate([y, y[:9] / 4096, -y])


def main(backend, store, rank, *cuts):
    rank, cuts = int(rank), [0, *map(int, cuts), None]
    device = "cuda" if backend == "nccl" else "cpu"
    torch.distributed.init_process_group(
        backend, f"file://{store}", rank=rank, world_size=len(cuts) - 1
    )
    results = []
    for dtype in (np.float32, np.float64):
        x, y = (
            torch.from_numpy(each[cuts[rank] : cuts[rank + 1]]).to(device) for each in inputs(dtype)
        )
        value = sg.distributed.dot(x.requires_grad_(), y)
        value.backward()
        assert torch.equal(x.grad, y)
        results += [value.item().hex(), sg.distributed.sum(y, dtype=torch.float64).item().hex()]
    torch.distributed.destroy_process_group()
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
