"""Formulas that several converters share. They keep their digits, and have autograd's gradient at kinks.

`where` sends a zero gradient into the side that it does not take, and zero times infinity is NaN. So a
formula that can overflow gets a harmless operand wherever its result is not taken.
"""

from __future__ import annotations

import math
from functools import reduce

from ...spec.operators import Term
from ...spec.types import FLOATS


def both(*conditions: Term) -> Term:
    return reduce(lambda first, second: first.apply("logical_and", second), conditions)


def either(*conditions: Term) -> Term:
    return reduce(lambda first, second: first.apply("logical_or", second), conditions)


def is_nan(x: Term) -> Term:
    return x.apply("not_equal", x)


def is_finite(x: Term) -> Term:
    return x.apply("abs").apply("less", math.inf)


def detached(x: Term) -> Term:
    return x.apply("stop_gradient") if x.dtype in FLOATS else x


def with_gradient_of(surrogate: Term, value: Term) -> Term:
    """`value`, which must be computed from detached operands, with the derivatives of `surrogate`."""
    return value - is_finite(surrogate).where(detached(surrogate) - surrogate, 0)


def flat_at_zero(op: str, x: Term) -> Term:
    """`abs` or `nn.relu`, whose derivative at 0 is 1 in Relay and 0 in PyTorch."""
    return x.apply("equal", 0).where(0, x.apply(op)) if x.dtype in FLOATS else x.apply(op)


def root(x: Term, degree: float = 2) -> Term:
    """A root whose derivative at 0 is 0, as for PyTorch's norms and standard deviation."""
    zero = x.apply("equal", 0)
    safe = zero.where(1, x)
    return zero.where(0, safe.apply("sqrt") if degree == 2 else safe.apply("power", 1 / degree))


def log1p(x: Term) -> Term:
    """`log(1 + x)`, which near 0 is computed as `2 atanh(x / (2 + x))`."""
    near_zero = x.apply("abs").apply("less", 0.5)
    small = near_zero.where(x, 0)
    return near_zero.where(2 * (small / (2 + small)).apply("atanh"), (1 + x).apply("log"))


def expm1(x: Term) -> Term:
    """`exp(x) - 1`, which near 0 is computed as `2 t / (1 - t)` with `t = tanh(x / 2)`."""
    near_zero = x.apply("abs").apply("less", 0.5)
    t = (near_zero.where(x, 0) * 0.5).apply("tanh")
    return near_zero.where(2 * t / (1 - t), x.apply("exp") - 1)


def log_sigmoid(x: Term) -> Term:
    """Both halves test the same condition, so that their kinks at 0 cancel."""
    negative = x.apply("less", 0)
    return negative.where(x, 0) - log1p(negative.where(x, -x).apply("exp"))
