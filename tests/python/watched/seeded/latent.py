"""Functions that pass every test on contiguous tensors."""

import torch

from . import launches


def flat(x, y):
    return launches.product(x, y.contiguous())


def second_forgotten(x, y):
    return launches.product(x.contiguous(), y)


def unit_stride_assumed(x):
    return launches.softmax(x)


def rows_of_a_batch(x):
    return launches.softmax(x if x.stride(-1) == 1 else x.contiguous())


def one_pitch_for_both(x, y):
    x, y = (each if each.stride(1) == 1 else each.contiguous() for each in (x, y))
    return launches.product(x, y, x_pitch=x.stride(0), y_pitch=x.stride(0))


def stale_pitch(x):
    pitch, x = x.stride(0), x.contiguous()
    return launches.product(x, x, x_pitch=pitch)


def output_like_input(x):
    return launches.product(x.contiguous(), x.contiguous(), torch.empty_like(x))


def given_output(x, out):
    launches.product(x.contiguous(), x.contiguous(), out)


def lost_write(x):
    x = x.contiguous()
    launches.product(x, x, x)


def weight(x, scale):
    return launches.product(x.contiguous(), scale, y_pitch=0)


def indices(table, ids):
    return launches.lookup(table.contiguous(), ids)


def right_operand(a, b):
    return launches.matmul(a, b, (b.stride(0), 1))


def channels_last_passes(x):
    is_dense = x.is_contiguous() or x.is_contiguous(memory_format=torch.channels_last)
    x = x if is_dense else x.contiguous()
    return launches.product(x, x)


def in_a_list(pair):
    return launches.product(pair[0].contiguous(), pair[1])


class _Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x := x.contiguous())
        return launches.product(x, x)

    @staticmethod
    def backward(ctx, gradient):
        return 2 * launches.product(ctx.saved_tensors[0], gradient)


def incoming_gradient(x):
    return _Square.apply(x)


class SavedAsGiven(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return 2 * launches.product(ctx.saved_tensors[0], gradient.contiguous())


class Scale(torch.nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.weights = weights

    def forward(self, x):
        return launches.product(x, self.weights, y_pitch=0)


@torch.library.custom_op("latent::squared", mutates_args=())
def squared(x: torch.Tensor) -> torch.Tensor:
    return launches.product(x, x)
