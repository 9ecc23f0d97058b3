"""The kernels of convolution and its two adjoints, in any number of dimensions.

Each is a matrix product per group, with the unfolded image: a row for each channel and tap, and a column for
each image and window. Taps are unfolded a batch at a time, to bound the memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from ..types import Size, Tensor
from .definition import Settings
from .layouts import parse_layout
from .products import factors
from .windows import Region, Window, spatial_names, taps, windows

_MAX_UNFOLDED_ELEMENTS: Final = 1 << 22


def spatial(attrs: Settings) -> str:
    """The letters of a convolution's spatial dimensions."""
    return spatial_names(len(attrs.strides))


def out_layout(attrs: Settings) -> str:
    return attrs.out_layout or attrs.data_layout  # type: ignore[no-any-return]


def transposed_sizes(along: Sequence[Window], counts: Sequence[Size], extras: Sequence[Size]) -> list[Size]:
    """The sizes of an image that has these numbers of windows, and `extras` positions after the last."""
    return [
        (count - 1) * window.stride + window.span - window.before - window.after + extra
        for window, count, extra in zip(along, counts, extras, strict=True)
    ]


class _Unfolding:
    """Relates an image, held as channels by batch by positions, to its unfolded matrices."""

    def __init__(self, attrs: Settings, kernel: Sequence[int], image_shape: Sequence[int]) -> None:
        self.channels, self.batch, *sizes = image_shape
        self.groups, self.tap_count = attrs.groups, math.prod(kernel)
        along = windows(attrs, kernel)
        self.counts = [window.count(size) for window, size in zip(along, sizes, strict=True)]
        self.columns = self.batch * math.prod(self.counts)
        self.regions = {tap: regions for tap, *regions in taps(along, sizes, self.counts)}

    def batches(self) -> Iterator[range]:
        step = max(1, _MAX_UNFOLDED_ELEMENTS // max(1, self.channels * self.columns))
        return (range(first, min(first + step, self.tap_count)) for first in range(0, self.tap_count, step))

    def unfold(self, image: Tensor, batch: range) -> Tensor:
        rows = np.zeros((self.channels, len(batch), self.batch, *self.counts), image.dtype)
        for row, in_windows, in_image in self._inside(batch):
            rows[:, row][in_windows] = image[in_image]
        return rows.reshape(self.groups, self.channels // self.groups * len(batch), self.columns)

    def fold(self, matrices: Tensor, batch: range, image: Tensor) -> None:
        """The adjoint of `unfold`. It adds to `image`."""
        rows = matrices.reshape(self.channels, len(batch), self.batch, *self.counts)
        for row, in_windows, in_image in self._inside(batch):
            image[in_image] += rows[:, row][in_windows]

    def weights(self, weight: Tensor, batch: range) -> Tensor:
        """Per group, the weight's columns for these taps."""
        rows, channels = len(weight), self.channels // self.groups
        part = weight.reshape(rows, channels, self.tap_count)[..., batch.start : batch.stop]
        return _matrices(part, self.groups)

    def _inside(self, batch: range) -> Iterator[tuple[int, Region, Region]]:
        for row, tap in enumerate(batch):
            if regions := self.regions.get(tap):
                yield row, regions[0], regions[1]


def _matrices(tensor: Tensor, groups: int) -> Tensor:
    """Per group, a row for each index of the first axis."""
    rows, *rest = tensor.shape
    return np.ascontiguousarray(tensor).reshape(groups, rows // groups, math.prod(rest))


def _unpack(attrs: Settings, tensor: Tensor, layout: str, leading: str) -> Tensor:
    return parse_layout(layout).unpack(tensor, leading + spatial(attrs))


def _pack(attrs: Settings, tensor: Tensor, layout: str, leading: str) -> Tensor:
    return parse_layout(layout).pack(tensor, leading + spatial(attrs))


def convolve(attrs: Settings, data: Tensor, weight: Tensor) -> Tensor:
    data, weight, dtype = factors(attrs, data, weight)
    image, weight = (
        _unpack(attrs, data, attrs.data_layout, "CN"),
        _unpack(attrs, weight, attrs.kernel_layout, "OI"),
    )
    outputs, kernel = len(weight) if attrs.channels is None else attrs.channels, weight.shape[2:]
    weight = weight.reshape(outputs, len(image) // attrs.groups, *kernel)
    unfolding = _Unfolding(attrs, kernel, image.shape)
    parts = (unfolding.weights(weight, each) @ unfolding.unfold(image, each) for each in unfolding.batches())
    total = next(parts)
    for part in parts:
        total += part
    result = total.reshape(outputs, image.shape[1], *unfolding.counts)
    return _pack(attrs, result, out_layout(attrs), "CN").astype(dtype, copy=False)


def convolve_transposed(attrs: Settings, data: Tensor, weight: Tensor) -> Tensor:
    data, weight, dtype = factors(attrs, data, weight)
    data, weight = (
        _unpack(attrs, data, attrs.data_layout, "CN"),
        _unpack(attrs, weight, attrs.kernel_layout, "IO"),
    )
    sizes = transposed_sizes(windows(attrs, weight.shape[2:]), data.shape[2:], attrs.output_padding)
    image = np.zeros((weight.shape[1] * attrs.groups, data.shape[1], *sizes), data.dtype)
    unfolding, matrices = _Unfolding(attrs, weight.shape[2:], image.shape), _matrices(data, attrs.groups)
    for batch in unfolding.batches():
        unfolding.fold(unfolding.weights(weight, batch).mT @ matrices, batch, image)
    return _pack(attrs, image, out_layout(attrs), "CN").astype(dtype, copy=False)


def weight_gradient(attrs: Settings, grad: Tensor, data: Tensor) -> Tensor:
    grad, data, dtype = factors(attrs, grad, data)
    grad, image = (
        _unpack(attrs, grad, attrs.data_layout, "CN"),
        _unpack(attrs, data, attrs.kernel_layout, "CN"),
    )
    unfolding, matrices = _Unfolding(attrs, attrs.kernel_size, image.shape), _matrices(grad, attrs.groups)
    leading = len(grad), len(image) // attrs.groups
    parts = [
        (matrices @ unfolding.unfold(image, batch).mT).reshape(*leading, len(batch))
        for batch in unfolding.batches()
    ]
    result = (parts[0] if len(parts) == 1 else np.concatenate(parts, -1)).reshape(
        *leading, *attrs.kernel_size
    )
    return _pack(attrs, result, attrs.out_layout, "OI").astype(dtype, copy=False)
