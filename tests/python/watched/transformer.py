"""Trains a small transformer that has Triton kernels and an extension: transformer.py [broken]

It prints its losses. With `broken`, one `.contiguous()` is left out.
"""

import json
import sys

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

__import__("extension")  # It registers the operator, and needs PyTorch to be loaded.

IS_BROKEN = "broken" in sys.argv


@triton.jit
def swiglu(gate, up, out, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * cols + col, col < cols
    g = tl.load(gate + at, inside)
    tl.store(out + at, g * tl.sigmoid(g) * tl.load(up + at, inside), inside)


@triton.jit
def swiglu_backward(gate, up, grad, grad_gate, grad_up, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * cols + col, col < cols
    g, u, d = tl.load(gate + at, inside), tl.load(up + at, inside), tl.load(grad + at, inside)
    s = tl.sigmoid(g)
    tl.store(grad_gate + at, d * u * s * (1 + g * (1 - s)), inside)
    tl.store(grad_up + at, d * g * s, inside)


class SwiGlu(torch.autograd.Function):
    @staticmethod
    def forward(context, gate, up):
        gate, up = gate.contiguous(), up if IS_BROKEN else up.contiguous()
        out, cols = torch.empty_like(gate), gate.shape[-1]
        swiglu[(gate.numel() // cols,)](gate, up, out, cols, BLOCK=1024)
        context.save_for_backward(gate, up.contiguous())
        return out

    @staticmethod
    def backward(context, grad):
        gate, up = context.saved_tensors
        grads, cols = (torch.empty_like(gate), torch.empty_like(up)), gate.shape[-1]
        swiglu_backward[(gate.numel() // cols,)](
            gate, up, grad.contiguous(), *grads, cols, BLOCK=1024
        )
        return grads


torch.library.register_fake("watched::flat", lambda x: x.new_empty(x.shape))
torch.library.register_autograd(
    "watched::flat", lambda _, grad: torch.ops.watched.flat(grad.contiguous())
)


class Block(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv, self.mix = torch.nn.Linear(width, 3 * width), torch.nn.Linear(width, width)
        self.up, self.down = torch.nn.Linear(width, 8 * width), torch.nn.Linear(4 * width, width)

    def forward(self, x):
        heads = self.qkv(F.rms_norm(x, x.shape[-1:])).unflatten(-1, (3, 4, -1))
        q, k, v = heads.permute(2, 0, 3, 1, 4)
        attended = (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v
        x = x + torch.ops.watched.flat(self.mix(attended.transpose(1, 2).flatten(2)))
        return x + self.down(SwiGlu.apply(*self.up(F.rms_norm(x, x.shape[-1:])).chunk(2, -1)))


def training_step(batch=32):
    torch.manual_seed(0)
    model = torch.nn.Sequential(Block(256), Block(256)).cuda()
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    loss_of = torch.compile(
        lambda x: F.mse_loss(model(x), x.roll(1, 1)), fullgraph=True, dynamic=False
    )

    def step():
        loss = loss_of(torch.randn(batch, 256, 256, device="cuda"))
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss

    return step


if __name__ == "__main__":
    step = training_step()
    print(json.dumps({"losses": [step().item() for _ in range(5)], "random": torch.rand(1).item()}))
