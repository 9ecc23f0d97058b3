"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Final

from ..types import NUMBERS, Size, Tensor, TensorType
from .attributes import Attribute, Flag, Integer, Optional
from .axes import broadcast
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import Index, Input, Output, OverTheReals, Scalar, Variable, broadcast_index, reduce_over
from .products import FLOAT_RESULT, OUT_DTYPE, draw_dtypes, factors, result_dtype
from .sizes import product
from .terms import Backward, Term
from .traits import sum_of_products


def _transposes(attrs: Settings) -> tuple[bool, bool]:
    """`nn.dense` is `nn.matmul` with `transpose_b`."""
    return getattr(attrs, "transpose_a", False), getattr(attrs, "transpose_b", True)


def _transposed_if(shape: Sequence[Size], transpose: bool) -> tuple[Size, ...]:
    return (*shape[:-2], shape[-1], shape[-2]) if transpose else tuple(shape)


def _matmul_relation(require: Require, attrs: Settings, a: TensorType, b: TensorType) -> TensorType:
    transpose_a, transpose_b = _transposes(attrs)
    require("ranks", a.rank >= 1 + transpose_a and b.rank == 2)
    *leading, inner = _transposed_if(a.shape, transpose_a)
    rows, columns = _transposed_if(b.shape, transpose_b)
    require("inner-sizes", inner == rows)
    units = columns if attrs.units is None else attrs.units
    require("units", attrs.units is None or units == columns)
    return TensorType((*leading, units), result_dtype(require, attrs, a, b))


def _weight_shape(attrs: Settings, a: TensorType) -> Sequence[Size] | None:
    transpose_a, transpose_b = _transposes(attrs)
    if attrs.units is None or a.rank <= transpose_a:
        return None
    return _transposed_if((_transposed_if(a.shape, transpose_a)[-1], attrs.units), transpose_b)


def _batch_relation(require: Require, attrs: Settings, a: TensorType, b: TensorType) -> TensorType:
    require("ranks", a.rank == b.rank == 3)
    _, rows, inner = _transposed_if(a.shape, attrs.transpose_a)
    _, other_inner, columns = _transposed_if(b.shape, attrs.transpose_b)
    require("inner-sizes", inner == other_inner)
    batch = broadcast(require, a.shape[:1], b.shape[:1])
    return TensorType((*batch, rows, columns), result_dtype(require, attrs, a, b))


@OverTheReals
def _formula(attrs: Settings, out: Output, a: Input, b: Input) -> Scalar:
    k, (*leading, column), (transpose_a, transpose_b) = Variable("k"), out.at, _transposes(attrs)
    left: list[Index] = [*_transposed_if([*leading, k], transpose_a)]
    right: list[Index] = [*_transposed_if([k, column], transpose_b)]
    if b.rank == 3:
        left[0], batch = (broadcast_index(out.at[0], each.shape[0], out.shape[0]) for each in (a, b))
        right.insert(0, batch)
    term = a[left].cast(out.dtype) * b[right].cast(out.dtype)
    return reduce_over("add", {k: _inner_size(attrs, a.shape, b.shape)}, term)


def _kernel(attrs: Settings, a: Tensor, b: Tensor) -> Tensor:
    a, b, dtype = factors(attrs, a, b)
    a, b = (each.mT if flag else each for each, flag in zip((a, b), _transposes(attrs), strict=True))
    if b.ndim == 3:
        return (a @ b).astype(dtype, copy=False)
    rows = a.reshape(product(a.shape[:-1]), a.shape[-1])
    return (rows @ b).reshape(*a.shape[:-1], b.shape[1]).astype(dtype, copy=False)


def _inner_size(attrs: Settings, a: Sequence[int], b: Sequence[int]) -> Size:
    return _transposed_if(a, _transposes(attrs)[0])[-1]


def _multiply(op: str, a: Term, transpose_a: bool, b: Term, transpose_b: bool) -> Term:
    flags = {
        name: True for name, flag in (("transpose_a", transpose_a), ("transpose_b", transpose_b)) if flag
    }
    return a.apply(op, b, **flags, **({"units": None} if op == "nn.matmul" else {}))


def _swap_last_axes(term: Term) -> Term:
    return term.apply("transpose", axes=_transposed_if(range(term.rank), True))


def _as_matrix(term: Term) -> Term:
    """The term with all axes but the last merged into one. It works on `?` sizes."""
    if term.rank == 1:
        return term.apply("expand_dims", axis=0)
    while term.rank > 2:
        term = term.apply("reshape", newshape=(-3, -2))
    return term


def _second_gradient(op: str, upstream: Term, a: Term, transpose_a: bool, transpose_b: bool) -> Term:
    if transpose_b:
        return _multiply(op, upstream, True, a, transpose_a)
    return _multiply(op, a, not transpose_a, upstream, False)


def _factors(call: Backward, a: Term, b: Term) -> list[Term]:
    """The upstream gradient, and the operands as the kernel multiplied them."""
    return [each.cast(call.upstream.dtype).widened() for each in (call.upstream, a, b)]


def _matmul_gradient(call: Backward, a: Term, b: Term) -> list[Term]:
    (upstream, left, right), (transpose_a, transpose_b) = _factors(call, a, b), _transposes(call.attrs)
    of_a = _multiply("nn.matmul", upstream, False, right, not transpose_b)
    if transpose_a:
        of_a, left = _swap_last_axes(of_a), _swap_last_axes(left)
    of_b = _second_gradient("nn.matmul", _as_matrix(upstream), _as_matrix(left), False, transpose_b)
    return [of_a.cast(a.dtype), of_b.cast(b.dtype)]


def _batch_gradient(call: Backward, a: Term, b: Term) -> list[Term]:
    op, (transpose_a, transpose_b) = "nn.batch_matmul", _transposes(call.attrs)
    upstream, left, right = _factors(call, a, b)
    if transpose_a:
        of_a = _multiply(op, right, transpose_b, upstream, True)
    else:
        of_a = _multiply(op, upstream, False, right, not transpose_b)
    of_b = _second_gradient(op, upstream, left, transpose_a, transpose_b)
    return [of_a.collapse_to(left).cast(a.dtype), of_b.collapse_to(right).cast(b.dtype)]


def _draw(source: Draw, *, ranks: tuple[int, int], flags: Sequence[str]) -> Proposal:
    a = source.first(*ranks)
    attrs: dict[str, Any] = {name: source.chance(50) for name in flags}
    transpose_a, transpose_b = _transposes(Settings(**attrs))
    columns = source.size()
    shape = _transposed_if((_transposed_if(a.shape, transpose_a and a.rank > 1)[-1], columns), transpose_b)
    if ranks == (3, 3):
        shape = (source.size() if a.shape[0] == 1 else source.pick((a.shape[0], a.shape[0], 1)), *shape)
    else:
        attrs["units"] = columns if source.chance(50) else None
    dtype, attrs["out_dtype"] = draw_dtypes(source, a.dtype)
    return [a, TensorType(shape, dtype)], attrs


_UNITS: Final = Attribute("units", Optional(Integer(0)), None, "The size of the result's last axis.")
_FLAGS: Final = ("transpose_a", "transpose_b")
_TRANSPOSES: Final = tuple(
    Attribute(name, Flag(), False, f"Swap the last two axes of `{name[-1]}` first.") for name in _FLAGS
)
_INNER_SIZES: Final = {"inner-sizes": "The two axes that are summed over have the same size."}
_MATMUL_CONSTRAINTS: Final = {
    "ranks": "The second operand is a matrix. The first has at least one axis, or two if transposed.",
    **_INNER_SIZES,
    "units": "`units`, if given, is the size of the second operand's other axis.",
    **FLOAT_RESULT,
}

OPERATORS: Final = (
    Operator(
        name="nn.dense",
        summary="`data` times the transpose of `weight`, summing over the last axis of both.",
        operands=(Operand("data", NUMBERS), Operand("weight", NUMBERS)),
        attributes=(_UNITS, OUT_DTYPE),
        constraints=_MATMUL_CONSTRAINTS,
        relation=_matmul_relation,
        weight_shape=_weight_shape,
        formula=_formula,
        kernel=_kernel,
        gradient=_matmul_gradient,
        draw=partial(_draw, ranks=(1, 3), flags=()),
        traits=sum_of_products(_inner_size),
    ),
    Operator(
        name="nn.matmul",
        summary="`a` times the matrix `b`, summing over the last axis of `a` and the first of `b`.",
        operands=(Operand("a", NUMBERS), Operand("b", NUMBERS)),
        attributes=(_UNITS, OUT_DTYPE, *_TRANSPOSES),
        constraints=_MATMUL_CONSTRAINTS,
        relation=_matmul_relation,
        weight_shape=_weight_shape,
        formula=_formula,
        kernel=_kernel,
        gradient=_matmul_gradient,
        draw=partial(_draw, ranks=(1, 3), flags=_FLAGS),
        traits=sum_of_products(_inner_size),
    ),
    Operator(
        name="nn.batch_matmul",
        summary="A matrix product for each index of the first axis.",
        operands=(Operand("a", NUMBERS), Operand("b", NUMBERS)),
        attributes=(OUT_DTYPE, *_TRANSPOSES),
        constraints={
            "ranks": "Both operands have three axes.",
            **_INNER_SIZES,
            "broadcastable": "The first axes have the same size, or one of them has size 1.",
            **FLOAT_RESULT,
        },
        relation=_batch_relation,
        formula=_formula,
        kernel=_kernel,
        gradient=_batch_gradient,
        draw=partial(_draw, ranks=(3, 3), flags=_FLAGS),
        traits=sum_of_products(_inner_size),
    ),
)
