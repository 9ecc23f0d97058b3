"""What the text of a perfect nest of loops says about running its iterations together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from ...spec.tir.syntax import (
    Apply,
    Assert,
    Body,
    For,
    If,
    Let,
    Load,
    Scalar,
    Store,
    Variable,
    directly_nested,
    walk,
)

_ASSOCIATIVE: Final = ("add", "multiply", "min", "max", "bitwise_and", "bitwise_or", "bitwise_xor")

# Positions of loops in a nest, from the outside in.
Axes = tuple[int, ...]


@dataclass(frozen=True)
class Reduction:
    """A body `lets; if first { ... } target = combine(target, term);`, in which the `if` may be absent."""

    lets: Body
    initial: If | None
    target: Load
    combine: str
    term: Scalar
    # The buffers that the lets, the condition and the term read.
    sources: frozenset[str]
    # The term as a product of one or two factors.
    factors: tuple[Scalar, ...]
    # The loops that each factor depends on, and the same for the target, each let and the condition.
    factor_axes: tuple[Axes, ...]
    other_axes: tuple[Axes, ...]


@dataclass(frozen=True)
class Nest:
    """Loops with fixed extents around a body without loops or declarations of buffers."""

    variables: tuple[Variable, ...]
    extents: tuple[Scalar, ...]
    body: Body
    # The one element of each written buffer that an iteration touches, in terms of the loops' variables.
    targets: Mapping[str, Load]
    target_axes: Mapping[str, Axes]
    # The other buffers that the body reads, each with its accesses.
    sources: Mapping[str, frozenset[Load]]
    reduction: Reduction | None


def has_fixed_extents(loops: Sequence[For], bound: Sequence[Variable] = ()) -> bool:
    """Whether no extent but the first depends on memory, on these loops, or on the variables `bound`."""
    varying = {*bound, *(each.variable for each in loops)}
    nodes = walk(each.extent for each in loops[1:])
    return not any(
        isinstance(node, Load) or (isinstance(node, Variable) and node in varying) for node in nodes
    )


def find_nest(loop: For) -> Nest | None:
    """The perfect nest that starts at this loop, if each iteration touches one element of what it writes."""
    loops = directly_nested(loop)
    body = loops[-1].body
    variables, extents = tuple(each.variable for each in loops), tuple(each.extent for each in loops)
    accesses = _Accesses(variables)
    if not has_fixed_extents(loops) or not accesses.add_body(body):
        return None
    targets = {}
    for name in accesses.written:
        target, *others = accesses.by_buffer.pop(name)
        if others or any(isinstance(node, Load) for node in walk(target.indices)):
            return None
        targets[name] = target
    sources = {name: frozenset(loads) for name, loads in accesses.by_buffer.items()}
    target_axes = {name: accesses.axes_of(target) for name, target in targets.items()}
    return Nest(variables, extents, body, targets, target_axes, sources, _find_reduction(body, accesses))


class _Accesses:
    """Collects the loads and stores of a body, with the values of its lets in place of their variables."""

    def __init__(self, variables: tuple[Variable, ...]) -> None:
        self.variables = variables
        self.definitions: dict[str, Scalar] = {}
        self.by_buffer: dict[str, set[Load]] = {}
        self.written: dict[str, None] = {}

    def add_body(self, body: Body) -> bool:
        """False if the body has a statement that lanes cannot run."""
        for statement in body:
            match statement:
                case Store(target, value):
                    self.written[target.buffer] = None
                    self.expand(target)
                    self.expand(value)
                case Let(variable, value):
                    self.definitions[variable.name] = expanded = self.expand(value)
                    if _is_large(expanded):
                        return False
                case If(condition, then, otherwise):
                    self.expand(condition)
                    if not (self.add_body(then) and self.add_body(otherwise)):
                        return False
                case Assert(condition):
                    self.expand(condition)
                case _:
                    return False
        return True

    def expand(self, node: Scalar) -> Scalar:
        if isinstance(node, Variable):
            return self.definitions.get(node.name, node)
        if isinstance(node, Apply):
            return Apply(node.primitive, tuple(map(self.expand, node.operands)), node.dtype)
        if isinstance(node, Load):
            node = Load(node.buffer, tuple(map(self.expand, node.indices)), node.dtype)
            self.by_buffer.setdefault(node.buffer, set()).add(node)
        return node

    def axes_of(self, node: Scalar) -> Axes:
        used = {each.name for each in walk([self.expand(node)]) if isinstance(each, Variable)}
        return tuple(axis for axis, variable in enumerate(self.variables) if variable.name in used)


def _is_large(node: Scalar) -> bool:
    """Lets that use one another can expand to a tree of exponential size."""
    return any(count > 300 for count, _ in enumerate(walk([node])))


def _find_reduction(body: Body, accesses: _Accesses) -> Reduction | None:
    if not body or not isinstance(update := body[-1], Store) or len(accesses.written) != 1:
        return None
    initial = body[-2] if len(body) > 1 and isinstance(body[-2], If) else None
    lets = body[: -2 if initial else -1]
    value = update.value
    if not all(isinstance(each, Let) for each in lets) or (initial and initial.otherwise):
        return None
    if not (isinstance(value, Apply) and value.primitive in _ASSOCIATIVE and update.target in value.operands):
        return None
    term = value.operands[value.operands[0] == update.target]
    others = [each.value for each in lets if isinstance(each, Let)] + ([initial.condition] if initial else [])
    factors = term.operands if isinstance(term, Apply) and term.primitive == "multiply" else (term,)
    return Reduction(
        lets,
        initial,
        update.target,
        value.primitive,
        term,
        sources=frozenset(node.buffer for node in walk([term, *others]) if isinstance(node, Load)),
        factors=factors,
        factor_axes=tuple(map(accesses.axes_of, factors)),
        other_axes=tuple(map(accesses.axes_of, [update.target, *others])),
    )
