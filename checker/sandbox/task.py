"""A task, and the three ways in which it can end: it returns, it raises, or its process exits."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, TypeAlias, TypeVar

from ...spec.errors import InputError, RelayError
from .limits import Watchdog

Context = TypeVar("Context")
T = TypeVar("T")


class Task(ABC, Generic[Context, T]):
    """Work that gives a `T`. A task and its result are pickled; the worker's context is not."""

    # Whether it must start in a process that has run no other task.
    needs_new_process: ClassVar[bool] = False

    def prepare(self, context: Context, watchdog: Watchdog) -> None:
        """Called in the worker, before `run`."""

    @abstractmethod
    def run(self, context: Context, watchdog: Watchdog) -> T: ...


@dataclass(frozen=True)
class Returned(Generic[T]):
    value: T


@dataclass(frozen=True)
class Raised:
    """An exception as text, since not every one can be pickled. `bad_input` marks a `RelayError`."""

    type_name: str
    message: str
    bad_input: bool = False

    @classmethod
    def of(cls, error: BaseException) -> Raised:
        return cls(type(error).__name__, str(error), isinstance(error, RelayError))

    def raise_if_bad_input(self) -> None:
        if self.bad_input:
            raise InputError(self.message)

    def __str__(self) -> str:
        return f"{self.type_name}: {self.message}"


@dataclass(frozen=True)
class WorkerExit:
    """A process that crashed or timed out, with its watchdog's `case` and `stage` and its last `output`."""

    how: str
    timed_out: bool = False
    case: int | None = None
    stage: int | None = None
    output: str = ""
    seconds: float = 0.0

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
    def function(self) -> str:
        """The name of the Python function that was running, if that is known."""
        found = re.search(r"most recent call first\):\n\s*File .*, line \d+ in (\S+)", self.output)
        return found[1] if found else ""

    def __str__(self) -> str:
        return f"{self.how}\n{self.stderr_tail}".rstrip()


Result: TypeAlias = Returned[T] | Raised | WorkerExit


def run_task(task: Task[Context, T], context: Context, watchdog: Watchdog) -> Result[T]:
    """Run a task in this process."""
    try:
        watchdog.restart()
        task.prepare(context, watchdog)
        return Returned(task.run(context, watchdog))
    except Exception as error:
        return Raised.of(error)
    finally:
        watchdog.pause()
