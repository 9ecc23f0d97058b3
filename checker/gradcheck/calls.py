"""What a tangent rule is given: one call of an operator, with the values that the real dtypes produced."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from ...interp.values import Value
from ...spec.operators import Operator, Settings
from ...spec.types import Tensor
from .tangents import Tangent


class Undecidable(Exception):
    """The oracle does not know the derivative at this point. The argument says why."""


class Precision(NamedTuple):
    """`unit` is the relative error allowed to a reverse rule, with the sums that gather its results."""

    unit: float
    smallest: float
    smallest_normal: float
    largest: float


def _precision(dtype: type[np.floating[Any]], steps: int) -> Precision:
    limits = np.finfo(dtype)
    facts = (steps * limits.eps, limits.smallest_subnormal, limits.smallest_normal, limits.max)
    return Precision(*map(float, facts))


# By the size in bytes. float16 has no digits to spare; the others can afford a wide margin.
PRECISIONS: Final = {
    2: _precision(np.float16, 3),
    4: _precision(np.float32, 32),
    8: _precision(np.float64, 1024),
}


def tensors(value: Value) -> Iterator[Tensor]:
    """The tensors of an operand, a result, or a tuple of operands."""
    if isinstance(value, tuple):
        for part in value:
            yield from tensors(part)
    else:
        yield value


def map_tensors(change: Callable[[Any], Any], value: Value) -> Value:
    return tuple(map_tensors(change, part) for part in value) if isinstance(value, tuple) else change(value)


def widen(value: Value) -> Value:
    return map_tensors(lambda tensor: tensor.astype(np.float64), value)


class Call:
    """`given` and `result` are in their own dtypes; `operands` are the same numbers in float64."""

    def __init__(self, operator: Operator, attrs: Settings, given: tuple[Value, ...], result: Value) -> None:
        self.operator = operator
        self.attrs = attrs
        self.given = given
        self.result = result
        self.floats = [each for each in tensors((given, result)) if each.dtype.kind == "f"]
        self.precision = PRECISIONS[min(each.itemsize for each in self.floats)]
        self.factors: list[Any] = []

    @cached_property
    def operands(self) -> tuple[Value, ...]:
        return tuple(map(widen, self.given))

    def kernel(self, operands: Sequence[Value]) -> Value:
        """The operator on other operands, with a result in float64."""
        return self.operator.evaluate(self._wide_attrs, operands)

    @cached_property
    def _wide_attrs(self) -> Settings:
        attrs = vars(self.attrs)
        return Settings(**attrs | {name: "float64" for name in ("dtype", "out_dtype") if name in attrs})

    def times(self, tangent: Tangent, partial: Any, slack: Any = 0.0) -> Tangent:
        """Apply a partial derivative. `slack` is the size of terms that may cancel while it is computed."""
        self.factors += [partial, slack]
        return tangent.times(partial, self.precision.unit * (slack + self.precision.smallest_normal))

    def fragility(self, number: Any) -> Any:
        """By how many units a rule is off if it has to hold `number`, which may underflow or overflow."""
        magnitude = np.abs(number)
        lost = np.where(magnitude == 0, 0.0, self.precision.smallest_normal / magnitude)
        return np.where(
            (magnitude > self.precision.largest / 2) | (lost > 0.1 / self.precision.unit), np.inf, lost
        )

    def gain(self) -> float:
        """The most that a partial derivative here magnifies an adjoint by, and at least 1."""
        return max((float(np.abs(each).max(initial=1)) for each in self.factors), default=1.0)

    def has_extremes(self, limit: float) -> bool:
        """Whether a number here is beyond `limit`, or so small that dividing by it gives one that is."""
        large = any(not (np.abs(each) < limit).all() for each in (*self.floats, *self.factors))
        return large or any(((each != 0) & (np.abs(each) < 1 / limit)).any() for each in self.floats)


# Gets the call and a tangent per operand (a tuple of them for a tuple). Its answer broadcasts to the result.
Rule: TypeAlias = Callable[..., Any]
