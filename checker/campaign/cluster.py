"""A pool that runs its tasks on a dask.distributed cluster.

A dask worker runs each task in a child process, so a subject cannot take the worker down. If a worker is
lost all the same, the scheduler hands its tasks to another.
"""

from __future__ import annotations

import pickle
import queue
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Final, Protocol, TypeVar, cast

from ...spec.errors import InputError
from ..sandbox import Job, Pool, Result, Task, Worker
from . import cluster_entry
from .plan import Plan
from .tasks import load_stages

T = TypeVar("T")

_CONNECT_SECONDS: Final = 10
_ANSWER_SECONDS: Final = 2
_SECONDS_WITHOUT_WORKERS: Final = 60
# dask gives up on a task after it has lost four workers. We submit it this many times.
_SUBMISSIONS: Final = 5


class ClusterError(InputError):
    """The cluster has gone, or one of its workers cannot run our tasks."""


class _DaskFuture(Protocol):
    def add_done_callback(self, callback: Callable[[_DaskFuture], None]) -> None: ...

    def result(self, timeout: float) -> cluster_entry.Reply: ...


def _run_on_worker(pickled_plan: bytes, task: Task[Plan, T]) -> Result[T]:
    plan: Plan = pickle.loads(pickled_plan)
    load_stages(plan)
    with Worker(plan) as worker:
        return worker.run(task)


class ClusterPool(Pool[Plan]):
    batch_seconds = 2.0
    may_stall = True

    def __init__(self, plan: Plan, address: str) -> None:
        try:
            import cloudpickle  # type: ignore[import-untyped, import-not-found, unused-ignore]
            import distributed
        except ImportError:
            raise InputError("a scheduler needs dask: pip install 'relayspec[dask]'") from None
        try:
            self.pickled_plan = cloudpickle.dumps(plan)
        except Exception as error:
            raise InputError(f"the subject cannot be sent to other machines: {error}") from None
        cloudpickle.register_pickle_by_value(cluster_entry)
        try:
            self.client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a dask scheduler at {address}: {error}") from None
        self.digest = cluster_entry.code_digest()
        self.busy: dict[_DaskFuture, Callable[[], None]] = {}
        self.done: queue.SimpleQueue[_DaskFuture] = queue.SimpleQueue()
        self.threads = 0
        self.counted_at = 0.0
        self.had_workers_at = time.monotonic()

    @property
    def running(self) -> int:
        return len(self.busy)

    @property
    def has_room(self) -> bool:
        return len(self.busy) < max(1, self._count_threads())

    def _count_threads(self) -> int:
        """Workers come and go, so they are counted again every second."""
        now = time.monotonic()
        if now > self.counted_at + 1:
            self.threads = 0
            with suppress(OSError):
                if self.client.status == "running":
                    counts = self.client.sync(self.client.scheduler.ncores, callback_timeout=_ANSWER_SECONDS)
                    self.threads = sum(counts.values())
            self.counted_at = time.monotonic()
        if self.threads:
            self.had_workers_at = now
        elif now > self.had_workers_at + _SECONDS_WITHOUT_WORKERS or self.client.status == "closed":
            raise ClusterError("the cluster has no workers, or its scheduler has gone")
        return self.threads

    def submit(self, job: Job[Plan, T], attempt: int = 1) -> None:
        call = pickle.dumps(partial(_run_on_worker, self.pickled_plan, job.task))
        future: _DaskFuture = self.client.submit(cluster_entry.run, self.digest, call, pure=False)
        self.busy[future] = partial(self._finish, future, job, attempt)
        future.add_done_callback(self.done.put)

    def poll(self, timeout: float) -> None:
        with suppress(queue.Empty):
            self.busy.pop(self.done.get(timeout=timeout))()
        self._count_threads()

    def _finish(self, future: _DaskFuture, job: Job[Plan, T], attempt: int) -> None:
        import distributed

        try:
            pickled, problem = future.result(timeout=_CONNECT_SECONDS)
        except (distributed.KilledWorker, TimeoutError) as error:
            if attempt == _SUBMISSIONS:
                raise ClusterError(f"a task lost its worker again and again: {error}") from None
            self.submit(job, attempt + 1)
            return
        except Exception as error:
            raise ClusterError(f"the cluster could not run a task: {type(error).__name__}: {error}") from None
        if problem:
            raise ClusterError(problem)
        job.on_result(cast(Result[T], pickle.loads(pickled)))

    def close(self) -> None:
        with suppress(OSError):
            self.client.close(timeout=_ANSWER_SECONDS)
