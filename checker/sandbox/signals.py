"""Treating SIGTERM and SIGHUP like Ctrl-C, so that child processes are stopped and results are reported."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

_ENDING_SIGNALS: Final = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def interrupt_on_termination(*, then_terminate: bool) -> Iterator[None]:
    """Inside, a signal that would end the process raises `KeyboardInterrupt`.

    With `then_terminate`, the signal takes its usual effect on leaving. A handler that the program has
    installed is left alone.
    """
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        # Tools such as `timeout` send it twice, and the second must not cut the clean-up short.
        if not received:
            received.append(number)
            raise KeyboardInterrupt

    in_main_thread = threading.current_thread() is threading.main_thread()
    taken = [each for each in _ENDING_SIGNALS if in_main_thread and signal.getsignal(each) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received and then_terminate:
            signal.raise_signal(received[0])
