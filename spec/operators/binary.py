"""Operators that broadcast their operands to one shape and combine them element by element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..errors import Trap
from ..types import DTYPES, FLOATS, NUMBERS, Tensor, TensorType, is_float_dtype
from .axes import BROADCASTABLE, SAME_DTYPE, broadcast
from .common_formulas import per_element, scalar_function
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import Definition, Scalar
from .numerics import maximum, minimum, truncated_quotient
from .precision import in_float32
from .terms import Backward, Term
from .traits import Fusion, elementwise, index_map
from .unary import POSITIVE, restricted

# Takes the upstream gradient, both operands and the result. Gives both gradients, in the result's shape.
_Rule: TypeAlias = Callable[[Term, Term, Term, Term], tuple[Term | None, Term | None]]


def _arithmetic_type(require: Require, attrs: Settings, lhs: TensorType, rhs: TensorType) -> TensorType:
    require("same-dtype", lhs.dtype == rhs.dtype)
    return TensorType(broadcast(require, lhs.shape, rhs.shape), lhs.dtype)


def _comparison_type(require: Require, attrs: Settings, lhs: TensorType, rhs: TensorType) -> TensorType:
    return TensorType(_arithmetic_type(require, attrs, lhs, rhs).shape, "bool")


def _broadcastable_with(source: Draw, first: TensorType, dtype: str) -> TensorType:
    if not source.chance(60):
        return TensorType(first.shape, dtype)
    return TensorType(source.shrunk(source.grown(first.shape)), dtype)


def _draw_pair(source: Draw) -> Proposal:
    first = source.first()
    return (first, _broadcastable_with(source, first, first.dtype)), {}


def binary_operator(
    name: str,
    summary: str,
    function: Callable[[Tensor, Tensor], Any],
    rule: _Rule | None,
    dtypes: tuple[str, ...] = NUMBERS,
    rule_rounds: bool = False,
    **overrides: Any,
) -> Operator:
    def gradient(call: Backward, lhs: Term, rhs: Term) -> Sequence[Term | None]:
        parts = rule(call.upstream, lhs, rhs, call.result) if rule else (None, None)
        return [
            None if part is None else part.collapse_to(x) for part, x in zip(parts, (lhs, rhs), strict=True)
        ]

    fields: dict[str, Any] = {
        "operands": (Operand("lhs", dtypes), Operand("rhs", dtypes)),
        "relation": _arithmetic_type,
        "formula": scalar_function(name),
        "constraints": SAME_DTYPE | BROADCASTABLE,
        "traits": elementwise(),
    }
    return Operator(
        name=name,
        summary=summary,
        kernel=lambda attrs, lhs, rhs: function(lhs, rhs),
        gradient=in_float32(name, gradient) if rule_rounds else gradient,
        draw=_draw_pair,
        **fields | overrides,
    )


def _comparison(name: str, symbol: str, function: Callable[[Tensor, Tensor], Any]) -> Operator:
    summary = f"Whether `lhs {symbol} rhs`, element by element. NaN is unordered and differs from itself."
    traits = elementwise(exact=True, piecewise_constant_in=(0, 1), commutative=symbol in ("==", "!="))
    return binary_operator(name, summary, function, None, DTYPES, relation=_comparison_type, traits=traits)


def _logical(
    name: str, summary: str, function: Callable[[Tensor, Tensor], Any], formula: Definition
) -> Operator:
    def relation(require: Require, attrs: Settings, lhs: TensorType, rhs: TensorType) -> TensorType:
        return TensorType(broadcast(require, lhs.shape, rhs.shape), "bool")

    return binary_operator(
        name,
        summary,
        function,
        None,
        ("bool",),
        relation=relation,
        formula=formula,
        constraints=BROADCASTABLE,
        traits=elementwise(exact=True, piecewise_constant_in=(0, 1), commutative=True),
    )


def _division(
    name: str,
    summary: str,
    on_floats: Callable[[Tensor, Tensor], Any],
    on_integers: Callable[[Tensor, Tensor], Any],
    rule: _Rule | None,
    formula: Definition | None = None,
    **traits: Any,
) -> Operator:
    def function(lhs: Tensor, rhs: Tensor) -> Any:
        if is_float_dtype(lhs.dtype):
            return on_floats(lhs, rhs)
        if lhs.size and not rhs.all():
            raise Trap(f"{name}: integer division by zero")
        return on_integers(lhs, rhs)

    return binary_operator(
        name,
        f"{summary} An integer divisor of zero traps.",
        function,
        rule,
        rule_rounds=rule is not None,
        formula=formula or scalar_function(name),
        operands=(Operand("lhs", NUMBERS), Operand("rhs", NUMBERS, domain=lambda *_: (1, 4))),
        may_trap=lambda attrs, lhs, rhs: lhs.dtype not in FLOATS,
        traits=elementwise(divides=True, **traits),
    )


def _floor_divide(attrs: Settings, x: Scalar, y: Scalar) -> Scalar:
    return (x / y).apply("floor") if x.dtype in FLOATS else x.apply("floor_divide", y)


def _floor_mod(attrs: Settings, x: Scalar, y: Scalar) -> Scalar:
    return x - _floor_divide(attrs, x, y) * y if x.dtype in FLOATS else x.apply("floor_mod", y)


def _extremum(name: str, adjective: str, function: Callable[[Tensor, Tensor], Any], loses: str) -> Operator:
    def rule(g: Term, x: Term, y: Term, result: Term) -> tuple[Term, Term]:
        share = x.apply("equal", y).where(g * 0.5, g)
        return x.apply(loses, y).where(0, share), y.apply(loses, x).where(0, share)

    summary = (
        f"The {adjective} of two elements, or NaN if either is. -0.0 counts as less than 0.0. "
        "Equal elements split the gradient evenly."
    )
    return binary_operator(
        name, summary, function, rule, DTYPES, traits=elementwise(exact=True, commutative=True)
    )


def _power_rule(g: Term, x: Term, y: Term, result: Term) -> tuple[Term, Term]:
    # At a base of 0 the textbook formulas multiply zero by infinity.
    zero_base = x.apply("equal", 0)
    exponent = zero_base.apply("logical_and", y.apply("equal", 0)).where(0, y - 1)
    return g * (y * x.apply("power", exponent)), g * (result * zero_base.where(1, x).apply("log"))


def _atan2_rule(g: Term, y: Term, x: Term, result: Term) -> tuple[Term, Term]:
    scale = y.apply("abs").apply("maximum", x.apply("abs"))
    u, v = x / scale, y / scale
    factor = g / (u * u + v * v) / scale
    return factor * u, -factor * v


def _power(lhs: Tensor, rhs: Tensor) -> Any:
    # numpy takes shortcuts for a scalar exponent, which round differently.
    shape = np.broadcast_shapes(lhs.shape, rhs.shape)
    base, exponent = (np.broadcast_to(each, shape).flatten() for each in (lhs, rhs))
    return np.power(base, exponent).reshape(shape)


def _where_type(
    require: Require, attrs: Settings, condition: TensorType, x: TensorType, y: TensorType
) -> TensorType:
    require("same-dtype", x.dtype == y.dtype)
    return TensorType(broadcast(require, condition.shape, broadcast(require, x.shape, y.shape)), x.dtype)


def _where_gradient(call: Backward, condition: Term, x: Term, y: Term) -> list[Term | None]:
    g = call.upstream
    return [None, condition.where(g, 0).collapse_to(x), condition.where(0, g).collapse_to(y)]


def _draw_where(source: Draw) -> Proposal:
    condition, dtype = source.first(), source.dtype(DTYPES)
    return (
        condition,
        _broadcastable_with(source, condition, dtype),
        _broadcastable_with(source, condition, dtype),
    ), {}


OPERATORS = (
    binary_operator(
        "add",
        "`lhs + rhs`, element by element. Integers wrap.",
        np.add,
        lambda g, x, y, r: (g, g),
        traits=elementwise(linear_in=((0, 1),), nonnegative_coefficients=True, commutative=True, wraps=True),
    ),
    binary_operator(
        "subtract",
        "`lhs - rhs`, element by element. Integers wrap.",
        np.subtract,
        lambda g, x, y, r: (g, -g),
        traits=elementwise(linear_in=((0, 1),), wraps=True),
    ),
    binary_operator(
        "multiply",
        "`lhs * rhs`, element by element. Integers wrap.",
        np.multiply,
        lambda g, x, y, r: (g * y, g * x),
        rule_rounds=True,
        traits=elementwise(
            linear_in=((0,), (1,)), nonnegative_coefficients=True, commutative=True, wraps=True
        ),
    ),
    _division(
        "divide",
        "`lhs / rhs`, element by element. An integer quotient is rounded towards zero.",
        np.divide,
        truncated_quotient,
        lambda g, x, y, r: (g / y, -g * r / y),
        linear_in=((0,),),
        wraps=True,
    ),
    _division(
        "floor_divide",
        "`lhs / rhs` rounded down, element by element. The gradient is zero.",
        lambda x, y: np.floor(x / y),
        np.floor_divide,
        None,
        per_element(_floor_divide),
        piecewise_constant_in=(0, 1),
        wraps=True,
    ),
    _division(
        "mod",
        "The remainder of a division that rounds towards zero. It has the sign of `lhs`.",
        np.fmod,
        np.fmod,
        lambda g, x, y, r: (g, -g * (x / y).apply("trunc")),
    ),
    _division(
        "floor_mod",
        "`lhs - floor_divide(lhs, rhs) * rhs`: the remainder that has the sign of `rhs`.",
        lambda x, y: x - np.floor(x / y) * y,
        np.mod,
        lambda g, x, y, r: (g, -g * x.apply("floor_divide", y)),
        per_element(_floor_mod),
    ),
    binary_operator(
        "power",
        "`lhs` to the power of `rhs`, element by element. At a base of 0, the exponent's gradient is 0.",
        _power,
        _power_rule,
        rule_rounds=True,
        operands=(restricted("lhs", POSITIVE), Operand("rhs", FLOATS)),
    ),
    binary_operator(
        "atan2",
        "The angle of the point (`rhs`, `lhs`), from -pi to pi.",
        np.arctan2,
        _atan2_rule,
        FLOATS,
        rule_rounds=True,
        listed=False,
    ),
    _extremum("maximum", "larger", maximum, "less"),
    _extremum("minimum", "smaller", minimum, "greater"),
    _comparison("equal", "==", np.equal),
    _comparison("not_equal", "!=", np.not_equal),
    _comparison("less", "<", np.less),
    _comparison("less_equal", "<=", np.less_equal),
    _comparison("greater", ">", np.greater),
    _comparison("greater_equal", ">=", np.greater_equal),
    _logical(
        "logical_and", "Whether both elements are true.", np.logical_and, per_element(lambda _, x, y: x & y)
    ),
    _logical(
        "logical_or", "Whether either element is true.", np.logical_or, per_element(lambda _, x, y: x | y)
    ),
    Operator(
        name="where",
        summary="The element of `x` where `condition` is not zero, and of `y` elsewhere. All three "
        "broadcast.",
        operands=(Operand("condition", ("bool", *NUMBERS)), Operand("x"), Operand("y")),
        constraints={"same-dtype": "`x` and `y` have the same dtype."} | BROADCASTABLE,
        relation=_where_type,
        formula=per_element(lambda attrs, condition, x, y: condition.cast("bool").where(x, y)),
        kernel=lambda attrs, condition, x, y: np.where(condition, x, y),
        gradient=_where_gradient,
        draw=_draw_where,
        traits=index_map(1, 2, elementwise=True, piecewise_constant_in=(0,), fusion=Fusion.ELEMENTWISE),
    ),
)
