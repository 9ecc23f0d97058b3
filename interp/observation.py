"""Observing a run: everything that a caller of @main can see.

A caller runs @main and looks at the result. If that or an argument holds functions or references, it goes
on: it calls the functions several times, writes to the references, and reads them all after each call.
Functions that it passed in do all that too when they are called. Its actions depend only on its choices and
on what it has seen, so two programs that no caller can tell apart give the same list of events.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple, TypeAlias

from ..spec import trampoline
from ..spec.errors import LimitError, OutOfFuel, Trap
from ..spec.limits import MAX_VALUE_PARTS
from ..spec.module import MAIN, Module
from ..spec.operators.choices import Choices
from ..spec.operators.intrinsics import EVENT
from ..spec.syntax import OpCall
from ..spec.trampoline import Step
from ..spec.typecheck import typecheck
from ..spec.types import DataType, FunctionType, RefType, TupleType, Type
from .entry import run_main
from .evaluator import Evaluator
from .values import Data, Handle, Ref, Value, copy_values

__all__ = [
    "Caller",
    "Event",
    "Observation",
    "has_events",
    "has_plain_interface",
    "is_plain",
]

_EXTRA_CALLS = 16
_MAX_CALLS = 3000
_MAX_ACTIVE_CALLBACKS = 32
_MAX_NESTED_CALLS = 4

Draw: TypeAlias = Callable[[Type, Choices], Value]


class Event(NamedTuple):
    """`action` has a `{}` for `given`, what the caller passed in. `seen` is what it got back."""

    action: str
    seen: Value
    given: Value = ()


@dataclass(frozen=True)
class Observation:
    """`stop` is what ended it early. `returned` counts the calls that returned, that of @main included."""

    events: Sequence[Event]
    stop: Trap | OutOfFuel | None
    returned: int
    most_fuel: int


def is_plain(module: Module, of: Type) -> bool:
    """Whether values of this type hold no function and no reference."""
    return not any(isinstance(each, FunctionType | RefType) for each in module.types_within(of))


def has_plain_interface(module: Module) -> bool:
    """Whether @main's arguments and result are all that a caller can see."""
    return all(is_plain(module, each) for each in typecheck(module).parts) and not has_events(module)


def has_events(module: Module) -> bool:
    return any(isinstance(node, OpCall) and node.op == EVENT for node in module.typing.types)


@dataclass
class _KnownFunction:
    handle: Handle
    value: Value
    type: FunctionType
    calls: int = 0


class Caller:
    """Observes one run. `draw(type, choices)` makes the values that it passes and writes."""

    def __init__(self, evaluator: Evaluator, choices: Choices, draw: Draw) -> None:
        self.evaluator = evaluator
        self.choices = choices
        self.draw = draw
        self.events: list[Event] = []
        self.functions: list[_KnownFunction] = []
        self.refs: list[tuple[Ref, Type]] = []
        self.handles: dict[Ref, Handle] = {}
        self.given_functions = count()
        self.plain: dict[Type, bool] = {}
        self.calling_from_callback = False
        self.returned = self.most_fuel = self.callbacks = self.parts = 0

    def observe(self, args: Sequence[Value], signature: FunctionType) -> Observation:
        """`signature` is @main's, at the instance that `args` have. They are left as they are."""
        stop = None
        self.evaluator.on_event = self.note_event
        try:
            wrapped, given = self.pass_in(copy_values(args), TupleType(signature.parameters))
            self.finish_call(f"@{MAIN}", run_main(self.evaluator, wrapped), signature.result, given)
            self.explore()
        except (Trap, OutOfFuel) as error:
            stop = error
        return Observation(self.events, stop, self.returned, self.most_fuel)

    def note_event(self, name: str, arguments: Value) -> None:
        self.events.append(Event(f"the program calls {name}", arguments))

    def explore(self) -> None:
        most = min(_MAX_CALLS, _EXTRA_CALLS + 3 * len(self.functions))
        move = 0
        while self.functions and move < min(most, 2 + 3 * len(self.functions)):
            move += 1
            if move > 1 and self.refs and self.choices.chance(40):
                self.write_some()
            least_called = min(self.functions, key=lambda function: function.calls)
            self.call(self.choices.pick(self.functions) if move % 3 == 0 else least_called)

    def call(self, function: _KnownFunction) -> None:
        function.calls += 1
        drawn = tuple(self.argument(each) for each in function.type.parameters)
        args, given = self.pass_in(drawn, TupleType(function.type.parameters))
        before_call = len(self.events)
        try:
            result = self.evaluator.call(function.value, args)
        except (Trap, OutOfFuel):
            self.events[before_call:] = [Event(f"call {function.handle}{{}}", None, given)]
            raise
        self.finish_call(function.handle, result, function.type.result, given)

    def finish_call(self, callee: str, result: Value, result_type: Type, given: Value) -> None:
        self.returned += not self.calling_from_callback
        self.most_fuel = max(self.most_fuel, self.evaluator.initial_fuel - self.evaluator.fuel)
        self.events.append(Event(f"call {callee}{{}}", self.snapshot(result, result_type), given))
        self.read_refs()

    def argument(self, of: Type) -> Value:
        """A new value, or a reference that the program knows already, to test aliasing."""
        if isinstance(of, RefType):
            known = [ref for ref, contents in self.refs if contents == of.contents]
            if known and self.choices.chance(50):
                return self.choices.pick(known)
        return self.draw(of, self.choices)

    def read_refs(self) -> None:
        """Read every known reference. The list grows as more turn up inside them."""
        for ref, contents in self.refs:
            self.count_part()
            self.events.append(Event(f"read {self.handles[ref]}", self.snapshot(ref.value, contents)))

    def write_some(self) -> None:
        ref, contents = self.choices.pick(self.refs)
        ref.value, given = self.pass_in(self.argument(contents), contents)
        self.events.append(Event(f"write {{}} to {self.handles[ref]}", (), given))

    def called_back(self, function: Value, of: FunctionType, name: str, *args: Value) -> Value:
        older = len(self.functions)
        seen = self.snapshot(args, TupleType(of.parameters))
        self.events.append(Event(f"the program calls {name}", seen))
        self.callbacks += 1
        if self.callbacks <= _MAX_ACTIVE_CALLBACKS:
            self.act_during_callback(self.functions[older:])
        return self.pass_in(function(*args), of.result)[0]

    def act_during_callback(self, just_given: Sequence[_KnownFunction]) -> None:
        """Read, call and write while the program waits for a callback to return."""
        self.read_refs()
        if self.functions and not self.calling_from_callback:
            chosen = [each for each in just_given[:_MAX_NESTED_CALLS] if self.choices.chance(75)]
            chosen += [self.choices.pick(self.functions)] if self.choices.chance(25) else []
            self.calling_from_callback = True
            for function in chosen:
                self.call(function)
            self.calling_from_callback = False
        if self.refs and self.choices.chance(50):
            self.write_some()

    def snapshot(self, value: Value, of: Type) -> Value:
        """The value as it is now, with a handle for each function and reference, which become known."""
        return trampoline.run(self.map_leaves(value, of, self.register))

    def register(self, value: Value, of: Type) -> Handle:
        if isinstance(of, FunctionType):
            self.functions.append(_KnownFunction(Handle(f"fn#{len(self.functions)}"), value, of))
            return self.functions[-1].handle
        if value not in self.handles:
            self.handles[value] = Handle(f"ref#{len(self.refs)}")
            self.refs.append((value, of.parts[0]))
        return self.handles[value]

    def pass_in(self, value: Value, of: Type) -> tuple[Value, Value]:
        """The value with its functions wrapped to record their calls, and its form in an event."""
        wrapped = trampoline.run(self.map_leaves(value, of, self.instrument))
        return wrapped, trampoline.run(self.map_leaves(wrapped, of, self.handle_of))

    def instrument(self, value: Value, of: Type) -> Step[Value]:
        if isinstance(of, FunctionType):
            return partial(self.called_back, value, of, f"given function {next(self.given_functions)}")
        if value not in self.handles:
            self.register(value, of)
            value.value = yield self.map_leaves(value.value, of.parts[0], self.instrument)
        return value

    def handle_of(self, value: Value, of: Type) -> Handle:
        return Handle("<function>") if isinstance(of, FunctionType) else self.handles[value]

    def map_leaves(self, value: Value, of: Type, change: Callable[[Value, Type], Value]) -> Step[Value]:
        """The value with `change` applied to each function and reference in it."""
        if of not in self.plain:
            self.plain[of] = is_plain(self.evaluator.module, of)
        if self.plain[of]:
            return value
        self.count_part()
        if isinstance(of, FunctionType | RefType):
            return (yield change(value, of))
        is_data = isinstance(of, DataType)
        types = (
            self.evaluator.module.field_types(of, value.constructor) if isinstance(of, DataType) else of.parts
        )
        fields = []
        for field, field_type in zip(value.fields if is_data else value, types, strict=True):
            fields.append((yield self.map_leaves(field, field_type, change)))
        return Data(value.constructor, fields) if is_data else tuple(fields)

    def count_part(self) -> None:
        self.parts += 1
        if self.parts > MAX_VALUE_PARTS:
            raise LimitError(f"the values have more than {MAX_VALUE_PARTS:,} parts to look at")
