"""Tangents along several directions at once, and the call that a tangent rule is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Final, TypeAlias

import numpy as np

from ...interp.values import Value
from ...spec.operators import Operator, Settings
from ...spec.types import Tensor
from ..compare.perturb import Perturbation, in_float64, widened

TANGENT_ERROR: Final = 8 * float(np.finfo(np.float64).eps)


class Tangent:
    """`slopes` has a tensor's axes, then one more, with an entry per direction."""

    __slots__ = ("slopes",)

    def __init__(self, slopes: Tensor) -> None:
        self.slopes = slopes

    def __add__(self, other: Tangent) -> Tangent:
        return self if other is ZERO else Tangent(self.slopes + other.slopes)

    def __neg__(self) -> Tangent:
        return Tangent(-self.slopes)

    def __sub__(self, other: Tangent) -> Tangent:
        return self + -other

    def times(self, factor: Any) -> Tangent:
        """An element that does not move stays still, even under a factor that is not finite."""
        factor = np.asarray(factor)[..., None]
        product = factor * self.slopes
        return Tangent(product if np.isfinite(factor).all() else np.where(self.slopes == 0, 0.0, product))

    def through(self, linear: Callable[[Tensor], Tensor]) -> Tangent:
        """Apply a linear map that leaves the last axis alone."""
        return Tangent(linear(self.slopes))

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

    __neg__ = times = through = broadcast = _same  # type: ignore[assignment]


ZERO: Final[Tangent] = _Zero()


class Call:
    """One call of an operator. `given` and `result` are in their own dtypes; `operands` are in float64.

    `singular` has a mask for each partial derivative here that is not finite everywhere.
    """

    def __init__(
        self,
        operator: Operator,
        attrs: Settings,
        given: tuple[Value, ...],
        result: Value,
        perturbation: Perturbation | None,
    ) -> None:
        self.operator = operator
        self.attrs = attrs
        self.given = given
        self.result = result
        self.perturbation = perturbation
        self.singular: list[Tensor] = []

    @cached_property
    def operands(self) -> tuple[Value, ...]:
        return tuple(widened(self.given))

    def kernel(self, operands: Sequence[Value]) -> Value:
        """The operator on other operands, with a result in float64."""
        return in_float64(self.operator, self.attrs, operands)

    def times(self, tangent: Tangent, partial: Any) -> Tangent:
        """Apply a partial derivative. There is none where an elementwise result is NaN."""
        if self.operator.traits.elementwise and (is_nan := np.isnan(self.result)).any():
            partial = np.where(is_nan, np.nan, partial)
        if tangent is not ZERO and not (finite := np.isfinite(partial)).all():
            self.singular.append(np.asarray(~finite))
        return self.rounded(tangent.times(partial))

    def rounded(self, tangent: Tangent) -> Tangent:
        """In a perturbed run, the tangent with the error that float64 may have given it."""
        if self.perturbation is None or tangent is ZERO:
            return tangent
        return tangent.times(1 + TANGENT_ERROR * self.perturbation.noise(tangent.slopes.shape[:-1]))


# Gets the call and a tangent per operand (a tuple of them for a tuple). Its answer broadcasts to the result.
Rule: TypeAlias = Callable[..., Any]
