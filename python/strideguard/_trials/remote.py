"""Has a worker process make a job's trials, so that a fault ends neither them nor the program."""

import dataclasses
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from multiprocessing.connection import Connection

import torch

from .._watch import children
from .job import Job, NotTried, Result
from .references import Reference
from .search import first_line

_lock = threading.Lock()
_connections: dict[int, Connection] = {}  # By process, since a forked child needs its own.


def _start() -> Connection:
    """The worker ends when its connection is closed."""
    ours, theirs = socket.socketpair()
    hidden = (children.VARIABLE, "STRIDEGUARD_POLICY")
    environment = {key: each for key, each in os.environ.items() if key not in hidden}
    package = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    program = (
        "import sys; sys.path[:] = [each for each in sys.path if each]; "
        f"sys.path.append({package!r}); from strideguard._trials.worker import main; main()"
    )
    with theirs:
        subprocess.Popen(
            [sys.executable, "-c", program, str(theirs.fileno())],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        ).returncode = 0  # Nothing waits for it, and Python would warn of that.
    return Connection(ours.detach())


def _after_death(announced: Result, number: int) -> Result:
    if announced.kind != "faults":
        return announced
    if number == signal.SIGALRM:
        return announced._replace(text="makes the call hang")
    if number in (0, signal.SIGKILL):  # Such as for want of memory.
        return announced._replace(kind="unknown", text="")
    return announced._replace(text=f"ends the process with {signal.Signals(number).name}")


def _exchange(connection: Connection, message: dict[str, object]) -> list[Result]:
    results: list[Result] = []
    while True:
        connection.send(message | {"skipped": len(results)})
        announced, has_gone_on = None, False
        while (answer := connection.recv())[0] != "died":
            kind, content = answer
            if kind == "end" and content is not None and not results:
                raise NotTried(content)
            if kind == "end":
                return results
            announced, has_gone_on = (None if kind == "result" else content), True
            results += [content] * (kind == "result")
        if announced is not None:
            results.append(_after_death(announced, answer[1]))
        if not has_gone_on:
            raise NotTried("it ends a worker process when it is called again on contiguous copies")


def results_from_worker(job: Job, function: Reference | None) -> list[Result]:
    if function is None:
        raise NotTried("its trials may fault, and a worker process cannot import it")
    try:
        pickled = pickle.dumps(dataclasses.replace(job, function=None))
    except Exception as error:
        reason = f"its trials may fault, and its arguments cannot be pickled ({first_line(error)})"
        raise NotTried(reason) from None
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None
    message = {"path": sys.path, "gpu": gpu, "function": function, "job": pickled}
    with _lock:
        connection = _connections.pop(os.getpid(), None) or _start()
        try:
            results = _exchange(connection, message)
        except NotTried:
            _connections[os.getpid()] = connection
            raise
        except (EOFError, OSError):
            raise NotTried("the worker process has ended") from None
        _connections[os.getpid()] = connection
        return results
