"""A forked process that runs tasks. Forking lets its context be any Python object, a lambda as well."""

from __future__ import annotations

import faulthandler
import gc
import os
import signal
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Final, Generic, NoReturn, cast

from ...spec.errors import InputError
from .limits import Watchdog, disable_core_dumps
from .shell import ending
from .task import Context, Raised, Result, T, Task, WorkerExit, run_task

_OUTPUT_KEPT: Final = 16_000


class Worker(Generic[Context]):
    """The process starts when it is first needed, and again after a crash.

    A worker that another worker starts is given that one's watchdog as `parent`, and is stopped with it.
    """

    def __init__(self, context: Context, parent: Watchdog | None = None) -> None:
        if not hasattr(os, "fork"):
            raise InputError("worker processes need fork, which this system lacks; use 0 jobs")
        self.context = context
        self.parent = parent
        self.watchdog = Watchdog()
        self.pid: int | None = None
        self.connection: Connection[object, object]

    def __enter__(self) -> Worker[Context]:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def run(self, task: Task[Context, T]) -> Result[T]:
        return self.submit(task).result()

    def submit(self, task: Task[Context, T]) -> Future[Context, T]:
        """Start a task. The one before it must have given its result."""
        if task.needs_new_process:
            self.stop()
        if self.pid is None:
            self._start()
        self.watchdog.reset()
        future = Future[Context, T](self, time.monotonic())
        with suppress(OSError):
            self.connection.send(task)
        return future

    def stop(self) -> int:
        """End the process and all that it started. Returns its exit code."""
        if self.pid is None:
            return 0
        shared = self.watchdog.shared
        for group in (self.pid, shared.child):
            with suppress(ProcessLookupError, PermissionError):
                if group:
                    os.killpg(group, signal.SIGKILL)
        pid, self.pid = self.pid, None
        status = os.waitpid(pid, 0)[1]
        shared.child = shared.deadline = 0
        if self.parent:
            self.parent.shared.child = 0
        self.connection.close()
        self.output.close()
        return os.waitstatus_to_exitcode(status)

    def collect_exit(self, seconds: float, *, timed_out: bool) -> WorkerExit:
        """Stop a process that has crashed or hung, and describe how it ended."""
        length = os.fstat(self.output.fileno()).st_size
        output = os.pread(self.output.fileno(), _OUTPUT_KEPT, max(0, length - _OUTPUT_KEPT))
        watchdog, code = self.watchdog, self.stop()
        timed_out |= code == -signal.SIGALRM
        limit = watchdog.shared.limit
        how = f"it did not finish in {limit:.3g} s" if timed_out else f"the process {ending(code)}"
        return WorkerExit(
            how, timed_out, watchdog.case, watchdog.stage, output.decode(errors="replace"), seconds
        )

    def _start(self) -> None:
        self.connection, theirs = Pipe()
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        with warnings.catch_warnings():
            # Python warns of forking beside other threads. The child uses none of their locks.
            warnings.simplefilter("ignore", DeprecationWarning)
            pid = os.fork()
        if pid == 0:
            self._serve(theirs)
        self.pid = pid
        with suppress(OSError):
            os.setpgid(pid, pid)
        if self.parent:
            self.parent.shared.child = pid
        theirs.close()

    def _serve(self, connection: Connection[object, Task[Context, object]]) -> NoReturn:
        try:
            self.connection.close()
            _detach(self.output.fileno())
            while True:
                task = connection.recv()
                os.ftruncate(2, 0)
                os.lseek(2, 0, os.SEEK_SET)
                result = run_task(task, self.context, self.watchdog)
                try:
                    connection.send(result)
                except Exception as error:
                    connection.send(Raised.of(error))
        finally:
            os._exit(1)


@dataclass(frozen=True)
class Future(Generic[Context, T]):
    """A task that a worker has been given."""

    worker: Worker[Context]
    started: float

    def result(self) -> Result[T]:
        """Wait for the task to end."""
        worker = self.worker
        while not worker.connection.poll(0.1):
            if worker.watchdog.is_overdue:
                return worker.collect_exit(time.monotonic() - self.started, timed_out=True)
        try:
            return cast(Result[T], worker.connection.recv())
        except (EOFError, OSError):
            return worker.collect_exit(time.monotonic() - self.started, timed_out=False)


def _detach(output: int) -> None:
    """Leave Ctrl-C and the terminal to the parent, and print the stack on a crash or a timeout."""
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    # The inherited streams stay referenced: dropping one would flush the parent's buffer a second time.
    _inherited.extend((sys.stdout, sys.stderr))
    sys.stdout = sys.stderr = open(2, "w", buffering=1, errors="replace", closefd=False)  # noqa: SIM115
    faulthandler.unregister(signal.SIGALRM)
    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    faulthandler.enable(2, all_threads=False)
    faulthandler.register(signal.SIGALRM, 2, all_threads=False, chain=True)
    disable_core_dumps()
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)


def in_worker() -> bool:
    """Whether this process is a worker, whose children end with it."""
    return bool(_inherited)


_inherited: list[object] = []
