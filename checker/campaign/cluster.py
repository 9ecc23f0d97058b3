"""The same tasks on a dask.distributed cluster.

A dask worker runs each task in a process of its own, so a subject cannot take the worker down. If a worker
is lost all the same, the scheduler hands its tasks to another.
"""

from __future__ import annotations

import pickle
import time
from contextlib import suppress
from functools import partial
from typing import Any, Final

from ...spec.errors import InputError
from ..sandbox.process import Process
from .plan import Plan
from .pools import Pool, answer_of
from .tasks import Task, serve

_CONNECT_SECONDS: Final = 10
_SECONDS_WITHOUT_WORKERS: Final = 60


def _run_on_worker(pickled_plan: bytes, task: Task) -> Any:
    plan: Plan = pickle.loads(pickled_plan)
    for stage in plan.stages.values():
        stage.load()
    process = Process(partial(serve, plan))
    try:
        process.send(task)
        return answer_of(process)
    finally:
        process.stop()


class ClusterLost(InputError):
    """The scheduler, or every worker, has gone."""


class ClusterPool(Pool):
    batch_seconds = 2.0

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
        try:
            self.client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a dask scheduler at {address}: {error}") from None
        self.running: dict[Any, Task] = {}
        self.threads = 0
        self.counted_at = 0.0
        self.staffed_at = time.monotonic()

    @property
    def has_room(self) -> bool:
        return len(self.running) < max(1, self._count_threads())

    def _count_threads(self) -> int:
        """Workers come and go."""
        now = time.monotonic()
        if now > self.counted_at + 1:
            self.counted_at, self.threads = now, 0
            with suppress(OSError):
                self.threads = sum(self.client.nthreads().values()) if self.client.status == "running" else 0
        if self.threads:
            self.staffed_at = now
        elif now > self.staffed_at + _SECONDS_WITHOUT_WORKERS or self.client.status == "closed":
            raise ClusterLost("the cluster has no workers, or its scheduler has gone")
        return self.threads

    def submit(self, task: Task) -> None:
        # Bound here, since dask would look inside a task that was passed as an argument.
        work = partial(_run_on_worker, self.pickled_plan, task)
        self.running[self.client.submit(work, pure=False)] = task

    def collect(self, timeout: float) -> list[tuple[Task, Any]]:
        import distributed

        with suppress(Exception):
            distributed.wait(list(self.running), timeout, return_when="FIRST_COMPLETED")
        self._count_threads()
        done = [future for future in self.running if future.done()]
        return [(self.running.pop(future), self._answer(future)) for future in done]

    def _answer(self, future: Any) -> Any:
        try:
            return future.result(timeout=_SECONDS_WITHOUT_WORKERS)
        except Exception as error:
            raise ClusterLost(f"the cluster could not run a task: {type(error).__name__}: {error}") from None

    def close(self) -> None:
        with suppress(OSError):
            self.client.close()
