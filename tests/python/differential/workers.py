"""Runs calls in worker processes, and outlives a worker that crashes or hangs.

A straying kernel can end its process, which the standard pools answer by hanging or by giving up
on all other work. Here the call that was running is reported, and a new worker takes the rest.
"""

import faulthandler
import multiprocessing
import time
from collections import deque
from dataclasses import dataclass
from multiprocessing.connection import wait

# A batch is given up after this many lost workers, since each takes seconds to replace.
_MAX_LOSSES = 3


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a call that did not return."""

    reason: str


def _serve(function, connection):
    faulthandler.enable()
    while True:
        for arguments in connection.recv():
            connection.send(function(*arguments))


class _Worker:
    def __init__(self, function):
        # A forked process could not use CUDA if its parent had.
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(function, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def assign(self, calls, losses):
        self.calls, self.losses, self.heard_at = deque(calls), losses, time.monotonic()
        self._is_sent = False

    def poll(self, patience):
        """The results that have come, which end with a Lost if the worker is gone or stuck."""
        results = []
        try:
            if not self._is_sent:
                self._is_sent = True
                self.connection.send(list(self.calls))
            while len(results) < len(self.calls) and self.connection.poll():
                results.append(self.connection.recv())
                self.heard_at = time.monotonic()
        except (EOFError, OSError):
            self._process.join(5)
            return [*results, Lost(f"the worker ended with status {self._process.exitcode}")]
        if time.monotonic() - self.heard_at > patience:
            results.append(Lost(f"the worker gave no answer for {patience} s"))
        return results

    def stop(self):
        self._process.kill()
        self._process.join()
        self.connection.close()


def run_batches(function, batches, processes, patience):
    """Yields (arguments, function(*arguments)) for each call of each batch, in any order.

    The calls of a batch share a worker. One that takes over `patience` seconds is lost.
    """
    waiting = deque((batch, 0) for batch in batches if batch)
    workers = []
    try:
        while waiting or workers:
            while waiting and len(workers) < processes:
                workers.append(_Worker(function))
                workers[-1].assign(*waiting.popleft())
            for worker in list(workers):
                is_lost = False
                for result in worker.poll(patience):
                    is_lost = isinstance(result, Lost)
                    yield worker.calls.popleft(), result
                if is_lost and worker.calls and worker.losses + 1 < _MAX_LOSSES:
                    waiting.appendleft((worker.calls, worker.losses + 1))
                if is_lost or not (worker.calls or waiting):
                    workers.remove(worker)
                    worker.stop()
                elif not worker.calls:
                    worker.assign(*waiting.popleft())
            if workers:
                wait([worker.connection for worker in workers], timeout=0.05)
    finally:
        for worker in workers:
            worker.stop()
