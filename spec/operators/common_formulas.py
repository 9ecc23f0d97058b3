"""Formulas, and parts of formulas, that several families of operators share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ..types import FLOATS, Size
from .definition import Settings
from .formula import (
    Definition,
    Index,
    Input,
    Number,
    Output,
    Scalar,
    Variable,
    Within,
    flatten,
    index_value,
    named,
    reduce_over,
    unflatten,
    with_entry,
)
from .sizes import identical, product


def per_element(function: Callable[..., Scalar]) -> Definition:
    """The formula of an elementwise operator. `function(attrs, *elements)` gets them after broadcasting."""
    return lambda attrs, out, *inputs: function(attrs, *(x.broadcast(out.at, out.shape) for x in inputs))


def scalar_function(name: str) -> Definition:
    """The formula of an elementwise operator that is one of the manual's scalar functions."""
    return per_element(lambda attrs, first, *others: first.apply(name, *others))


def filled(value: int) -> Definition:
    """The formula of an operator whose result holds one number throughout."""
    return lambda attrs, out, *inputs: Number(out.dtype, value)


def unchanged(attrs: Settings, out: Output, data: Input, *others: Input) -> Scalar:
    """The formula of an operator that gives the first operand's element at the same index."""
    return data[out.at].cast(out.dtype)


def reshaped(attrs: Settings, out: Output, data: Input, *others: Input) -> Scalar:
    """The formula of an operator that keeps the first operand's elements in row-major order."""
    kept = {at: size for at, size in zip(out.at, out.shape, strict=True) if (size == 1) is not True}
    if identical([*kept.values()], [size for size in data.shape if (size == 1) is not True]):
        unused = iter(kept)
        return data[[0 if (size == 1) is True else next(unused) for size in data.shape]]
    return data[unflatten(named("p", flatten(out.at, out.shape)), data.shape)]


def first_extreme(
    function: str,
    ranges: Mapping[Variable, Size],
    element: Scalar,
    inside: Sequence[Within] = (),
    last: bool = False,
) -> Scalar:
    """The row-major position in `ranges` of the first, or the last, maximum or minimum. NaN counts as one."""
    best = reduce_over(function, ranges, element, inside).named("extreme")
    wins = element.apply("equal", best)
    wins = wins | element.apply("not_equal", element) if element.dtype in FLOATS else wins
    position = index_value(flatten([*ranges], [*ranges.values()]))
    beyond = index_value(-1 if last else product(ranges.values()))
    return reduce_over("maximum" if last else "minimum", ranges, wins.where(position, beyond), inside)


def wide_dtype(dtype: str) -> str:
    """The dtype in which a sum is divided by its number of terms."""
    return dtype if dtype in FLOATS else "uint64" if dtype.startswith("u") else "int64"


def along_axis(
    out: Output, axis: int, function: str, name: str, body: Callable[[Sequence[Index]], Scalar]
) -> Scalar:
    """A reduction along one axis, through the result's index. `name` is that of its variable."""
    variable = Variable(name)
    return reduce_over(function, {variable: out.shape[axis]}, body(with_entry(out.at, axis, variable)))
