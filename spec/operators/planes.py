"""What all pooling shares: it acts on the spatial axes, wherever the layout puts them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from ..types import Size, Tensor, TensorType, is_float_dtype
from .attributes import Attribute, Optional
from .definition import Require, Settings
from .layouts import FITS_LAYOUT, LayoutName, parse_layout
from .numerics import truncated_quotient, widened
from .windows import image_layouts, spatial_names

LAYOUT_CONSTRAINTS: Final = {**FITS_LAYOUT, "same-layout": "`out_layout`, if given, is `layout`."}


def layout_attributes(dimensions: int) -> tuple[Attribute, Attribute]:
    kind = LayoutName(image_layouts(dimensions), whole=spatial_names(dimensions))
    return (
        Attribute("layout", kind, kind.typical[0], "The layout of the operands and of the result."),
        Attribute("out_layout", Optional(kind), None, "The layout of the result, once more."),
    )


def spatial_axes(layout: str, dimensions: int) -> tuple[int, ...]:
    return tuple(map(parse_layout(layout).axis, spatial_names(dimensions)))


def spatial_sizes(require: Require, attrs: Settings, data: TensorType, dimensions: int) -> list[Size]:
    """Requires `LAYOUT_CONSTRAINTS`."""
    require("same-layout", attrs.out_layout in (None, attrs.layout))
    parse_layout(attrs.layout).check(require, data.shape)
    return [data.shape[axis] for axis in spatial_axes(attrs.layout, dimensions)]


def with_spatial_sizes(layout: str, data: TensorType, sizes: Sequence[Size]) -> TensorType:
    replaced = dict(zip(spatial_axes(layout, len(sizes)), sizes, strict=True))
    return TensorType((replaced.get(axis, size) for axis, size in enumerate(data.shape)), data.dtype)


def pooled_axes(attrs: Settings) -> tuple[int, ...]:
    """The axes along which a call with a `pool_size` slides its window."""
    return spatial_axes(attrs.layout, len(attrs.pool_size))


def to_planes(attrs: Settings, tensor: Tensor) -> Tensor:
    """A view with the pooled axes last."""
    return np.moveaxis(tensor, pooled_axes(attrs), range(-len(attrs.pool_size), 0))


def from_planes(attrs: Settings, planes: Tensor) -> Tensor:
    return np.moveaxis(planes, range(-len(attrs.pool_size), 0), pooled_axes(attrs))


def summable(tensor: Tensor) -> Tensor:
    """The tensor in a dtype that is wide enough for a window's sum."""
    if is_float_dtype(tensor.dtype):
        return widened(tensor)
    return tensor.astype(np.int64 if tensor.dtype.kind == "i" else np.uint64)


def average(sums: Tensor, counts: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """`sums / counts` as `dtype`. Integers round towards zero."""
    counts = counts.astype(sums.dtype)
    quotient: Tensor = sums / counts if is_float_dtype(dtype) else truncated_quotient(sums, counts)
    return quotient.astype(dtype, copy=False)
