"""A guess at why a failure happens, by which findings are grouped."""

from __future__ import annotations

from dataclasses import dataclass

from ...spec.module import MAIN, Module
from ...spec.operators import Operator
from ...spec.syntax import (
    Call,
    Construct,
    Function,
    Global,
    If,
    Let,
    Match,
    OpCall,
    Projection,
    RefNew,
    RefRead,
    RefWrite,
    Tuple,
    walk,
)
from ..subjects.subject import Failure, Kind, Stage, Transformer

# For these, what went wrong says little, and what the smallest program needs says more.
_TOLD_APART_BY_PROGRAM = (Kind.DIFFERS, Kind.GRADIENT, Kind.INVALID, Kind.RELATION)

_FEATURES: dict[type, str] = {
    **dict.fromkeys((RefNew, RefRead, RefWrite), "references"),
    **dict.fromkeys((Call, Function, Global), "functions"),
    **dict.fromkeys((If, Match), "branches"),
    Construct: "data",
    OpCall: "operators",
}
_MINOR_FEATURES: dict[type, str] = {Tuple: "tuples", Projection: "tuples", Let: "let"}


@dataclass(frozen=True)
class Cause:
    """`needs` are the constructs and operators in the program. Without any, the key says it all."""

    key: str
    needs: tuple[str, ...] = ()

    def explains(self, other: Cause) -> bool:
        """A program that holds all that a known failure needs is taken to fail for the same reason."""
        return self.key == other.key and set(self.needs) <= set(other.needs)

    def __str__(self) -> str:
        return f"{self.key}, with {', '.join(self.needs)}" if self.needs else self.key


def cause_of(stage: Stage, failure: Failure) -> Cause:
    if (key := stage.grouping.cause(failure)) is not None:
        return Cause(key)
    key = f"{stage.name}: {'time or memory' if failure.kind.family is Kind.HANG else failure.kind}"
    if failure.kind not in _TOLD_APART_BY_PROGRAM:
        return Cause(f"{key}: {failure.symptom}" if failure.symptom else key)
    rewrites = isinstance(stage, Transformer) and stage.cotangent_mode is None
    return Cause(key, _needs(failure.program, name_every_operator=not rewrites))


def _needs(module: Module, *, name_every_operator: bool) -> tuple[str, ...]:
    """A rewrite tends to treat a family of operators alike, or any operators if it needs several calls."""
    nodes = [node for each in module.functions.values() for node in walk(each.body)]
    needs = {_FEATURES[type(node)] for node in nodes if type(node) in _FEATURES}
    if set(module.functions) != {MAIN}:
        needs.add("functions")
    calls = [node.op for node in nodes if isinstance(node, OpCall)]
    if name_every_operator:
        needs.update(calls)
    elif len(calls) == 1:
        needs.add(_family(module.operators[calls[0]]))
    minor = {_MINOR_FEATURES[type(node)] for node in nodes if type(node) in _MINOR_FEATURES}
    return tuple(sorted(needs or minor))


def _family(operator: Operator) -> str:
    """The file in which it is defined."""
    return str(getattr(operator.relation, "__module__", operator.name)).rpartition(".")[2]
