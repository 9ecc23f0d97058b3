"""Where tasks run. A task gives what it returned, what it raised, or a `WorkerExit`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from multiprocessing.connection import wait
from typing import Any

from ..sandbox.process import Process, Watch
from .plan import Plan
from .tasks import Task, serve


class Pool(ABC):
    # How long a batch should take, against what it costs to hand one out.
    batch_seconds = 0.25

    @property
    @abstractmethod
    def has_room(self) -> bool: ...

    @abstractmethod
    def submit(self, task: Task) -> None: ...

    @abstractmethod
    def collect(self, timeout: float) -> list[tuple[Task, Any]]:
        """The tasks that have ended, with their answers. Waits at most `timeout` for the first."""

    def close(self) -> None:  # noqa: B027
        """Abandon what is still running."""


def local_pool(plan: Plan, jobs: int) -> Pool:
    for stage in plan.stages.values():
        # Before the fork, so that a worker that dies is replaced at once.
        stage.load()
    return ProcessPool(plan, jobs) if jobs else InlinePool(plan)


class ProcessPool(Pool):
    def __init__(self, plan: Plan, jobs: int) -> None:
        self.workers = [Process(partial(serve, plan)) for _ in range(jobs)]
        self.busy: dict[Process, Task] = {}

    @property
    def has_room(self) -> bool:
        return len(self.busy) < len(self.workers)

    def submit(self, task: Task) -> None:
        worker = next(each for each in self.workers if each not in self.busy)
        if task.fresh:
            worker.stop()
        self.busy[worker] = task
        worker.send(task)

    def collect(self, timeout: float) -> list[tuple[Task, Any]]:
        ready = wait([worker.connection for worker in self.busy], timeout)
        done = [worker for worker in self.busy if worker.connection in ready or worker.overdue]
        return [(self.busy.pop(worker), answer_of(worker)) for worker in done]

    def close(self) -> None:
        for worker in self.workers:
            worker.stop()


def answer_of(worker: Process) -> Any:
    try:
        return worker.receive()
    except Exception as error:
        return error


class InlinePool(Pool):
    """Runs tasks in this process, for a debugger. Nothing survives a crash, and nothing stops a hang."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.task: Task | None = None

    @property
    def has_room(self) -> bool:
        return self.task is None

    def submit(self, task: Task) -> None:
        self.task = task

    def collect(self, timeout: float) -> list[tuple[Task, Any]]:
        task, self.task = self.task, None
        if task is None:
            return []
        try:
            return [(task, serve(self.plan, task, Watch(armed=False)))]
        except Exception as error:
            return [(task, error)]
