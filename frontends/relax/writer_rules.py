"""How Relax spells a call of ours where the table's renaming is not enough.

A spelling takes the call's attributes, its result type and its operands. It returns a `RelaxCall`, an
operand, or a tuple of those. It raises `Unsupported` for an attribute that Relax has no word for.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from ...spec.errors import Unsupported
from ...spec.operators import Settings, Term
from ...spec.operators.definition import require_now
from ...spec.operators.layouts import parse_layout
from ...spec.operators.numerics import convert
from ...spec.operators.reductions import reduced_axes
from ...spec.operators.slicing import slice_ranges
from ...spec.operators.windows import windows
from ...spec.syntax import Constant
from ...spec.types import FLOATS, TensorType, TupleType, Type
from .mappings import OURS, IndexMap, RelaxCall, Scalar

Spelling = Callable[..., Any]
_SPELLINGS: Final[dict[str, Spelling]] = {}

# These come back from Relax as other arithmetic, with other rounding.
REARRANGED: Final = frozenset({"variance", "nn.dense", "nn.matmul", "nn.batch_matmul"})


def spell(op: str, attrs: Settings, result: Type, operands: Sequence[Term]) -> Any:
    if op in _SPELLINGS:
        return _SPELLINGS[op](op, attrs, result, *operands)
    _need(op in OURS, f"operator {op}")
    return _twin(op, attrs, *operands)


def shared_operators() -> frozenset[str]:
    return frozenset(OURS) | frozenset(_SPELLINGS)


def _spelling(*names: str) -> Callable[[Spelling], Spelling]:
    def register(spelling: Spelling) -> Spelling:
        _SPELLINGS.update(dict.fromkeys(names, spelling))
        return spelling

    return register


def _need(condition: object, what: str) -> None:
    if not condition:
        raise Unsupported(f"Relax has no {what}")


def _twin(op: str, attrs: Settings, *operands: Any, **changed: Any) -> RelaxCall:
    return OURS[op].to_relax(operands, vars(attrs) | changed)


def _call(name: str, *operands: Any, **params: Any) -> RelaxCall:
    return RelaxCall(name, operands, params)


def _cast(value: Any, have: str, want: str) -> Any:
    return value if have == want else _call("astype", value, dtype=want)


def _known(scalar: Term, dtype: str) -> Any:
    """The number that an operand is, cast to `dtype`, or None if it is not a constant."""
    return convert(scalar.expr.value, dtype).item() if isinstance(scalar.expr, Constant) else None


def _axes(attrs: Settings, data: Term) -> Sequence[int] | None:
    return reduced_axes(attrs, data.rank) if attrs.axis and attrs.exclude else attrs.axis or None


@_spelling("copy")
def _copy(op: str, attrs: Settings, result: TensorType, data: Term) -> Term:
    return data


@_spelling("sum", "mean", "prod", "max", "min")
def _reduction(op: str, attrs: Settings, result: TensorType, data: Term) -> RelaxCall:
    return _twin(op, attrs, data, axis=_axes(attrs, data))


@_spelling("argmax", "argmin")
def _position(op: str, attrs: Settings, result: TensorType, data: Term) -> Any:
    axes = _axes(attrs, data)
    _need(not attrs.select_last_index, "select_last_index")
    _need(axes is None or len(axes) in (1, data.rank), f"{op} over some of the axes")
    axis = axes[0] if axes and len(axes) == 1 else None
    return _cast(_call(op, data, axis=axis, keepdims=attrs.keepdims), "int64", result.dtype)


@_spelling("variance")
def _variance(op: str, attrs: Settings, result: TensorType, data: Term, mean: Term) -> RelaxCall:
    """Relax takes the variance about the data's own mean. About another it is larger by their gap squared."""
    reduced, axes = reduced_axes(attrs, data.rank), _axes(attrs, data)
    _need(all(mean.shape[axis] == 1 for axis in reduced), "variance about a mean that varies")
    gap = _call("subtract", _call("mean", data, axis=axes, keepdims=True), mean)
    own = _call("variance", data, axis=axes, keepdims=attrs.keepdims)
    total = _call("add", own, _call("sum", _call("multiply", gap, gap), axis=axes, keepdims=attrs.keepdims))
    if not attrs.unbiased:
        return total
    count = math.prod(data.shape[axis] for axis in reduced)
    _need(count > 1, "unbiased variance of one element")
    return _call("multiply", total, data.scalar(count / (count - 1)))


@_spelling("where")
def _where(op: str, attrs: Settings, result: TensorType, condition: Term, *branches: Term) -> RelaxCall:
    return _twin(op, attrs, _cast(condition, condition.dtype, "bool"), *branches)


@_spelling("clip")
def _clip(op: str, attrs: Settings, result: TensorType, data: Term) -> RelaxCall:
    bounds = np.array([attrs.a_min, attrs.a_max])
    _need(data.dtype in FLOATS or (convert(bounds, data.dtype) == bounds).all(), "clip outside the dtype")
    return _twin(op, attrs, data)


@_spelling("cast_like")
def _cast_like(op: str, attrs: Settings, result: TensorType, data: Term, like: Term) -> RelaxCall:
    return _call("astype", data, dtype=result.dtype)


@_spelling("shape_of")
def _shape_of(op: str, attrs: Settings, result: TensorType, data: Term) -> Any:
    return _cast(_call("shape_to_tensor", _call("shape_of", data)), "int64", result.dtype)


@_spelling("ndarray_size")
def _size(op: str, attrs: Settings, result: TensorType, data: Term) -> Any:
    return _cast(_call("size", data), "int64", result.dtype)


@_spelling("arange")
def _arange(op: str, attrs: Settings, result: TensorType, start: Term, stop: Term, step: Term) -> RelaxCall:
    dtype = result.dtype
    if (_known(start, dtype), _known(step, dtype)) == (attrs.start, attrs.step):
        return _call("arange", start=attrs.start, end=attrs.stop, step=attrs.step, dtype=dtype)
    counter = _call("arange", start=0, end=result.shape[0], step=1, dtype=dtype)
    steps = _call("multiply", counter, _cast(step, step.dtype, dtype))
    return _call("add", _cast(start, start.dtype, dtype), steps)


@_spelling("reshape", "contrib_reverse_reshape", "reshape_like")
def _reshape(op: str, attrs: Settings, result: TensorType, data: Term, *like: Term) -> RelaxCall:
    # To Relax too, a 0 means "as in the operand".
    kept = all(size or data.shape[axis : axis + 1] == (0,) for axis, size in enumerate(result.shape))
    _need(kept, "reshape that moves a size of 0")
    return _call("reshape", data, shape=result.shape)


@_spelling("broadcast_to_like")
def _broadcast(op: str, attrs: Settings, result: TensorType, data: Term, like: Term) -> RelaxCall:
    return _call("broadcast_to", data, shape=result.shape)


@_spelling("collapse_sum_to")
def _collapse(op: str, attrs: Settings, result: TensorType, data: Term, shape: Term) -> RelaxCall:
    return _call("collapse_sum_to", data, shape=result.shape)


@_spelling("transpose")
def _transpose(op: str, attrs: Settings, result: TensorType, data: Term) -> RelaxCall:
    return _twin(op, attrs, data, axes=attrs.axes or None)


@_spelling("expand_dims")
def _expand_dims(op: str, attrs: Settings, result: TensorType, data: Term) -> RelaxCall:
    step = -1 if attrs.axis < 0 else 1
    return _call(op, data, axis=[attrs.axis + step * count for count in range(attrs.num_newaxis)])


@_spelling("split")
def _split(op: str, attrs: Settings, result: TupleType, data: Term) -> Any:
    """Relax gives a lone part bare."""
    call = _twin(op, attrs, data)
    return (call,) if len(result.fields) == 1 else call


@_spelling("strided_slice")
def _strided_slice(op: str, attrs: Settings, result: TensorType, data: Term) -> RelaxCall:
    ranges = slice_ranges(require_now, attrs, data.rank)
    begin, end, strides = ([each[part] for each in ranges.values()] for part in range(3))
    return _call(op, data, axes=attrs.axes or list(ranges), begin=begin, end=end, strides=strides)


@_spelling("slice_like")
def _slice_like(op: str, attrs: Settings, result: TensorType, data: Term, like: Term) -> RelaxCall:
    return _call("strided_slice", data, axes=list(range(data.rank)), begin=[0] * data.rank, end=result.shape)


@_spelling("layout_transform")
def _layout_transform(op: str, attrs: Settings, result: TensorType, data: Term) -> RelaxCall:
    source, target = parse_layout(attrs.src_layout), parse_layout(attrs.dst_layout)
    blocks = [block for _, block in target.axes if block]
    _need(not source.is_split and len(blocks) < 2 and 1 not in blocks, "index map for such blocks")
    axes = (
        (source.axis(name), "%" if block else "//" * (target.factor(name) > 1), target.factor(name))
        for name, block in target.axes
    )
    return _call(op, data, index_map=IndexMap(tuple(axes)))


@_spelling("take")
def _take(op: str, attrs: Settings, result: TensorType, data: Term, indices: Term) -> RelaxCall:
    _need(attrs.batch_dims in (0, -indices.rank), "take with batch_dims")
    return _twin(
        op, attrs, _call("flatten", data) if attrs.axis is None and data.rank != 1 else data, indices
    )


def _coordinates_last(indices: Term) -> Any:
    wide = _cast(indices, indices.dtype, "int64")
    return _call("permute_dims", wide, axes=[*range(1, indices.rank), 0]) if indices.rank > 1 else wide


@_spelling("gather_nd")
def _gather_nd(op: str, attrs: Settings, result: TensorType, data: Term, indices: Term) -> RelaxCall:
    return _call(op, data, _coordinates_last(indices), batch_dims=attrs.batch_dims)


@_spelling("scatter_nd")
def _scatter_nd(op: str, attrs: Settings, result: Type, data: Term, indices: Term, new: Term) -> RelaxCall:
    return _call(op, data, _coordinates_last(indices), new, reduction=attrs.mode)


@_spelling("one_hot")
def _one_hot(op: str, attrs: Settings, result: TensorType, indices: Term, *values: Term) -> RelaxCall:
    def one_hot(on: float, off: float, dtype: str) -> RelaxCall:
        scalars = {"on_value": Scalar(on, dtype), "off_value": Scalar(off, dtype)}
        return _call(op, indices, **scalars, depth=attrs.depth, axis=attrs.axis)

    on, off = (_known(each, attrs.dtype) for each in values)
    if on is not None and off is not None:
        return one_hot(on, off, attrs.dtype)
    branches = (_cast(each, each.dtype, attrs.dtype) for each in values)
    return _call("where", _cast(one_hot(1, 0, "int32"), "int32", "bool"), *branches)


@_spelling("nn.pad")
def _pad(op: str, attrs: Settings, result: TensorType, data: Term, value: Term) -> RelaxCall:
    widths = [width for pair in attrs.pad_width for width in pair]
    _need(min(widths, default=0) >= 0, "negative padding")
    if attrs.pad_mode != "constant":
        return _call(op, data, pad_width=widths, pad_mode=attrs.pad_mode.replace("edge", "replicate"))
    known = _known(value, data.dtype)
    if known is not None and float(known) == known:
        return _call(op, data, pad_width=widths, pad_value=float(known))
    inside = _call(op, _call("ones", shape=data.shape, dtype="int32"), pad_width=widths)
    padded, filler = _call(op, data, pad_width=widths), _cast(value, value.dtype, data.dtype)
    return _call("where", _cast(inside, "int32", "bool"), padded, filler)


@_spelling("nn.bias_add")
def _bias_add(op: str, attrs: Settings, result: TensorType, data: Term, bias: Term) -> RelaxCall:
    trailing = list(range(1, data.rank - attrs.axis % data.rank))
    return _call("add", data, _call("expand_dims", bias, axis=trailing) if trailing else bias)


@_spelling("nn.dense", "nn.matmul", "nn.batch_matmul")
def _matmul(op: str, attrs: Settings, result: TensorType, left: Term, right: Term) -> RelaxCall:
    def swapped(matrix: Term) -> RelaxCall:
        rank = matrix.rank
        return _call("permute_dims", matrix, axes=[*range(rank - 2), rank - 1, rank - 2])

    _need(left.dtype == right.dtype, "product of two dtypes")
    swaps = (False, True) if op == "nn.dense" else (attrs.transpose_a, attrs.transpose_b)
    operands = (swapped(each) if swap else each for each, swap in zip((left, right), swaps, strict=True))
    return _call("matmul", *operands, out_dtype=attrs.out_dtype)


@_spelling("nn.conv2d", "nn.conv2d_transpose")
def _convolution(op: str, attrs: Settings, result: TensorType, data: Term, weight: Term) -> RelaxCall:
    _need(data.dtype == weight.dtype, "product of two dtypes")
    if op == "nn.conv2d" and attrs.channels is not None:
        outputs = parse_layout(attrs.kernel_layout).sizes(weight.shape, "O")
        _need(outputs == (attrs.channels,), "depthwise weight with its multiplier in I")
    return _twin(op, attrs, data, weight)


@_spelling("nn.max_pool2d", "nn.avg_pool2d", "nn.max_pool2d_grad", "nn.avg_pool2d_grad")
def _pool(op: str, attrs: Settings, result: TensorType, *operands: Term) -> RelaxCall:
    sizes = parse_layout(attrs.layout).sizes(operands[-1].shape, "HW")
    for window, size in zip(windows(attrs, attrs.pool_size), sizes, strict=True):
        last = (window.count(size, attrs.ceil_mode) - 1) * window.stride - window.before
        _need(last < size or not attrs.ceil_mode, "last window that starts past the data, with ceil_mode")
    return _twin(op, attrs, *operands)


@_spelling("nn.batch_flatten")
def _batch_flatten(op: str, attrs: Settings, result: TensorType, data: Term) -> RelaxCall:
    return _twin(op, attrs, data) if data.rank > 1 else _call("expand_dims", data, axis=[1])


@_spelling("nn.global_avg_pool2d", "nn.adaptive_avg_pool2d")
def _adaptive_pool(op: str, attrs: Settings, result: TensorType, data: Term) -> RelaxCall:
    sizes = parse_layout(attrs.layout).sizes(result.shape, "HW")
    return _twin("nn.adaptive_avg_pool2d", attrs, data, output_size=sizes)
