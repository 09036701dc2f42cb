"""The twins of latent.py, each mended in a way that people use, and kernels that are hard to
compare."""

import strideguard as sg
import torch

from . import latent, launches


def flat(x, y):
    return launches.product(x.contiguous(), y.contiguous())


def second_forgotten(x, y):
    assert y.is_contiguous()
    return launches.product(x.contiguous(), y)


def unit_stride_assumed(x):
    return launches.softmax(x if x.stride(-1) == 1 else x.contiguous())


def rows_of_a_batch(x):
    return unit_stride_assumed(x.reshape(-1, x.shape[-1])).view(x.shape)


def one_pitch_for_both(x, y):
    x, y = (each if each.stride(1) == 1 else each.contiguous() for each in (x, y))
    return launches.product(x, y, x_pitch=x.stride(0), y_pitch=y.stride(0))


@sg.guard(policy="copy")
def stale_pitch(x):
    return latent.stale_pitch(x)


output_like_input = sg.guard(latent.output_like_input)


def given_output(x, out):
    out.copy_(flat(x, x))


lost_write = sg.guard(latent.lost_write, policy="copy")


def weight(x, scale):
    return launches.product(x.contiguous(), scale.contiguous(), y_pitch=0)


def indices(table, ids):
    return launches.lookup(table.contiguous(), ids.contiguous())


def right_operand(a, b):
    return launches.matmul(a, b, b.stride())


def channels_last_passes(x):
    return flat(x, x)


def in_a_list(pair):
    return flat(*pair)


_Square = sg.guard(latent._Square, policy="copy")


def incoming_gradient(x):
    return _Square.apply(x)


SavedAsGiven = sg.guard(latent.SavedAsGiven, policy="copy")


class Scale(latent.Scale):
    def forward(self, x):
        return super().forward(x.contiguous())


@sg.guard(policy="copy")
@torch.library.custom_op("mended::squared", mutates_args=())
def squared(x: torch.Tensor) -> torch.Tensor:
    return launches.product(x, x)


def with_atomics(x):
    out = x.new_zeros(x.shape[1])
    launches.column_sum_kernel[(len(x),)](x.contiguous(), out, x.shape[1])
    return out


def with_dropout(x):
    out, seed = launches.new_like(x), int(torch.randint(2, 1 << 30, ()))
    launches.dropout_kernel[(len(x),)](x.contiguous(), out, seed, x.shape[1])
    return out


def with_pytorchs_dropout(x):
    dropped = torch.nn.functional.dropout(x, 0.5)
    return flat(dropped, dropped)


def with_padding(x):
    out = x.new_empty(len(x), x.shape[1] + 5)
    launches.pad_kernel[(len(x),)](x.contiguous(), out, out.shape[1], x.shape[1])
    return out
