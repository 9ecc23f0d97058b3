"""An evaluator that writes out its derivation."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..spec.module import Module
from ..spec.syntax import (
    ATOMS,
    Construct,
    ConstructorPattern,
    Expr,
    Global,
    Let,
    OpCall,
    Pattern,
    Projection,
    RefNew,
    RefWrite,
    Var,
)
from ..spec.trampoline import Step
from .display import show, show_store
from .evaluator import Evaluator, rule
from .values import Frame, Value

_MAX_INDENT = 40


class Tracer(Evaluator):
    """A rule's name opens its premises, which are indented, and `=>` closes them with its value.

    The store follows each rule that changes it. The body of a let continues at the let's own level.
    """

    def __init__(self, module: Module, fuel: int, write: Callable[[str], None]) -> None:
        super().__init__(module, fuel)
        self.write = write
        self.level = 0
        self.let_vars: set[Var] = set()

    def line(self, text: str) -> None:
        self.write("  " * min(self.level, _MAX_INDENT) + text)

    def open(self, title: str) -> None:
        self.line(title)
        self.level += 1

    def premises(self, title: str, step: Step[Value] | Value) -> Step[Value]:
        self.open(title)
        value = yield step
        self.line(f"=> {show(value, self.store)}")
        self.level -= 1
        return value

    def eval_node(self, node: Expr, frame: Frame) -> Step[Value]:
        title, step = f"{rule.by_node[type(node)]} {_label(node)}".rstrip(), super().eval_node(node, frame)
        if isinstance(node, Let):
            self.open(title)
            self.let_vars.add(node.var)
            return (yield step)
        value = yield step if isinstance(node, ATOMS) else self.premises(title, step)
        if isinstance(node, ATOMS):
            self.line(f"{title} => {show(value, self.store)}")
        elif isinstance(node, RefNew | RefWrite):
            self.line(f"store {show_store(self.store)}")
        return value

    def bind(self, var: Var, value: Value, frame: Frame) -> None:
        super().bind(var, value, frame)
        self.line(f"%{var.name or '_'} = {show(value, self.store)}")
        self.level -= var in self.let_vars

    def eval_shared(self, node: Expr, frame: Frame) -> Step[Value]:
        is_first = frame.depth == frame.sharing.shared[node] and node not in frame
        title = f"E-Share, {'first use' if is_first else 'already evaluated'}"
        return self.premises(title, super().eval_shared(node, frame))

    def hoist(self, node: Expr, frame: Frame) -> Step[tuple[Value, ...]] | None:
        step = super().hoist(node, frame)
        return step and self.premises("E-Hoist", step)

    def apply(self, function: Value, args: Sequence[Value]) -> Step[Value]:
        return self.premises("E-Apply", super().apply(function, args))

    def matches(self, pattern: Pattern, value: Value, bindings: dict[Var, Value]) -> bool:
        matched = super().matches(pattern, value, bindings)
        if isinstance(pattern, ConstructorPattern):
            self.line(f"E-Pattern {pattern.constructor} {'matches' if matched else 'does not match'}")
        return matched


def _label(node: Expr) -> str:
    match node:
        case Var(name) | Let(Var(name)):
            return f"%{name or '_'}"
        case Global(name):
            return f"@{name}"
        case OpCall(name) | Construct(name):
            return name
        case Projection(_, index):
            return f".{index}"
    return ""
