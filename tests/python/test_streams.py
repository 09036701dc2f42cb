"""What only a GPU shows of the Triton guard."""

import gc

import pytest
import strideguard as sg
import torch

from kernels import add, add_into, differentiable_double, randn, refused, transposed

pytestmark = pytest.mark.gpu


def test_a_repair_is_ordered_on_the_current_stream():
    kernel, x, y, out = sg.guard(add, policy="copy"), *(transposed(3000, 7) for _ in range(3))
    add_into(kernel, x, y, out)
    expected = (x + 1) + y
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(1_000_000_000)
        x += 1
        add_into(kernel, x, y, out)
        assert not stream.query(), "the repair waited for the GPU"
        assert torch.equal(out, expected)


def test_staging_comes_from_pytorchs_allocator_and_goes_back_at_once():
    kernel, x, out = (
        sg.guard(add, policy="copy"),
        transposed(1 << 12, 1 << 8),
        randn(1 << 12, 1 << 8),
    )
    gc.collect()  # Or the garbage of other tests may go during the launch.
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    add_into(kernel, x, x, out)
    assert torch.cuda.max_memory_allocated() == before + x.nbytes
    assert torch.cuda.memory_allocated() == before


def test_a_graph_replays_the_repair():
    kernel, graph = sg.guard(add), torch.cuda.CUDAGraph()
    column, y, out = randn(3000, 1), randn(3000, 7), transposed(3000, 7)
    x = column.expand(3000, 7)
    with torch.cuda.graph(graph):
        assert refused(lambda: add_into(kernel, x, y, out))
        with sg.policy("copy"):
            add_into(kernel, x, y, out)
    assert sg.stats() == {"add": sg.CopyStats(captured=sg.CopyCounts(1, 3, 3 * out.nbytes))}
    for _ in range(2):
        column.normal_()
        bystanders = [torch.zeros_like(y) for _ in range(8)]
        graph.replay()
        assert torch.equal(out, x + y)
        assert not any(each.any() for each in bystanders)


def test_a_policy_reaches_a_backward_pass_inside_a_backward_pass():
    from torch.utils.checkpoint import checkpoint

    double, x = differentiable_double(sg.guard(add)), randn(2048, 8, requires_grad=True)
    loss = checkpoint(lambda x: double(x).sum(1), x, use_reentrant=True).sum()
    with sg.policy("copy"):
        loss.backward()
    assert torch.equal(x.grad, torch.full_like(x, 2))


def test_the_compiled_kernel_is_returned_and_can_be_warmed_up():
    kernel, x = sg.guard(add, policy="copy"), randn(9, 7)
    warm = kernel.warmup(*3 * [torch.float32], 63, BLOCK=64, grid=(1,))
    assert kernel[(1,)](x, x, x, 63, BLOCK=64) is warm
    assert kernel[(1,)](x, x, transposed(9, 7), 63, BLOCK=64) is warm
