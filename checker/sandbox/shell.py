"""Child processes: running a shell command in a process group, and describing an exit status."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Final

__all__ = ["NOT_STARTED", "ending", "process_group"]

# The shell's statuses for a command that it cannot find, or cannot execute.
NOT_STARTED: Final = (126, 127)


@contextmanager
def process_group(line: str, **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a shell command. On leaving, also after Ctrl-C, it is killed with all that it started."""
    with subprocess.Popen(line, shell=True, start_new_session=True, **streams) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def ending(status: int) -> str:
    """How a process ended, in words. A negative status is a signal's number."""
    if status >= 0:
        return f"exited with status {status}"
    return (
        f"died of {signal.Signals(-status).name if -status in set(signal.Signals) else f'signal {-status}'}"
    )
