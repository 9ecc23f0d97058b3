"""Rules for the operators on plain tensors: arithmetic, reductions, shapes and indexing."""

from __future__ import annotations

from functools import reduce
from operator import mul
from typing import Any, Final

import numpy as np
import tvm
from tvm import relax

from .body import Body, Value, is_static
from .rule import (
    ANY,
    ANY_RANK,
    BOOLS,
    FLOATS,
    INTEGERS,
    MATRICES,
    NUMBERS,
    WITH_AXES,
    Rule,
    least,
    partner,
    resized,
)


def _unary(op: Any, c: Body, x: Value) -> Any:
    return op(x)


def binary(op: Any, c: Body, x: Value) -> Any:
    grows = c.choices.chance(50) if c.cast_names else c.unusual() and c.unusual()
    shape = [c.size(), *x.sizes] if grows and x.rank < 4 else x.sizes
    other = partner(c, x, c.broadcastable(shape))
    return op(other, x) if c.choices.chance(25) else op(x, other)


def _division(op: Any, c: Body, x: Value) -> Any:
    if x.dtype in FLOATS:
        return binary(op, c, x)
    low, high = (1, 4) if x.dtype[0] == "u" else c.pick((1, 4), (-4, -2))
    return op(x, c.constant(c.broadcastable(list(map(least, x.sizes))), x.dtype, low, high))


def _clip(op: Any, c: Body, x: Value) -> Any:
    low, high = (-0.5, 2.5) if x.dtype in FLOATS and c.unusual() else (c.pick(0, 1), c.pick(1, 6))
    return op(x, low, high)


def _where(op: Any, c: Body, x: Value) -> Any:
    condition = c.tensor(c.broadcastable(x.sizes), "bool")
    return op(condition, *c.shuffled([x, c.tensor(c.broadcastable(x.sizes), x.dtype)]))


def _reduction(op: Any, c: Body, x: Value) -> Any:
    return op(x, None if c.choices.chance(25) else c.axes(x.rank), **c.attrs(keepdims=[True]))


def _along_axis(op: Any, c: Body, x: Value) -> Any:
    return op(x, None if c.unusual() else c.axis(x.rank), **c.attrs(keepdims=[True]))


def _scan(op: Any, c: Body, x: Value) -> Any:
    wider = "float64" if x.dtype in FLOATS else "int64"
    return op(x, None if c.unusual() else c.axis(x.rank), **c.attrs(exclusive=[True], dtype=[wider]))


def _top_k(op: Any, c: Body, x: Value) -> Any:
    axis = c.axis(x.rank)
    attrs = c.attrs(ret_type=["values", "indices"], largest=[False], dtype=["int64"])
    return op(x, c.choices.integer(1, least(x.sizes[axis])), axis, **attrs)


def out_dtype(c: Body, x: Value) -> dict[str, Any]:
    """Sometimes a wider dtype for the result."""
    wider = {"float16": "float32", "float32": "float64", "int8": "int32", "uint8": "int32", "int32": "int64"}
    return c.attrs(out_dtype=[wider[x.dtype]]) if wider.get(x.dtype) in c.style.dtypes else {}


def _matmul(op: Any, c: Body, x: Value) -> Any:
    batch = c.broadcastable(x.sizes[:-2] or [c.size()]) if c.unusual() else []
    is_vector = not batch and c.unusual() and c.choices.chance(40)
    if c.choices.chance(50 if x.definition is not None else 0):
        inner = x.sizes[-min(2, x.rank)]
        return op(
            c.tensor([inner] if is_vector else [*batch, c.size(), inner], x.dtype), x, **out_dtype(c, x)
        )
    inner = x.sizes[-1]
    return op(x, c.tensor([inner] if is_vector else [*batch, inner, c.size()], x.dtype), **out_dtype(c, x))


def _einsum(op: Any, c: Body, x: Value) -> Any:
    letters = "ijkl"[: x.rank]
    shared = c.shuffled(range(x.rank))[: c.choices.integer(1, x.rank)]
    other = c.tensor([*(x.sizes[at] for at in shared), c.size()], x.dtype)
    result = "".join(c.shuffled(letters + "m")[: c.choices.integer(0, x.rank)])
    explicit = f"{letters},{''.join(letters[at] for at in shared)}m"
    return op([x, other], c.pick(f"{explicit}->{result}", f"{explicit}->{result}", explicit))


def _reshape(op: Any, c: Body, x: Value) -> Any:
    sizes = c.shuffled(x.sizes) if c.choices.chance(60) else x.sizes
    cut = c.choices.integer(0, x.rank)
    merged = [reduce(mul, part) if part else 1 for part in (sizes[:cut], sizes[cut:])]
    return op(x, c.shape(c.pick(sizes, merged, merged, [reduce(mul, merged)], [*sizes, 1])))


def _permutation(op: Any, c: Body, x: Value) -> Any:
    swapped = [*range(x.rank - 2), *reversed(range(x.rank)[-2:])]
    axes = c.pick(None, swapped, c.shuffled(range(x.rank)))
    return op(x, axes and [each - x.rank * c.unusual() for each in axes])


def _expand_dims(op: Any, c: Body, x: Value) -> Any:
    added = 1 + c.unusual()
    return op(
        x, [each - (x.rank + added) * c.unusual() for each in c.shuffled(range(x.rank + added))[:added]]
    )


def _squeeze(op: Any, c: Body, x: Value) -> Any:
    ones = [
        at - x.rank * c.unusual() for at, size in enumerate(x.sizes) if isinstance(size, int) and size == 1
    ]
    # Without an axis, the rank would depend on a named size.
    if is_static(x.sizes) and (not ones or c.choices.chance(30)):
        return op(x)
    return op(x, c.shuffled(ones)[: c.choices.integer(1, len(ones))])


def _concat(op: Any, c: Body, x: Value) -> Any:
    axis = c.axis(x.rank)
    others = [partner(c, x, resized(x, axis, c.size())) for _ in range(c.pick(1, 1, 1, 2, 0))]
    return op(c.shuffled([x, *others]), axis)


def _split(op: Any, c: Body, x: Value) -> Any:
    axis = c.axis(x.rank)
    size = int(x.sizes[axis])
    return op(x, c.pick(c.choices.integer(1, size), sorted(set(c.numbers(2, 1, max(1, size - 1))))), axis)


def _strided_slice(op: Any, c: Body, x: Value) -> Any:
    axes, begin, end, strides = c.axes(x.rank), [], [], []
    for size in (least(x.sizes[axis]) for axis in axes):
        low = c.choices.integer(0, size - 1)
        high = c.choices.integer(low + 1, size + c.unusual())
        strides.append(c.pick(2, -1, -2) if c.unusual() else 1)
        begin.append(high - 1 if strides[-1] < 0 else low - size * c.unusual())
        end.append(low - 1 - size if strides[-1] < 0 else high)
    return op(x, axes, begin, end, strides if set(strides) != {1} or c.unusual() else None)


def _dynamic_slice(op: Any, c: Body, x: Value) -> Any:
    bounds = (-3, 1), (0, 4), c.pick((1, 2), (-2, -1))
    return op(x, *(c.constant([x.rank], "int64", *each) for each in bounds))


def _slice_scatter(op: Any, c: Body, x: Value) -> Any:
    axis, step = c.axis(x.rank), c.pick(1, 2)
    start = c.choices.integer(0, int(x.sizes[axis]) - 1)
    end = c.choices.integer(start + 1, int(x.sizes[axis]))
    return op(x, c.tensor(resized(x, axis, len(range(start, end, step))), x.dtype), start, end, step, axis)


def _reverse_sequence(op: Any, c: Body, x: Value) -> Any:
    batch, axis = c.shuffled(range(x.rank))[:2] if c.unusual() else (0, 1)
    return op(x, c.indices([x.sizes[batch]], 1, least(x.sizes[axis])), axis, batch)


def _take(op: Any, c: Body, x: Value) -> Any:
    axis, mode = c.axis(x.rank), c.attrs(mode=["clip", "wrap"])
    size = least(x.sizes[axis])
    indices = c.indices(c.sizes(c.pick(1, 1, 1, 0, 2)), *((-size, 2 * size) if mode else (0, size - 1)))
    return op(x, indices, None if x.rank == 1 and c.unusual() else axis, **mode)


def _take_backward(op: Any, c: Body, x: Value) -> Any:
    axis, length = c.axis(x.rank), c.size()
    indices = c.indices([length], 0, least(x.sizes[axis]) - 1)
    return op(c.tensor(resized(x, axis, length), x.dtype), x, indices, axis)


def _gather_elements(op: Any, c: Body, x: Value) -> Any:
    axis = c.axis(x.rank)
    return op(x, c.indices(resized(x, axis, c.size()), 0, least(x.sizes[axis]) - 1), axis)


def _coordinates(c: Body, x: Value, batch: int, depth: int) -> Value:
    """Two rows of indices for `depth` axes of `x`."""
    last = min(map(least, x.sizes[batch : batch + depth])) - 1
    return c.constant([*x.sizes[:batch], 2, depth], "int64", 0, last)


def _gather_nd(op: Any, c: Body, x: Value) -> Any:
    batch = int(x.rank > 1 and c.unusual())
    return op(x, _coordinates(c, x, batch, c.choices.integer(1, x.rank - batch)), batch)


def _scatter_nd(op: Any, c: Body, x: Value) -> Any:
    depth, reduction = c.choices.integer(1, x.rank), c.pick("add", "mul", "min", "max", "update")
    # Which of two updates of one element wins is not defined.
    rows = c.literal([[0] * depth], "int64") if reduction == "update" else _coordinates(c, x, 0, depth)
    return op(x, rows, c.tensor([rows.sizes[0], *x.sizes[depth:]], x.dtype), reduction)


def _scatter_elements(op: Any, c: Body, x: Value) -> Any:
    axis = c.axis(x.rank)
    shape, size = resized(x, axis, 1), least(x.sizes[axis])
    indices = c.indices(shape, -size * c.unusual(), size - 1)
    return op(x, indices, c.tensor(shape, x.dtype), axis, **c.attrs(reduction=["add", "mul", "min", "max"]))


def _index_tensor(op: Any, c: Body, x: Value) -> Any:
    shape, sizes = c.sizes(c.pick(1, 2)), map(least, x.sizes[: c.choices.integer(1, x.rank)])
    return op(x, [c.indices(c.broadcastable(shape) or [1], -size * c.unusual(), size - 1) for size in sizes])


def _index_put(op: Any, c: Body, x: Value) -> Any:
    accumulate = c.unusual()
    length = 3 if accumulate else 1
    indices = [c.indices([length], -size * c.unusual(), size - 1) for size in map(least, x.sizes)]
    return op(x, indices, c.tensor([length], x.dtype), accumulate)


def _one_hot(op: Any, c: Body, x: Value) -> Any:
    values = c.pick((1.0, 0.0), (2.5, -1.0))
    return op(x, *map(relax.prim_value, values), c.pick(2, 3), c.axis(x.rank + 1))


def _meshgrid(op: Any, c: Body, x: Value) -> Any:
    # With "xy" and unequal lengths TVM infers a wrong type, and no pass owes anything on such a module.
    indexing = "xy" if c.unusual() else "ij"
    return op([x, c.tensor(x.sizes if indexing == "xy" else c.sizes(1), x.dtype)], indexing)


def _layout_transform(op: Any, c: Body, x: Value) -> Any:
    order, axis = c.shuffled(range(x.rank)), c.choices.integer(0, x.rank - 1)
    is_split = c.unusual() and is_static(x.sizes) and x.sizes[axis] % 2 == 0

    def moved(*at: Any) -> list[Any]:
        outer = [at[each] // 2 if is_split and each == axis else at[each] for each in order]
        return [*outer, at[axis] % 2] if is_split else outer

    return op(x, tvm.tirx.IndexMap.from_func(moved, ndim=x.rank))


def _arange(op: Any, c: Body, x: Value) -> Any:
    start, step = c.pick(0, 1, 2 if x.dtype[0] == "u" else -2), c.pick(1, 2, 3)
    return op(start, start + c.choices.integer(1, 6), step, x.dtype)


def _quantization(op: Any, c: Body, x: Value, **attrs: Any) -> Any:
    axis = c.axis(x.rank)
    shape = c.pick([], [x.sizes[axis]])
    scale = c.literal(np.resize([0.5, 2, 0.25], [int(each) for each in shape]), "float32")
    return op(x, scale, c.constant(shape, "int8"), axis, **attrs)


def _other_dtype(c: Body) -> dict[str, Any]:
    return c.attrs(dtype=c.style.dtypes)


TENSOR_RULES: Final = (
    Rule("abs negative square sign", NUMBERS, ANY_RANK, _unary),
    Rule("zeros_like ones_like", NUMBERS, ANY_RANK, lambda op, c, x: op(x, **_other_dtype(c))),
    Rule("exp log sqrt rsqrt sigmoid tanh erf sin cos", FLOATS, ANY_RANK, _unary),
    Rule("tan sinh cosh asin acos atan asinh acosh atanh", FLOATS, ANY_RANK, _unary),
    Rule("ceil floor round trunc isfinite isinf isnan", FLOATS, ANY_RANK, _unary),
    Rule("grad.no_grad grad.start_checkpoint grad.end_checkpoint", FLOATS, ANY_RANK, _unary),
    Rule("logical_not", BOOLS, ANY_RANK, _unary),
    Rule("bitwise_not", INTEGERS, ANY_RANK, _unary),
    Rule("flatten size nonzero", ANY, ANY_RANK, _unary),
    Rule("unique", INTEGERS[:2], WITH_AXES, _unary),
    Rule("add subtract multiply", NUMBERS, ANY_RANK, binary),
    Rule("maximum minimum", NUMBERS, ANY_RANK, binary),
    Rule("equal not_equal less less_equal greater greater_equal", ANY, ANY_RANK, binary),
    Rule("power atan2 log_add_exp", FLOATS, ANY_RANK, binary),
    Rule("logical_and logical_or logical_xor", BOOLS, ANY_RANK, binary),
    Rule("bitwise_and bitwise_or bitwise_xor", INTEGERS, ANY_RANK, binary),
    Rule("divide floor_divide mod floor_mod", NUMBERS, ANY_RANK, _division),
    Rule("left_shift right_shift", INTEGERS, ANY_RANK, lambda op, c, x: op(x, c.constant([], x.dtype, 0, 7))),
    Rule("clip", NUMBERS, ANY_RANK, _clip),
    Rule("astype", ANY, ANY_RANK, lambda op, c, x: op(x, c.choices.pick(c.style.dtypes))),
    Rule("where", ANY, ANY_RANK, _where),
    Rule("ewise_fma", FLOATS, ANY_RANK, lambda op, c, x: op(x, *(c.tensor(x.sizes, x.dtype) for _ in "ab"))),
    Rule("sum prod max min", NUMBERS, WITH_AXES, _reduction),
    Rule("mean variance std", FLOATS, WITH_AXES, _reduction),
    Rule("argmax argmin", ANY, WITH_AXES, _along_axis),
    Rule("median", FLOATS, WITH_AXES, _along_axis),
    Rule("cumsum cumprod", NUMBERS, WITH_AXES, _scan),
    Rule("sort argsort", NUMBERS, WITH_AXES, lambda op, c, x: op(x, c.axis(x.rank), c.unusual())),
    Rule("topk", NUMBERS, WITH_AXES, _top_k),
    Rule("matmul", NUMBERS, (2, 2, 2, 2, 2, 3, 3, 1, 4), _matmul),
    Rule("outer", NUMBERS, (1,), lambda op, c, x: op(x, c.tensor(c.sizes(1), x.dtype))),
    Rule("einsum", NUMBERS, WITH_AXES, _einsum),
    Rule("reshape", ANY, ANY_RANK, _reshape),
    Rule("permute_dims", ANY, WITH_AXES, _permutation),
    Rule("expand_dims", ANY, (0, 1, 2, 3, 4), _expand_dims),
    Rule("squeeze", ANY, WITH_AXES, _squeeze),
    Rule(
        "broadcast_to", ANY, (0, 1, 2, 3), lambda op, c, x: op(x, c.shape([*c.sizes(c.pick(0, 1)), *x.sizes]))
    ),
    Rule("collapse_sum_to", NUMBERS, WITH_AXES, lambda op, c, x: op(x, c.shape(c.broadcastable(x.sizes)))),
    Rule(
        "collapse_sum_like",
        NUMBERS,
        WITH_AXES,
        lambda op, c, x: op(x, c.tensor(c.broadcastable(x.sizes), x.dtype)),
    ),
    Rule("concat", ANY, WITH_AXES, _concat),
    Rule("stack", ANY, ANY_RANK, lambda op, c, x: op([x, partner(c, x, x.sizes)], c.axis(x.rank + 1))),
    Rule("split", ANY, WITH_AXES, _split),
    Rule("flip", ANY, WITH_AXES, lambda op, c, x: op(x, c.axis(x.rank))),
    Rule("repeat", ANY, WITH_AXES, lambda op, c, x: op(x, c.pick(2, 1, 3), c.pick(None, c.axis(x.rank)))),
    Rule("tile", ANY, ANY_RANK, lambda op, c, x: op(x, c.numbers(c.choices.integer(1, x.rank + 1), 1, 2))),
    Rule("tril triu", ANY, MATRICES, lambda op, c, x: op(x, **c.attrs(k=[-1, 1, 2]))),
    Rule("meshgrid", NUMBERS, (1,), _meshgrid),
    Rule("layout_transform", ANY, WITH_AXES, _layout_transform),
    Rule("strided_slice", ANY, WITH_AXES, _strided_slice),
    Rule("dynamic_strided_slice", ANY, WITH_AXES, _dynamic_slice),
    Rule("slice_scatter", NUMBERS, WITH_AXES, _slice_scatter),
    Rule("reverse_sequence", NUMBERS, MATRICES, _reverse_sequence),
    Rule("take", ANY, WITH_AXES, _take),
    Rule("grad.take_backward", FLOATS, WITH_AXES, _take_backward),
    Rule("gather_elements", ANY, WITH_AXES, _gather_elements),
    Rule("gather_nd", ANY, WITH_AXES, _gather_nd),
    Rule("scatter_nd", NUMBERS, WITH_AXES, _scatter_nd),
    Rule("scatter_elements", NUMBERS, WITH_AXES, _scatter_elements),
    Rule("index_tensor", ANY, WITH_AXES, _index_tensor),
    Rule("index_put", NUMBERS, WITH_AXES, _index_put),
    Rule("one_hot", INTEGERS[:2], (1, 2), _one_hot),
    Rule(
        "bucketize",
        FLOATS,
        WITH_AXES,
        lambda op, c, x: op(x, c.literal([-1, 0, 0.5], x.dtype), **c.attrs(out_int32=[True], right=[True])),
    ),
    Rule("zeros ones", ANY, ANY_RANK, lambda op, c, x: op(c.shape(x.sizes), x.dtype)),
    Rule(
        "full", ANY, ANY_RANK, lambda op, c, x: op(c.shape(x.sizes), c.tensor([], x.dtype), **_other_dtype(c))
    ),
    Rule("full_like", ANY, ANY_RANK, lambda op, c, x: op(x, c.tensor([], x.dtype), **_other_dtype(c))),
    Rule("eye", NUMBERS, (2,), lambda op, c, x: op(*x.sizes, dtype=x.dtype, **c.attrs(k=[-1, 1]))),
    Rule("eye_like", NUMBERS, (2,), lambda op, c, x: op(x, **c.attrs(k=[-1, 1]), **_other_dtype(c))),
    Rule("arange", NUMBERS, (1,), _arange),
    Rule("hamming_window", FLOATS, (1,), lambda op, c, x: op(c.pick(3, 6), c.unusual(), 0.54, 0.46, x.dtype)),
    Rule("shape_to_tensor", ANY, WITH_AXES, lambda op, c, x: op(c.shape(x.sizes))),
    Rule(
        "quantize",
        FLOATS[:1],
        WITH_AXES,
        lambda op, c, x: _quantization(op, c, x, **c.attrs(out_dtype=["uint8"])),
    ),
    Rule(
        "dequantize",
        ("int8", "uint8", "int32"),
        WITH_AXES,
        lambda op, c, x: _quantization(op, c, x, **c.attrs(out_dtype=["float16"])),
    ),
)
