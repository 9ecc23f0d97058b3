"""Recursion that does not use Python's stack.

Write a recursive function as a generator, and a recursive call as `result = yield f(x)`. A function
that can answer at once may return the answer in place of a generator.

An exception leaves `run` directly: it does not pass through the generators that are waiting.
"""

import gc
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from types import GeneratorType
from typing import Any, TypeAlias, TypeVar, overload

T = TypeVar("T")
Step: TypeAlias = Generator[Any, Any, T]


@overload
def run(step: Step[T]) -> T: ...
@overload
def run(step: Step[T] | T) -> T: ...
def run(step: Step[T] | T) -> T:
    """Run a step, and every step that it yields, and return its result."""
    if not isinstance(step, GeneratorType):
        return step  # type: ignore[return-value]
    waiting: list[Any] = []
    current: Any = step
    value: Any = None
    while True:
        try:
            value = current.send(value)
        except StopIteration as finished:
            value = finished.value
            if not waiting:
                return value  # type: ignore[no-any-return]
            current = waiting.pop()
        else:
            if type(value) is GeneratorType:
                waiting.append(current)
                current, value = value, None


@contextmanager
def collector_paused() -> Iterator[None]:
    """Suspend cycle collection, which would rescan a large program again and again while it is built."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
