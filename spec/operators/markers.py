"""Notes for a compiler, which are the identity, and some less common elementwise operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

import numpy as np

from ..types import FLOATS, INTEGERS, NUMBERS, TensorType
from .attributes import Attribute, Dtype, Optional
from .common_formulas import unchanged
from .composite import composite
from .definition import Operand, Operator, Require, Settings
from .terms import Term
from .traits import Traits, elementwise
from .unary import same_type

_DIVISION: Final = (Operand("lhs", NUMBERS), Operand("rhs", NUMBERS, domain=lambda *_: (1, 4)))


def _identity(name: str, summary: str, *attributes: Attribute) -> Operator:
    return Operator(
        name=f"annotation.{name}",
        summary=f"The operand itself. {summary}",
        operands=(Operand("data"),),
        attributes=attributes,
        relation=same_type,
        formula=unchanged,
        kernel=lambda attrs, data: data,
        gradient=lambda call, data: [call.upstream],
        # It claims to be no index map, or a pass would remove it as a copy.
        traits=Traits(elementwise=True, exact=True, linear_in=((0,),), nonnegative_coefficients=True),
        listed=False,
        specialised=True,
    )


def _test(name: str, what: str, test: Callable[[Term], Term]) -> Operator:
    traits = elementwise(exact=True, piecewise_constant_in=(0,))
    summary = f"Whether each element is {what}."
    return composite(name, summary, [Operand("data", FLOATS)], lambda attrs, x: test(x), traits=traits)


def _trunc_divide(attrs: Settings, lhs: Term, rhs: Term) -> Term:
    return (lhs / rhs).apply("trunc") if lhs.dtype in FLOATS else lhs / rhs


def _reinterpret_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    require("same-width", np.dtype(attrs.dtype).itemsize == np.dtype(data.dtype).itemsize)
    return TensorType(data.shape, attrs.dtype)


OPERATORS: Final = (
    _identity("stop_fusion", "No fused group crosses it."),
    _identity(
        "cast_hint",
        "TVM's quantiser may cast it later.",
        Attribute("dtype", Optional(Dtype()), None, "The dtype that it may be cast to."),
    ),
    _test("isnan", "NaN", lambda x: x.apply("not_equal", x)),
    _test("isinf", "infinite", lambda x: x.apply("abs").apply("equal", np.inf)),
    _test("isfinite", "neither infinite nor NaN", lambda x: x.apply("abs").apply("less", np.inf)),
    composite(
        "logical_xor",
        "Whether exactly one of the two is true.",
        [Operand("lhs", ("bool",)), Operand("rhs", ("bool",))],
        lambda attrs, lhs, rhs: lhs.apply("not_equal", rhs),
        traits=elementwise(exact=True, commutative=True),
    ),
    composite(
        "trunc_divide",
        "`lhs / rhs` rounded towards zero. An integer divisor of zero traps.",
        _DIVISION,
        _trunc_divide,
        traits=elementwise(divides=True, wraps=True, piecewise_constant_in=(0, 1)),
    ),
    composite(
        "trunc_mod",
        "`lhs - trunc_divide(lhs, rhs) * rhs`: the remainder that has the sign of `lhs`.",
        _DIVISION,
        lambda attrs, lhs, rhs: lhs - _trunc_divide(attrs, lhs, rhs) * rhs,
        traits=elementwise(divides=True),
    ),
    Operator(
        name="reinterpret",
        summary="The same bits, as integers of another dtype.",
        operands=(Operand("data", NUMBERS),),
        attributes=(Attribute("dtype", Dtype(INTEGERS), summary="The result's dtype."),),
        constraints={"same-width": "The two dtypes have the same number of bits."},
        relation=_reinterpret_type,
        formula=lambda attrs, out, data: data[out.at].reinterpret(out.dtype),
        kernel=lambda attrs, data: data.view(attrs.dtype),
        gradient=lambda call, data: [None],
        traits=elementwise(wraps=True),
        listed=False,
        specialised=True,
    ),
)
