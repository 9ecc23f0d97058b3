"""Matching values against Relax types, which binds named sizes and checks them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from keyword import iskeyword
from typing import Any, NamedTuple

import tvm
from tvm import relax

from ...spec.named_sizes import RANGES, SIZES
from ...spec.operators import Term
from ...spec.types import TensorType, TupleType, Type
from .builder import Size
from .context import Context
from .scalars import formula
from .types import stated_sizes


class Subject(NamedTuple):
    """A value that must have a Relax type. Messages call it `name`."""

    name: str
    value: Term
    pattern: Any


class _Equation(NamedTuple):
    place: str
    found: Size
    expected: Any


def match(context: Context, subjects: Sequence[Subject], *, binds: bool = True) -> None:
    """R-Bind for all sizes, then R-Check. Ranks, dtypes and constant sizes are in the terms' types."""
    builder, unchecked = context.builder, []
    for equation in [each for subject in subjects for each in _equations(context, subject)]:
        name = equation.expected
        if not isinstance(name, tvm.ir.Var) or name.id_ in context.values:
            unchecked.append(equation)
        elif binds:
            context.values[name.id_] = builder.bind(
                builder.scalar(equation.found, str(name.ty.dtype)), name.name
            )
    for place, found, expected in unchecked:
        wanted = context.size(expected)
        if not isinstance(found, int) or found != wanted:
            message = f"{place} is not {formula(expected, lambda var: str(var.name))}"
            builder.require(builder.scalar(found).apply("equal", wanted), message)


def _equations(context: Context, subject: Subject) -> Iterator[_Equation]:
    (name, value, pattern), builder = subject, context.builder
    if isinstance(pattern, relax.TupleType) and isinstance(value.type, TupleType):
        for index, field in enumerate(pattern.fields):
            yield from _equations(context, Subject(f"{name}[{index}]", value[index], field))
    elif not isinstance(value.type, TensorType):
        return
    elif isinstance(pattern, relax.ShapeType) and (sizes := stated_sizes(pattern)):
        for index, pair in enumerate(zip(builder.elements(value), sizes, strict=True)):
            yield _Equation(f"element {index} of {name}", *pair)
    elif isinstance(pattern, relax.TensorType) and isinstance(pattern.shape, tvm.ir.Var):
        same = value.apply("shape_of", dtype="int64").apply("equal", context.term(pattern.shape))
        builder.require(same.apply("all"), f"the shape of {name} is not {pattern.shape.name}")
    elif isinstance(pattern, relax.TensorType) and (sizes := stated_sizes(pattern)):
        named = [axis for axis, size in enumerate(sizes) if not isinstance(size, tvm.tirx.IntImm)]
        found = builder.sizes(value) if named else []
        yield from (_Equation(f"axis {axis} of {name}", found[axis], sizes[axis]) for axis in named)


def size_attributes(function: Any, types: Sequence[Type]) -> dict[str, Any]:
    """The attributes that state a function's named sizes: see `spec/named_sizes.py`."""
    names = _Names()
    entries: list[str] = []
    for param, type_ in zip(function.params, types, strict=True):
        is_size = isinstance(param.ty, tvm.ir.PrimType) and str(param.ty.dtype) == "int64"
        entries += [f"value {names.of(param)}"] if is_size else _entries(param.ty, type_, names)
    if not names.originals:
        return {}
    lows, highs = (dict(function.attrs.get(f"tir_var_{side}_bound", {})) for side in ("lower", "upper"))
    ranges = tuple(
        (name, int(lows.get(original, 0)), int(highs[original]) if original in highs else None)
        for name, original in names.originals.items()
        if original in lows or original in highs
    )
    return {SIZES: tuple(entries), **({RANGES: ranges} if ranges else {})}


class _Names:
    """A distinct identifier for each size. `originals` has the Relax name behind each."""

    def __init__(self) -> None:
        self.originals: dict[str, str] = {}
        self._by_id: dict[int, str] = {}

    def of(self, var: Any) -> str:
        if var.id_ not in self._by_id:
            self._by_id[var.id_] = self.fresh(str(var.name))
        return self._by_id[var.id_]

    def fresh(self, original: str) -> str:
        is_usable = (
            original.isidentifier() and not iskeyword(original) and original not in ("_", "min", "max")
        )
        name = original if is_usable else "size"
        while name in self.originals:
            name += "_"
        self.originals[name] = original
        return name


def _entries(pattern: Any, type_: Type, names: _Names) -> Iterator[str]:
    if isinstance(type_, TupleType):
        fields = pattern.fields if isinstance(pattern, relax.TupleType) else [None] * len(type_.fields)
        for field, field_type in zip(fields, type_.fields, strict=True):
            yield from _entries(field, field_type, names)
    elif isinstance(type_, TensorType):
        has_sizes = isinstance(pattern, relax.TensorType | relax.ShapeType)
        sizes = [formula(size, names.of) for size in (has_sizes and stated_sizes(pattern)) or ()]
        if isinstance(pattern, relax.ShapeType):
            yield f"value {', '.join(sizes or [names.fresh('') for _ in range(type_.shape[0])])}"
        else:
            yield f"shape {', '.join(sizes)}" if sizes else ""
