"""Named sizes: how the `?` sizes of a function's parameters belong together.

The function's body checks them. Its attributes repeat them, so that arguments that pass can be drawn:

    def @main(%x: Tensor[(?, ?), float32], %s: Tensor[(1), int64],
              Sizes=["shape n, n * 2", "value m"], SizeRanges=[["m", 1, 8]])

`Sizes` has an entry for each tensor among the parameters, from left to right through tuples. It gives the
tensor's shape, or its elements, or is empty. `_` stands for a size without a name.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import numpy as np

from .syntax import Function
from .types import ANY, Size, Tensor, TensorType, TupleType, Type

SIZES: Final = "Sizes"
RANGES: Final = "SizeRanges"

_ARITHMETIC: Final[Mapping[object, Callable[[int, int], int]]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    "min": min,
    "max": max,
}


class Sized(NamedTuple):
    """One tensor among the parameters. `value` is set if its elements are sizes."""

    shape: tuple[Size, ...]
    value: Tensor | None = None


class _Entry(NamedTuple):
    type: TensorType
    is_value: bool
    sizes: Sequence[ast.expr]


@dataclass(frozen=True)
class NamedSizes:
    """`ranges` has the least and the greatest value of each name; the greatest may be None."""

    ranges: Mapping[str, tuple[int, int | None]]
    _entries: Sequence[_Entry]

    @staticmethod
    def of(function: Function) -> NamedSizes | None:
        """None if the function has no such attributes, or if they do not describe its parameters."""
        try:
            tensors = _tensors([param.annotation for param in function.params])
            entries = [_entry(*pair) for pair in zip(tensors, function.attrs[SIZES], strict=True)]
            stated = {
                name: (int(low), high and int(high)) for name, low, high in function.attrs.get(RANGES, ())
            }
        except (KeyError, ValueError, TypeError, AttributeError, SyntaxError, RecursionError):
            return None
        nodes = (node for entry in entries for size in entry.sizes for node in ast.walk(size))
        names = [
            node.id for node in nodes if isinstance(node, ast.Name) and node.id not in ("_", "min", "max")
        ]
        return NamedSizes({name: stated.get(name, (0, None)) for name in names}, entries)

    def at(self, values: Mapping[str, int]) -> list[Sized]:
        """Each tensor among the parameters, when the names have these values. Other sizes stay `ANY`."""
        return [_sized(entry, [_evaluate(size, values) for size in entry.sizes]) for entry in self._entries]


def _tensors(types: Sequence[Type | None]) -> list[TensorType]:
    found: list[TensorType] = []
    for each in types:
        if isinstance(each, TupleType):
            found += _tensors(each.fields)
        elif isinstance(each, TensorType):
            found.append(each)
    return found


def _entry(type_: TensorType, text: str) -> _Entry:
    kind, _, listed = text.partition(" ")
    sizes: Any = ast.parse(f"[{listed}]", mode="eval").body
    count = np.prod(type_.shape) if kind == "value" else type_.rank
    if kind and len(sizes.elts) != count:
        raise ValueError
    return _Entry(type_, kind == "value", sizes.elts)


def _sized(entry: _Entry, sizes: Sequence[Size]) -> Sized:
    declared = entry.type.shape
    if not sizes:
        return Sized(declared)
    if entry.is_value:
        elements = np.array([2 if size is ANY else size for size in sizes])
        return Sized(declared, elements.astype(entry.type.dtype).reshape(declared))
    known = (ANY if size is ANY else max(size, 0) for size in sizes)
    return Sized(
        tuple(size if stated is ANY else stated for stated, size in zip(declared, known, strict=True))
    )


def _evaluate(size: ast.expr, values: Mapping[str, int]) -> Size:
    match size:
        case ast.Constant(int(number)):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
        case ast.Name(name):
            return values.get(name, ANY)
        case ast.BinOp(left, op, right):
            combine = _ARITHMETIC.get(type(op))
        case ast.Call(ast.Name(name), [left, right]):
            combine = _ARITHMETIC.get(name)
        case _:
            return ANY
    first, second = _evaluate(left, values), _evaluate(right, values)
    try:
        return ANY if combine is None or ANY in (first, second) else combine(first, second)
    except ZeroDivisionError:
        return ANY
