"""Launches whose faults only their values show: faulty.py CASE...

A case is right if its name starts with `right`.
"""

import sys

import torch
import triton
import triton.language as tl

from watched.seeded import DEVICE, latent, launches


@triton.jit
def pick(logits, labels, out, cols, IGNORES: tl.constexpr):
    row = tl.program_id(0)
    label = tl.load(labels + row)
    tl.store(
        out + row, tl.load(logits + row * cols + label, (label != -100) | (not IGNORES), other=0.0)
    )


@triton.jit
def store_rows(cache, slots, x, cols, SKIPS: tl.constexpr):
    slot, col = tl.load(slots + tl.program_id(0)), tl.arange(0, 64)
    if not SKIPS or slot >= 0:
        row = tl.load(x + tl.program_id(0) * cols + col, col < cols)
        tl.store(cache + slot * cols + col, row, col < cols)


@triton.jit
def paged_sum(cache, table, lengths, out, pages, PAGE: tl.constexpr):
    row, total = tl.program_id(0), tl.zeros([32], tl.float32)
    length = tl.load(lengths + row)
    for start in range(0, length, 32):
        at = start + tl.arange(0, 32)
        page = tl.load(table + row * pages + at // PAGE, at < length, other=-1)
        total += tl.load(cache + page * PAGE + at % PAGE, at < length, other=0.0)
    tl.store(out + row, tl.sum(total))


@triton.jit
def logarithm(x, out, count):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + at, tl.log(tl.load(x + at, at < count)), at < count)


@triton.jit
def mask_above(x, out, count):
    at = tl.arange(0, 128)
    value = tl.load(x + at, at < count)
    tl.store(out + at, tl.where(value > 1, -float("inf"), value), at < count)


def tensor(*values):
    return torch.tensor(values, device=DEVICE)


def amid(*shape):
    """It has room on both sides, so that a wrong launch does no harm."""
    return torch.rand(3, *shape, device=DEVICE)[1]


def _pick(labels, *, ignores):
    pick[(3,)](amid(3, 200), tensor(*labels), amid(3), 200, ignores)


def _paged(table, lengths):
    paged_sum[(2,)](amid(5, 16), tensor(*table).int(), tensor(*lengths).int(), amid(2), 3, 16)


def log_of(x, blocks=2):
    logarithm[(blocks,)](x, out := torch.empty_like(x), x.numel())
    return out


def sum_of_logs(x, blocks):
    return log_of(x, blocks).sum()


def logs_in_two_launches(x):
    out = torch.empty(2 * len(x), device=DEVICE)
    logarithm[(1,)](x, out, len(x))
    logarithm[(1,)](x[64:], out[64:], len(x) - 64)
    return out[: len(x)]


def _unwritten_outside_a_function(fills):
    out = torch.empty(100, device=DEVICE)
    logarithm[(1,)](amid(100) + 1, out, 100)
    if fills:
        out[64:] = 0


def _softmax_of(rows):
    launches.softmax(tensor(*rows))


def _training():
    table, weight = amid(50, 12).requires_grad_(), amid(12, 200).requires_grad_()
    for _ in range(3):
        ids = torch.randint(50, (3,), device=DEVICE)
        hidden = launches.softmax(launches.lookup(table.detach(), ids)) + table[ids]
        pick[(3,)]((logits := hidden @ weight).detach(), tensor(5, -100, 199), amid(3), 200, True)
        logits.square().mean().backward()


CASES = {
    "ignored_label": lambda: _pick([5, -100, 7], ignores=False),
    "label_past_its_row": lambda: _pick([200, 0, 7], ignores=True),
    "right_labels": lambda: _pick([199, -100, 0], ignores=True),
    "padding_slot": lambda: store_rows[(3,)](amid(8, 40), tensor(7, 0, -1), amid(3, 40), 40, False),
    "right_slots": lambda: store_rows[(3,)](amid(8, 40), tensor(7, 0, -1), amid(3, 40), 40, True),
    "token": lambda: launches.lookup(amid(50, 12), tensor(49, 50)),
    "right_tokens": lambda: launches.lookup(amid(50, 12), tensor(49, 0)),
    "page": lambda: _paged([[4, 0, -1], [1, -1, -1]], [32, 17]),
    "right_pages": lambda: _paged([[4, 0, -1], [1, -1, -1]], [32, 16]),
    "nan": lambda: launches.softmax(log_of(amid(10, 10) * (torch.arange(10, device=DEVICE) - 0.5))),
    "infinity": lambda: log_of(torch.arange(100.0, device=DEVICE)),
    "nan_in_place": lambda: logarithm[(2,)](x := amid(100) - 2, x, 100),
    "nan_beside_a_mask": lambda: _softmax_of([[1.0, -torch.inf], [-torch.inf, -torch.inf]]),
    "right_masked_softmax": lambda: _softmax_of([[1.0, -torch.inf], [-torch.inf, 2.0]]),
    "right_mask": lambda: mask_above[(1,)](amid(100) * 2, amid(100), 100),
    "right_nan_from_before": lambda: log_of(torch.full([100], torch.nan, device=DEVICE)),
    "tail": lambda: log_of(amid(100) + 1, blocks=1),
    "tail_in_a_workspace": lambda: sum_of_logs(amid(100) + 1, 1),
    "tail_outside_a_function": lambda: _unwritten_outside_a_function(fills=False),
    "right_tail_by_pytorch": lambda: _unwritten_outside_a_function(fills=True),
    "right_two_launches": lambda: logs_in_two_launches(amid(100) + 1),
    "lost_write": lambda: latent.lost_write(amid(12, 6).t()),
    "right_training": _training,
}

if __name__ == "__main__":
    for name in sys.argv[1:]:
        CASES[name]()
