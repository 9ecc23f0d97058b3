"""The evaluation rules, one method each.

A rule evaluates a premise with `yield` (see `spec/trampoline.py`). Subclasses give tensors another
meaning, such as dual numbers or symbolic terms, through `constant`, `apply_operator` and `decide`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..spec.errors import OutOfFuel, Stuck, Trap
from ..spec.module import Module
from ..spec.operators.intrinsics import EVENT
from ..spec.rules import RuleRegistry
from ..spec.syntax import (
    Call,
    Constant,
    Construct,
    ConstructorPattern,
    Expr,
    Function,
    Global,
    If,
    Let,
    Match,
    OpCall,
    Pattern,
    Projection,
    RefNew,
    RefRead,
    RefWrite,
    Tuple,
    TuplePattern,
    Var,
)
from ..spec.trampoline import Step, run
from ..spec.types import Type
from .kernels import call_kernel
from .sizes import SizeChecker
from .values import Closure, Data, Frame, Store, Value

DEFAULT_FUEL = 1_000_000

rule = RuleRegistry()


class Evaluator:
    """Runs a well-typed module. Each call of a function costs one unit of fuel."""

    def __init__(self, module: Module, fuel: int = DEFAULT_FUEL) -> None:
        self.module = module
        self.typing = module.typing
        self.fuel = self.initial_fuel = fuel
        self.store = Store()
        self.sizes = SizeChecker(module)
        self.rules = rule.dispatch(self)
        self.event_count = 0
        self.on_event: Callable[[str, Value], None] = lambda name, arguments: None
        self._running = False

    def global_value(self, name: str) -> Closure:
        return Closure(self.module.functions[name], Frame(self.typing.sharing[name]), self.resume)

    def call(self, function: Value, args: Sequence[Value]) -> Value:
        """Call a function value from Python. A call from outside any run starts with all the fuel."""
        was_running, self._running = self._running, True
        if not was_running:
            self.fuel = self.initial_fuel
        try:
            return run(self.apply(function, args))
        finally:
            self._running = was_running

    def resume(self, closure: Closure, args: Sequence[Value]) -> Value:
        """Call one of this run's closures from Python."""
        return self.call(closure, args)

    def evaluate(self, node: Expr, frame: Frame) -> Step[Value] | Value:
        if node in frame.sharing.shared:
            return self.eval_shared(node, frame)
        return self.eval_node(node, frame)

    def eval_node(self, node: Expr, frame: Frame) -> Step[Value] | Value:
        step = self.rules[type(node)](node, frame)
        return self._checked(step, node) if self.typing.dynamic else step

    def evaluate_each(self, nodes: Sequence[Expr], frame: Frame) -> Step[tuple[Value, ...]]:
        values = []
        for node in nodes:
            values.append((yield self.evaluate(node, frame)))
        return tuple(values)

    @rule("E-Share")
    def eval_shared(self, node: Expr, frame: Frame) -> Step[Value]:
        """A use inside a block finds the value that `E-Hoist` left in an enclosing frame."""
        if frame.depth == frame.sharing.shared[node] and node not in frame:
            frame[node] = yield self.eval_node(node, frame)
        return frame[node]

    @rule("E-Hoist")
    def hoist(self, node: Expr, frame: Frame) -> Step[tuple[Value, ...]] | None:
        early = frame.sharing.hoisted.get(node)
        return self.evaluate_each(early, frame) if early else None

    @rule("E-Var", Var)
    def eval_var(self, node: Var, frame: Frame) -> Value:
        return frame[node]

    @rule("E-Global", Global)
    def eval_global(self, node: Global, frame: Frame) -> Value:
        return self.global_value(node.name)

    @rule("E-Const", Constant)
    def eval_constant(self, node: Constant, frame: Frame) -> Value:
        return self.constant(node)

    @rule("E-Let", Let)
    def eval_let(self, node: Let, frame: Frame) -> Step[Value]:
        """A closure looks variables up in this same frame when it runs, so it can call itself."""
        self.bind(node.var, (yield self.evaluate(node.value, frame)), frame)
        return (yield self.evaluate(node.body, frame))

    @rule("E-Fn", Function)
    def eval_function(self, node: Function, frame: Frame) -> Step[Value]:
        yield self.hoist(node, frame)
        return Closure(node, frame, self.resume)

    @rule("E-Call", Call)
    def eval_call(self, node: Call, frame: Frame) -> Step[Value]:
        args = yield self.evaluate_each(node.args, frame)
        function = yield self.evaluate(node.callee, frame)
        return (yield self.apply(function, args))

    @rule("E-Apply")
    def apply(self, function: Value, args: Sequence[Value]) -> Step[Value]:
        if self.fuel <= 0:
            raise OutOfFuel(f"out of fuel after {self.initial_fuel:,} function calls")
        self.fuel -= 1
        if not isinstance(function, Closure) or function.resume != self.resume:
            return function(*args)
        frame = function.frame.enter()
        for param, arg in zip(function.function.params, args, strict=True):
            self.bind(param, arg, frame)
        result = yield self.evaluate(function.function.body, frame)
        if self.typing.dynamic:
            self.check_size(result, self.typing.type_of(function.function).parts[-1], function.function)
        return result

    @rule("E-Op", OpCall)
    def eval_operator(self, node: OpCall, frame: Frame) -> Step[Value]:
        operands = yield self.evaluate_each(node.args, frame)
        return self.emit_event(node, operands) if node.op == EVENT else self.apply_operator(node, operands)

    @rule("E-Event")
    def emit_event(self, node: OpCall, operands: Sequence[Value]) -> Value:
        self.on_event(node.attrs["name"], operands[0])
        self.event_count += 1
        return np.array(self.event_count - 1, np.int64)

    @rule("E-If", If)
    def eval_if(self, node: If, frame: Frame) -> Step[Value]:
        condition = yield self.evaluate(node.condition, frame)
        yield self.hoist(node, frame)
        return (yield self.evaluate(node.then if self.decide(condition) else node.otherwise, frame.enter()))

    @rule("E-Tuple", Tuple)
    def eval_tuple(self, node: Tuple, frame: Frame) -> Step[Value]:
        return self.evaluate_each(node.fields, frame)

    @rule("E-Proj", Projection)
    def eval_projection(self, node: Projection, frame: Frame) -> Step[Value]:
        return (yield self.evaluate(node.operand, frame))[node.index]

    @rule("E-Ref", RefNew)
    def eval_ref_new(self, node: RefNew, frame: Frame) -> Step[Value]:
        return self.store.allocate((yield self.evaluate(node.value, frame)))

    @rule("E-Read", RefRead)
    def eval_ref_read(self, node: RefRead, frame: Frame) -> Step[Value]:
        return self.store.read((yield self.evaluate(node.ref, frame)))

    @rule("E-Write", RefWrite)
    def eval_ref_write(self, node: RefWrite, frame: Frame) -> Step[Value]:
        ref, value = yield self.evaluate_each((node.ref, node.value), frame)
        if self.typing.dynamic:
            self.check_size(value, self.typing.type_of(node.ref).parts[0], node)
        self.store.write(ref, value)
        return ()

    @rule("E-Con", Construct)
    def eval_construct(self, node: Construct, frame: Frame) -> Step[Value]:
        return Data(node.constructor, (yield self.evaluate_each(node.args, frame)))

    @rule("E-Match", Match)
    def eval_match(self, node: Match, frame: Frame) -> Step[Value]:
        value = yield self.evaluate(node.scrutinee, frame)
        yield self.hoist(node, frame)
        for clause in node.clauses:
            bindings: dict[Var, Value] = {}
            if self.matches(clause.pattern, value, bindings):
                inner = frame.enter()
                for var, part in bindings.items():
                    self.bind(var, part, inner)
                return (yield self.evaluate(clause.body, inner))
        if node.complete:
            raise Stuck("no clause of a complete match applies")
        raise Trap("no clause matches", node.span, rule="E-Match")

    @rule("E-Pattern")
    def matches(self, pattern: Pattern, value: Value, bindings: dict[Var, Value]) -> bool:
        match pattern:
            case Var():
                bindings[pattern] = value
            case TuplePattern(fields):
                return all(self.matches(*pair, bindings) for pair in zip(fields, value, strict=True))
            case ConstructorPattern(constructor, fields):
                return constructor == value.constructor and all(
                    self.matches(*pair, bindings) for pair in zip(fields, value.fields, strict=True)
                )
        return True

    @rule("E-Size")
    def check_size(self, value: Value, expected: Type, at: Expr) -> None:
        if mismatch := self.sizes.mismatch(value, expected):
            raise Trap(mismatch, at.span, rule="E-Size")

    def bind(self, var: Var, value: Value, frame: Frame) -> None:
        if self.typing.dynamic:
            self.check_size(value, self.typing.type_of(var), var)
        frame[var] = value

    def _checked(self, step: Step[Value] | Value, node: Expr) -> Step[Value]:
        value = yield step
        self.check_size(value, self.typing.type_of(node), node)
        return value

    def constant(self, node: Constant) -> Value:
        return node.value

    def apply_operator(self, node: OpCall, operands: Sequence[Value]) -> Value:
        static_type = None if self.typing.dynamic else self.typing.type_of(node)
        return call_kernel(self.module.operators[node.op], node, operands, static_type)

    def decide(self, condition: Value) -> bool:
        return bool(condition)
