"""What a pass did to a program: which calls and constructs it removed or added, and what those were like."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Final

from ...spec.module import Module
from ...spec.syntax import Constant, Expr, Let, OpCall, Projection, Tuple, Var, walk
from ...spec.types import TensorType

# In a larger change, it is not clear which calls a rewrite was about.
_MAX_DETAILED: Final = 8


@dataclass(frozen=True)
class Change:
    """`is_rewrite` is false if the pass only added, removed or moved lets.

    `rule` is equal for changes that probably come from one rule. `facts` describe the calls that it matched,
    and `operators` are theirs.
    """

    is_rewrite: bool
    rule: Hashable
    facts: frozenset[Hashable]
    operators: frozenset[str] = frozenset()


class _Values:
    """Numbers a module's nodes so that equal computations get equal numbers, however lets name them."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.nodes = [node for function in module.functions.values() for node in walk(function)]
        self.bound: dict[Expr, Expr] = {node.var: node.value for node in self.nodes if isinstance(node, Let)}
        self.number: dict[Expr, int] = {
            param: at for function in module.functions.values() for at, param in enumerate(function.params, 1)
        }
        for node in self.nodes:
            self.number[node] = self._number(node)
        self.computations = {
            self.number[node]: node for node in self.nodes if not isinstance(node, Var | Let)
        }

    def _number(self, node: Expr) -> int:
        if isinstance(node, Var):
            return self.number.get(self.bound.get(node, node), 0)
        if isinstance(node, Let):
            return self.number[node.body]
        return hash((self.label(node), *[self.number[each] for each in node.children()]))

    def label(self, node: Expr) -> Hashable:
        """All of a node but its children."""
        detail: Hashable = node.index if isinstance(node, Projection) else None
        if isinstance(node, Constant):
            detail = node.value.shape, node.value.dtype, node.value.flat[:64].tobytes()
        elif isinstance(node, OpCall) and self.module.operators[node.op].attributes:
            detail = repr(vars(self.module.operators[node.op].settings(node.attrs)))
        return kind_of(node), detail, len(node.children())

    def definition(self, node: Expr) -> Expr:
        return self.computations.get(self.number[node], node)

    def nestings(self) -> Counter[Hashable]:
        """How often each construct is in each position of each other."""
        return Counter(
            (type(node).__name__, min(at, 2), type(child).__name__)
            for node in self.nodes
            for at, child in enumerate(node.children())
        )


def kind_of(node: Expr) -> str:
    return node.op if isinstance(node, OpCall) else type(node).__name__


def change_between(before: Module, after: Module, mentioned: Collection[str]) -> Change:
    old, new = _Values(before), _Values(after)
    gone = [node for number, node in old.computations.items() if number not in new.computations]
    if not gone and len(old.computations) == len(new.computations):
        return Change(False, "lets", frozenset(old.nestings() - new.nestings()))
    old_kinds, new_kinds = (Counter(map(kind_of, each.computations.values())) for each in (old, new))
    removed, added = old_kinds - new_kinds, new_kinds - old_kinds
    facts: set[Hashable] = {*(("removed", each) for each in removed), *(("added", each) for each in added)}
    rebuilt = _rebuilt(old, new, set(gone))
    matched = _matched(old, [each for each in gone if each not in rebuilt], {*removed, *mentioned})
    operators = frozenset(each.op for each in matched)
    if len(matched) > _MAX_DETAILED:
        return Change(True, "many", frozenset(facts), operators)
    facts.update((call.op, fact) for call in matched for fact in _facts(old, call, matched))
    facts.update(_relations(old, matched))
    facts.add(("peculiarities", sum(_peculiarities(old, each) for each in matched)))
    return Change(True, tuple(sorted(operators or removed)), frozenset(facts), operators)


def _rebuilt(old: _Values, new: _Values, gone: set[Expr]) -> set[Expr]:
    """The nodes between @main's result and a rewrite, which changed only because their operands did.

    The call right above a single rewritten one is not among them, since it may have absorbed that one.
    """
    rebuilt: set[Expr] = set()
    pending = [(old.definition(old.module.main.body), new.definition(new.module.main.body))]
    for before, after in pending:
        if before in rebuilt or old.label(before) != new.label(after):
            continue
        operands = zip(
            map(old.definition, before.children()), map(new.definition, after.children()), strict=True
        )
        changed = [(a, b) for a, b in operands if old.number[a] != new.number[b]]
        if all(a in gone and not gone.isdisjoint(map(old.definition, a.children())) for a, _ in changed):
            rebuilt.add(before)
            pending += changed
    return rebuilt


def _matched(old: _Values, gone: list[Expr], suspects: set[str]) -> list[OpCall]:
    """The calls that a rewrite was probably about. Every call that uses its result is gone too."""
    calls = [each for each in gone if isinstance(each, OpCall)]
    is_gone = set(calls)
    first = {each for each in calls if is_gone.isdisjoint(map(old.definition, each.args))}
    if any(each.op in suspects for each in calls):
        return [each for each in calls if each.op in suspects]
    return [each for each in calls if each in first or not first.isdisjoint(map(old.definition, each.args))]


def _facts(values: _Values, call: OpCall, matched: list[OpCall]) -> Iterator[Hashable]:
    """The details of a call on which a rewrite's side condition may depend."""
    types = map(values.module.typing.type_of, (call, *call.args[:2]))
    tensors = [each for each in types if isinstance(each, TensorType)]
    yield "ranks", *(each.rank for each in tensors)
    yield "dtypes", *(each.dtype for each in tensors[:2])
    yield "equal shapes", *(first.shape == second.shape for first, second in combinations(tensors, 2))
    for position, tensor in enumerate(tensors):
        sizes = [each for each in tensor.shape if isinstance(each, int) and each != 1]
        yield position, "sizes", tensor.rank - len(sizes), len(sizes), len(set(sizes)) == 1
        yield position, "elements", math.prod(sizes).bit_length() // 2
    for name, value in call.attrs.items():
        yield name, _coarse(value)
    for position, operand in enumerate(map(values.definition, call.args)):
        if isinstance(operand, Constant) and operand.value.size:
            yield position, "constant", bool(operand.value.ndim), _coarse(float(operand.value.flat[0]))
        elif isinstance(operand, Tuple):
            yield position, "fields", len(operand.fields), len(set(operand.fields))
        else:
            yield position, kind_of(operand) if operand in matched else isinstance(operand, OpCall)


def _relations(values: _Values, matched: list[OpCall]) -> Iterator[Hashable]:
    """Whether two calls agree on their attributes and types, and which operands they share."""
    type_of = values.module.typing.type_of
    for first, second in combinations(matched, 2):
        pair = first.op, second.op
        for name in first.attrs.keys() & second.attrs.keys():
            yield pair, name, first.attrs[name] == second.attrs[name]
        same = [values.number[a] == values.number[b] for a, b in zip(first.args, second.args, strict=False)]
        yield pair, type_of(first) == type_of(second), *same


def _peculiarities(values: _Values, call: OpCall) -> int:
    """How far a call is from the plainest of its kind. A rewrite that fires far from that may be careless."""
    attributes = values.module.operators[call.op].attributes
    given = [
        call.attrs[each.name]
        for each in attributes
        if call.attrs.get(each.name, each.default) != each.default
    ]
    count = sum(len(set(each) - {0}) if isinstance(each, tuple) else 1 for each in given)
    types = map(values.module.typing.type_of, (call, *call.args))
    return count + len({size for each in types if isinstance(each, TensorType) for size in each.shape} - {1})


def _coarse(value: object) -> Hashable:
    """A class of values: a number's place among -1, 0 and 1, or a list's length, order and extremes."""
    if isinstance(value, int | float):
        return sum((value >= each) + (value > each) for each in (-1, 0, 1))
    if isinstance(value, tuple | list):
        flat = [each for each in value if isinstance(each, int)]
        return len(value), flat == sorted(flat), _coarse(min(flat, default=0)), _coarse(max(flat, default=0))
    return str(value)
