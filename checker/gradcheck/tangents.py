"""Tangents, each with a running bound on what rounding can do to a reverse-mode answer.

Both modes sum the same products of partial derivatives over the same paths. If reverse mode gets the partial
on one edge wrong by `d`, its answer moves by `d`, times the tangent that enters the edge, times the partials
after it. So the bound can travel forwards with the tangent, through the partials' absolute values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from ...spec.types import Tensor


class Tangent:
    """`slopes` and `error` have a tensor's axes, then one more, with an entry per direction."""

    __slots__ = ("error", "slopes")

    def __init__(self, slopes: Tensor, error: Tensor) -> None:
        self.slopes = slopes
        self.error = error

    def __add__(self, other: Tangent) -> Tangent:
        return self if other is ZERO else Tangent(self.slopes + other.slopes, self.error + other.error)

    def __neg__(self) -> Tangent:
        return Tangent(-self.slopes, self.error)

    def __sub__(self, other: Tangent) -> Tangent:
        return self + -other

    def rounded(self, unit: float) -> Tangent:
        return Tangent(self.slopes, self.error + unit * np.abs(self.slopes))

    def times(self, factor: Any, doubt: Any = 0.0) -> Tangent:
        """The product with a factor that reverse mode may get wrong by `doubt`.

        An element that does not move stays still even under a factor that is not finite.
        """
        factor, doubt = np.asarray(factor)[..., None], np.asarray(doubt)[..., None]
        reach = np.abs(self.slopes) + self.error
        slopes, error = factor * self.slopes, np.abs(factor) * self.error + doubt * reach
        if np.isfinite(error).all():
            return Tangent(slopes, error)
        return Tangent(np.where(reach == 0, 0.0, slopes), np.where(reach == 0, 0.0, error))

    def through(self, linear: Callable[[Tensor], Tensor]) -> Tangent:
        """Apply a linear map that has no negative coefficient, and leaves the last axis alone."""
        return Tangent(linear(self.slopes), linear(self.error))

    def through_each(
        self, linear: Callable[[Tensor], Tensor], absolute: Callable[[Tensor], Tensor], shape: Sequence[int]
    ) -> Tangent:
        """Apply a linear map to one direction at a time. `absolute` bounds its coefficients."""
        slopes, error = np.zeros((2, *shape, self.slopes.shape[-1]))
        for direction in np.flatnonzero(self.error.any(tuple(range(self.error.ndim - 1)))):
            slopes[..., direction] = linear(self.slopes[..., direction].copy())
            error[..., direction] = absolute(self.error[..., direction].copy())
        return Tangent(slopes, error)

    def reshaped(self, shape: Sequence[int]) -> Tangent:
        return self.through(lambda each: each.reshape(*shape, each.shape[-1]))

    def broadcast(self, shape: Sequence[int]) -> Tangent:
        if self.slopes.shape[:-1] == tuple(shape):
            return self
        return self.through(lambda each: np.broadcast_to(each, (*shape, each.shape[-1])))

    def summed(self, axes: Sequence[int]) -> Tangent:
        """Each of `axes`, which count from the front, keeps a size of 1."""
        return self.through(lambda each: each.sum(tuple(axes), keepdims=True))


class _Zero(Tangent):
    """The tangent of what depends on no differentiated input. It has every shape."""

    def __init__(self) -> None:
        pass

    def __add__(self, other: Tangent) -> Tangent:
        return other

    def _same(self, *_: Any) -> Tangent:
        return self

    __neg__ = rounded = times = through = through_each = broadcast = _same  # type: ignore[assignment]


ZERO: Final[Tangent] = _Zero()
