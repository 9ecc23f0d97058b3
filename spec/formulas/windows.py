"""Formulas of convolution and pooling, in any number of dimensions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Final, NamedTuple

import numpy as np

from ..operators import Settings
from ..operators.layouts import parse_layout
from ..operators.windows import spatial_names
from ..types import FLOATS, float_limits
from .movement import coordinates, laid_out
from .reductions import wide_dtype
from .terms import Definition, Index, Input, Number, Output, Scalar, Variable, Within, cases, reduce_over

_CHANNEL: Final = Variable("c")


class _Image(NamedTuple):
    """A tensor that is read by the names of its dimensions."""

    tensor: Input
    layout: str

    def size(self, dimension: str) -> int:
        return int(parse_layout(self.layout).sizes(self.tensor.shape, dimension)[0])

    def read(self, position: Mapping[str, Index], **more: Index) -> Scalar:
        return self.tensor[laid_out(self.layout, {**position, **more})]

    def contains(self, position: Mapping[str, Index]) -> list[Within]:
        return [Within(at, 0, self.size(name)) for name, at in position.items()]


def _spatial_variables(names: str) -> dict[str, Variable]:
    return {name: Variable(name.lower()) for name in names}


def _tapped(attrs: Settings, window: Mapping[str, Index], tap: Mapping[str, Index]) -> dict[str, Index]:
    """The position in the image that a tap of a window reads."""
    names = spatial_names(len(attrs.strides))
    return {
        name: window[name] * stride + tap[name] * dilation - before
        for name, stride, dilation, before in zip(
            names, attrs.strides, attrs.dilation, attrs.padding, strict=False
        )
    }


def _reached(
    attrs: Settings, position: Mapping[str, Index], tap: Mapping[str, Index]
) -> tuple[dict[str, Index], list[Within]]:
    """The window whose tap reads a position, and the conditions under which there is one."""
    window, conditions = {}, []
    for name, stride, dilation, before in zip(
        tap, attrs.strides, attrs.dilation, attrs.padding, strict=False
    ):
        offset = position[name] + before - tap[name] * dilation
        window[name] = offset // stride
        conditions += [Within(offset % stride, 0, 1)] if stride > 1 else []
    return window, conditions


def _zero_padded(attrs: Settings, image: _Image, position: Mapping[str, Index], **more: Index) -> Scalar:
    inside = image.contains(position) if any(attrs.padding) else []
    return cases(inside, image.read(position, **more), Number(image.tensor.dtype, 0))


def _group_start(attrs: Settings, channel: Index, channels: int, per_group: int) -> Index:
    """The first channel on the other side, which has `per_group` in a group, of the group of `channel`."""
    return channel // max(channels // attrs.groups, 1) * per_group if attrs.groups > 1 else 0


def _convolution(attrs: Settings, out: Output, data: Input, weight: Input) -> Scalar:
    image, kernel = _Image(data, attrs.data_layout), _Image(weight, attrs.kernel_layout)
    layout = attrs.out_layout or attrs.data_layout
    at, tap = coordinates(layout, out.at), _spatial_variables(spatial_names(len(attrs.strides)))
    (outputs,), per_group = parse_layout(layout).sizes(out.shape, "C"), image.size("C") // attrs.groups
    channel = _group_start(attrs, at["C"], outputs, per_group) + _CHANNEL
    pixel = _zero_padded(attrs, image, _tapped(attrs, at, tap), N=at["N"], C=channel)
    if kernel.size("O") == outputs:
        factor = kernel.read(tap, O=at["C"], I=_CHANNEL)
    else:  # A depthwise weight of (groups, multiplier, ...).
        factor = kernel.read(tap, O=at["C"] // kernel.size("I"), I=at["C"] % kernel.size("I"))
    ranges = {_CHANNEL: per_group} | {variable: kernel.size(name) for name, variable in tap.items()}
    return reduce_over("add", ranges, pixel.cast(out.dtype) * factor.cast(out.dtype))


def _transposed_convolution(attrs: Settings, out: Output, data: Input, weight: Input) -> Scalar:
    image, kernel = _Image(data, attrs.data_layout), _Image(weight, attrs.kernel_layout)
    at = coordinates(attrs.out_layout or attrs.data_layout, out.at)
    tap, per_group = _spatial_variables(spatial_names(len(attrs.strides))), image.size("C") // attrs.groups
    channel = _group_start(attrs, at["C"], kernel.size("O") * attrs.groups, per_group) + _CHANNEL
    window, aligned = _reached(attrs, at, tap)
    pixel = image.read(window, N=at["N"], C=channel)
    factor = kernel.read(tap, I=channel, O=at["C"] % kernel.size("O") if attrs.groups > 1 else at["C"])
    ranges = {_CHANNEL: per_group} | {variable: kernel.size(name) for name, variable in tap.items()}
    product = pixel.cast(out.dtype) * factor.cast(out.dtype)
    return reduce_over("add", ranges, product, aligned + image.contains(window))


def _weight_gradient(attrs: Settings, out: Output, grad: Input, data: Input) -> Scalar:
    upstream, image = _Image(grad, attrs.data_layout), _Image(data, attrs.kernel_layout)
    at, window = coordinates(attrs.out_layout, out.at), _spatial_variables(spatial_names(len(attrs.strides)))
    batch = Variable("n")
    channel = _group_start(attrs, at["O"], upstream.size("C"), image.size("C") // attrs.groups) + at["I"]
    pixel = _zero_padded(attrs, image, _tapped(attrs, window, at), N=batch, C=channel)
    ranges = {batch: image.size("N")} | {variable: upstream.size(name) for name, variable in window.items()}
    factor = upstream.read(window, N=batch, C=at["O"])
    return reduce_over("add", ranges, factor.cast(out.dtype) * pixel.cast(out.dtype))


def _pool_taps(attrs: Settings, letter: str = "") -> tuple[dict[str, Variable], dict[Variable, int]]:
    tap = {name: Variable(name.lower() + letter) for name in spatial_names(len(attrs.pool_size))}
    return tap, dict(zip(tap.values(), attrs.pool_size, strict=True))


def _max_pool(attrs: Settings, out: Output, data: Input) -> Scalar:
    image, at, (tap, ranges) = (
        _Image(data, attrs.layout),
        coordinates(attrs.layout, out.at),
        _pool_taps(attrs),
    )
    position = _tapped(attrs, at, tap)
    lowest = (
        float(float_limits(np.dtype(data.dtype)).min) if data.dtype in FLOATS else np.iinfo(data.dtype).min
    )
    return reduce_over("maximum", ranges, image.read(at | position), image.contains(position), lowest)


def _divisor(attrs: Settings, image: _Image, window: Mapping[str, Index], letter: str = "") -> Scalar:
    """The number of a window's taps that count, or 1 if none does."""
    tap, ranges = _pool_taps(attrs, letter)
    counted = image.contains(_tapped(attrs, window, tap))
    if attrs.count_include_pad:
        sides = zip(counted, attrs.padding, attrs.padding[len(tap) :], strict=False)
        counted = [Within(each.value, -before, each.end + after) for each, before, after in sides]
    return reduce_over("add", ranges, Number("int64", 1), counted, empty=1)


def _average(ranges: Mapping[Variable, int], term: Scalar, inside: Sequence[Within], terms: Scalar) -> Scalar:
    wide = wide_dtype(term.dtype)
    return (reduce_over("add", ranges, term.cast(wide), inside) / terms.cast(wide)).cast(term.dtype)


def _avg_pool(attrs: Settings, out: Output, data: Input) -> Scalar:
    image, at, (tap, ranges) = (
        _Image(data, attrs.layout),
        coordinates(attrs.layout, out.at),
        _pool_taps(attrs),
    )
    position = _tapped(attrs, at, tap)
    return _average(ranges, image.read(at | position), image.contains(position), _divisor(attrs, image, at))


def _avg_pool_grad(attrs: Settings, out: Output, grad: Input, data: Input) -> Scalar:
    upstream, at = _Image(grad, attrs.layout), coordinates(attrs.layout, out.at)
    tap, ranges = _pool_taps(attrs)
    window, aligned = _reached(attrs, at, tap)
    divisor = _divisor(attrs, _Image(data, attrs.layout), window, "′").cast(out.dtype)
    return reduce_over(
        "add", ranges, upstream.read(at | window) / divisor, aligned + upstream.contains(window)
    )


def _adaptive_pool(dimensions: int, attrs: Settings, out: Output, data: Input) -> Scalar:
    image, at = _Image(data, attrs.layout), coordinates(attrs.layout, out.at)
    position, inside = _spatial_variables(spatial_names(dimensions)), []
    for name, variable in position.items():
        size, (outputs,) = image.size(name), parse_layout(attrs.layout).sizes(out.shape, name)
        # Input k and output i overlap, as parts of an axis of length `size * outputs`.
        inside += [Within(variable * outputs - at[name] * size, 1 - outputs, size)] if outputs > 1 else []
    ranges = {variable: image.size(name) for name, variable in position.items()}
    terms = reduce_over("add", ranges, Number("int64", 1), inside)
    return _average(ranges, image.read({**at, **position}), inside, terms)


def _in_dimensions(dimensions: int) -> dict[str, Definition]:
    summing = partial(Definition, rounds_as_written=False)
    return {
        f"nn.conv{dimensions}d": summing(_convolution),
        f"nn.conv{dimensions}d_transpose": summing(_transposed_convolution),
        f"nn.conv{dimensions}d_backward_weight": summing(_weight_gradient),
        f"nn.max_pool{dimensions}d": Definition(_max_pool),
        f"nn.avg_pool{dimensions}d": summing(_avg_pool),
        f"nn.avg_pool{dimensions}d_grad": summing(_avg_pool_grad),
        f"nn.adaptive_avg_pool{dimensions}d": summing(partial(_adaptive_pool, dimensions)),
    }


FORMULAS: Final = {
    **_in_dimensions(1),
    **_in_dimensions(2),
    **_in_dimensions(3),
    "nn.global_avg_pool2d": Definition(partial(_adaptive_pool, 2), rounds_as_written=False),
}
