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
    """They fit in an int32, as in TVM, so the product of two fits in the kernels' int64."""
    values = Integers(minimum, lengths).normalise(value)
    if any(isinstance(each, int) and each >= 1 << 31 for each in values):
        raise ValueError
    return values


@dataclass(frozen=True)
class Pair(Kind):
    """For height and width. One number stands for both, and an empty list for `empty`, if there is one."""

    minimum: int = 1
    empty: tuple[int, ...] | None = None

    def normalise(self, value: Any) -> tuple[Size, ...]:
        if self.empty is not None and isinstance(value, tuple | list) and not value:
            return self.empty
        values = _extents(value, self.minimum, (1, 2))
        return values * (2 // len(values))

    def draw(self, choices: Choices, rank: int) -> tuple[int, ...]:
        return tuple(self.minimum + choices.pick((0, 0, 1, 1, 2)) for _ in "HW")

    def cover(self, cases: Cases) -> tuple[Size, ...]:
        return cases.integer(self.minimum), cases.integer(self.minimum)

    def __str__(self) -> str:
        return f"two 32-bit integers of at least {self.minimum}, or one for both"


@dataclass(frozen=True)
class Padding(Kind):
    """Top, left, bottom, right. Two numbers pad opposite sides alike, and one number all four."""

    def normalise(self, value: Any) -> tuple[Size, ...]:
        values = _extents(value, 0, (1, 2, 4))
        return values * (4 // len(values))

    def draw(self, choices: Choices, rank: int) -> tuple[int, ...]:
        return tuple(choices.pick((0, 0, 1, 1, 2)) for _ in range(choices.pick((4, 4, 2, 1))))

    def cover(self, cases: Cases) -> tuple[Size, ...]:
        return tuple(cases.integer(0) for _ in range(4))

    def __str__(self) -> str:
        return "1, 2 or 4 32-bit integers of at least 0"


STRIDES: Final = Attribute("strides", Pair(), (1, 1), "The step from one window to the next.")
PADDING: Final = Attribute("padding", Padding(), (0, 0), "Added at the top, left, bottom and right.")
DILATION: Final = Attribute("dilation", Pair(empty=(1, 1)), (1, 1), "The step between a window's taps.")


class Window(NamedTuple):
    """Along one axis, tap `t` of window `w` reads position `w * stride + t * dilation - before`."""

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

    def reach(self, size: int, count: int) -> Iterator[tuple[int, slice, slice]]:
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
    """The window along the height and along the width."""
    sides = attrs.padding[:2], attrs.padding[2:]
    return [Window(*each) for each in zip(taps, attrs.strides, attrs.dilation, *sides, strict=True)]


def window_counts(
    require: Require, along: Sequence[Window], sizes: Sequence[Size], ceil_mode: bool = False
) -> list[Size]:
    """The height and width of the result. Requires `WINDOW_FITS`; `ceil_mode` forgives less than a stride."""
    pairs = list(zip(along, sizes, strict=True))
    require("window-fits", all_of(w.slack(size) > (-w.stride if ceil_mode else -1) for w, size in pairs))
    return [window.count(size, ceil_mode) for window, size in pairs]


# An index into the last two axes of an array.
Region: TypeAlias = tuple[EllipsisType, slice, slice]


def taps(
    along: Sequence[Window], sizes: Sequence[int], counts: Sequence[int]
) -> Iterator[tuple[int, int, Region, Region]]:
    """Row by row, each tap's row and column, the windows where it is not padding, and what it reads there."""
    rows, columns = (window.reach(*rest) for window, *rest in zip(along, sizes, counts, strict=True))
    for (row, out_rows, in_rows), (column, out_columns, in_columns) in product(rows, columns):
        yield row, column, (..., out_rows, out_columns), (..., in_rows, in_columns)
