"""Matching values against Relax types, which binds named sizes and checks them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tvm
from tvm import relax

from ...spec.operators import Term
from ...spec.types import TensorType, TupleType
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
