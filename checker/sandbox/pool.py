"""Pools, which run jobs: in worker processes, or in this process."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Generic

from .limits import Watchdog
from .task import Context, Result, T, Task, run_task
from .worker import Worker


@dataclass(frozen=True)
class Job(Generic[Context, T]):
    """A task, and what the pool's own process does with its result."""

    task: Task[Context, T]
    on_result: Callable[[Result[T]], None]


class Pool(ABC, Generic[Context]):
    # How long a batch of cases should take, given what it costs to hand one out.
    batch_seconds = 0.25

    # Whether a task may never end, so that the caller needs a deadline of its own.
    may_stall = False

    @property
    @abstractmethod
    def running(self) -> int:
        """The number of jobs that were submitted and have not given their result."""

    @property
    @abstractmethod
    def has_room(self) -> bool: ...

    @abstractmethod
    def submit(self, job: Job[Context, T]) -> None: ...

    @abstractmethod
    def poll(self, timeout: float) -> None:
        """Call `on_result` for the jobs that have ended. Waits at most `timeout` for the first."""

    def close(self) -> None:
        """Abandon the jobs that are still running."""


class ProcessPool(Pool[Context]):
    def __init__(self, context: Context, workers: int) -> None:
        self.workers = [Worker(context) for _ in range(workers)]
        self.busy: dict[Worker[Context], Callable[[], None]] = {}

    @property
    def running(self) -> int:
        return len(self.busy)

    @property
    def has_room(self) -> bool:
        return len(self.busy) < len(self.workers)

    def submit(self, job: Job[Context, T]) -> None:
        worker = next(each for each in self.workers if each not in self.busy)
        future = worker.submit(job.task)
        self.busy[worker] = lambda: job.on_result(future.result())

    def poll(self, timeout: float) -> None:
        ready = wait([worker.connection for worker in self.busy], timeout)
        for worker in list(self.busy):
            if worker.connection in ready or worker.watchdog.is_overdue:
                self.busy.pop(worker)()

    def close(self) -> None:
        for worker in self.workers:
            worker.stop()


class InlinePool(Pool[Context]):
    """Runs tasks in this process, for a debugger. Nothing survives a crash, and nothing stops a hang."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.waiting: list[Callable[[], None]] = []

    @property
    def running(self) -> int:
        return len(self.waiting)

    @property
    def has_room(self) -> bool:
        return not self.waiting

    def submit(self, job: Job[Context, T]) -> None:
        self.waiting.append(lambda: job.on_result(run_task(job.task, self.context, Watchdog(armed=False))))

    def poll(self, timeout: float) -> None:
        if self.waiting:
            self.waiting.pop()()
