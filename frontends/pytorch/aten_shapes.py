"""ATen's operators that move elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, Final

import numpy as np

from ...spec.operators import Term
from .converter import Converter, Result, at_least_1d, reshaped
from .formulas import detached
from .tensors import Refusal

_RESHAPES: Final = ("view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze")
_COPIES: Final = (
    "alias",
    "clone",
    "contiguous",
    "lift_fresh_copy",
    "_to_copy",
    "prims.convert_element_type.default",
)


def _broadcast(out: Result, value: Term | float) -> Term:
    term = out.operand(value)
    return term if term.shape == out.shape else term.apply("broadcast_to", shape=out.shape)


def _transpose(out: Result, data: Term, first: int, second: int) -> Term:
    if not data.rank:
        return data
    axes = list(range(data.rank))
    axes[first], axes[second] = axes[second], axes[first]
    return data.apply("transpose", axes=axes)


def _concatenate(out: Result, parts: Sequence[Term], dim: int) -> Term:
    # PyTorch skips an empty vector, whatever the rank of the others.
    kept = [out.operand(part) for part in parts if part.rank == len(out.shape)]
    return out.builder.pack(kept).apply("concatenate", axis=dim)


def _slice(out: Result, data: Term, dim: int, start: int | None, end: int | None, step: int = 1) -> Term:
    start, end, step = slice(start, end, step).indices(data.shape[dim])
    bounds = {"begin": (start,), "end": (max(start, end),), "strides": (step,)}
    return data.apply("strided_slice", **bounds, axes=(dim % data.rank,))


def _set_slice(
    out: Result, data: Term, part: Term, dim: int, start: int | None, end: int | None, step: int
) -> Term:
    bounds = [(0, size, 1) for size in data.shape]
    bounds[dim] = slice(start, end, step).indices(data.shape[dim])
    vectors = (out.builder.constant(each, "int32") for each in zip(*bounds, strict=True))
    return data.apply("strided_set", out.operand(part), *vectors)


def _set_index(out: Result, data: Term, part: Term, dim: int, index: int) -> Term:
    index %= data.shape[dim]
    return _set_slice(out, data, part.apply("expand_dims", axis=dim % data.rank), dim, index, index + 1, 1)


def _select(out: Result, data: Term, dim: int, index: int) -> Term:
    return data.apply("take", out.builder.constant(index % data.shape[dim], "int32"), axis=dim)


def _split(out: Result, data: Term, sizes: Sequence[int], dim: int) -> list[Term]:
    return [
        _slice(out, data, dim, end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


def _flip(out: Result, data: Term, dims: Sequence[int]) -> Term:
    for dim in dims if data.rank else ():
        data = data.apply("reverse", axis=dim)
    return data


def _gather(out: Result, data: Term, dim: int, indices: Term, **_: Any) -> Term:
    data, indices = at_least_1d(data), at_least_1d(indices)
    for axis, size in enumerate(indices.shape):
        if axis != dim % data.rank and size != data.shape[axis]:
            data = _slice(out, data, axis, 0, size)
    return reshaped(data.apply("gather", indices, axis=dim % data.rank), out.shape)


def _index_select(out: Result, data: Term, dim: int, indices: Term) -> Term:
    return reshaped(at_least_1d(data).apply("take", indices, axis=dim, mode="fast"), out.shape)


def _index(out: Result, data: Term, indices: Sequence[Term | None]) -> Term:
    given = {axis: each for axis, each in enumerate(indices) if each is not None}
    if any(each.dtype in ("bool", "uint8") for each in given.values()):
        raise Refusal("with a mask")
    positions = [each.apply("less", 0).where(each + data.shape[axis], each) for axis, each in given.items()]
    first = min(given)
    if len(given) == 1:
        return _index_select(out, data, first, positions[0])
    shape = np.broadcast_shapes(*(each.shape for each in positions))
    coordinates = (_broadcast(Result(out.builder, shape, "int64"), each) for each in positions)
    others = [axis for axis in range(data.rank) if axis not in given]
    picked = data.apply("transpose", axes=[*given, *others]).apply(
        "gather_nd", out.builder.pack(coordinates).apply("stack", axis=0)
    )
    if not first or max(given) - first >= len(given):
        return picked
    # The axes of the indices take the place of the indexed axes, if those are adjacent.
    axes, count = list(range(picked.rank)), len(shape)
    return picked.apply("transpose", axes=axes[count : count + first] + axes[:count] + axes[count + first :])


def _embedding(
    out: Result, table: Term, indices: Term, padding: int, by_frequency: bool, sparse: bool
) -> Term:
    if by_frequency:
        raise Refusal("with scale_grad_by_freq")
    rows = _index_select(out, table, 0, indices)
    if padding < 0:
        return rows
    return reshaped(indices.apply("equal", padding), (*indices.shape, 1)).where(detached(rows), rows)


def _pad(out: Result, data: Term, widths: Sequence[int], mode: str, value: float | None) -> Term:
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    pad_width = [(0, 0)] * (data.rank - len(pairs)) + pairs[::-1]
    if mode == "constant":
        return data.apply("nn.pad", out.operand(0 if value is None else value), pad_width=pad_width)
    if min(widths, default=0) < 0:
        raise Refusal(f"with a negative width in the mode {mode}")
    if mode != "circular":
        pad_mode = {"reflect": "reflect", "replicate": "edge"}[mode]
        return data.apply("nn.pad", 0, pad_width=pad_width, pad_mode=pad_mode)
    for axis, (before, after) in enumerate(pad_width):
        if before or after:
            positions = np.arange(-before, data.shape[axis] + after) % data.shape[axis]
            data = data.apply("take", out.builder.constant(positions, "int32"), axis=axis)
    return data


CONVERTERS: Final[Mapping[str, Converter]] = {
    **dict.fromkeys(_RESHAPES, lambda out, data, *_: reshaped(data, out.shape)),
    **dict.fromkeys(_COPIES, lambda out, data: out.operand(data)),
    "detach": lambda out, data: detached(data),
    "expand": lambda out, data, *_, **__: _broadcast(out, data),
    "copy": lambda out, target, source: _broadcast(out, source),
    "full_like": lambda out, like, value: _broadcast(out, value),
    "permute": lambda out, data, dims: data.apply("transpose", axes=dims) if dims else data,
    "transpose": _transpose,
    "cat": _concatenate,
    "stack": lambda out, parts, dim: out.builder.pack(map(out.operand, parts)).apply("stack", axis=dim),
    "slice": _slice,
    "select": _select,
    "slice_scatter": _set_slice,
    "select_scatter": _set_index,
    "index": _index,
    "split_with_sizes": _split,
    "repeat": lambda out, data, repeats: data.apply("tile", reps=repeats) if repeats else data,
    "flip": _flip,
    "gather": _gather,
    "index_select": _index_select,
    "embedding": _embedding,
    "pad": _pad,
    "constant_pad_nd": lambda out, data, widths, value: _pad(out, data, widths, "constant", value),
}
