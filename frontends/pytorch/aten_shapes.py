"""ATen's operators that move elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, Final

from ...spec.operators import Term
from .converter import Converter, Refusal, Result, reshaped

_RESHAPES: Final = ("view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze")
_COPIES: Final = ("alias", "clone", "contiguous", "lift_fresh_copy", "_to_copy")


def _broadcast(out: Result, value: Term | float) -> Term:
    term = out.operand(value)
    return term if term.shape == out.shape else term.apply("broadcast_to", shape=out.shape)


def _transpose(out: Result, data: Term, first: int, second: int) -> Term:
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
    vectors = (out.builder.constant(each, "int64") for each in zip(*bounds, strict=True))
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
    for dim in dims:
        data = data.apply("reverse", axis=dim)
    return data


def _gather(out: Result, data: Term, dim: int, indices: Term, **_: Any) -> Term:
    for axis, size in enumerate(indices.shape):
        if axis != dim % data.rank and size != data.shape[axis]:
            data = _slice(out, data, axis, 0, size)
    return data.apply("gather", indices, axis=dim % data.rank)


def _index_select(out: Result, data: Term, dim: int, indices: Term) -> Term:
    return reshaped(data.apply("take", indices, axis=dim, mode="fast"), out.shape)


def _index(out: Result, data: Term, indices: Sequence[Term | None]) -> Term:
    (dim, index), *others = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    if others or index.dtype == "bool":
        raise Refusal("with a mask or with several index tensors")
    return _index_select(out, data, dim, index.apply("less", 0).where(index + data.shape[dim], index))


def _embedding(
    out: Result, table: Term, indices: Term, padding: int, by_frequency: bool, sparse: bool
) -> Term:
    if padding >= 0 or by_frequency:
        raise Refusal("with padding_idx or scale_grad_by_freq, which change only the gradient")
    return _index_select(out, table, 0, indices)


def _pad(out: Result, data: Term, widths: Sequence[int], mode: str, value: float | None) -> Term:
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}
    if mode not in modes:
        raise Refusal(f"in the mode {mode}")
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    pad_width = [(0, 0)] * (data.rank - len(pairs)) + pairs[::-1]
    return data.apply("nn.pad", value or 0, pad_width=pad_width, pad_mode=modes[mode])


CONVERTERS: Final[Mapping[str, Converter]] = {
    **dict.fromkeys(_RESHAPES, lambda out, data, *_: reshaped(data, out.shape)),
    **dict.fromkeys(_COPIES, lambda out, data: out.operand(data)),
    "expand": lambda out, data, *_, **__: _broadcast(out, data),
    "copy": lambda out, target, source: _broadcast(out, source),
    "full_like": lambda out, like, value: _broadcast(out, value),
    "permute": lambda out, data, dims: data.apply("transpose", axes=dims),
    "transpose": _transpose,
    "cat": _concatenate,
    "stack": lambda out, parts, dim: out.builder.pack(map(out.operand, parts)).apply("stack", axis=dim),
    "slice": _slice,
    "select": _select,
    "slice_scatter": _set_slice,
    "select_scatter": _set_index,
    "index": _index,
    "split_with_sizes": _split,
    "repeat": lambda out, data, repeats: data.apply("tile", reps=repeats),
    "flip": _flip,
    "gather": _gather,
    "index_select": _index_select,
    "embedding": _embedding,
    "pad": _pad,
    "constant_pad_nd": lambda out, data, widths, value: _pad(out, data, widths, "constant", value),
}
