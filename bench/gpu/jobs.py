"""Jobs in child processes, so that a crash, a hang or a CUDA fault costs only one of them."""

import multiprocessing
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any

from driver import the_device

# What a job returned, or else {"failure": why}.
Outcome = dict[str, Any]
Job = Callable[[str], Outcome]


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:600]}"


def serve(job: Job, pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()  # so that this process ends if its parent is killed
    usable = True
    while usable:
        name = pipe.recv()
        try:
            outcome = job(name)
        except Exception as error:
            outcome = {"failure": describe(error)}
        try:
            the_device().release_all()
        except Exception as error:
            outcome.setdefault("failure", describe(error))
            usable = False
        pipe.send((outcome, usable))


class Worker:
    def __init__(self, job: Job) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        fork = multiprocessing.get_context("fork")
        self._process = fork.Process(target=serve, args=(job, theirs, self.pipe), daemon=True)
        self._process.start()
        theirs.close()

    def begin(self, name: str, due: float) -> None:
        self.name, self.due = name, due
        self.pipe.send(name)

    def finish(self) -> tuple[Outcome, bool]:
        """The job's outcome, and whether this worker can take another."""
        if not self.pipe.poll():
            return {"failure": "no answer in time"}, False
        try:
            outcome, usable = self.pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            return {"failure": f"the process ended with status {self._process.exitcode}"}, False
        return outcome, usable

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def run_jobs(
    job: Job, names: Iterable[str], processes: int, seconds_each: float, deadline: float
) -> Iterator[tuple[str, Outcome]]:
    """Yields outcomes as they come. At the end, no child is left to use the device."""
    waiting = list(names)
    idle: list[Worker] = []
    busy: list[Worker] = []
    while True:
        while waiting and len(busy) < processes and time.monotonic() < deadline:
            busy.append(idle.pop() if idle else Worker(job))
            busy[-1].begin(waiting.pop(0), min(time.monotonic() + seconds_each, deadline))
        while idle:
            idle.pop().stop()
        if not busy:
            break
        ready = wait([w.pipe for w in busy], max(min(w.due for w in busy) - time.monotonic(), 0))
        for worker in [w for w in busy if w.pipe in ready or w.due <= time.monotonic()]:
            outcome, usable = worker.finish()
            busy.remove(worker)
            if usable:
                idle.append(worker)
            else:
                worker.stop()
            yield worker.name, outcome
    for name in waiting:
        yield name, {"failure": "not begun by the deadline"}
