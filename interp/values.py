"""Values, and the store that references point into.

A value is a tensor (a numpy array, of rank 0 for a scalar), a tuple of values, `Data`, a `Ref`, or a
function: a `Closure`, or any Python callable that a caller passed in.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from ..spec import trampoline
from ..spec.sharing import Sharing
from ..spec.syntax import Expr, Function
from ..spec.trampoline import Step

Value: TypeAlias = Any


class Data:
    """A constructor with its fields: `Data("Cons", (head, tail))`."""

    __slots__ = ("constructor", "fields")
    __match_args__ = ("constructor", "fields")

    def __init__(self, constructor: str, fields: Iterable[Value] = ()) -> None:
        self.constructor = constructor
        self.fields = tuple(fields)

    def __repr__(self) -> str:
        from .display import show

        return show(self)


class Ref:
    """A reference. Two are aliases when they are the same object. A run changes `value` in place."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value

    def __repr__(self) -> str:
        from .display import show

        return show(self)


class Responder:
    """A stub function for an input. It ignores its arguments, and returns each of `results` in turn."""

    def __init__(self, results: Sequence[Value]) -> None:
        self.results = tuple(results)
        self.calls = 0

    def __call__(self, *args: Value) -> Value:
        self.calls += 1
        return self.results[(self.calls - 1) % len(self.results)]

    def __repr__(self) -> str:
        return "<function>"


class Handle(str):
    """Stands for a reference or a function in an event. Aliases have one handle; functions never share."""

    def __repr__(self) -> str:
        return str(self)


class Store:
    """The cells of one run, numbered in the order in which the run first met them."""

    def __init__(self) -> None:
        self.addresses: dict[Ref, int] = {}

    def adopt(self, ref: Ref) -> Ref:
        self.addresses.setdefault(ref, len(self.addresses))
        return ref

    def allocate(self, value: Value) -> Ref:
        return self.adopt(Ref(value))

    def read(self, ref: Ref) -> Value:
        return ref.value

    def write(self, ref: Ref, value: Value) -> None:
        ref.value = value


class Frame(dict[Expr, Value]):
    """One run of a block: the values of its variables and of its shared nodes."""

    __slots__ = ("depth", "parent", "sharing")

    def __init__(self, sharing: Sharing, parent: Frame | None = None) -> None:
        self.sharing = sharing
        self.parent = parent
        self.depth: int = 0 if parent is None else parent.depth + 1

    def enter(self) -> Frame:
        """The frame for one run of a block directly inside this one."""
        return Frame(self.sharing, self)

    def __missing__(self, key: Expr) -> Value:
        # A binding never changes, so the frames on the way can remember it. Deep nests stay linear.
        passed, frame = [], self
        while key not in frame:
            passed.append(frame)
            if frame.parent is None:
                raise KeyError(key)
            frame = frame.parent
        value = frame[key]
        for each in passed:
            each[key] = value
        return value


class Closure:
    """A function with the frame it was made in. Calling it from Python continues the run that made it."""

    __slots__ = ("frame", "function", "resume")

    def __init__(self, function: Function, frame: Frame, resume: Callable[..., Value]) -> None:
        self.function = function
        self.frame = frame
        self.resume = resume

    def __call__(self, *args: Value) -> Value:
        return self.resume(self, args)

    def __repr__(self) -> str:
        return "<function>"


def copy_values(values: Sequence[Value]) -> tuple[Value, ...]:
    """Equal values with the same aliasing, whose references and responders are new."""
    copies: dict[int, Value] = {}

    def each(parts: Sequence[Value]) -> Step[tuple[Value, ...]]:
        copied = []
        for part in parts:
            copied.append((yield one(part)) if isinstance(part, tuple | Data | Ref | Responder) else part)
        return tuple(copied)

    def one(value: Value) -> Step[Value]:
        if id(value) in copies:
            return copies[id(value)]
        if isinstance(value, Ref):
            ref = copies[id(value)] = Ref(None)
            (ref.value,) = yield each((value.value,))
        elif isinstance(value, Responder):
            responder = copies[id(value)] = Responder(())
            responder.results = yield each(value.results)
        elif isinstance(value, Data):
            copies[id(value)] = Data(value.constructor, (yield each(value.fields)))
        else:
            copies[id(value)] = yield each(value)
        return copies[id(value)]

    return trampoline.run(each(values))
