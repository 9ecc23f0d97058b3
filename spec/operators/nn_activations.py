"""Smooth activation functions, each a decomposition into elementwise operators. Relay has none of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Final

from ..types import FLOATS
from .attributes import Attribute, Number
from .definition import Operand, Operator, Settings
from .terms import Term
from .traits import elementwise
from .unary import same_type

_SELU_ALPHA: Final = 1.6732632423543772
_SELU_SCALE: Final = 1.0507009873554805


def _activation(
    name: str, summary: str, formula: Callable[[Settings, Term], Term], *attributes: Attribute
) -> Operator:
    return Operator(
        name=name,
        summary=summary,
        operands=(Operand("data", FLOATS),),
        attributes=attributes,
        relation=same_type,
        decomposition=lambda attrs, data: formula(attrs, data.widened()).cast(data.dtype),
        traits=elementwise(),
    )


def _gelu_tanh(attrs: Settings, x: Term) -> Term:
    # Beyond these bounds the sigmoid is 0 or 1 in every dtype, and the cube could overflow.
    bounded = x.apply("clip", a_min=-32, a_max=32)
    return x * (2 * math.sqrt(2 / math.pi) * bounded * (1 + 0.044715 * bounded * bounded)).apply("sigmoid")


def _selu(attrs: Settings, x: Term) -> Term:
    is_positive = x.apply("greater", 0)
    # exp(x) - 1 is 2t / (1 - t), which does not cancel near 0.
    t = (is_positive.where(0, x) / 2).apply("tanh")
    return is_positive.where(x, t / (1 - t) * (2 * _SELU_ALPHA)) * _SELU_SCALE


def _softplus(attrs: Settings, x: Term) -> Term:
    scaled = x * x.scalar(attrs.beta)
    is_negative = scaled.apply("less", 0)
    small = is_negative.where(scaled, -scaled).apply("exp")
    # log(1 + s) is 2 atanh(s / (2 + s)), which keeps the digits of a small s.
    smooth = is_negative.where(0, x) + (small / (2 + small)).apply("atanh") * 2 / x.scalar(attrs.beta)
    return scaled.apply("greater", attrs.threshold).where(x, smooth)


OPERATORS: Final = (
    _activation(
        "nn.gelu",
        "`x * (1 + erf(x / sqrt(2))) / 2` of each element `x`, computed so: far below 0 it loses digits.",
        lambda attrs, x: x * (0.5 + (x * math.sqrt(0.5)).apply("erf") * 0.5),
    ),
    _activation(
        "nn.gelu_tanh",
        "`x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3))) / 2` of each element `x`.",
        _gelu_tanh,
    ),
    _activation("nn.silu", "`x * sigmoid(x)` of each element `x`.", lambda attrs, x: x * x.apply("sigmoid")),
    _activation(
        "nn.selu",
        f"{_SELU_SCALE} times: each element `x` if it is positive, else `{_SELU_ALPHA} * (exp(x) - 1)`.",
        _selu,
    ),
    _activation(
        "nn.softplus",
        "`log(1 + exp(beta * x)) / beta` of each element `x`, or `x` if `beta * x` is above `threshold`.",
        _softplus,
        Attribute("beta", Number(typical=(1.0, 2.0, 0.5)), 1.0, "How sharp the bend is."),
        Attribute("threshold", Number(typical=(20.0, 2.0, 5.0)), 20.0, "Where the function becomes linear."),
    ),
)
