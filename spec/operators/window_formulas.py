"""The formulas of convolution and pooling, in any number of dimensions and any layout."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

import numpy as np

from ..types import FLOATS, Size, float_limits
from .common_formulas import first_extreme, wide_dtype
from .definition import Settings
from .formula import (
    Index,
    Input,
    Number,
    Output,
    OverTheReals,
    Scalar,
    Variable,
    Within,
    cases,
    flatten,
    index_value,
    named,
    reduce_over,
)
from .layouts import parse_layout
from .sizes import all_of
from .windows import spatial_names

_CHANNEL: Final = Variable("c")
_COORDINATES: Final = {"D": "z", "H": "y", "W": "x"}

_Position = Mapping[str, Index]


class _Image(NamedTuple):
    """A tensor that is read by the names of its dimensions."""

    tensor: Input
    layout: str

    def size(self, dimension: str) -> Size:
        return parse_layout(self.layout).sizes(self.tensor.shape, dimension)[0]

    def read(self, position: _Position, **more: Index) -> Scalar:
        return self.tensor[parse_layout(self.layout).index({**position, **more})]

    def contains(self, position: _Position) -> list[Within]:
        return [Within(at, 0, self.size(name)) for name, at in position.items()]

    def ranges(self, variables: Mapping[str, Variable]) -> dict[Variable, Size]:
        return {variable: self.size(name) for name, variable in variables.items()}


def _spatial_variables(dimensions: int, prime: str = "") -> dict[str, Variable]:
    return {name: Variable(name.lower() + prime) for name in spatial_names(dimensions)}


def _tapped(attrs: Settings, window: _Position, tap: _Position, prime: str = "") -> dict[str, Index]:
    """The position in the image that a tap of a window reads."""
    steps = zip(spatial_names(len(attrs.strides)), attrs.strides, attrs.dilation, attrs.padding, strict=False)
    return {
        name: named(_COORDINATES[name] + prime, window[name] * stride + tap[name] * dilation - before)
        for name, stride, dilation, before in steps
    }


def _reached(attrs: Settings, position: _Position, tap: _Position) -> tuple[dict[str, Index], list[Within]]:
    """The window whose tap reads a position, and the conditions under which there is one."""
    window, conditions = {}, []
    for name, stride, dilation, before in zip(
        tap, attrs.strides, attrs.dilation, attrs.padding, strict=False
    ):
        offset = named(_COORDINATES[name], position[name] + before - tap[name] * dilation)
        window[name] = offset // stride
        conditions += [] if (stride == 1) is True else [Within(offset % stride, 0, 1)]
    return window, conditions


def _zero_padded(attrs: Settings, image: _Image, position: _Position, **more: Index) -> Scalar:
    element = image.read(position, **more)
    if all_of(each == 0 for each in attrs.padding) is True:
        return element
    return cases(image.contains(position), element, element.number(0)).named("pixel")


def _group(attrs: Settings, channel: Index, channels: Size) -> Index:
    """The number of the group that one of this many channels is in."""
    return 0 if (attrs.groups == 1) is True else named("group", channel // (channels // attrs.groups))


def may_be_folded(attrs: Settings) -> bool:
    """TVM also writes a depthwise weight as (groups, multiplier, ...), if these two attributes are given."""
    return attrs.channels is not None and attrs.kernel_size is not None


@OverTheReals
def convolution(attrs: Settings, out: Output, data: Input, weight: Input) -> Scalar:
    image, kernel = _Image(data, attrs.data_layout), _Image(weight, attrs.kernel_layout)
    layout, tap = parse_layout(attrs.out_layout or attrs.data_layout), _spatial_variables(len(attrs.strides))
    at, (outputs,) = layout.position(out.at), layout.sizes(out.shape, "C")
    if may_be_folded(attrs) and kernel.size("O") != outputs:
        per_group, factor = 1, kernel.read(tap, O=at["C"] // kernel.size("I"), I=at["C"] % kernel.size("I"))
    else:
        per_group, factor = kernel.size("I"), kernel.read(tap, O=at["C"], I=_CHANNEL)
    channel = _group(attrs, at["C"], outputs) * per_group + _CHANNEL
    pixel = _zero_padded(attrs, image, _tapped(attrs, at, tap), N=at["N"], C=channel)
    ranges = {_CHANNEL: per_group} | kernel.ranges(tap)
    return reduce_over("add", ranges, pixel.cast(out.dtype) * factor.cast(out.dtype))


@OverTheReals
def transposed_convolution(attrs: Settings, out: Output, data: Input, weight: Input) -> Scalar:
    image, kernel = _Image(data, attrs.data_layout), _Image(weight, attrs.kernel_layout)
    at = parse_layout(attrs.out_layout or attrs.data_layout).position(out.at)
    tap, per_group = _spatial_variables(len(attrs.strides)), image.size("C") // attrs.groups
    is_whole = (attrs.groups == 1) is True
    channel = _CHANNEL if is_whole else named("channel", at["C"] // kernel.size("O") * per_group + _CHANNEL)
    window, aligned = _reached(attrs, at, tap)
    pixel = image.read(window, N=at["N"], C=channel)
    factor = kernel.read(tap, I=channel, O=at["C"] if is_whole else at["C"] % kernel.size("O"))
    term = pixel.cast(out.dtype) * factor.cast(out.dtype)
    return reduce_over(
        "add", {_CHANNEL: per_group} | kernel.ranges(tap), term, aligned + image.contains(window)
    )


@OverTheReals
def weight_gradient(attrs: Settings, out: Output, grad: Input, data: Input) -> Scalar:
    upstream, image = _Image(grad, attrs.data_layout), _Image(data, attrs.kernel_layout)
    at, window = parse_layout(attrs.out_layout).position(out.at), _spatial_variables(len(attrs.strides))
    batch = Variable("n")
    channel = _group(attrs, at["O"], upstream.size("C")) * (image.size("C") // attrs.groups) + at["I"]
    pixel = _zero_padded(attrs, image, _tapped(attrs, window, at), N=batch, C=channel)
    factor = upstream.read(window, N=batch, C=at["O"])
    ranges = {batch: image.size("N")} | upstream.ranges(window)
    return reduce_over("add", ranges, factor.cast(out.dtype) * pixel.cast(out.dtype))


def _pool_taps(attrs: Settings, prime: str = "") -> tuple[dict[str, Variable], dict[Variable, Size]]:
    tap = _spatial_variables(len(attrs.pool_size), prime)
    return tap, dict(zip(tap.values(), attrs.pool_size, strict=True))


def _window(
    attrs: Settings, data: Input, window: _Position, prime: str = ""
) -> tuple[dict[Variable, Size], Scalar, list[Within]]:
    """The ranges of a window's taps, the element that a tap reads, and when that is not padding."""
    image, (tap, ranges) = _Image(data, attrs.layout), _pool_taps(attrs, prime)
    position = _tapped(attrs, window, tap, prime)
    return ranges, image.read({**window, **position}), image.contains(position)


def max_pool(attrs: Settings, out: Output, data: Input) -> Scalar:
    ranges, element, inside = _window(attrs, data, parse_layout(attrs.layout).position(out.at))
    dtype = np.dtype(data.dtype)
    lowest = float(float_limits(dtype).min) if data.dtype in FLOATS else np.iinfo(dtype).min
    return reduce_over("maximum", ranges, element, inside, lowest)


@OverTheReals
def max_pool_grad(attrs: Settings, out: Output, grad: Input, data: Input) -> Scalar:
    upstream, at = _Image(grad, attrs.layout), parse_layout(attrs.layout).position(out.at)
    tap, ranges = _pool_taps(attrs)
    window, aligned = _reached(attrs, at, tap)
    first = first_extreme("maximum", *_window(attrs, data, at | window, "′")).named("first")
    wins = first.apply("equal", index_value(flatten([*ranges], attrs.pool_size)))
    share = wins.where(upstream.read(at | window), Number(out.dtype, 0))
    return reduce_over("add", ranges, share, aligned + upstream.contains(window))


def _divisor(attrs: Settings, data: Input, window: _Position, prime: str = "") -> Scalar:
    """The number of a window's taps that count, or 1 if none does."""
    ranges, _, counted = _window(attrs, data, window, prime)
    if attrs.count_include_pad:
        sides = zip(counted, attrs.padding, attrs.padding[len(ranges) :], strict=False)
        counted = [Within(each.value, -before, each.end + after) for each, before, after in sides]
    return reduce_over("add", ranges, index_value(1), counted, empty=1).named("count")


def _average(
    ranges: Mapping[Variable, Size], term: Scalar, inside: Sequence[Within], terms: Scalar
) -> Scalar:
    wide = wide_dtype(term.dtype)
    return (reduce_over("add", ranges, term.cast(wide), inside) / terms.cast(wide)).cast(term.dtype)


@OverTheReals
def avg_pool(attrs: Settings, out: Output, data: Input) -> Scalar:
    at = parse_layout(attrs.layout).position(out.at)
    return _average(*_window(attrs, data, at), _divisor(attrs, data, at))


@OverTheReals
def avg_pool_grad(attrs: Settings, out: Output, grad: Input, data: Input) -> Scalar:
    upstream, at = _Image(grad, attrs.layout), parse_layout(attrs.layout).position(out.at)
    tap, ranges = _pool_taps(attrs)
    window, aligned = _reached(attrs, at, tap)
    share = upstream.read(at | window) / _divisor(attrs, data, at | window, "′").cast(out.dtype)
    return reduce_over("add", ranges, share, aligned + upstream.contains(window))


def adaptive_pool(dimensions: int, attrs: Settings, out: Output, data: Input) -> Scalar:
    image, layout = _Image(data, attrs.layout), parse_layout(attrs.layout)
    at, position, inside = layout.position(out.at), _spatial_variables(dimensions), []
    for name, variable in position.items():
        size, (outputs,) = image.size(name), layout.sizes(out.shape, name)
        if (outputs == 1) is not True:
            # Input k and output i overlap, as parts of an axis of length `size * outputs`.
            inside.append(Within(variable * outputs - at[name] * size, 1 - outputs, size))
    ranges = image.ranges(position)
    terms = reduce_over("add", ranges, index_value(1), inside).named("count")
    return _average(ranges, image.read({**at, **position}), inside, terms)
