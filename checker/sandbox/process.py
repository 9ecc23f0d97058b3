"""A forked process that answers requests, and whose death is an answer too.

Forking lets a subject be any Python object, a lambda as well. The clock is a kernel timer that kills the
process, so it stops native code, and also a worker whose campaign was killed.
"""

from __future__ import annotations

import ctypes
import faulthandler
import gc
import mmap
import os
import re
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Final, NoReturn

from ...spec.errors import InputError
from .shell import ending

NOBODY: Final = -1

# What our own code may take between two turns of a subject.
_OWN_SECONDS: Final = 120.0
_TIMER_SLACK: Final = 2.0
_OUTPUT_KEPT: Final = 16_000


class _Slots(ctypes.Structure):
    _fields_ = (
        ("case", ctypes.c_int64),
        ("stage", ctypes.c_int64),
        ("child", ctypes.c_int64),
        ("allowed", ctypes.c_double),
        ("deadline", ctypes.c_double),
    )


class Watch:
    """What a worker is doing, in memory that outlives it. Without `armed`, nothing is ever stopped."""

    def __init__(self, *, armed: bool = True) -> None:
        self.slots = _Slots.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Slots)))
        self.armed = armed
        self.slots.case = self.slots.stage = NOBODY

    def begin(self, case: int) -> None:
        self.slots.case = case
        self.allow(NOBODY, _OWN_SECONDS)

    def allow(self, stage: int, seconds: float) -> None:
        """Zero seconds is no limit."""
        self.slots.stage, self.slots.allowed = stage, seconds
        self.slots.deadline = time.monotonic() + seconds + _TIMER_SLACK if seconds else 0
        if self.armed:
            signal.setitimer(signal.ITIMER_REAL, seconds)

    @contextmanager
    def __call__(self, stage: int, seconds: float) -> Iterator[None]:
        self.allow(stage, seconds)
        try:
            yield
        finally:
            self.allow(NOBODY, max(_OWN_SECONDS, seconds))


@dataclass(frozen=True)
class WorkerExit:
    """`stage` is the one whose turn it was, or `NOBODY`. `output` is the last that the process wrote."""

    how: str
    timed_out: bool
    case: int
    stage: int
    output: str
    seconds: float

    @property
    def stderr_tail(self) -> str:
        """What the subject printed, and its innermost Python frames."""
        printed, _, stack = self.output.partition("(most recent call first):\n")
        said = [
            line
            for line in printed.splitlines()[: -1 if stack else None]
            if line.strip() and not line.startswith("Fatal Python")
        ]
        frames = [line for line in stack.splitlines() if line.startswith("  File")]
        ours = [str(Path(__file__).parents[1] / name) for name in ("properties", "subjects")]
        theirs = next((i for i, line in enumerate(frames) if any(each in line for each in ours)), len(frames))
        return "\n".join([*said[-6:], *frames[: min(theirs, 4)]])

    @property
    def place(self) -> str:
        found = re.search(r"most recent call first\):\n\s*File .*, line \d+ in (\S+)", self.output)
        return found[1] if found else ""


class Process:
    """Runs `serve(request, watch)` for each request. It starts when first needed, and again after a death."""

    def __init__(self, serve: Callable[[Any, Watch], Any], parent: Watch | None = None) -> None:
        if not hasattr(os, "fork"):
            raise InputError("worker processes need fork, which this system lacks; use 0 jobs")
        self.serve = serve
        self.parent = parent
        self.watch = Watch()
        self.pid: int | None = None
        self.asked_at = 0.0
        self.connection: Connection[Any, Any]

    def send(self, request: Any) -> None:
        if self.pid is None:
            self._start()
        self.watch.slots.case = self.watch.slots.stage = NOBODY
        self.asked_at = time.monotonic()
        with suppress(OSError):
            self.connection.send(request)

    @property
    def overdue(self) -> bool:
        """The subject has disabled the timer."""
        return bool(0 < self.watch.slots.deadline < time.monotonic())

    def receive(self) -> Any:
        """The answer, or a `WorkerExit`. Raises what `serve` raised."""
        while not self.connection.poll(0.1):
            if self.overdue:
                return self._bury(timed_out=True)
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            return self._bury(timed_out=False)
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def ask(self, request: Any) -> Any:
        self.send(request)
        return self.receive()

    def stop(self) -> int:
        """End the process and all that it started. Returns its exit code."""
        if self.pid is None:
            return 0
        pid, self.pid = self.pid, None
        for group in (pid, self.watch.slots.child):
            with suppress(ProcessLookupError, PermissionError):
                if group:
                    os.killpg(group, signal.SIGKILL)
        status = os.waitpid(pid, 0)[1]
        self.watch.slots.child = self.watch.slots.deadline = 0
        if self.parent:
            self.parent.slots.child = 0
        self.connection.close()
        self.output.close()
        return os.waitstatus_to_exitcode(status)

    def _bury(self, *, timed_out: bool) -> WorkerExit:
        length = os.fstat(self.output.fileno()).st_size
        output = os.pread(self.output.fileno(), _OUTPUT_KEPT, max(0, length - _OUTPUT_KEPT))
        slots, code = self.watch.slots, self.stop()
        timed_out |= code == -signal.SIGALRM
        how = f"it did not finish in {slots.allowed:.3g} s" if timed_out else f"the process {ending(code)}"
        return WorkerExit(
            how,
            timed_out,
            slots.case,
            slots.stage,
            output.decode(errors="replace"),
            time.monotonic() - self.asked_at,
        )

    def _start(self) -> None:
        self.connection, theirs = Pipe()
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        with warnings.catch_warnings():
            # Python warns of forking beside other threads. The child uses none of their locks.
            warnings.simplefilter("ignore", DeprecationWarning)
            pid = os.fork()
        if pid == 0:
            self._live(theirs)
        self.pid = pid
        with suppress(OSError):
            os.setpgid(pid, pid)
        if self.parent:
            self.parent.slots.child = pid
        theirs.close()

    def _live(self, connection: Connection[Any, Any]) -> NoReturn:
        try:
            self.connection.close()
            _detach(self.output.fileno())
            while True:
                request = connection.recv()
                os.ftruncate(2, 0)
                os.lseek(2, 0, os.SEEK_SET)
                try:
                    answer = self.serve(request, self.watch)
                except Exception as error:
                    answer = error
                self.watch.allow(NOBODY, 0)
                connection.send(answer)
        finally:
            os._exit(1)


def _detach(output: int) -> None:
    """Leave Ctrl-C and the terminal to the parent, and say where a crash or a hang happens."""
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    # The inherited streams stay referenced: dropping one would flush the parent's buffer a second time.
    _inherited.extend((sys.stdout, sys.stderr))
    sys.stdout = sys.stderr = open(2, "w", buffering=1, errors="replace", closefd=False)  # noqa: SIM115
    faulthandler.unregister(signal.SIGALRM)
    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    faulthandler.enable(2, all_threads=False)
    faulthandler.register(signal.SIGALRM, 2, all_threads=False, chain=True)
    _lower_limit("RLIMIT_CORE", 0)
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)


_inherited: list[object] = []


def limit_memory(more: int) -> None:
    """Let this process take `more` bytes than it has now. Only Linux says how much that is."""
    with suppress(OSError):
        pages = int(Path("/proc/self/statm").read_text().split()[5])
        _lower_limit("RLIMIT_DATA", pages * mmap.PAGESIZE + more)


def _lower_limit(name: str, value: int) -> None:
    import resource

    which = getattr(resource, name)
    with suppress(ValueError):
        resource.setrlimit(which, (value, resource.getrlimit(which)[1]))
