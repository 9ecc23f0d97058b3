"""An evaluator that keeps a record of what a run did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..spec.errors import OutOfFuel, Trap
from ..spec.module import Module
from ..spec.syntax import Expr, Function, OpCall
from ..spec.trampoline import Step
from .entry import run_main
from .evaluator import DEFAULT_FUEL, Evaluator
from .values import Closure, Frame, Ref, Store, Value


class OperatorCall(NamedTuple):
    """One call of an operator. `result` is None if it trapped."""

    node: OpCall
    operands: Sequence[Value]
    result: Value


class Access(NamedTuple):
    """One read or write of a reference."""

    ref: Ref
    is_write: bool


class Recorder(Evaluator):
    """Evaluates as usual, and records:

    - `reached`: each node whose evaluation began, in order;
    - `values`: the first value of each node that returned one;
    - `calls`: every operator call, in order;
    - `called`: the functions that were called, and `recursive`: those called again before they returned;
    - `accesses`: every read and write of a reference, in order;
    - `returned`: whether `record` saw @main return.
    """

    def __init__(self, module: Module, fuel: int = DEFAULT_FUEL) -> None:
        super().__init__(module, fuel)
        self.reached: dict[Expr, None] = {}
        self.values: dict[Expr, Value] = {}
        self.calls: list[OperatorCall] = []
        self.called: set[Function] = set()
        self.recursive: set[Function] = set()
        self.accesses: list[Access] = []
        self.returned = False
        self.store = _RecordingStore(self.accesses)
        self._active: Counter[Function] = Counter()

    def eval_node(self, node: Expr, frame: Frame) -> Step[Value]:
        self.reached[node] = None
        value = yield super().eval_node(node, frame)
        self.values.setdefault(node, value)
        return value

    def apply(self, function: Value, args: Sequence[Value]) -> Step[Value]:
        if not isinstance(function, Closure):
            return (yield super().apply(function, args))
        code = function.function
        self.called.add(code)
        if self._active[code]:
            self.recursive.add(code)
        self._active[code] += 1
        result = yield super().apply(function, args)
        self._active[code] -= 1
        return result

    def apply_operator(self, node: OpCall, operands: Sequence[Value]) -> Value:
        result = None
        try:
            result = super().apply_operator(node, operands)
            return result
        finally:
            self.calls.append(OperatorCall(node, operands, result))


def record(module: Module, inputs: Sequence[Value], fuel: int = DEFAULT_FUEL) -> Recorder:
    """The record of one run of @main, up to its return, a trap, or the end of the fuel."""
    recorder = Recorder(module, fuel)
    with suppress(Trap, OutOfFuel):
        run_main(recorder, inputs)
        recorder.returned = True
    return recorder


class _RecordingStore(Store):
    def __init__(self, accesses: list[Access]) -> None:
        super().__init__()
        self.accesses = accesses

    def read(self, ref: Ref) -> Value:
        self.accesses.append(Access(ref, is_write=False))
        return super().read(ref)

    def write(self, ref: Ref, value: Value) -> None:
        self.accesses.append(Access(ref, is_write=True))
        super().write(ref, value)
