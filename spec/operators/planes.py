"""What all pooling shares: it acts on each H by W plane, wherever the layout puts those axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from ..types import Size, Tensor, TensorType
from .attributes import Attribute, Optional
from .axes import with_size
from .definition import Require, Settings
from .layouts import FITS_LAYOUT, LayoutName, parse_layout
from .numerics import truncated_quotient, widened

PLANES: Final = LayoutName(("NCHW", "NHWC", "NCHW2c"), whole="HW")
LAYOUT_ATTRIBUTES: Final = (
    Attribute("layout", PLANES, "NCHW", "The layout of the operands and of the result."),
    Attribute("out_layout", Optional(PLANES), None, "The layout of the result, once more."),
)
LAYOUT_CONSTRAINTS: Final = {**FITS_LAYOUT, "same-layout": "`out_layout`, if given, is `layout`."}


def plane_axes(attrs: Settings) -> tuple[int, int]:
    layout = parse_layout(attrs.layout)
    return layout.axis("H"), layout.axis("W")


def plane_sizes(require: Require, attrs: Settings, data: TensorType) -> list[Size]:
    """The height and width. Requires `LAYOUT_CONSTRAINTS`."""
    require("same-layout", attrs.out_layout in (None, attrs.layout))
    parse_layout(attrs.layout).check(require, data.shape)
    return [data.shape[axis] for axis in plane_axes(attrs)]


def with_plane_sizes(attrs: Settings, data: TensorType, sizes: Sequence[Size]) -> TensorType:
    height, width = plane_axes(attrs)
    return TensorType(with_size(with_size(data.shape, height, sizes[0]), width, sizes[1]), data.dtype)


def to_planes(attrs: Settings, tensor: Tensor) -> Tensor:
    """A view with H and W last."""
    return np.moveaxis(tensor, plane_axes(attrs), (-2, -1))


def from_planes(attrs: Settings, planes: Tensor) -> Tensor:
    return np.moveaxis(planes, (-2, -1), plane_axes(attrs))


def summable(tensor: Tensor) -> Tensor:
    """In a dtype wide enough for a window's sum."""
    kind = tensor.dtype.kind
    return widened(tensor) if kind == "f" else tensor.astype(np.int64 if kind == "i" else np.uint64)


def average(sums: Tensor, counts: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """Integers round towards zero."""
    counts = counts.astype(sums.dtype)
    quotient: Tensor = sums / counts if dtype.kind == "f" else truncated_quotient(sums, counts)
    return quotient.astype(dtype, copy=False)
