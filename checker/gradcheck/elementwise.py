"""Tangent rules for the operators that work element by element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Final

import numpy as np

from ...spec.types import Tensor
from .calls import Call, Rule
from .tangents import Tangent


def _unary(
    derivative: Callable[[Tensor], Any], slack: Callable[[Call, Tensor, Any], Any] | None = None
) -> Rule:
    def rule(call: Call, tangent: Tangent) -> Tangent:
        (x,) = call.operands
        partial = derivative(x)
        return call.times(tangent, partial, slack(call, x, partial) if slack else 0.0)

    return rule


def _holds_square(call: Call, x: Tensor, partial: Tensor) -> Any:
    return np.abs(partial) * call.fragility(1 + x * x)


def _cancels_near_one(call: Call, x: Tensor, partial: Tensor) -> Any:
    """`1 - x * x` loses digits."""
    return np.abs(partial) * (x * x / np.abs(1 - x * x) + call.fragility(1 + x * x))


def _holds_operand(call: Call, x: Tensor, partial: Tensor) -> Any:
    return np.abs(partial) * (call.fragility(2.5 * x) + call.fragility(x))


def _sigmoid(x: Tensor) -> Any:
    return 1 / (1 + np.exp(-x))


def _sigmoid_slack(call: Call, x: Tensor, partial: Tensor) -> Any:
    """`1 - y` cancels, and the result is 0 as soon as `exp(-x)` overflows."""
    return _sigmoid(x) * np.where(np.exp(-x) > call.precision.largest / 2, 2 / call.precision.unit, 1.0)


def _clip(call: Call, tangent: Tangent) -> Tangent:
    (x,) = call.given
    return call.times(tangent, (x.dtype.type(call.attrs.a_min) <= x) & (x <= x.dtype.type(call.attrs.a_max)))


def _leaky_relu(call: Call, tangent: Tangent) -> Tangent:
    return call.times(tangent, np.where(call.operands[0] >= 0, 1.0, call.attrs.alpha))


def _multiply(call: Call, dx: Tangent, dy: Tangent) -> Tangent:
    x, y = call.operands
    return call.times(dx, y) + call.times(dy, x)


def _divide(call: Call, dx: Tangent, dy: Tangent) -> Tangent:
    x, y = call.operands
    by_divisor = -x / y / y
    slack = np.abs(by_divisor) * call.fragility(y * y) + call.precision.smallest_normal / np.abs(y)
    return call.times(dx, 1 / y) + call.times(dy, by_divisor, slack)


def _remainder(whole: Callable[[Any], Any]) -> Rule:
    """`x - q * y`, where the whole number `q` does not move."""

    def rule(call: Call, dx: Tangent, dy: Tangent) -> Tangent:
        x, y = call.operands
        quotient = np.round((x - call.result) / y)
        # Where the quotient as the real dtype rounds it is another one, either is a fair answer.
        disputed = np.abs(quotient - whole(call.given[0] / call.given[1]))
        return dx + call.times(dy, -quotient, np.abs(x / y) + 2 * disputed / call.precision.unit)

    return rule


def _power(call: Call, dx: Tangent, dy: Tangent) -> Tangent:
    x, y = call.operands
    logarithm = np.where(x == 0, 0.0, np.log(np.abs(x)))
    by_base = y * x ** (y - 1)
    by_exponent = np.where(x == 0, 0.0, x**y * np.log(x))
    underflow = call.precision.smallest_normal
    base_slack = np.abs(by_base * (y - 1) * logarithm) + underflow * np.abs(y)
    return call.times(dx, by_base, base_slack) + call.times(dy, by_exponent, underflow * np.abs(logarithm))


def _extremum(wins: Callable[[Tensor, Tensor], Any]) -> Rule:
    def rule(call: Call, dx: Tangent, dy: Tangent) -> Tangent:
        x, y = call.operands
        share = wins(x, y) + 0.5 * (x == y)
        return call.times(dx, share) + call.times(dy, 1 - share)

    return rule


RULES: Final[dict[str, Rule]] = {
    "negative": lambda call, dx: -dx,
    "abs": _unary(lambda x: np.where(x >= 0, 1.0, -1.0)),
    "nn.relu": _unary(lambda x: x >= 0),
    "nn.leaky_relu": _leaky_relu,
    "clip": _clip,
    "exp": _unary(np.exp),
    "log": _unary(lambda x: 1 / x),
    "log2": _unary(lambda x: 1 / (x * math.log(2)), _holds_operand),
    "log10": _unary(lambda x: 1 / (x * math.log(10)), _holds_operand),
    "sqrt": _unary(lambda x: 0.5 / np.sqrt(x)),
    "rsqrt": _unary(lambda x: -0.5 * x**-1.5, lambda call, x, partial: -partial * call.fragility(partial)),
    "sigmoid": _unary(lambda x: _sigmoid(x) * _sigmoid(-x), _sigmoid_slack),
    "erf": _unary(
        lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x), lambda call, x, partial: partial * x * x
    ),
    "sin": _unary(np.cos),
    "cos": _unary(lambda x: -np.sin(x)),
    "tan": _unary(lambda x: np.cos(x) ** -2, lambda call, x, partial: partial * call.fragility(partial)),
    "asin": _unary(lambda x: (1 - x * x) ** -0.5, _cancels_near_one),
    "acos": _unary(lambda x: -((1 - x * x) ** -0.5), _cancels_near_one),
    "atan": _unary(lambda x: 1 / (1 + x * x), _holds_square),
    "sinh": _unary(np.cosh),
    "cosh": _unary(np.sinh),
    "tanh": _unary(lambda x: np.cosh(x) ** -2, lambda call, x, _: np.tanh(x) ** 2),
    "asinh": _unary(lambda x: (x * x + 1) ** -0.5, _holds_square),
    "acosh": _unary(lambda x: (x * x - 1) ** -0.5, _cancels_near_one),
    "atanh": _unary(lambda x: 1 / (1 - x * x), _cancels_near_one),
    "add": lambda call, dx, dy: dx + dy,
    "subtract": lambda call, dx, dy: dx - dy,
    "multiply": _multiply,
    "divide": _divide,
    "mod": _remainder(np.trunc),
    "floor_mod": _remainder(np.floor),
    "power": _power,
    "maximum": _extremum(np.greater),
    "minimum": _extremum(np.less),
}
