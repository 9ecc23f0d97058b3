"""Formulas of the operators that only move elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Final

from ..operators import Settings
from ..operators.definition import require_now
from ..operators.layouts import parse_layout
from ..operators.slicing import slice_ranges
from .terms import (
    Clamped,
    Definition,
    Index,
    Input,
    Number,
    Output,
    Scalar,
    Within,
    cases,
    flatten,
    unflatten,
    with_entry,
)


def coordinates(layout: str, index: Sequence[Index]) -> dict[str, Index]:
    """The position along each dimension, such as C, of an index into a tensor with this layout."""
    axes = parse_layout(layout).axes
    found = {name: at for (name, block), at in zip(axes, index, strict=True) if not block}
    for (name, block), at in zip(axes, index, strict=True):
        if block:
            found[name] = found[name] * block + at
    return found


def laid_out(layout: str, position: Mapping[str, Index]) -> list[Index]:
    """The inverse of `coordinates`."""
    axes, rest = parse_layout(layout).axes, dict(position)
    inner = {}
    for axis, (name, block) in reversed(list(enumerate(axes))):
        if block:
            inner[axis], rest[name] = rest[name] % block, rest[name] // block
    return [inner[axis] if block else rest[name] for axis, (name, block) in enumerate(axes)]


def _reshape(attrs: Settings, out: Output, data: Input, *like: Input) -> Scalar:
    kept = [at for at, size in zip(out.at, out.shape, strict=True) if size != 1]
    if [size for size in out.shape if size != 1] == [size for size in data.shape if size != 1]:
        return data[[0 if size == 1 else kept.pop(0) for size in data.shape]]
    return data[unflatten(flatten(out.at, out.shape), data.shape)]


def _transpose(attrs: Settings, out: Output, data: Input) -> Scalar:
    axes = range(data.rank)[::-1] if attrs.axes is None else [axis % data.rank for axis in attrs.axes]
    return data[[out.at[axes.index(axis)] for axis in range(data.rank)]]


def _strided_slice(attrs: Settings, out: Output, data: Input) -> Scalar:
    index: list[Index] = list(out.at)
    for axis, cut in slice_ranges(require_now, attrs, data.rank).items():
        steps = range(data.shape[axis])[slice(*cut)]
        step = steps.step if len(steps) > 1 else 1
        index[axis] = steps.start + index[axis] * step if step > 0 else steps.start - index[axis] * -step
    return data[index]


def _reverse(attrs: Settings, out: Output, data: Input) -> Scalar:
    return data[with_entry(out.at, attrs.axis, data.shape[attrs.axis] - 1 - out.at[attrs.axis])]


def _first_below(at: Index, ends: Sequence[int], parts: Sequence[Scalar]) -> Scalar:
    """The first part whose end is above `at`. It halves the list, so that the term is shallow."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    early, late = _first_below(at, ends[:half], parts[:half]), _first_below(at, ends[half:], parts[half:])
    return cases([Within(at, 0, ends[half - 1])], early, late)


def _concatenate(attrs: Settings, out: Output, data: Sequence[Input]) -> Scalar:
    at, bounds = out.at[attrs.axis], [0, *accumulate(each.shape[attrs.axis] for each in data)]
    parts = [x[with_entry(out.at, attrs.axis, at - start)] for x, start in zip(data, bounds, strict=False)]
    return _first_below(at, bounds[1:], parts)


def _stack(attrs: Settings, out: Output, data: Sequence[Input]) -> Scalar:
    index = list(out.at)
    at = index.pop(attrs.axis)
    return _first_below(at, range(1, len(data) + 1), [each[index] for each in data])


def _split(attrs: Settings, out: Output, data: Input) -> Scalar:
    cuts = attrs.indices_or_sections
    start = (0, *cuts)[out.field] if isinstance(cuts, tuple) else out.field * out.shape[attrs.axis]
    return data[with_entry(out.at, attrs.axis, out.at[attrs.axis] + start)]


def _tile(attrs: Settings, out: Output, data: Input) -> Scalar:
    return data[[at % size for at, size in zip(out.at[len(out.at) - data.rank :], data.shape, strict=True)]]


def _repeat(attrs: Settings, out: Output, data: Input) -> Scalar:
    return data[with_entry(out.at, attrs.axis, out.at[attrs.axis] // attrs.repeats)]


def _pad(attrs: Settings, out: Output, data: Input, value: Input) -> Scalar:
    index = [at + -before for at, (before, _) in zip(out.at, attrs.pad_width, strict=True)]
    grown = [axis for axis, widths in enumerate(attrs.pad_width) if max(widths) > 0]
    if attrs.pad_mode == "constant":
        inside = [Within(index[axis], 0, data.shape[axis]) for axis in grown]
        return cases(inside, data[index], value[()].cast(data.dtype))
    for axis in grown:
        nearest = Clamped(index[axis], 0, data.shape[axis] - 1)
        index[axis] = nearest if attrs.pad_mode == "edge" else nearest * 2 - index[axis]
    return data[index]


def _layout_transform(attrs: Settings, out: Output, data: Input) -> Scalar:
    position, source = coordinates(attrs.dst_layout, out.at), parse_layout(attrs.src_layout)
    sizes = zip(source.dimensions, source.sizes(data.shape, source.dimensions), strict=True)
    target = parse_layout(attrs.dst_layout)
    inside = [Within(position[name], 0, size) for name, size in sizes if size % target.factor(name)]
    return cases(inside, data[laid_out(attrs.src_layout, position)], Number(data.dtype, 0))


_RESHAPES: Final = (
    *("reshape", "contrib_reverse_reshape", "reshape_like", "expand_dims", "squeeze", "nn.batch_flatten"),
)

FORMULAS: Final = {
    **dict.fromkeys(_RESHAPES, Definition(_reshape)),
    **dict.fromkeys(
        ("broadcast_to", "broadcast_to_like"),
        Definition(lambda attrs, out, data, *like: data.broadcast(out.at)),
    ),
    "transpose": Definition(_transpose),
    "strided_slice": Definition(_strided_slice),
    "slice_like": Definition(lambda attrs, out, data, like: data[out.at]),
    "reverse": Definition(_reverse),
    "concatenate": Definition(_concatenate),
    "stack": Definition(_stack),
    "split": Definition(_split),
    "tile": Definition(_tile),
    "repeat": Definition(_repeat),
    "nn.pad": Definition(_pad),
    "layout_transform": Definition(_layout_transform),
}
