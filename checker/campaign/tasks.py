"""The base of the tasks that a campaign gives its workers."""

from __future__ import annotations

from typing import TypeVar

from .. import sandbox
from .plan import Plan

T = TypeVar("T")


class Task(sandbox.Task[Plan, T]):
    """Runs with the plan's stages loaded, and under its limit on memory."""

    def prepare(self, plan: Plan, watchdog: sandbox.Watchdog) -> None:
        load_stages(plan)
        if watchdog.armed:
            sandbox.limit_memory(plan.memory)


def load_stages(plan: Plan) -> None:
    for stage in plan.stages.values():
        stage.load()


def local_pool(plan: Plan, jobs: int) -> sandbox.Pool[Plan]:
    """`jobs` forked workers or, for 0, this process."""
    # Before the fork, so that a worker that crashes is replaced at once.
    load_stages(plan)
    return sandbox.ProcessPool(plan, jobs) if jobs else sandbox.InlinePool(plan)
