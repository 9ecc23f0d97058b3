"""ATen's activation functions and losses."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Final

from ...spec.operators import Term
from .converter import Converter, Result, at_least_1d, in_opmath, reshaped
from .formulas import detached, expm1, flat_at_zero, log1p, log_sigmoid, with_gradient_of

# The limits that `binary_cross_entropy` puts on a logarithm, and on the divisor in its gradient.
_LOWEST_LOGARITHM: Final = -100
_SMALLEST_DIVISOR: Final = 1e-12


def _hardtanh(out: Result, x: Term, low: float, high: float) -> Term:
    """Unlike `clip`, it has no gradient at its bounds."""
    lowest, highest = out.operand(low), out.operand(high)
    raised = x.apply("less_equal", lowest).where(lowest, x)
    return raised.apply("greater_equal", highest).where(highest, raised)


def _hardsigmoid(out: Result, x: Term) -> Term:
    return (_hardtanh(out, x, -3, 3) + 3) / 6


def _gelu(out: Result, x: Term, approximate: str) -> Term:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).apply("tanh"))
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).apply("erf"))


def _elu(out: Result, x: Term, alpha: float, scale: float, input_scale: float) -> Term:
    positive = x.apply("greater", 0)
    return scale * positive.where(x, alpha * expm1(positive.where(0, x) * input_scale))


def _softplus(out: Result, x: Term, beta: float = 1, threshold: float = 20) -> Term:
    scaled = x * beta
    linear = scaled.apply("greater", threshold)
    return linear.where(x, log1p(linear.where(0, scaled).apply("exp")) / beta)


def _softmax(op: str, out: Result, data: Term, dim: int, *_: Any) -> Term:
    return reshaped(at_least_1d(out.operand(data)).apply(op, axis=dim), out.shape)


def _safe_softmax(out: Result, data: Term, dim: int) -> Term:
    """Attention's softmax, which is zero in a row that is masked throughout."""
    masked = data.apply("equal", -math.inf).apply("all", axis=(dim,), keepdims=True)
    return masked.where(0, _softmax("nn.softmax", out, masked.where(0, data), dim))


def _reduced(loss: Term, weight: Term | None, reduction: int) -> Term:
    """`reduction` is 0 for none, 1 for the mean and 2 for the sum."""
    weighted = loss if weight is None else loss * weight.cast(loss.dtype)
    return weighted.apply("mean" if reduction == 1 else "sum") if reduction else weighted


def _binary_cross_entropy(out: Result, x: Term, y: Term, weight: Term | None, reduction: int) -> Term:
    """Near 0 and 1, PyTorch limits the loss and its gradient in different ways."""

    def loss(p: Term, target: Term) -> Term:
        logarithms = p.apply("log"), log1p(-p)
        of_one, of_zero = (each.apply("maximum", _LOWEST_LOGARITHM) for each in logarithms)
        return (target - 1) * of_zero - target * of_one

    fixed_x, fixed_y = detached(x), detached(y)
    saturated = (fixed_x * (1 - fixed_x)).apply("less", _SMALLEST_DIVISOR)
    linear = saturated.where(x * (fixed_x - fixed_y) / _SMALLEST_DIVISOR, 0)
    surrogate = loss(saturated.where(fixed_x, x), y) + linear
    return _reduced(with_gradient_of(surrogate, loss(fixed_x, fixed_y)), weight, reduction)


def _binary_cross_entropy_with_logits(
    out: Result, logits: Term, target: Term, weight: Term | None, positive_weight: Term | None, reduction: int
) -> Term:
    """PyTorch's formulas for the loss and for its gradient lose digits at opposite ends."""
    x, y = out.operand(logits), out.operand(target)
    factor = y.scalar(1) if positive_weight is None else (out.operand(positive_weight) - 1) * y + 1
    loss = (1 - y) * x - factor * log_sigmoid(x)
    surrogate = (1 - y - factor) * x - factor * log_sigmoid(-x)
    return _reduced(with_gradient_of(surrogate, detached(loss)), weight, reduction)


def _smooth_l1_loss(out: Result, x: Term, y: Term, reduction: int, beta: float) -> Term:
    distance = flat_at_zero("abs", out.operand(x) - out.operand(y))
    if not beta:
        return _reduced(distance, None, reduction)
    near = distance.apply("less", beta)
    small = near.where(distance, 0)
    return _reduced(near.where(0.5 * small * small / beta, distance - 0.5 * beta), None, reduction)


_IN_OPMATH: Final[Mapping[str, Converter]] = {
    "leaky_relu": lambda out, x, slope: x.apply("greater", 0).where(x, x * slope),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda out, x: x * _hardsigmoid(out, x),
    "gelu": _gelu,
    "elu": _elu,
    "celu": lambda out, x, alpha: _elu(out, x, alpha, 1, 1 / alpha),
    "silu": lambda out, x: x * x.apply("sigmoid"),
    "softplus": _softplus,
    "mish": lambda out, x: x * _softplus(out, x).apply("tanh"),
    "log_sigmoid_forward": lambda out, x: [log_sigmoid(x)],
    "binary_cross_entropy": _binary_cross_entropy,
    "binary_cross_entropy_with_logits": _binary_cross_entropy_with_logits,
    "smooth_l1_loss": _smooth_l1_loss,
}

CONVERTERS: Final[Mapping[str, Converter]] = {
    **{name: in_opmath(converter) for name, converter in _IN_OPMATH.items()},
    "relu": lambda out, x: flat_at_zero("nn.relu", x),
    "hardtanh": _hardtanh,
    **dict.fromkeys(("softmax", "_softmax"), partial(_softmax, "nn.softmax")),
    **dict.fromkeys(("log_softmax", "_log_softmax"), partial(_softmax, "nn.log_softmax")),
    "_safe_softmax": _safe_softmax,
}
