"""Arrays on a GPU that is not the current one. No test has run on two real GPUs."""

from concurrent.futures import ThreadPoolExecutor

import elsewhere
import pytest
import strideguard as sg
import torch
from libraries import Foreign


def test_with_a_stand_in_for_two_gpus(tmp_path):
    elsewhere.run_cases("two_gpu_cases.py", tmp_path, elsewhere.build(tmp_path))


@pytest.mark.gpu
def test_a_thread_with_no_context_switches_to_the_last_gpu():
    """With one GPU, this is the only way to make the real driver switch."""
    x = torch.arange(12.0, device=f"cuda:{torch.cuda.device_count() - 1}").reshape(3, 4).t()
    torch.cuda.synchronize(x.device)
    with ThreadPoolExecutor(1) as thread:
        total = thread.submit(sg.sum, Foreign(x), 0).result().array
        copy = thread.submit(sg.contiguous, Foreign(x)).result().array
    assert (total.device, copy.device) == (x.device, x.device)
    assert total.tolist() == [6, 22, 38]
    assert torch.equal(copy, x)
