"""`F.interpolate`, one axis after another: each pixel is a weighted sum of pixels at constant indices.

Relay's `image.resize2d` cannot serve. PyTorch steps by the `scale_factor` that was asked for rather than by
the ratio of the sizes, computes coordinates in float64 for a float64 image, and can antialias.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Final, NamedTuple

import numpy as np

from ...spec.operators import Term
from ...spec.types import FLOATS, Tensor
from .converter import Converter, Result
from .tensors import Refusal

_SMALL_IMAGE: Final = 128


class _Axis(NamedTuple):
    """`size` pixels become `length`. `step` is the distance between two of those, in pixels of the data."""

    size: int
    length: int
    step: Any
    aligns_corners: bool

    @property
    def pixels(self) -> Tensor:
        return np.arange(self.length).astype(self.step.dtype)

    @property
    def coordinates(self) -> Any:
        return self.step * self.pixels if self.aligns_corners else self.step * (self.pixels + 0.5) - 0.5


# For each pixel of the result, a row of indices and a row of their weights.
_Taps = tuple[Any, Any]


def _axis(size: int, count: int, scale: float | None, aligns_corners: bool, dtype: str) -> _Axis:
    real = np.dtype(dtype).type
    if aligns_corners:
        return _Axis(size, count, real(size - 1) / real(count - 1) if count > 1 else real(0), True)
    return _Axis(size, count, real(1 / scale) if scale else real(size) / real(count), False)


def _cubic(distance: Any, a: float) -> Any:
    x = np.abs(distance)
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def _triangle(distance: Any) -> Any:
    return np.maximum(1 - np.abs(distance), 0)


def _lanczos(distance: Any) -> Any:
    return np.where(np.abs(distance) < 3, np.sinc(distance) * np.sinc(distance / 3), 0)


def _split(axis: _Axis, coordinates: Any) -> tuple[Any, Any]:
    """Columns of the pixel at or before each coordinate, and of the distance from it."""
    whole = np.minimum(np.floor(coordinates), axis.size - 1)
    return whole.astype(np.int64)[:, None], np.clip(coordinates - whole, 0, 1)[:, None]


def _linear_taps(axis: _Axis) -> _Taps | None:
    if axis.size == axis.length:
        return None
    whole, fraction = _split(axis, np.maximum(axis.coordinates, 0))
    return whole + np.arange(2), np.hstack([1 - fraction, fraction])


def _cubic_taps(axis: _Axis) -> _Taps:
    (whole, fraction), offsets = _split(axis, axis.coordinates), np.arange(-1, 3)
    return np.maximum(whole + offsets, 0), _cubic(offsets.astype(fraction.dtype) - fraction, -0.75)


def _antialiased_taps(window: Callable[[Any], Any], radius: int, axis: _Axis) -> _Taps | None:
    """When it shrinks an axis, the window widens by the same factor. A tap outside it has the index -1."""
    if axis.size == axis.length:
        return None
    stretch = max(axis.step, 1)
    centres, reach = (axis.step * (axis.pixels + 0.5))[:, None], radius * stretch
    first = np.maximum((centres - reach + 0.5).astype(np.int64), 0)
    indices = first + np.arange(2 * math.ceil(reach) + 1)
    is_inside = indices < np.minimum((centres + reach + 0.5).astype(np.int64), axis.size)
    weights = window((indices.astype(centres.dtype) - centres + 0.5) / stretch) * is_inside
    totals = weights.sum(1, keepdims=True)
    return np.where(is_inside, indices, -1), weights / np.where(totals == 0, 1, totals)


def _scales(data: Term, given: Sequence[Any]) -> Sequence[float | None]:
    """One overload takes a list of scale factors, and the other an argument for each."""
    factors = given[0] if isinstance(given[0], Sequence) else given
    return [*factors, None, None][: data.rank - 2]


def _nearest(is_exact: bool, out: Result, data: Term, sizes: Any, *scales: Any) -> Term:
    # PyTorch's kernel for small 2-d results ignores the scale factor if an axis stays or doubles.
    takes_shortcut = not is_exact and data.rank == 4 and sum(out.shape[2:]) <= _SMALL_IMAGE
    for at, scale in enumerate(_scales(data, scales), 2):
        axis = _axis(data.shape[at], out.shape[at], scale, False, "float32")
        indices = np.floor(axis.step * (axis.pixels + 0.5 * is_exact))
        if takes_shortcut and axis.length in (axis.size, 2 * axis.size):
            indices = np.arange(axis.length) // (axis.length // axis.size)
        data = data.apply("take", out.builder.constant(np.minimum(indices, axis.size - 1), "int32"), axis=at)
    return data


def _interpolated(
    taps_of: Callable[[_Axis], _Taps | None], out: Result, data: Term, sizes: Any, aligns: bool, *scales: Any
) -> Term:
    if data.dtype not in FLOATS:
        raise Refusal(f"of the dtype {data.dtype}, which PyTorch interpolates in fixed point")
    data = out.wide(data)
    for at, scale in reversed(list(enumerate(_scales(data, scales), 2))):
        if taps := taps_of(_axis(data.shape[at], out.shape[at], scale, aligns, data.dtype)):
            data = _weighted_sum(data, at, *taps)
    return data


def _weighted_sum(data: Term, axis: int, indices: Tensor, weights: Tensor) -> Term:
    """An index past the end reads the last pixel, and a negative one reads nothing."""
    constant, shape = data.builder.constant, (*indices.shape, *[1] * (data.rank - 1 - axis))
    pixels = data.apply("take", constant(indices, "int32"), axis=axis, mode="clip")
    if indices.min(initial=0) < 0:
        pixels = constant(indices.reshape(shape) >= 0, "bool").where(pixels, 0)
    return (pixels * constant(weights.reshape(shape), data.dtype)).apply("sum", axis=(axis + 1,))


_TAPS: Final[Mapping[str, Callable[[_Axis], _Taps | None]]] = {
    **dict.fromkeys(("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"), _linear_taps),
    "upsample_bicubic2d": _cubic_taps,
    "_upsample_bilinear2d_aa": partial(_antialiased_taps, _triangle, 1),
    "_upsample_bicubic2d_aa": partial(_antialiased_taps, partial(_cubic, a=-0.5), 2),
    "_upsample_lanczos2d_aa": partial(_antialiased_taps, _lanczos, 3),
}

CONVERTERS: Final[Mapping[str, Converter]] = {
    **{f"upsample_nearest{rank}d": partial(_nearest, False) for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": partial(_nearest, True) for rank in (1, 2, 3)},
    **{name: partial(_interpolated, taps) for name, taps in _TAPS.items()},
}
