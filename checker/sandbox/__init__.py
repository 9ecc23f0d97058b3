"""Worker processes, with limits on time and memory. A crash or a timeout is returned as a value."""

from .limits import Watchdog, limit_memory
from .pool import InlinePool, Job, Pool, ProcessPool
from .task import Raised, Result, Returned, Task, WorkerExit
from .worker import Worker

__all__ = [
    "InlinePool",
    "Job",
    "Pool",
    "ProcessPool",
    "Raised",
    "Result",
    "Returned",
    "Task",
    "Watchdog",
    "Worker",
    "WorkerExit",
    "limit_memory",
]
