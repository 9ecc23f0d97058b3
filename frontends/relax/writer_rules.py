"""How a call of ours is written in Relax where the table's renaming is not enough.

A rule takes the call's attributes, its result type and its operands. It returns a `CallToWrite`, an
operand, or a tuple of those. It raises `Unsupported` for an attribute that Relax cannot express.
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
from ...spec.operators.planes import pooled_axes
from ...spec.operators.reductions import reduced_axes
from ...spec.operators.slicing import slice_ranges
from ...spec.operators.windows import spatial_names, windows
from ...spec.syntax import Constant
from ...spec.types import FLOATS, TensorType, TupleType, Type
from .mappings import OURS, CallToWrite, IndexMap, Scalar

Rule = Callable[..., Any]
_RULES: Final[dict[str, Rule]] = {}

# These come back from Relax as other arithmetic, with other rounding.
REARRANGED: Final = frozenset({"variance", "nn.dense", "nn.matmul", "nn.batch_matmul"})


def translate_call(op: str, attrs: Settings, result: Type, operands: Sequence[Term]) -> Any:
    if op in _RULES:
        return _RULES[op](op, attrs, result, *operands)
    _need(op in OURS, f"operator {op}")
    return _mapped(op, attrs, *operands)


def shared_operators() -> frozenset[str]:
    return frozenset(OURS) | frozenset(_RULES)


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _need(condition: object, what: str) -> None:
    if not condition:
        raise Unsupported(f"Relax has no {what}")


def _mapped(op: str, attrs: Settings, *operands: Any, **changed: Any) -> CallToWrite:
    return OURS[op].to_relax(operands, vars(attrs) | changed)


def _call(name: str, *operands: Any, **params: Any) -> CallToWrite:
    return CallToWrite(name, operands, params)


def _cast(value: Any, have: str, want: str) -> Any:
    return value if have == want else _call("astype", value, dtype=want)


def _known(scalar: Term, dtype: str) -> Any:
    """The number that an operand is, cast to `dtype`, or None if it is not a constant."""
    return convert(scalar.expr.value, dtype).item() if isinstance(scalar.expr, Constant) else None


def _axes(attrs: Settings, data: Term) -> Sequence[int] | None:
    return reduced_axes(attrs, data.rank) if attrs.axis and attrs.exclude else attrs.axis or None


@_rule("copy")
def _copy(op: str, attrs: Settings, result: TensorType, data: Term) -> Term:
    return data


@_rule("round")
def _round(op: str, attrs: Settings, result: TensorType, data: Term) -> Any:
    """Relax's `round` takes a tie to the even number, and ours away from zero."""
    if data.dtype not in FLOATS:
        return data
    fraction = _call("abs", _call("subtract", data, _call("trunc", data)))
    away = _call("add", _call("trunc", data), _call("sign", data))
    return _call("where", _call("equal", fraction, data.scalar(0.5)), away, _call("round", data))


@_rule("sum", "mean", "prod", "max", "min")
def _reduction(op: str, attrs: Settings, result: TensorType, data: Term) -> CallToWrite:
    return _mapped(op, attrs, data, axis=_axes(attrs, data))


@_rule("argmax", "argmin")
def _position(op: str, attrs: Settings, result: TensorType, data: Term) -> Any:
    axes = _axes(attrs, data)
    _need(not attrs.select_last_index, "select_last_index")
    _need(axes is None or len(axes) in (1, data.rank), f"{op} over some of the axes")
    axis = axes[0] if axes and len(axes) == 1 else None
    return _cast(_call(op, data, axis=axis, keepdims=attrs.keepdims), "int64", result.dtype)


@_rule("variance")
def _variance(op: str, attrs: Settings, result: TensorType, data: Term, mean: Term) -> CallToWrite:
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


@_rule("where")
def _where(op: str, attrs: Settings, result: TensorType, condition: Term, *branches: Term) -> CallToWrite:
    return _mapped(op, attrs, _cast(condition, condition.dtype, "bool"), *branches)


@_rule("clip")
def _clip(op: str, attrs: Settings, result: TensorType, data: Term) -> CallToWrite:
    bounds = np.array([attrs.a_min, attrs.a_max])
    _need(data.dtype in FLOATS or (convert(bounds, data.dtype) == bounds).all(), "clip outside the dtype")
    return _mapped(op, attrs, data)


@_rule("cast_like")
def _cast_like(op: str, attrs: Settings, result: TensorType, data: Term, like: Term) -> CallToWrite:
    return _call("astype", data, dtype=result.dtype)


@_rule("shape_of")
def _shape_of(op: str, attrs: Settings, result: TensorType, data: Term) -> Any:
    return _cast(_call("shape_to_tensor", _call("shape_of", data)), "int64", result.dtype)


@_rule("ndarray_size")
def _size(op: str, attrs: Settings, result: TensorType, data: Term) -> Any:
    return _cast(_call("size", data), "int64", result.dtype)


@_rule("arange")
def _arange(op: str, attrs: Settings, result: TensorType, start: Term, stop: Term, step: Term) -> CallToWrite:
    dtype = result.dtype
    if (_known(start, dtype), _known(step, dtype)) == (attrs.start, attrs.step):
        return _call("arange", start=attrs.start, end=attrs.stop, step=attrs.step, dtype=dtype)
    counter = _call("arange", start=0, end=result.shape[0], step=1, dtype=dtype)
    steps = _call("multiply", counter, _cast(step, step.dtype, dtype))
    return _call("add", _cast(start, start.dtype, dtype), steps)


@_rule("reshape", "contrib_reverse_reshape", "reshape_like")
def _reshape(op: str, attrs: Settings, result: TensorType, data: Term, *like: Term) -> CallToWrite:
    # To Relax too, a 0 means "as in the operand".
    kept = all(size or data.shape[axis : axis + 1] == (0,) for axis, size in enumerate(result.shape))
    _need(kept, "reshape that moves a size of 0")
    return _call("reshape", data, shape=result.shape)


@_rule("broadcast_to_like")
def _broadcast(op: str, attrs: Settings, result: TensorType, data: Term, like: Term) -> CallToWrite:
    return _call("broadcast_to", data, shape=result.shape)


@_rule("collapse_sum_to")
def _collapse(op: str, attrs: Settings, result: TensorType, data: Term, shape: Term) -> CallToWrite:
    return _call("collapse_sum_to", data, shape=result.shape)


@_rule("transpose")
def _transpose(op: str, attrs: Settings, result: TensorType, data: Term) -> CallToWrite:
    return _mapped(op, attrs, data, axes=attrs.axes or None)


@_rule("expand_dims")
def _expand_dims(op: str, attrs: Settings, result: TensorType, data: Term) -> CallToWrite:
    step = -1 if attrs.axis < 0 else 1
    return _call(op, data, axis=[attrs.axis + step * count for count in range(attrs.num_newaxis)])


@_rule("split")
def _split(op: str, attrs: Settings, result: TupleType, data: Term) -> Any:
    """Relax gives a lone part bare."""
    call = _mapped(op, attrs, data)
    return (call,) if len(result.fields) == 1 else call


@_rule("strided_slice")
def _strided_slice(op: str, attrs: Settings, result: TensorType, data: Term) -> CallToWrite:
    ranges = slice_ranges(require_now, attrs, data.rank)
    begin, end, strides = ([each[part] for each in ranges.values()] for part in range(3))
    return _call(op, data, axes=attrs.axes or list(ranges), begin=begin, end=end, strides=strides)


@_rule("slice_like")
def _slice_like(op: str, attrs: Settings, result: TensorType, data: Term, like: Term) -> CallToWrite:
    return _call("strided_slice", data, axes=list(range(data.rank)), begin=[0] * data.rank, end=result.shape)


@_rule("layout_transform")
def _layout_transform(op: str, attrs: Settings, result: TensorType, data: Term) -> CallToWrite:
    source, target = parse_layout(attrs.src_layout), parse_layout(attrs.dst_layout)
    blocks = [block for _, block in target.axes if block]
    _need(not source.is_split and len(blocks) < 2 and 1 not in blocks, "index map for such blocks")
    axes = (
        (source.axis(name), "%" if block else "//" * (target.factor(name) > 1), target.factor(name))
        for name, block in target.axes
    )
    return _call(op, data, index_map=IndexMap(tuple(axes)))


@_rule("take")
def _take(op: str, attrs: Settings, result: TensorType, data: Term, indices: Term) -> CallToWrite:
    _need(attrs.batch_dims in (0, -indices.rank), "take with batch_dims")
    return _mapped(
        op, attrs, _call("flatten", data) if attrs.axis is None and data.rank != 1 else data, indices
    )


def _coordinates_last(indices: Term) -> Any:
    wide = _cast(indices, indices.dtype, "int64")
    return _call("permute_dims", wide, axes=[*range(1, indices.rank), 0]) if indices.rank > 1 else wide


@_rule("gather_nd")
def _gather_nd(op: str, attrs: Settings, result: TensorType, data: Term, indices: Term) -> CallToWrite:
    return _call(op, data, _coordinates_last(indices), batch_dims=attrs.batch_dims)


@_rule("scatter_nd")
def _scatter_nd(op: str, attrs: Settings, result: Type, data: Term, indices: Term, new: Term) -> CallToWrite:
    return _call(op, data, _coordinates_last(indices), new, reduction=attrs.mode)


@_rule("one_hot")
def _one_hot(op: str, attrs: Settings, result: TensorType, indices: Term, *values: Term) -> CallToWrite:
    def one_hot(on: float, off: float, dtype: str) -> CallToWrite:
        scalars = {"on_value": Scalar(on, dtype), "off_value": Scalar(off, dtype)}
        return _call(op, indices, **scalars, depth=attrs.depth, axis=attrs.axis)

    on, off = (_known(each, attrs.dtype) for each in values)
    if on is not None and off is not None:
        return one_hot(on, off, attrs.dtype)
    branches = (_cast(each, each.dtype, attrs.dtype) for each in values)
    return _call("where", _cast(one_hot(1, 0, "int32"), "int32", "bool"), *branches)


@_rule("nn.pad")
def _pad(op: str, attrs: Settings, result: TensorType, data: Term, value: Term) -> CallToWrite:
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


@_rule("nn.bias_add")
def _bias_add(op: str, attrs: Settings, result: TensorType, data: Term, bias: Term) -> CallToWrite:
    trailing = list(range(1, data.rank - attrs.axis % data.rank))
    return _call("add", data, _call("expand_dims", bias, axis=trailing) if trailing else bias)


@_rule("nn.dense", "nn.matmul", "nn.batch_matmul")
def _matmul(op: str, attrs: Settings, result: TensorType, left: Term, right: Term) -> CallToWrite:
    def swapped(matrix: Term) -> CallToWrite:
        rank = matrix.rank
        return _call("permute_dims", matrix, axes=[*range(rank - 2), rank - 1, rank - 2])

    _need(left.dtype == right.dtype, "product of two dtypes")
    swaps = (False, True) if op == "nn.dense" else (attrs.transpose_a, attrs.transpose_b)
    operands = (swapped(each) if swap else each for each, swap in zip((left, right), swaps, strict=True))
    return _call("matmul", *operands, out_dtype=attrs.out_dtype)


@_rule(*(name for name in OURS if name.startswith("nn.conv")))
def _convolution(op: str, attrs: Settings, result: TensorType, data: Term, weight: Term) -> CallToWrite:
    _need(data.dtype == weight.dtype, "product of two dtypes")
    if not op.endswith("transpose") and attrs.channels is not None:
        outputs = parse_layout(attrs.kernel_layout).sizes(weight.shape, "O")
        _need(outputs == (attrs.channels,), "depthwise weight with its multiplier in I")
    return _mapped(op, attrs, data, weight)


@_rule(*(name for name, each in OURS.items() if "pool_size" in each.attrs))
def _pool(op: str, attrs: Settings, result: TensorType, *operands: Term) -> CallToWrite:
    sizes = [operands[-1].shape[axis] for axis in pooled_axes(attrs)]
    for window, size in zip(windows(attrs, attrs.pool_size), sizes, strict=True):
        last = (window.count(size, attrs.ceil_mode) - 1) * window.stride - window.before
        _need(last < size or not attrs.ceil_mode, "last window that starts past the data, with ceil_mode")
    return _mapped(op, attrs, *operands)


@_rule("nn.batch_flatten")
def _batch_flatten(op: str, attrs: Settings, result: TensorType, data: Term) -> CallToWrite:
    return _mapped(op, attrs, data) if data.rank > 1 else _call("expand_dims", data, axis=[1])


@_rule("nn.global_avg_pool2d", *(name for name in OURS if name.startswith("nn.adaptive")))
def _adaptive_pool(op: str, attrs: Settings, result: TensorType, data: Term) -> CallToWrite:
    sizes = parse_layout(attrs.layout).sizes(result.shape, spatial_names(int(op[-2])))
    return _mapped(op.replace("global", "adaptive"), attrs, data, output_size=sizes)
