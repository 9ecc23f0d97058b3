"""Formulas of reductions, matrix products, softmax and the norms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Final

from ..operators import Settings
from ..operators.reductions import reduced_axes
from ..types import FLOATS
from .terms import (
    Definition,
    Index,
    Input,
    Number,
    Output,
    Scalar,
    Variable,
    Within,
    count,
    reduce_over,
    unflatten,
    variables,
    with_entry,
)

_K: Final = Variable("k")


def wide_dtype(dtype: str) -> str:
    """The dtype in which a sum is divided by its number of terms."""
    return dtype if dtype in FLOATS else "uint64" if dtype.startswith("u") else "int64"


def _reduced(attrs: Settings, out: Output, data: Input) -> tuple[dict[Variable, int], list[Index]]:
    """The ranges of the reduced axes, and the index into the data."""
    axes = reduced_axes(attrs, data.rank)
    bound = dict(zip(axes, variables("k", len(axes)), strict=True))
    kept = (at for axis, at in enumerate(out.at) if not (attrs.keepdims and axis in bound))
    index: list[Index] = [bound[axis] if axis in bound else next(kept) for axis in range(data.rank)]
    return {variable: data.shape[axis] for axis, variable in bound.items()}, index


def _reduction(function: str, empty: int = 0) -> Definition:
    def element(attrs: Settings, out: Output, data: Input) -> Scalar:
        ranges, index = _reduced(attrs, out, data)
        return reduce_over(function, ranges, data[index], empty=empty)

    return Definition(element, rounds_as_written=function in ("maximum", "minimum"))


def _mean(attrs: Settings, out: Output, data: Input) -> Scalar:
    (ranges, index), wide = _reduced(attrs, out, data), wide_dtype(data.dtype)
    total = reduce_over("add", ranges, data[index]).cast(wide)
    return (total / count(math.prod(ranges.values()), wide)).cast(data.dtype)


def _variance(attrs: Settings, out: Output, data: Input, mean: Input) -> Scalar:
    ranges, index = _reduced(attrs, out, data)
    deviation = data[index] - mean.broadcast(index)
    terms = math.prod(ranges.values()) - attrs.unbiased
    return reduce_over("add", ranges, deviation * deviation) / count(terms, data.dtype)


def _collapse_sum(attrs: Settings, out: Output, data: Input, target: Input) -> Scalar:
    added = data.rank - len(out.shape)
    index: list[Index] = [*[0] * added, *out.at]
    axes = [axis for axis, size in enumerate((1,) * added + out.shape) if size != data.shape[axis]]
    ranges = {}
    for axis, variable in zip(axes, variables("k", len(axes)), strict=True):
        index[axis], ranges[variable] = variable, data.shape[axis]
    return reduce_over("add", ranges, data[index])


def _cumsum(attrs: Settings, out: Output, data: Input) -> Scalar:
    axis = attrs.axis or 0
    index = unflatten(_K, data.shape) if attrs.axis is None else with_entry(out.at, axis, _K)
    earlier = Within(out.at[axis] - _K, int(attrs.exclusive), out.shape[axis])
    return reduce_over("add", {_K: out.shape[axis]}, data[index].cast(out.dtype), [earlier])


def _matrix_product(attrs: Settings, out: Output, a: Input, b: Input) -> Scalar:
    *leading, column = out.at
    left: list[Index] = [*leading, _K]
    right: list[Index] = [column, _K] if getattr(attrs, "transpose_b", True) else [_K, column]
    if getattr(attrs, "transpose_a", False):
        left[-2:] = left[-1], left[-2]
    size = a.shape[left.index(_K)]
    if b.rank == 3:
        left[0], batch = (0 if each.shape[0] == 1 else out.at[0] for each in (a, b))
        right.insert(0, batch)
    return reduce_over("add", {_K: size}, a[left].cast(out.dtype) * b[right].cast(out.dtype))


def _along(
    attrs: Settings, out: Output, function: str, name: str, body: Callable[[Sequence[Index]], Scalar]
) -> Scalar:
    """A reduction along `attrs.axis`, through the result's index."""
    variable = Variable(name)
    ranges = {variable: out.shape[attrs.axis]}
    return reduce_over(function, ranges, body(with_entry(out.at, attrs.axis, variable)))


def _softmax_parts(attrs: Settings, out: Output, data: Input) -> tuple[Scalar, Scalar]:
    largest = _along(attrs, out, "maximum", "m", data.__getitem__)
    total = _along(attrs, out, "add", "k", lambda index: (data[index] - largest).apply("exp"))
    return data[out.at] - largest, total


def _softmax(attrs: Settings, out: Output, data: Input) -> Scalar:
    shifted, total = _softmax_parts(attrs, out, data)
    return shifted.apply("exp") / total


def _log_softmax(attrs: Settings, out: Output, data: Input) -> Scalar:
    shifted, total = _softmax_parts(attrs, out, data)
    return shifted - total.apply("log")


def _loss(logarithm: Callable[[Scalar], Scalar]) -> Definition:
    def element(attrs: Settings, out: Output, predictions: Input, targets: Input) -> Scalar:
        index = variables("k", 2)
        ranges = dict(zip(index, targets.shape, strict=True))
        total = reduce_over("add", ranges, logarithm(predictions[index]) * targets[index])
        return total.apply("negative") / count(targets.shape[0], out.dtype)

    return Definition(element, rounds_as_written=False)


def _normalised(
    attrs: Settings, out: Output, centred: Scalar, variance: Scalar, gamma: Input, beta: Input
) -> Scalar:
    channel = [out.at[attrs.axis]]
    result = centred / (variance + Number(out.dtype, attrs.epsilon)).apply("sqrt")
    result = result * gamma[channel] if attrs.scale else result
    return result + beta[channel] if attrs.center else result


def _batch_norm(
    attrs: Settings, out: Output, data: Input, gamma: Input, beta: Input, mean: Input, variance: Input
) -> Scalar:
    if out.field:
        return (mean, variance)[out.field - 1][out.at]
    channel = [out.at[attrs.axis]]
    return _normalised(attrs, out, data[out.at] - mean[channel], variance[channel], gamma, beta)


def _layer_norm(attrs: Settings, out: Output, data: Input, gamma: Input, beta: Input) -> Scalar:
    size = count(data.shape[attrs.axis], out.dtype)
    mean = _along(attrs, out, "add", "m", data.__getitem__) / size
    squares = _along(attrs, out, "add", "k", lambda index: (data[index] - mean) * (data[index] - mean))
    return _normalised(attrs, out, data[out.at] - mean, squares / size, gamma, beta)


_OVER_THE_REALS: Final[dict[str, Callable[..., Scalar]]] = {
    "mean": _mean,
    "variance": _variance,
    "cumsum": _cumsum,
    **dict.fromkeys(("collapse_sum_to", "collapse_sum_like"), _collapse_sum),
    **dict.fromkeys(("nn.dense", "nn.matmul", "nn.batch_matmul"), _matrix_product),
    "nn.softmax": _softmax,
    "nn.log_softmax": _log_softmax,
    "nn.batch_norm": _batch_norm,
    "nn.layer_norm": _layer_norm,
}

FORMULAS: Final = {
    "sum": _reduction("add"),
    "prod": _reduction("multiply", empty=1),
    "max": _reduction("maximum"),
    "min": _reduction("minimum"),
    "any": _reduction("maximum"),
    "all": _reduction("minimum", empty=1),
    "nn.cross_entropy": _loss(lambda x: x.apply("log")),
    "nn.cross_entropy_with_logits": _loss(lambda x: x),
    **{name: Definition(element, rounds_as_written=False) for name, element in _OVER_THE_REALS.items()},
}
