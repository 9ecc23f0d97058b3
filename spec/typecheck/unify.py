"""Unification, in which `?` is compatible with every size."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

from ..types import ANY, HAS_HOLE, UNIT, TensorType, TupleType, Type, replace_leaves, subtypes


class Hole(Type):
    """A unification variable. `waiting` holds the postponed checks to run once it is filled."""

    __slots__ = ("target", "waiting")
    target: Type | None
    waiting: list[Callable[[], None]]
    parts = ()
    contains = HAS_HOLE
    depth = 0
    written_size = 1

    def __init__(self) -> None:
        self._set(target=None, waiting=[])

    def fill(self, target: Type) -> None:
        self._set(target=target)

    def __str__(self) -> str:
        return "_" if self.target is None else str(self.target)


class Mismatch(Exception):
    """Two types have no unifier."""


def head(given: Type) -> Type:
    """`given`, or if it is a filled hole, the type that it stands for."""
    found = given
    while isinstance(found, Hole) and found.target is not None:
        found = found.target
    while isinstance(given, Hole) and given.target is not None and given.target is not found:
        following = given.target
        given.fill(found)
        given = following
    return found


def resolve(given: Type) -> Type:
    """`given` with every filled hole replaced by its type."""
    if not given.contains & HAS_HOLE:
        return given
    return replace_leaves(given, HAS_HOLE, lambda hole: hole if hole.target is None else resolve(head(hole)))


def open_holes(given: Type) -> Iterator[Hole]:
    if given.contains & HAS_HOLE:
        yield from (each for each in subtypes(resolve(given)) if isinstance(each, Hole))


def fill_with_unit(given: Type) -> Type:
    """`given` without holes: one that nothing constrains becomes `()`."""
    for hole in open_holes(given):
        hole.fill(UNIT)
    return resolve(given)


class Unifier:
    def __init__(self) -> None:
        self.ready: list[Callable[[], None]] = []
        # Whether `?` met a size somewhere that a run-time check of the value itself cannot see.
        self.hides_sizes = False
        # Of types without holes. A type is a graph, which may be exponentially smaller than its tree.
        self._joins: dict[tuple[Type, Type, bool], Type] = {}

    def unify(self, first: Type, second: Type, widening: Collection[Hole] = (), hidden: bool = False) -> Type:
        """The join of two compatible types: it has `?` where they differ. Raises `Mismatch`.

        A hole in `widening` grows to the join of all that it meets, in place of keeping the first.
        """
        if isinstance(first, Hole) and first.target is not None and first in widening:
            first.fill(self.unify(first.target, second, hidden=True))
            return first
        first, second = head(first), head(second)
        if first == second:
            return first
        if isinstance(first, Hole):
            return self._fill(first, second)
        if isinstance(second, Hole):
            return self._fill(second, first)
        if isinstance(first, TensorType) and isinstance(second, TensorType):
            self.hides_sizes |= hidden
            return _join_tensors(first, second)
        if (
            not first.parts
            or len(first.parts) != len(second.parts)
            or first.with_parts(second.parts) != second
        ):
            raise Mismatch
        hidden = hidden or not isinstance(first, TupleType)
        if known := self._joins.get((first, second, hidden)):
            return known
        pairs = zip(first.parts, second.parts, strict=True)
        join = first.with_parts([self.unify(one, other, widening, hidden) for one, other in pairs])
        if not (first.contains | second.contains) & HAS_HOLE:
            self._joins[first, second, hidden] = join
        return join

    def _fill(self, hole: Hole, target: Type) -> Type:
        if hole in open_holes(target):
            raise Mismatch
        hole.fill(target)
        self.ready += hole.waiting
        return target


def _join_tensors(first: TensorType, second: TensorType) -> TensorType:
    if first.dtype != second.dtype or first.rank != second.rank:
        raise Mismatch
    pairs = list(zip(first.shape, second.shape, strict=True))
    if not all(one == other or ANY in (one, other) for one, other in pairs):
        raise Mismatch
    return TensorType((one if one == other else ANY for one, other in pairs), first.dtype)
