"""The cause of a failure: what decides whether two failures are the same bug."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Final

from ...spec.module import MAIN, Module
from ...spec.syntax import (
    Call,
    Construct,
    Expr,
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
from ..subjects.failure import Failure, Kind
from ..subjects.subject import Stage

# For these kinds the message says little, so the program must tell one bug from another.
WRONG_RESULTS: Final = (Kind.DIFFERS, Kind.GRADIENT, Kind.INVALID, Kind.RELATION)

_CONSTRUCTS: Final[dict[type, str]] = {
    **dict.fromkeys((RefNew, RefRead, RefWrite), "references"),
    **dict.fromkeys((Call, Function, Global), "functions"),
    **dict.fromkeys((If, Match), "branches"),
    Construct: "data",
}
# Most programs have these, so they are named only if there is nothing else.
_COMMON_CONSTRUCTS: Final[dict[type, str]] = {Tuple: "tuples", Projection: "tuples", Let: "let"}


@dataclass(frozen=True)
class Cause:
    """Two minimised failures are the same bug only if their causes are equal.

    `key` names the stage and the kind of failure. `needs` are the operators and constructs of the program,
    and `makes` the operators that the stage put into it. A compiler may give a key that needs neither.
    """

    key: str
    needs: tuple[str, ...] = ()
    makes: tuple[str, ...] = ()

    def is_part_of(self, other: Cause) -> bool:
        """Whether the other's program holds all that this one needs, so that it may be the same bug."""
        has_all = set(self.needs) <= set(other.needs) and set(self.makes) <= set(other.makes)
        return self.key == other.key and has_all

    @property
    def details(self) -> str:
        return ", ".join(self.needs) + (f" (making {', '.join(self.makes)})" if self.makes else "")

    def __str__(self) -> str:
        return f"{self.key}, with {self.details}" if self.details else self.key


def cause_of(stage: Stage, failure: Failure) -> Cause:
    if (key := stage.grouping.cause(failure)) is not None:
        return Cause(key, tuple(sorted(set(stage.grouping.needs(failure)))))
    key = f"{stage.name}: {'time or memory' if failure.kind.family is Kind.HANG else failure.kind}"
    operators = set(count_operators(failure.program))
    if failure.kind not in WRONG_RESULTS and failure.symptom:
        return Cause(f"{key}: {failure.symptom}", tuple(sorted(operators)))
    needs = operators | _constructs(failure.program, _CONSTRUCTS)
    if set(failure.program.functions) - {MAIN}:
        needs.add("functions")
    needs = needs or _constructs(failure.program, _COMMON_CONSTRUCTS)
    return Cause(key, tuple(sorted(needs)), operators_made(failure))


def operators_made(failure: Failure) -> tuple[str, ...]:
    """The operators that a wrong rewrite has in its output and not in its input."""
    if failure.kind is not Kind.DIFFERS or failure.output is None:
        return ()
    return tuple(sorted(count_operators(failure.output).keys() - count_operators(failure.program).keys()))


def count_operators(module: Module) -> Counter[str]:
    return Counter(node.op for node in _nodes(module) if isinstance(node, OpCall))


def _constructs(module: Module, names: dict[type, str]) -> set[str]:
    return {names[type(node)] for node in _nodes(module) if type(node) in names}


def _nodes(module: Module) -> list[Expr]:
    return [node for function in module.functions.values() for node in walk(function.body)]
