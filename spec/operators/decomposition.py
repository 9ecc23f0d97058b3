"""Composite operators: what follows from an entry's decomposition into other operators."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from ..errors import TypeCheckError
from ..syntax import Constant, Expr, Function, OpCall, Projection, Tuple, Var
from ..types import FLOATS, TensorType, TupleType, Type, subtypes, type_of_tensor
from .definition import Operator, Require, Settings, close_sizes, never_traps, not_given, open_sizes
from .sizes import UNKNOWN, AbstractSize, Condition, SizeNeeded
from .terms import Backward, Builder, Term


@dataclass(frozen=True)
class Expansion:
    """One call of a composite operator, as a graph of primitive calls. `nodes` lists operands first."""

    params: tuple[Var, ...]
    nodes: Sequence[Expr]
    result: Expr
    types: Mapping[Expr, Type]

    @property
    def function(self) -> Function:
        return Function(self.params, self.result)

    def evaluate(
        self,
        operands: Sequence[Any],
        apply: Callable[[OpCall, list[Any]], Any],
        constant: Callable[[Any], Any] = lambda tensor: tensor,
    ) -> Any:
        """Run the graph on any kind of value. `apply` computes a call, and `constant` wraps an array."""
        values: dict[Expr, Any] = dict(zip(self.params, operands, strict=True))
        for node in self.nodes:
            parts = [values[each] for each in node.operands()]
            if isinstance(node, OpCall):
                values[node] = apply(node, parts)
            elif isinstance(node, Constant):
                values[node] = constant(node.value)
            else:
                values[node] = parts[0][node.index] if isinstance(node, Projection) else tuple(parts)
        return values[self.result]


class _Inliner(Builder):
    def call(self, op: str, *operands: Term, **attrs: Any) -> Term:
        called = super().call(op, *operands, **attrs)
        operator = self.operators[op]
        if operator.decomposition is None:
            return called
        assert isinstance(called.expr, OpCall)
        inlined: Term = operator.decomposition(operator.settings(called.expr.attrs), *operands)
        return inlined


def expand(operators: Mapping[str, Operator], name: str, attrs: Settings, types: Sequence[Type]) -> Expansion:
    """A well-typed call of a composite operator as primitive calls. A `?` may raise `SizeNeeded`."""
    operator, builder = operators[name], _Inliner(operators)
    assert operator.decomposition is not None
    params = tuple(Var(each.name, type_) for each, type_ in zip(operator.operands, types, strict=True))
    return graph_of(params, operator.decomposition(attrs, *map(builder.term, params, types)))


def graph_of(params: Sequence[Var], result: Term) -> Expansion:
    """The calls that compute a term from these variables."""
    return Expansion(tuple(params), _between(params, result.expr), result.expr, result.builder.types)


def _between(leaves: Collection[Expr], root: Expr) -> list[Expr]:
    """The nodes from the leaves, which are left out, up to the root. Operands come first."""
    order, seen, pending = [], set(leaves), [(root, False)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((each, False) for each in reversed(node.operands()))]
    return order


def completed(operator: Operator, operators: Mapping[str, Operator]) -> Operator:
    """The entry with whatever it leaves out derived from its decomposition, which calls `operators`."""
    if operator.decomposition is None or not_given not in (operator.kernel, operator.relation):
        return operator
    derived = _Derived(operator, operators)
    return replace(
        operator,
        kernel=derived.kernel if operator.kernel is not_given else operator.kernel,
        relation=derived.relation if operator.relation is not_given else operator.relation,
        gradient=operator.gradient or partial(_gradient, operator.decomposition),
        may_trap=derived.may_trap if operator.may_trap is never_traps else operator.may_trap,
    )


@dataclass(frozen=True, eq=False)
class _Derived:
    operator: Operator
    operators: Mapping[str, Operator]

    def kernel(self, attrs: Settings, *operands: Any) -> Any:
        def apply(node: OpCall, values: list[Any]) -> Any:
            called = self.operators[node.op]
            return called.evaluate(called.settings(node.attrs), values)

        return _cached_expansion(self, attrs, tuple(map(_type_of, operands))).evaluate(operands, apply)

    def relation(self, require: Require, attrs: Settings, *types: Type) -> Type:
        assert self.operator.decomposition is not None
        builder = _Requiring(self.operators, require)
        terms = [builder.term(Var("operand"), each) for each in types]
        result: Term = self.operator.decomposition(attrs, *terms)
        return result.type

    def may_trap(self, attrs: Settings, *types: Type) -> bool:
        try:
            expansion = _cached_expansion(self, attrs, types)
        except (SizeNeeded, TypeCheckError):
            return True
        for node in expansion.nodes:
            if isinstance(node, OpCall):
                called = self.operators[node.op]
                if called.may_trap(called.settings(node.attrs), *map(expansion.types.get, node.args)):
                    return True
        return False


@lru_cache(maxsize=1024)
def _cached_expansion(derived: _Derived, attrs: Settings, types: tuple[Type, ...]) -> Expansion:
    return expand(derived.operators, derived.operator.name, attrs, types)


def _type_of(value: Any) -> Type:
    return TupleType(map(_type_of, value)) if isinstance(value, tuple) else type_of_tensor(value)


class _Requiring(Builder):
    """Makes the constraints of each call constraints of the composite."""

    def __init__(self, operators: Mapping[str, Operator], require: Require) -> None:
        super().__init__(operators)
        self._require = require

    def constrain(self, name: str, condition: Condition) -> None:
        self._require(name, condition)

    def constant(self, value: Any, dtype: str) -> Term:
        """Only its type matters here, and in a proof a size is a symbol."""
        return super().constant(
            0 if isinstance(value, AbstractSize) and value is not UNKNOWN else value, dtype
        )

    def result_type(self, node: OpCall) -> Type:
        called = self.operators[node.op]
        types = [open_sizes(self.types[each]) for each in node.args]
        return close_sizes(called.relate(self.constrain, called.complete(node.attrs), types))


def _gradient(decomposition: Callable[..., Term], call: Backward, *operands: Term) -> list[Any]:
    """Reverse-mode differentiation of the decomposition. An adjoint is a term, None, or a list of those."""
    builder, leaves = (
        call.builder,
        [*map(_distinct, operands, (operands[:at] for at in range(len(operands))))],
    )
    root = decomposition(call.attrs, *leaves).expr
    adjoints: dict[Expr, Any] = {root: call.upstream}
    for node in reversed(_between([each.expr for each in leaves], root)):
        if adjoints.get(node) is not None and _has_floats(builder.types[node]):
            gradients = _pull_back(builder, node, adjoints[node])
            for operand, gradient in zip(node.operands(), gradients, strict=True):
                if _has_floats(builder.types[operand]):
                    adjoints[operand] = _added(adjoints.get(operand), gradient)
    return [adjoints.get(each.expr) for each in leaves]


def _distinct(operand: Term, earlier: Sequence[Term]) -> Term:
    """The operand as a node of its own, so that one value passed twice gets two gradients."""
    if all(each.expr is not operand.expr for each in earlier):
        return operand
    return operand.builder.pack([operand])[0]


def _has_floats(type_: Type) -> bool:
    return any(isinstance(each, TensorType) and each.dtype in FLOATS for each in subtypes(type_))


def _pull_back(builder: Builder, node: Expr, adjoint: Any) -> Sequence[Any]:
    result, *operands = (builder.term(each, builder.types[each]) for each in (node, *node.operands()))
    if isinstance(node, Projection):
        return [[adjoint if at == node.index else None for at in range(len(operands[0].type.parts))]]
    if isinstance(node, Tuple):
        return list(adjoint)
    if not isinstance(node, OpCall) or not any(_has_floats(each.type) for each in operands):
        return [None] * len(operands)
    called = builder.operators[node.op]
    if called.gradient is None:
        raise TypeCheckError(f"{node.op} has no gradient rule")
    if not isinstance(adjoint, Term):
        pairs = zip(adjoint, result, strict=True)
        adjoint = builder.pack(field.apply("zeros_like") if each is None else each for each, field in pairs)
    return called.gradient(Backward(builder, called.complete(node.attrs), result, adjoint), *operands)


def _added(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, Term) and isinstance(first.type, TensorType):
        return first + second
    return list(map(_added, first, second))
