"""The kernel that the probes of Triton launch. Triton needs it to be in a file."""

import triton
import triton.language as tl


def _twice(x: tl.tensor, out: tl.tensor) -> None:
    offsets = tl.arange(0, 8)
    tl.store(out + offsets, 2 * tl.load(x + offsets))


twice = triton.jit(_twice)
