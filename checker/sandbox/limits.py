"""The limits on a worker's time and memory.

The time limit is a kernel timer that kills the process. So it stops native code, and also a worker whose
parent was killed.
"""

from __future__ import annotations

import ctypes
import mmap
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

# How long our own code may run between two calls of a subject.
_OWN_SECONDS: Final = 120.0
_TIMER_SLACK: Final = 2.0
_UNSET: Final = -1


class _Shared(ctypes.Structure):
    _fields_ = (
        ("case", ctypes.c_int64),
        ("stage", ctypes.c_int64),
        ("child", ctypes.c_int64),
        ("limit", ctypes.c_double),
        ("deadline", ctypes.c_double),
    )


class Watchdog:
    """A worker's timer, and its current case and stage, in memory that its parent can read after a crash.

    Unless it is `armed`, it stops nothing.
    """

    def __init__(self, *, armed: bool = True) -> None:
        self.shared = _Shared.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Shared)))
        self.armed = armed
        self.reset()

    @property
    def case(self) -> int | None:
        return None if self.shared.case == _UNSET else int(self.shared.case)

    @property
    def stage(self) -> int | None:
        """The index of the stage that is running. There is none while our own code runs."""
        return None if self.shared.stage == _UNSET else int(self.shared.stage)

    @property
    def is_overdue(self) -> bool:
        """Whether the timer should have fired, so that the subject must have disabled it."""
        return bool(0 < self.shared.deadline < time.monotonic())

    def reset(self) -> None:
        self.shared.case = self.shared.stage = _UNSET

    def start_case(self, number: int) -> None:
        self.shared.case = number
        self.restart()

    def restart(self, seconds: float = _OWN_SECONDS) -> None:
        """Give our own code this long, from now."""
        self._set_timer(_UNSET, seconds)

    def pause(self) -> None:
        self._set_timer(_UNSET, 0)

    @contextmanager
    def __call__(self, stage: int, seconds: float) -> Iterator[None]:
        """Time the code inside, and blame a crash in it on this stage."""
        self._set_timer(stage, seconds)
        try:
            yield
        except KeyboardInterrupt as error:
            if not self.armed:
                raise
            # Ctrl-C does not reach a worker, so the stage itself raised this.
            raise RuntimeError("it raised KeyboardInterrupt").with_traceback(error.__traceback__) from None
        finally:
            self.restart(max(_OWN_SECONDS, seconds))

    def _set_timer(self, stage: int, seconds: float) -> None:
        self.shared.stage, self.shared.limit = stage, seconds
        self.shared.deadline = time.monotonic() + seconds + _TIMER_SLACK if seconds else 0
        if self.armed:
            signal.setitimer(signal.ITIMER_REAL, seconds)


def limit_memory(more: int) -> None:
    """Let this process take `more` bytes than it has now. Only Linux says how much that is."""
    with suppress(OSError):
        pages = int(Path("/proc/self/statm").read_text().split()[5])
        _set_limit("RLIMIT_DATA", pages * mmap.PAGESIZE + more)


def disable_core_dumps() -> None:
    _set_limit("RLIMIT_CORE", 0)


def _set_limit(name: str, value: int) -> None:
    import resource

    which = getattr(resource, name)
    with suppress(ValueError):
        resource.setrlimit(which, (value, resource.getrlimit(which)[1]))
