"""Shares the functions among long-lived processes, since importing a library takes seconds.

A fault on the GPU ruins its process. That one is then replaced, and the function goes on from the
step that faulted.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .records import Record

# A step that takes longer than this is taken to hang.
STEP_LIMIT_S = 90


@dataclass
class Task:
    library: str
    function: str
    done: int = 0  # How many of its records have come.
    faults: list[str] = field(default_factory=list)  # The steps that killed a process.
    seconds: float = 0
    unfinished: str | None = "the survey ended first"


class _Died(Exception):
    """A process ended or hung. The message is the end of what it printed."""


@dataclass
class _Worker:
    process: asyncio.subprocess.Process
    log: Path

    def send(self, task: Task) -> None:
        assert self.process.stdin is not None
        self.process.stdin.write(json.dumps(asdict(task)).encode() + b"\n")

    async def receive(self) -> Any:
        assert self.process.stdout is not None
        try:
            line = await asyncio.wait_for(self.process.stdout.readline(), STEP_LIMIT_S)
        except asyncio.TimeoutError:
            raise _Died(f"no answer for {STEP_LIMIT_S} s") from None
        if not line.endswith(b"\n"):
            printed = self.log.read_text(errors="replace")
            raise _Died(printed[max(printed.rfind("Traceback"), 0) :][:4000])
        return json.loads(line)


@asynccontextmanager
async def _started(arguments: list[str]) -> AsyncIterator[_Worker]:
    """The process gets a temporary folder of its own, where a library may keep its caches."""
    path = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        log = Path(folder, "log")
        with log.open("w") as errors:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "strideguard", "--policy=refuse", "--exit-zero"),
                *("-m", "calls.worker", *arguments),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(path), "TMPDIR": folder},
                limit=1 << 24,
            )
        try:
            yield _Worker(process, log)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


class Pool:
    """`arguments` are each worker's, and `is_chosen` takes the name of a function."""

    def __init__(self, arguments: list[str], is_chosen: Callable[[str], bool]) -> None:
        self._arguments, self._is_chosen = arguments, is_chosen
        self._waiting: asyncio.LifoQueue[Task] = asyncio.LifoQueue()
        self._is_listed = asyncio.Event()
        self.machine = ""
        self.tasks: list[Task] = []
        self.records: list[Record] = []
        self.failures: list[str] = []  # Why processes could not start.

    async def run(self, processes: int, seconds: float | None) -> None:
        """Ends when every task has, when the time is up, or when no process can be started."""
        workers = [asyncio.create_task(self._keep_a_worker()) for _ in range(processes)]
        none_left = asyncio.create_task(asyncio.wait(workers))
        all_done = asyncio.create_task(self._all_done())
        await asyncio.wait([none_left, all_done], timeout=seconds, return_when="FIRST_COMPLETED")
        for each in workers:
            each.cancel()
        for each in workers:  # Each waits for its process to end.
            with suppress(asyncio.CancelledError):
                await each

    async def _all_done(self) -> None:
        await self._is_listed.wait()
        await self._waiting.join()

    async def _keep_a_worker(self) -> None:
        while True:
            async with _started(self._arguments) as worker:
                try:
                    self._list(await worker.receive())
                except _Died as death:
                    self.failures.append(str(death))
                    return
                with suppress(_Died):
                    while True:
                        await self._serve(worker, await self._waiting.get())

    def _list(self, greeting: Any) -> None:
        """The first process to start names the functions, so that this one imports no library."""
        if self._is_listed.is_set():
            return
        self.machine = greeting["machine"]
        self.tasks = [Task(*each) for each in greeting["functions"] if self._is_chosen(each[1])]
        for task in reversed(self.tasks):
            self._waiting.put_nowait(task)
        self._is_listed.set()

    async def _serve(self, worker: _Worker, task: Task) -> None:
        step, start = None, time.monotonic()
        try:
            worker.send(task)
            while "finished" not in (message := await worker.receive()):
                step = message.get("step")
                if "record" in message:
                    self.records.append(message["record"])
                    task.done += 1
            task.unfinished = None
        except _Died as death:
            if step is None or step in task.faults:
                task.unfinished = str(death)
            else:
                task.faults.append(step)
                self._waiting.put_nowait(task)
            raise
        finally:
            task.seconds += time.monotonic() - start
            self._waiting.task_done()
