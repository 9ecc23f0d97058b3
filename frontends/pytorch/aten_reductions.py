"""ATen's reductions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Final, TypeAlias

from ...spec.operators import Term
from .converter import Converter, Result, at_least_1d, reshaped
from .formulas import detached, flat_at_zero, is_finite, root

# None and the empty list mean every axis.
_Dims: TypeAlias = int | Sequence[int] | None


def _reduce(op: str, data: Term, dims: _Dims, keep: bool, *others: Term, **attrs: Any) -> Term:
    listed = [dims] if isinstance(dims, int) else dims
    attrs |= {"axis": listed} if listed and data.rank else {}
    return data.apply(op, *others, **attrs, **({"keepdims": True} if keep else {}))


def _promoted(op: str, out: Result, data: Term, dims: _Dims = None, keep: bool = False) -> Term:
    return _reduce(op, out.operand(data), dims, keep)


def _product(out: Result, data: Term, dims: _Dims = None, keep: bool = False) -> Term:
    return _reduce("prod", out.wide(data), dims, keep)


def _quantified(op: str, out: Result, data: Term, dims: _Dims = None, keep: bool = False) -> Term:
    """For `any` and `all`, an empty list means no axis."""
    truths = data.cast("bool")
    return out.operand(truths if dims in ([], ()) else _reduce(op, truths, dims, keep))


def _norm(out: Result, data: Term, order: float, dims: _Dims, keep: bool) -> Term:
    x = out.wide(data)
    if order == 0:
        return _reduce("sum", x.apply("not_equal", 0).cast(x.dtype), dims, keep)
    if order == 2:
        return root(_reduce("sum", x * x, dims, keep))
    magnitudes = flat_at_zero("abs", x)
    if order in (1, math.inf, -math.inf):
        return _reduce("sum" if order == 1 else "max" if order > 0 else "min", magnitudes, dims, keep)
    return root(_reduce("sum", magnitudes.apply("power", order), dims, keep), order)


def _logsumexp(out: Result, data: Term, dims: _Dims, keep: bool) -> Term:
    x = out.wide(data)
    largest = _reduce("max", detached(x), dims, True)
    shift = is_finite(largest).where(largest, 0)
    return reshaped(_reduce("sum", (x - shift).apply("exp"), dims, True).apply("log") + shift, out.shape)


def _arg_reduce(op: str, out: Result, data: Term, dim: int | None = None, keep: bool = False) -> Term:
    return reshaped(_reduce(op, data, dim, False), out.shape).cast("int64")


def _extremum(op: str, out: Result, data: Term, dim: Term | int | None = None, keep: bool = False) -> Any:
    if isinstance(dim, Term):
        return out.operand(data).apply(f"{op}imum", out.operand(dim))
    if dim is None:
        return data.apply(op)
    # Along an axis PyTorch gives the whole gradient to the one element that it names.
    data = at_least_1d(data)
    index = _reduce(f"arg{op}", data, dim, True).cast("int64")
    return [reshaped(each, out.shape) for each in (data.apply("gather", index, axis=dim % data.rank), index)]


def _topk(out: Result, data: Term, k: int, dim: int, largest: bool, is_sorted: bool) -> list[Term]:
    """The result is sorted, and the first of equal elements wins. PyTorch leaves both open."""
    top = at_least_1d(data).apply("topk", k=max(k, 1), axis=dim, is_ascend=not largest, dtype="int64")
    if not k:
        return [each.apply("strided_slice", begin=(0,), end=(0,), axes=(dim,)) for each in top]
    return [reshaped(each, out.shape) for each in top]


def _variance_and_mean(
    out: Result,
    data: Term,
    dims: Sequence[int] | bool | None = None,
    correction: float | None = None,
    keepdim: bool = False,
    *,
    as_deviation: bool = False,
) -> list[Term]:
    if isinstance(dims, bool):
        dims, correction = None, dims
    x, correction = out.wide(data), 1 if correction is None else correction
    mean = _reduce("mean", x, dims, True)
    count = math.prod(x.shape) // max(math.prod(mean.shape), 1)
    centre = mean
    if as_deviation and count:
        # The mean of equal numbers may round, and the root would magnify that error in the gradient.
        x = x - _reduce("max", detached(x), dims, True)
        centre = _reduce("mean", x, dims, True)
    variance = _reduce("variance", x, dims, keepdim, centre, unbiased=correction == 1)
    if correction not in (0, 1):
        variance = variance * count / max(count - correction, 0)
    return [root(variance) if as_deviation else variance, reshaped(mean, out.shape)]


def _cumsum(out: Result, data: Term, dim: int) -> Term:
    """PyTorch keeps a running total in the next wider float."""
    terms = out.operand(data).cast("float64") if out.dtype == "float32" else out.wide(data)
    return out.operand(reshaped(at_least_1d(terms).apply("cumsum", axis=dim), out.shape))


CONVERTERS: Final[Mapping[str, Converter]] = {
    **{name: partial(_promoted, name) for name in ("sum", "mean")},
    **{f"a{name}": partial(_promoted, name) for name in ("max", "min")},
    **{name: partial(_quantified, name) for name in ("any", "all")},
    **{name: partial(_extremum, name) for name in ("max", "min")},
    **{name: partial(_arg_reduce, name) for name in ("argmax", "argmin")},
    "topk": _topk,
    "prod": _product,
    "linalg_vector_norm": _norm,
    "logsumexp": _logsumexp,
    "var_mean": _variance_and_mean,
    "std_mean": partial(_variance_and_mean, as_deviation=True),
    "var": lambda *args, **keywords: _variance_and_mean(*args, **keywords)[0],
    "std": lambda *args, **keywords: _variance_and_mean(*args, **keywords, as_deviation=True)[0],
    "cumsum": _cumsum,
}
