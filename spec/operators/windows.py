"""The geometry of sliding windows, which convolution and pooling share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from types import EllipsisType
from typing import Any, Final, NamedTuple, TypeAlias

from ..types import Size
from .attributes import Attribute, Cases, Integers, Kind
from .choices import Choices
from .definition import Require, Settings
from .sizes import all_of, ceil_div

WINDOW_FITS: Final = {"window-fits": "The dilated window is no larger than the padded input."}


def _extents(value: Any, minimum: int, lengths: tuple[int, ...]) -> tuple[Size, ...]:
    """A list of int32 values, as in TVM, so that the product of two fits in the kernels' int64."""
    values = Integers(minimum, lengths).normalise(value)
    if any(isinstance(each, int) and each >= 1 << 31 for each in values):
        raise ValueError
    return values


def spatial_names(dimensions: int) -> str:
    """The letters of the spatial dimensions in a layout."""
    return "DHW"[-dimensions:]


def image_layouts(dimensions: int) -> tuple[str, ...]:
    """The typical layouts of a batch of images. The first is the default."""
    names = spatial_names(dimensions)
    return f"NC{names}", f"N{names}C", f"NC{names}2c"


@dataclass(frozen=True)
class Extents(Kind):
    """A number per spatial dimension. One stands for all, and an empty list for `empty`, if that is given."""

    dimensions: int
    minimum: int = 1
    empty: tuple[int, ...] | None = None

    def normalise(self, value: Any) -> tuple[Size, ...]:
        if self.empty is not None and isinstance(value, tuple | list) and not value:
            return self.empty
        values = _extents(value, self.minimum, (1, self.dimensions))
        return values * (self.dimensions // len(values))

    def draw(self, choices: Choices, rank: int) -> tuple[int, ...]:
        return tuple(self.minimum + choices.pick((0, 0, 1, 1, 2)) for _ in range(self.dimensions))

    def cover(self, cases: Cases) -> tuple[Size, ...]:
        return tuple(cases.integer(self.minimum) for _ in range(self.dimensions))

    def __str__(self) -> str:
        names = ", ".join(spatial_names(self.dimensions))
        return f"a 32-bit integer of at least {self.minimum} for each of ({names}), or one for all"


@dataclass(frozen=True)
class Padding(Kind):
    """The widths before each spatial dimension, then those after. A shorter list is repeated."""

    dimensions: int

    def normalise(self, value: Any) -> tuple[Size, ...]:
        values = _extents(value, 0, (1, self.dimensions, 2 * self.dimensions))
        return values * (2 * self.dimensions // len(values))

    def draw(self, choices: Choices, rank: int) -> tuple[int, ...]:
        length = choices.pick((2 * self.dimensions, 2 * self.dimensions, self.dimensions, 1))
        return tuple(choices.pick((0, 0, 1, 1, 2)) for _ in range(length))

    def cover(self, cases: Cases) -> tuple[Size, ...]:
        return tuple(cases.integer(0) for _ in range(2 * self.dimensions))

    def __str__(self) -> str:
        lengths = " or ".join(map(str, sorted({1, self.dimensions, 2 * self.dimensions})))
        return f"{lengths} 32-bit integers of at least 0"


def window_attributes(dimensions: int) -> tuple[Attribute, Attribute, Attribute]:
    """`strides`, `padding` and `dilation`."""
    ones, zeros = (1,) * dimensions, (0,) * dimensions
    return (
        Attribute("strides", Extents(dimensions), ones, "The step from one window to the next."),
        Attribute("padding", Padding(dimensions), zeros, "Added before each spatial axis, then after each."),
        Attribute("dilation", Extents(dimensions, empty=ones), ones, "The step between a window's taps."),
    )


class Window(NamedTuple):
    """A sliding window along one axis. Its elements are called taps.

    Tap `t` of window `w` reads position `w * stride + t * dilation - before`.
    """

    taps: Size
    stride: Size
    dilation: Size
    before: Size
    after: Size

    @property
    def span(self) -> Size:
        return (self.taps - 1) * self.dilation + 1

    def slack(self, size: Size) -> Size:
        """How far the first window can move inside the padded input."""
        return size + self.before + self.after - self.span

    def count(self, size: Size, ceil_mode: bool = False) -> Size:
        """The number of windows. With `ceil_mode` the last may hang over the padding's end."""
        slack = self.slack(size)
        return (ceil_div(slack, self.stride) if ceil_mode else slack // self.stride) + 1

    def taps_on_input(self, size: int, count: int) -> Iterator[tuple[int, slice, slice]]:
        """Each tap that meets the input, with the windows in which it does and the positions it reads."""
        tap = 0
        while tap < self.taps:
            offset = tap * self.dilation - self.before
            first = max(0, ceil_div(-offset, self.stride))
            end = min(count, ceil_div(size - offset, self.stride))
            if first < end:
                start, last = first * self.stride + offset, (end - 1) * self.stride + offset
                yield tap, slice(first, end), slice(start, last + 1, self.stride)
                tap += 1
            elif first > 0:
                # Skip to the tap at which the next window leaves the padding.
                tap = ceil_div(self.before - (min(first, count) - 1) * self.stride, self.dilation)
            else:
                return


def windows(attrs: Settings, taps: Sequence[Size]) -> list[Window]:
    """The window along each spatial axis."""
    sides = attrs.padding[: len(taps)], attrs.padding[len(taps) :]
    return [Window(*each) for each in zip(taps, attrs.strides, attrs.dilation, *sides, strict=True)]


def window_counts(
    require: Require, along: Sequence[Window], sizes: Sequence[Size], ceil_mode: bool = False
) -> list[Size]:
    """The result's spatial sizes. Requires `WINDOW_FITS`, which `ceil_mode` relaxes by less than a stride."""
    pairs = list(zip(along, sizes, strict=True))
    require("window-fits", all_of(w.slack(size) > (-w.stride if ceil_mode else -1) for w, size in pairs))
    return [window.count(size, ceil_mode) for window, size in pairs]


# An index into the last axes of an array, which are the spatial ones.
Region: TypeAlias = tuple[EllipsisType | slice, ...]


def taps(
    along: Sequence[Window], sizes: Sequence[int], counts: Sequence[int]
) -> Iterator[tuple[int, Region, Region]]:
    """Each tap's row-major number, the windows in which it is not padding, and what it reads there."""
    for per_axis in product(*map(Window.taps_on_input, along, sizes, counts)):
        number = 0
        for window, (tap, _, _) in zip(along, per_axis, strict=True):
            number = number * window.taps + tap
        yield number, (..., *(each[1] for each in per_axis)), (..., *(each[2] for each in per_axis))
