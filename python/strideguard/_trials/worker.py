"""The process that makes the trials which may fault.

It imports PyTorch once, and never starts CUDA itself. A forked child serves the jobs, and another
is forked whenever one has died. Its argument is the number of a socket's descriptor.
"""

import os
import pickle
import resource
import signal
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from .. import _core
from .._watch import start
from .._watch.state import Modes
from .job import Job, NotTried, Result, results_of
from .search import first_line

# A run that takes longer than this, with its compilations, is taken to hang.
_PATIENCE_S = 300


def _job_in(message: Any) -> Job:
    sys.path[:] = message["path"]
    try:
        if message["gpu"] is not None:
            torch.cuda.set_device(message["gpu"])
        function = message["function"].resolve()
        job: Job = pickle.loads(message["job"])
    except BaseException as error:
        raise NotTried(f"a worker process cannot load it ({first_line(error)})") from None
    job.function = function
    return job


def _serve(connection: Connection) -> None:
    """Returns when the GPU has faulted."""

    def announce(result: Result) -> None:
        signal.alarm(_PATIENCE_S)
        connection.send(("if it dies", result))

    while not _core.find_device_fault():
        signal.alarm(0)
        message = connection.recv()
        signal.alarm(_PATIENCE_S)
        try:
            for result in results_of(_job_in(message), message["skipped"], announce):
                connection.send(("result", result))
            reason = None
        except Exception as error:
            reason = str(error) if isinstance(error, NotTried) else f"of {first_line(error)}"
        if not _core.find_device_fault():
            connection.send(("end", reason))
            if torch.cuda.is_initialized():
                torch.cuda.empty_cache()


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    start.start(None, [], Path("/"), Modes(is_worker=True))
    while True:
        if os.fork() == 0:
            try:
                _serve(connection)
            finally:
                os._exit(0)
        _, status = os.wait()
        connection.send(("died", os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0))
