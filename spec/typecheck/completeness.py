"""Whether the clauses of a `match` cover every value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from ..module import Module
from ..syntax import ConstructorPattern, Pattern, TuplePattern, Wildcard
from ..trampoline import Step, run

_Row: TypeAlias = tuple[Pattern, ...]
_TUPLE = ""


def uncovered(module: Module, patterns: Sequence[Pattern]) -> str | None:
    """A pattern for values that none of the well-typed `patterns` matches, or None if there are none."""
    missing: list[str] | None = run(_uncovered_row(module, [(pattern,) for pattern in patterns], 1))
    return None if missing is None else missing[0]


def _uncovered_row(module: Module, rows: list[_Row], width: int) -> Step[list[str] | None]:
    if not rows:
        return ["_"] * width
    if any(not any(map(_is_structured, row)) for row in rows):
        return None
    shapes = _shapes_of_first_column(module, rows)
    if not shapes:
        rest = yield _uncovered_row(module, [row[1:] for row in rows], width - 1)
        return None if rest is None else ["_", *rest]
    by_constructor: defaultdict[str | None, list[_Row]] = defaultdict(list)
    for row in rows:
        by_constructor[row[0].constructor if isinstance(row[0], ConstructorPattern) else None].append(row)
    # Only the rows for any constructor apply to one that no row names, so one of those stands for all.
    first_unnamed = next((name for name in shapes if name not in by_constructor), None)
    for name, arity in shapes.items():
        if name not in by_constructor and name != first_unnamed:
            continue
        opened = [_open_first(row, arity) for row in by_constructor.get(name, []) + by_constructor[None]]
        found = yield _uncovered_row(module, opened, arity + width - 1)
        if found is not None:
            fields = f"({', '.join(found[:arity])})" if arity or name == _TUPLE else ""
            return [name + fields, *found[arity:]]
    return None


def _is_structured(pattern: Pattern) -> bool:
    return isinstance(pattern, TuplePattern | ConstructorPattern)


def _shapes_of_first_column(module: Module, rows: list[_Row]) -> dict[str, int]:
    """The arity of each form that the column's values can take, if some row looks at it."""
    for first, *_ in rows:
        if isinstance(first, TuplePattern):
            return {_TUPLE: len(first.fields)}
        if isinstance(first, ConstructorPattern):
            siblings = module.constructors[first.constructor].constructors
            return {name: len(fields) for name, fields in siblings.items()}
    return {}


def _open_first(row: _Row, arity: int) -> _Row:
    first = row[0]
    if isinstance(first, TuplePattern | ConstructorPattern):
        return first.fields + row[1:]
    return (Wildcard(),) * arity + row[1:]
