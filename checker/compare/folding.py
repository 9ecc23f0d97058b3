"""Whether a pass may have folded or renumbered the constants that a text leaves out.

TVM numbers constants in the order in which it prints them, and a folded constant takes the place of those
that it was made from. One index then means two values, and a difference in the results shows nothing.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from ...spec.module import Module
from ...spec.omitted import omitted_constants
from ...spec.syntax import Constant, Expr, Let, OpCall, Projection, Tuple, Var, walk

# Passes turn these into `add` and `multiply`, with another constant.
_INVERSES = ("subtract", "divide")


class _Step(NamedTuple):
    """A call that a pass could fold into a constant. `omitted` has None for each other operand."""

    op: str
    attrs: dict[str, object]
    omitted: tuple[Hashable, ...]
    literals: tuple[Hashable, ...]
    is_constant: bool


def why_constants_may_differ(before: Module, after: Module) -> str | None:
    """None if the two programs use their omitted constants alike, or have none."""
    if not omitted_constants(before):
        return None
    old, new = _Uses(before), _Uses(after)
    if old.used != new.used:
        return "the two programs do not have the same constants"
    if old.escapes or new.escapes:
        return "constants are passed to functions, where folding cannot be ruled out"
    if old.has_twins or new.has_twins:
        return "two constants of one type are used alike, and may have swapped numbers"
    changed = [(a, b) for a, b in zip(old.steps, new.steps, strict=False) if a != b]
    is_one_edit = len(changed) == 1 and _folds_nothing(before, *changed[0])
    if len(old.steps) != len(new.steps) or (changed and not is_one_edit):
        return "the calls around the constants changed, as they do in folding"
    return None


def _folds_nothing(module: Module, old: _Step, new: _Step) -> bool:
    """Whether no pass would change a constant to put `new` in the place of `old`."""
    if old.omitted != new.omitted or old.is_constant:
        return False
    if old.op != new.op:
        are_elementwise = all(module.operators[each.op].traits.elementwise for each in (old, new))
        return are_elementwise and old.op not in _INVERSES
    changed = (name for name, value in old.attrs.items() if value != new.attrs[name])
    return not any(word in name for name in changed for word in ("layout", "transpose", "axes", "axis"))


class _Uses:
    """How @main uses its omitted constants."""

    def __init__(self, module: Module) -> None:
        self.module = module
        nodes = walk(module.main.body)
        self._values: dict[Expr, Expr] = {node.var: node.value for node in nodes if isinstance(node, Let)}
        # A bit for each omitted constant, and for each node the bits of those that it depends on.
        self._bits: dict[Expr, int] = {var: 1 << at for at, var in enumerate(omitted_constants(module))}
        self._upstream = dict(self._bits)
        self._constant: set[Expr] = {*self._bits, *(node for node in nodes if isinstance(node, Constant))}
        self._alike: dict[Hashable, int] = {}
        self.used = {self._name(node) for node in nodes if node in self._bits}
        self.steps: list[_Step] = []
        self.escapes = self.has_twins = False
        for node in nodes:
            self._visit(node, [self._value(each) for each in node.children()])

    def _value(self, node: Expr) -> Expr:
        while node in self._values:
            node = self._values[node]
        return node

    def _name(self, node: Expr) -> Hashable:
        return (node.name, node.annotation) if isinstance(node, Var) and node in self._bits else None

    def _visit(self, node: Expr, operands: list[Expr]) -> None:
        for each in operands:
            self._upstream[node] = self._upstream.get(node, 0) | self._upstream.get(each, 0)
        if isinstance(node, OpCall | Tuple | Projection) and self._constant.issuperset(operands):
            self._constant.add(node)
        if isinstance(node, OpCall):
            fields = (each.fields if isinstance(each, Tuple) else [each] for each in operands)
            self._call(node, [self._value(field) for each in fields for field in each])
        elif not isinstance(node, Let | Tuple | Projection):
            self.escapes |= any(each in self._bits for each in operands)

    def _call(self, call: OpCall, operands: list[Expr]) -> None:
        traits = self.module.operators[call.op].traits
        if traits.commutative:
            operands.sort(key=self._constant.__contains__)
        for position, each in enumerate(operands):
            if isinstance(each, Var) and each in self._bits:
                key = call.op, position, each.annotation
                # Of two uses in a chain, the first is always printed first.
                self.has_twins |= bool(self._alike.get(key, 0) & ~self._upstream[call])
                self._alike[key] = self._alike.get(key, 0) | self._bits[each]
        is_linear = len(operands) == 1 and bool(traits.linear_in or traits.moves)
        if is_linear or not self._constant.isdisjoint(operands):
            literals = tuple(each.value.tobytes() for each in operands if isinstance(each, Constant))
            attrs, omitted = dict(self.module.attrs_of(call)), tuple(map(self._name, operands))
            self.steps.append(_Step(call.op, attrs, omitted, literals, call in self._constant))
