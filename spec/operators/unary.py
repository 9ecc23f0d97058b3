"""Elementwise operators of one operand."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Final, NamedTuple

import numpy as np

from ..types import DTYPES, FLOATS, NUMBERS, Tensor, Type, is_float_dtype
from .attributes import Attribute, Number
from .common_formulas import per_element, scalar_function, unchanged
from .definition import Operand, Operator, Require, Settings
from .formula import Definition, Scalar
from .numerics import maximum, minimum, widened
from .precision import in_float32
from .terms import Backward, Term
from .traits import Fusion, Traits, elementwise, reshaping


class _Domain(NamedTuple):
    """The interval on which a function is real, and a range well inside it to draw inputs from."""

    real: tuple[float, float]
    drawn: tuple[float, float]


POSITIVE: Final = _Domain((0, math.inf), (0.25, 4.0))
_WITHIN_ONE: Final = _Domain((-1, 1), (-0.875, 0.875))
_ABOVE_ONE: Final = _Domain((1, math.inf), (1.25, 4.0))

_ROUNDED: Final = elementwise()
_EXACT: Final = elementwise(exact=True)
_STEPS: Final = elementwise(exact=True, piecewise_constant_in=(0,))


def restricted(name: str, domain: _Domain) -> Operand:
    """A float operand that gives NaN outside the domain."""
    return Operand(name, FLOATS, domain=lambda *_: domain.drawn, real_domain=domain.real)


def same_type(require: Require, attrs: Settings, data: Type) -> Type:
    return data


def _elementwise(
    name: str,
    summary: str,
    function: Callable[[Tensor], Any],
    rule: Callable[[Term, Term, Term], Term] | None,
    dtypes: tuple[str, ...] = FLOATS,
    domain: _Domain | None = None,
    traits: Traits = _ROUNDED,
    formula: Definition | None = None,
) -> Operator:
    """`rule(g, x, y)` takes the upstream gradient, the operand and the result. None means zero.

    Without a `formula`, the operator is the scalar function of its name.
    """

    def gradient(call: Backward, data: Term) -> list[Term | None]:
        return [rule(call.upstream, data, call.result) if rule else None]

    return Operator(
        name=name,
        summary=summary,
        operands=(restricted("data", domain) if domain else Operand("data", dtypes),),
        relation=same_type,
        formula=formula or scalar_function(name),
        kernel=lambda attrs, data: function(data),
        gradient=gradient if traits.exact else in_float32(name, gradient),
        traits=traits,
    )


def _rounding(name: str, direction: str, function: Callable[[Tensor], Any]) -> Operator:
    summary = f"Rounds each element {direction}. Integers stay as they are. The gradient is zero."
    return _elementwise(
        name,
        summary,
        lambda x: function(x) if is_float_dtype(x.dtype) else x,
        None,
        NUMBERS,
        traits=_STEPS,
        formula=per_element(lambda attrs, x: x.apply(name) if x.dtype in FLOATS else x),
    )


def _round_half_away(data: Tensor) -> Any:
    whole = np.trunc(data)
    return np.where(np.abs(data - whole) >= 0.5, whole + np.sign(data), whole)


def _erf(data: Tensor) -> Tensor:
    values = np.fromiter(map(math.erf, data.ravel().tolist()), np.float64, data.size)
    return values.reshape(data.shape).astype(data.dtype)


def _sigmoid(data: Tensor) -> Any:
    small = np.exp(-np.abs(widened(data)))
    return (np.where(data < 0, small, 1) / (1 + small)).astype(data.dtype, copy=False)


def _sigmoid_slope(x: Term) -> Term:
    # `y * (1 - y)` is 0 as soon as `y` rounds to 1.
    return x.apply("sigmoid") * (-x).apply("sigmoid")


def _folded_at_one(x: Term) -> tuple[Term, Term]:
    """`s` and `t` of at most 1, such that `1 + x * x` is `(1 + t * t) / (s * s)`, which does not overflow."""
    is_large = x.apply("abs").apply("greater", 1)
    scale = 1 / is_large.where(x.apply("abs"), 1)
    return scale, is_large.where(scale, x)


def _atan_rule(g: Term, x: Term, y: Term) -> Term:
    s, t = _folded_at_one(x)
    return g * s * s / (1 + t * t)


def _asinh_rule(g: Term, x: Term, y: Term) -> Term:
    s, t = _folded_at_one(x)
    return g * s / (1 + t * t).apply("sqrt")


def _relu(data: Tensor) -> Any:
    result = np.maximum(data, 0)
    # Adding 0.0 turns -0.0 into 0.0.
    result += 0
    return result


def _if_negative(data: Term, then: Term | float, otherwise: Term) -> Term:
    return data.apply("less", 0).where(otherwise.scalar(then), otherwise)


def _bound(value: float, dtype: np.dtype[Any]) -> Any:
    if is_float_dtype(dtype):
        return dtype.type(value)
    limits = np.iinfo(dtype)
    return dtype.type(int(min(max(value, limits.min), limits.max)))


def _clip_formula(attrs: Settings, x: Scalar) -> Scalar:
    low, high = attrs.a_min, attrs.a_max
    if x.dtype not in FLOATS:
        low, high = (int(_bound(each, np.dtype(x.dtype))) for each in (low, high))
    return x.apply("minimum", high).apply("maximum", low)


def _clip(attrs: Settings, data: Tensor) -> Any:
    return maximum(minimum(data, _bound(attrs.a_max, data.dtype)), _bound(attrs.a_min, data.dtype))


def _clip_gradient(call: Backward, data: Term) -> list[Term]:
    above, below = data.apply("greater_equal", call.attrs.a_min), data.apply("less_equal", call.attrs.a_max)
    return [above.apply("logical_and", below).where(call.upstream, 0)]


def _leaky_relu(attrs: Settings, data: Tensor) -> Tensor:
    return np.where(data > 0, data, data * data.dtype.type(attrs.alpha))


def _logarithm(name: str, base: str, function: Callable[[Tensor], Any], scale: float) -> Operator:
    summary = f"The logarithm to base {base} of each element."
    return _elementwise(name, summary, function, lambda g, x, y: g / scale / x, domain=POSITIVE)


OPERATORS = (
    _elementwise(
        "copy",
        "The operand itself.",
        lambda x: x,
        lambda g, x, y: g,
        DTYPES,
        traits=reshaping(elementwise=True, fusion=Fusion.ELEMENTWISE),
        formula=unchanged,
    ),
    _elementwise(
        "annotation.checkpoint",
        "The operand itself. It asks `gradient` to recompute the operand instead of keeping the "
        "values that lead to it.",
        lambda x: x,
        lambda g, x, y: g,
        DTYPES,
        traits=reshaping(elementwise=True, fusion=Fusion.OPAQUE),
        formula=unchanged,
    ),
    _elementwise(
        "negative",
        "Negates each element. Integers wrap.",
        np.negative,
        lambda g, x, y: -g,
        NUMBERS,
        traits=elementwise(linear_in=((0,),), exact=True, wraps=True),
    ),
    _elementwise(
        "abs",
        "The absolute value of each element. Integers wrap. The derivative at 0 is 1.",
        np.abs,
        lambda g, x, y: _if_negative(x, -g, g),
        NUMBERS,
        traits=elementwise(exact=True, wraps=True),
    ),
    _elementwise(
        "sign",
        "-1, 0 or 1, by the sign of each element. The gradient is zero.",
        np.sign,
        None,
        NUMBERS,
        traits=_STEPS,
    ),
    _rounding("floor", "down", np.floor),
    _rounding("ceil", "up", np.ceil),
    _rounding("trunc", "towards zero", np.trunc),
    _rounding("round", "to the nearest whole number, and halves away from zero", _round_half_away),
    _elementwise("logical_not", "Negates each truth value.", np.logical_not, None, ("bool",), traits=_STEPS),
    _elementwise("exp", "e to the power of each element.", np.exp, lambda g, x, y: g * y),
    _elementwise(
        "log", "The natural logarithm of each element.", np.log, lambda g, x, y: g / x, domain=POSITIVE
    ),
    _logarithm("log2", "2", np.log2, math.log(2)),
    _logarithm("log10", "10", np.log10, math.log(10)),
    _elementwise(
        "sqrt", "The square root of each element.", np.sqrt, lambda g, x, y: g / (y * 2), domain=POSITIVE
    ),
    _elementwise(
        "rsqrt",
        "One over the square root of each element.",
        lambda x: 1 / np.sqrt(x),
        lambda g, x, y: g * y / (x * -2),
        domain=POSITIVE,
        formula=per_element(lambda attrs, x: x.number(1) / x.apply("sqrt")),
    ),
    _elementwise(
        "sigmoid",
        "`1 / (1 + exp(-x))` of each element `x`.",
        _sigmoid,
        lambda g, x, y: g * _sigmoid_slope(x),
    ),
    _elementwise(
        "erf",
        "The error function of each element.",
        _erf,
        lambda g, x, y: g * ((-(x * x)).apply("exp") * (2 / math.sqrt(math.pi))),
    ),
    _elementwise("sin", "The sine of each element.", np.sin, lambda g, x, y: g * x.apply("cos")),
    _elementwise("cos", "The cosine of each element.", np.cos, lambda g, x, y: -g * x.apply("sin")),
    _elementwise("tan", "The tangent of each element.", np.tan, lambda g, x, y: g * (1 + y * y)),
    _elementwise(
        "asin",
        "The inverse sine of each element.",
        np.arcsin,
        lambda g, x, y: g / ((1 - x) * (1 + x)).apply("sqrt"),
        domain=_WITHIN_ONE,
    ),
    _elementwise(
        "acos",
        "The inverse cosine of each element.",
        np.arccos,
        lambda g, x, y: -g / ((1 - x) * (1 + x)).apply("sqrt"),
        domain=_WITHIN_ONE,
    ),
    _elementwise("atan", "The inverse tangent of each element.", np.arctan, _atan_rule),
    _elementwise(
        "sinh", "The hyperbolic sine of each element.", np.sinh, lambda g, x, y: g * x.apply("cosh")
    ),
    _elementwise(
        "cosh", "The hyperbolic cosine of each element.", np.cosh, lambda g, x, y: g * x.apply("sinh")
    ),
    _elementwise(
        "tanh",
        "The hyperbolic tangent of each element.",
        np.tanh,
        lambda g, x, y: g * (_sigmoid_slope(x * 2) * 4),
    ),
    _elementwise("asinh", "The inverse hyperbolic sine of each element.", np.arcsinh, _asinh_rule),
    _elementwise(
        "acosh",
        "The inverse hyperbolic cosine of each element.",
        np.arccosh,
        lambda g, x, y: g / (x - 1).apply("sqrt") / (x + 1).apply("sqrt"),
        domain=_ABOVE_ONE,
    ),
    _elementwise(
        "atanh",
        "The inverse hyperbolic tangent of each element.",
        np.arctanh,
        lambda g, x, y: g / (1 - x) / (1 + x),
        domain=_WITHIN_ONE,
    ),
    _elementwise(
        "nn.relu",
        "`maximum(data, 0)`, so that -0.0 gives 0.0. The derivative at 0 is 1.",
        _relu,
        lambda g, x, y: _if_negative(x, 0, g),
        NUMBERS,
        traits=_EXACT,
        formula=per_element(lambda attrs, x: x.apply("maximum", 0)),
    ),
    Operator(
        name="nn.leaky_relu",
        summary="Keeps positive elements, and multiplies the others by `alpha`. The derivative at 0 is 1.",
        operands=(Operand("data", FLOATS),),
        attributes=(Attribute("alpha", Number(), 0.25, "The slope below zero."),),
        relation=same_type,
        formula=per_element(lambda attrs, x: x.apply("greater", 0).where(x, x * attrs.alpha)),
        kernel=_leaky_relu,
        gradient=lambda call, data: [_if_negative(data, call.upstream * call.attrs.alpha, call.upstream)],
        traits=_ROUNDED,
    ),
    Operator(
        name="clip",
        summary="`maximum(minimum(data, a_max), a_min)`, with each bound truncated to a value of the "
        "operand's dtype. The gradient passes between the bounds and at them.",
        operands=(Operand("data", NUMBERS),),
        attributes=(
            Attribute("a_min", Number(typical=(0.0, -1.0, -0.5, 1.0, -2.5)), summary="The lower bound."),
            Attribute("a_max", Number(typical=(1.0, 2.0, 0.5, 0.0, 6.0)), summary="The upper bound."),
        ),
        relation=same_type,
        formula=per_element(_clip_formula),
        kernel=_clip,
        gradient=_clip_gradient,
        traits=_EXACT,
    ),
)
