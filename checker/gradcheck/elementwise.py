"""Tangent rules for the operators that work element by element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Final

import numpy as np

from ...spec.types import Tensor
from .tangent import Call, Rule, Tangent


def _unary(derivative: Callable[[Tensor], Any]) -> Rule:
    return lambda call, tangent: call.times(tangent, derivative(call.operands[0]))


def _sigmoid_slope(x: Tensor) -> Any:
    small = np.exp(-abs(x))
    return small / (1 + small) ** 2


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
    return call.times(dx, 1 / y) + call.times(dy, -x / y / y)


def _remainder(call: Call, dx: Tangent, dy: Tangent) -> Tangent:
    """`x - q * y`, where the whole number `q` does not move."""
    x, y = call.operands
    return dx + call.times(dy, -np.round((x - call.result) / y))


def _power(call: Call, dx: Tangent, dy: Tangent) -> Tangent:
    x, y = call.operands
    return call.times(dx, y * x ** (y - 1)) + call.times(dy, np.where(x == 0, 0.0, x**y * np.log(x)))


def _extremum(wins: Callable[[Tensor, Tensor], Any]) -> Rule:
    def rule(call: Call, dx: Tangent, dy: Tangent) -> Tangent:
        x, y = call.operands
        share = wins(x, y) + 0.5 * (x == y)
        return call.times(dx, share) + call.times(dy, 1 - share)

    return rule


RULES: Final[dict[str, Rule]] = {
    "negative": lambda call, dx: -dx,
    "stop_gradient": _unary(np.zeros_like),
    "abs": _unary(lambda x: np.where(x >= 0, 1.0, -1.0)),
    "nn.relu": _unary(lambda x: x >= 0),
    "nn.leaky_relu": _leaky_relu,
    "clip": _clip,
    "exp": _unary(np.exp),
    "log": _unary(lambda x: 1 / x),
    "log2": _unary(lambda x: 1 / (x * math.log(2))),
    "log10": _unary(lambda x: 1 / (x * math.log(10))),
    "sqrt": _unary(lambda x: 0.5 / np.sqrt(x)),
    "rsqrt": _unary(lambda x: -0.5 * x**-1.5),
    "sigmoid": _unary(_sigmoid_slope),
    "erf": _unary(lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x)),
    "sin": _unary(np.cos),
    "cos": _unary(lambda x: -np.sin(x)),
    "tan": _unary(lambda x: np.cos(x) ** -2),
    "asin": _unary(lambda x: (1 - x * x) ** -0.5),
    "acos": _unary(lambda x: -((1 - x * x) ** -0.5)),
    "atan": _unary(lambda x: 1 / (1 + x * x)),
    "sinh": _unary(np.cosh),
    "cosh": _unary(np.sinh),
    "tanh": _unary(lambda x: np.cosh(x) ** -2),
    "asinh": _unary(lambda x: (x * x + 1) ** -0.5),
    "acosh": _unary(lambda x: (x * x - 1) ** -0.5),
    "atanh": _unary(lambda x: 1 / (1 - x * x)),
    "add": lambda call, dx, dy: dx + dy,
    "subtract": lambda call, dx, dy: dx - dy,
    "multiply": _multiply,
    "divide": _divide,
    "mod": _remainder,
    "floor_mod": _remainder,
    "power": _power,
    "maximum": _extremum(np.greater),
    "minimum": _extremum(np.less),
}
