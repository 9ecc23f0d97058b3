"""Operators that combine the elements along some axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Final

import numpy as np

from ..types import DTYPES, FLOATS, NUMBERS, Size, Tensor, TensorType, is_float_dtype
from .attributes import Attribute, Axes, Flag, Optional
from .axes import AXES_DISTINCT, AXIS_IN_RANGE, SAME_DTYPE, axis_indices, broadcasts_to
from .common_formulas import first_extreme, wide_dtype
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import (
    Definition,
    Index,
    Input,
    Output,
    OverTheReals,
    Scalar,
    Variable,
    count,
    reduce_over,
    variables,
)
from .numerics import ordering_zeros, total, truncated_quotient, widened, without_overflow
from .precision import in_float32
from .sizes import UNKNOWN, all_of, product
from .terms import Backward, Term
from .traits import Fusion, Traits, linear

_ATTRIBUTES: Final = (
    Attribute("axis", Optional(Axes()), None, "The axes to reduce. None or an empty list means all."),
    Attribute("keepdims", Flag(), False, "Keep each reduced axis, with size 1."),
    Attribute("exclude", Flag(), False, "Reduce the axes that `axis` does not list."),
)
_AXES: Final = AXIS_IN_RANGE | AXES_DISTINCT
_NON_EMPTY: Final = {"non-empty": "No reduced axis has size 0."}


def reduced_axes(attrs: Settings, rank: int) -> tuple[int, ...]:
    """The axes that a well-typed reduction reduces, in ascending order."""
    if not attrs.axis:
        return tuple(range(rank))
    listed = {axis % rank for axis in attrs.axis}
    return tuple(axis for axis in range(rank) if (axis in listed) != attrs.exclude)


def _reduced_shape(attrs: Settings, shape: Sequence[Size]) -> list[Size]:
    axes = reduced_axes(attrs, len(shape))
    return [
        1 if axis in axes else size for axis, size in enumerate(shape) if attrs.keepdims or axis not in axes
    ]


def _count(attrs: Settings, shape: Sequence[Size]) -> Size:
    return product(shape[axis] for axis in reduced_axes(attrs, len(shape)))


def _reducing(**others: Any) -> Traits:
    return Traits(fusion=Fusion.REDUCTION, **others)


_SUMMING: Final = linear(0, terms=_count, wraps=True, fusion=Fusion.REDUCTION)
_PIECEWISE_CONSTANT: Final = _reducing(exact=True, piecewise_constant_in=(0,))


def _reduce_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    axis_indices(require, attrs.axis or (), data.rank)
    return TensorType(_reduced_shape(attrs, data.shape), data.dtype)


def _extremum_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    result = _reduce_type(require, attrs, data)
    require("non-empty", all_of(data.shape[axis] > 0 for axis in reduced_axes(attrs, data.rank)))
    return result


def _mean_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    return (_reduce_type if data.dtype in FLOATS else _extremum_type)(require, attrs, data)


def _terms(attrs: Settings, out: Output, data: Input) -> tuple[dict[Variable, Size], list[Index]]:
    """The ranges of the reduced axes, and the index into the data."""
    axes = reduced_axes(attrs, data.rank)
    bound = dict(zip(axes, variables("k", len(axes)), strict=True))
    kept = (at for axis, at in enumerate(out.at) if not (attrs.keepdims and axis in bound))
    index: list[Index] = [bound[axis] if axis in bound else next(kept) for axis in range(data.rank)]
    return {variable: data.shape[axis] for axis, variable in bound.items()}, index


def _combining(function: str, empty: int = 0) -> Definition:
    def formula(attrs: Settings, out: Output, data: Input) -> Scalar:
        ranges, index = _terms(attrs, out, data)
        return reduce_over(function, ranges, data[index], empty=empty)

    return OverTheReals(formula)


@OverTheReals
def _mean_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    (ranges, index), wide = _terms(attrs, out, data), wide_dtype(data.dtype)
    quotient = reduce_over("add", ranges, data[index]).cast(wide) / count(_count(attrs, data.shape), wide)
    return quotient.cast(data.dtype)


@OverTheReals
def _variance_formula(attrs: Settings, out: Output, data: Input, mean: Input) -> Scalar:
    ranges, index = _terms(attrs, out, data)
    deviation = (data[index] - mean.broadcast(index, data.shape)).named("deviation")
    divisor = count(_count(attrs, data.shape) - int(attrs.unbiased), data.dtype)
    return reduce_over("add", ranges, deviation * deviation) / divisor


def _aligned(attrs: Settings, reduced: Term, data: Term) -> Term:
    """A term of the result's type, with the reduced axes put back so that it broadcasts against `data`."""
    if not attrs.keepdims and reduced.rank:
        for axis in reduced_axes(attrs, data.rank):
            reduced = reduced.apply("expand_dims", axis=axis)
    return reduced


def _reduce_keeping_axes(name: str, attrs: Settings, data: Term) -> Term:
    axes = reduced_axes(attrs, data.rank)
    return data.apply(name, axis=axes, keepdims=True) if axes else data


def _divided_by_count(attrs: Settings, gradient: Term, data: Term, less: int = 0) -> Term:
    """The gradient divided by the number of elements that each result combines, minus `less`."""
    terms = _count(attrs, data.shape)
    if terms is UNKNOWN:
        return gradient / (_reduce_keeping_axes("sum", attrs, data.apply("ones_like")) - less)
    return gradient / gradient.scalar(terms - less)


def _sum_gradient(call: Backward, data: Term) -> list[Term]:
    return [_aligned(call.attrs, call.upstream, data).broadcast_to(data)]


def _mean_gradient(call: Backward, data: Term) -> list[Term]:
    return [_divided_by_count(call.attrs, _aligned(call.attrs, call.upstream, data), data).broadcast_to(data)]


def _extremum_gradient(call: Backward, data: Term) -> list[Term]:
    wins = data.apply("equal", _aligned(call.attrs, call.result, data))
    upstream = _aligned(call.attrs, call.upstream, data).widened()
    ties = _reduce_keeping_axes("sum", call.attrs, wins.cast(upstream.dtype))
    return [wins.where((upstream / ties).cast(data.dtype), 0)]


def product_of_others(factors: Term, sums: Callable[[Term], Term], products: Callable[[Term], Term]) -> Term:
    """For each factor, the product of the others in its group. `sums` and `products` combine each group.

    A zero cannot be divided out, so zeros are counted instead. The result is float64, since the product of
    all the factors may be out of their dtype's range when that of the others is not.
    """
    factors = factors.cast("float64")
    is_zero = factors.apply("equal", 0)
    nonzeros, zeros, counted = (
        is_zero.where(1, factors),
        is_zero.where(factors, 0),
        is_zero.cast(factors.dtype),
    )
    other_zeros = sums(counted) - counted
    # Always 0, but a second derivative flows through it to the one other zero.
    lone_zero = other_zeros.apply("equal", 1).where(sums(zeros) - zeros, 0)
    return products(nonzeros) / nonzeros * other_zeros.apply("equal", 0).where(1, lone_zero)


def _prod_gradient(call: Backward, data: Term) -> list[Term]:
    sums, products = (partial(_reduce_keeping_axes, name, call.attrs) for name in ("sum", "prod"))
    upstream = _aligned(call.attrs, call.upstream, data).cast("float64")
    return [(upstream * product_of_others(data, sums, products)).cast(data.dtype)]


def _sum(attrs: Settings, data: Tensor) -> Any:
    return total(data, reduced_axes(attrs, data.ndim), attrs.keepdims)


def _mean(attrs: Settings, data: Tensor) -> Any:
    size = _count(attrs, data.shape)
    if is_float_dtype(data.dtype):
        return without_overflow(lambda terms: _sum(attrs, terms) / size, widened(data)).astype(data.dtype)
    wide = _sum(attrs, data).astype(np.int64 if data.dtype.kind == "i" else np.uint64)
    return truncated_quotient(wide, size).astype(data.dtype)


def _folding(ufunc: np.ufunc) -> Callable[[Settings, Tensor], Any]:
    return lambda attrs, data: ufunc.reduce(
        data, reduced_axes(attrs, data.ndim), data.dtype, keepdims=attrs.keepdims
    )


def _prod(attrs: Settings, data: Tensor) -> Any:
    return _folding(np.multiply)(attrs, widened(data)).astype(data.dtype)


def _reduction(
    name: str,
    summary: str,
    formula: Definition,
    kernel: Callable[..., Any],
    gradient: Callable[..., Any] = lambda call, data: [None],
    dtypes: tuple[str, ...] = NUMBERS,
    **overrides: Any,
) -> Operator:
    fields: dict[str, Any] = {
        "operands": (Operand("data", dtypes),),
        "attributes": _ATTRIBUTES,
        "constraints": _AXES,
        "relation": _reduce_type,
        "traits": _PIECEWISE_CONSTANT,
    }
    return Operator(
        name=name, summary=summary, formula=formula, kernel=kernel, gradient=gradient, **fields | overrides
    )


def _extremum(name: str, adjective: str, ufunc: np.ufunc) -> Operator:
    summary = (
        f"The {adjective} element along the reduced axes, or NaN if one is. -0.0 counts as less than 0.0. "
        "Ties split the gradient evenly."
    )
    return _reduction(
        name,
        summary,
        _combining(ufunc.__name__),
        lambda attrs, data: ordering_zeros(partial(_folding(ufunc), attrs))(data),
        _extremum_gradient,
        DTYPES,
        constraints=_AXES | _NON_EMPTY,
        relation=_extremum_type,
        traits=_reducing(exact=True),
    )


def _arg_extremum(name: str, adjective: str, function: str, find: Callable[..., Any]) -> Operator:
    def formula(attrs: Settings, out: Output, data: Input) -> Scalar:
        ranges, index = _terms(attrs, out, data)
        return first_extreme(function, ranges, data[index], last=attrs.select_last_index).cast("int32")

    def kernel(attrs: Settings, data: Tensor) -> Any:
        axes, size = reduced_axes(attrs, data.ndim), _count(attrs, data.shape)
        rows = np.moveaxis(data, axes, range(-len(axes), 0)).reshape(-1, size)
        found = size - 1 - find(rows[:, ::-1], 1) if attrs.select_last_index else find(rows, 1)
        return found.astype(np.int32).reshape(_reduced_shape(attrs, data.shape))

    return _reduction(
        name,
        f"The position of the {adjective} element along the reduced axes, counted in row-major order over "
        "them, as int32. NaN wins over any number.",
        formula,
        kernel,
        dtypes=DTYPES,
        attributes=(*_ATTRIBUTES, Attribute("select_last_index", Flag(), False, "Of ties, take the last.")),
        constraints=_AXES | _NON_EMPTY,
        relation=lambda require, attrs, data: TensorType(_extremum_type(require, attrs, data).shape, "int32"),
    )


def _variance_type(require: Require, attrs: Settings, data: TensorType, mean: TensorType) -> TensorType:
    require("same-dtype", data.dtype == mean.dtype)
    require("mean-shape", mean.rank == data.rank and broadcasts_to(mean.shape, data.shape))
    return _reduce_type(require, attrs, data)


def _variance(attrs: Settings, data: Tensor, mean: Tensor) -> Any:
    def mean_square(values: Tensor, centre: Tensor) -> Any:
        return _sum(attrs, np.square(values - centre)) / (_count(attrs, data.shape) - attrs.unbiased)

    return without_overflow(mean_square, widened(data), widened(mean), degree=2).astype(data.dtype)


def _variance_gradient(call: Backward, data: Term, mean: Term) -> list[Term]:
    scale = _divided_by_count(
        call.attrs, _aligned(call.attrs, call.upstream, data) * 2, data, call.attrs.unbiased
    )
    gradient = scale * (data - mean)
    return [gradient.collapse_to(data), (-gradient).collapse_to(mean)]


def _draw_variance(source: Draw) -> Proposal:
    data = source.first(1)
    attrs = Settings(axis=source.attribute("axis", data.rank), exclude=source.chance(30), keepdims=True)
    shape = [1 if source.chance(10) else size for size in _reduced_shape(attrs, data.shape)]
    mean = data if source.chance(15) else TensorType(shape, data.dtype)
    return [data, mean], {"axis": attrs.axis, "exclude": attrs.exclude}


OPERATORS = (
    _reduction(
        "sum",
        "The sum along the reduced axes; 0 if they are empty. Integers wrap.",
        _combining("add"),
        _sum,
        _sum_gradient,
        traits=_SUMMING,
    ),
    _reduction(
        "mean",
        "The sum along the reduced axes over the number of its terms. An integer sum wraps, and its quotient "
        "is rounded towards zero.",
        _mean_formula,
        _mean,
        in_float32("mean", _mean_gradient),
        constraints=_AXES | {"non-empty": "No reduced axis of an integer tensor has size 0."},
        relation=_mean_type,
        traits=replace(_SUMMING, averages=True),
    ),
    _reduction(
        "prod",
        "The product along the reduced axes; 1 if they are empty. Integers wrap.",
        _combining("multiply", empty=1),
        _prod,
        _prod_gradient,
        traits=_reducing(terms=_count, wraps=True),
    ),
    _extremum("max", "largest", np.maximum),
    _extremum("min", "smallest", np.minimum),
    _arg_extremum("argmax", "largest", "maximum", np.argmax),
    _arg_extremum("argmin", "smallest", "minimum", np.argmin),
    _reduction(
        "all",
        "Whether every element along the reduced axes is true.",
        _combining("minimum", empty=1),
        _folding(np.logical_and),
        dtypes=("bool",),
    ),
    _reduction(
        "any",
        "Whether some element along the reduced axes is true.",
        _combining("maximum"),
        _folding(np.logical_or),
        dtypes=("bool",),
    ),
    Operator(
        name="variance",
        summary="The mean of `(data - mean)` squared, along the reduced axes. `mean` is an operand like any "
        "other: it need not be the data's own, and it gets its own gradient.",
        operands=(Operand("data", FLOATS), Operand("mean", FLOATS)),
        attributes=(*_ATTRIBUTES, Attribute("unbiased", Flag(), False, "Divide by one less than the count.")),
        constraints=SAME_DTYPE | {"mean-shape": "`mean` has the data's rank, and broadcasts to it."} | _AXES,
        relation=_variance_type,
        formula=_variance_formula,
        kernel=_variance,
        gradient=in_float32("variance", _variance_gradient),
        draw=_draw_variance,
        traits=_reducing(terms=lambda attrs, data, mean: _count(attrs, data)),
    ),
)

# The operators that take `axis`, `keepdims` and `exclude`.
REDUCTIONS: Final = tuple(each.name for each in OPERATORS)
