"""Makes many calls of the extension that differ in little, and prints how each was counted.

Each call is made twice: on the main thread, where it may be taken for one that has passed,
and on a new thread, which remembers no launch.
"""

import functools
import json
import os
import random
import threading

import torch
from strideguard import _core

e = __import__("extension")  # It needs PyTorch to be loaded.

DEVICE = "cuda" if os.path.exists("/dev/nvidiactl") else "cpu"
BUFFERS = [torch.ones(512, device=DEVICE) for _ in range(3)]
choose = random.Random(0).choice


def any_view(shape):
    """The buffers are so large that a wrong launch stays inside them."""
    cols = shape[1]
    strides = choose([(cols, 1)] * 4 + [(1, shape[0]), (8, 1), (0, 1)])
    x = choose(BUFFERS).as_strided(shape, strides, choose([0, 0, 0, 1, 64, 68, 128]))
    return choose([x] * 8 + [x._neg_view()])


def any_call():
    shape = choose([(2, 4), (4, 4)])
    x, out = any_view(shape), any_view(choose([shape] * 3 + [(2, 4)]))
    dense, transposed = BUFFERS[0][:16].view(4, 4), choose(BUFFERS[:2])[:16].view(4, 4).t()
    either = (dense, transposed, BUFFERS[2][:16].view(4, 4), *map(choose, [(False, True)] * 2))
    calls = [
        (choose([e.flat_of_chosen, e.flat_of_chosen_unnamed]), *either),
        (e.flat_into, x, out, 1),
        (e.flat_into, x, out, 1),
        (e.with_pitch, x, choose([4, 8])),
        (e.reciprocal, x, choose([4, 8])),
        (e.flat_untyped, x.view(choose([torch.float32, torch.int32])) if not x.is_neg() else x),
        (e.flat_of_first, [x, out]),
        (e.flat_of_transpose, x),
        (e.elementwise, x),
        (functools.partial(e.flat, x=x),),
        (torch.ops.watched.flat, x),
    ]
    return functools.partial(*choose(calls))


def on_a_new_thread(call):
    thread = threading.Thread(target=call)
    thread.start()
    thread.join()


def counts():
    rows = _core.read_journal()[1]
    names = ["WRONG", "SUSPECT", "WAIVED", "UNDECIDED", "SAFE"]
    return {name: sum(row[getattr(_core.Count, name).value] for row in rows) for name in names}


def counted_as(call):
    before = counts()
    call()
    [name] = [name for name, count in counts().items() if count != before[name]]
    return name


calls = [any_call() for _ in range(4000)]
print(
    json.dumps(
        [(counted_as(each), counted_as(functools.partial(on_a_new_thread, each))) for each in calls]
    )
)
