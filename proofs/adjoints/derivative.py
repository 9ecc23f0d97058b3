"""The derivative of elements. It shares nothing with the gradient rules."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Final

import numpy as np

from ...spec.operators.formula import Apply, Number, Scalar
from ...spec.types import FLOATS
from ..equivalence.logic import GaveUp
from ..equivalence.tensors.terms import EXTREMES, Element, Terms, beneath

DTYPE: Final = "float64"
_ONE, _ZERO = Number(DTYPE, 1), Number(DTYPE, 0)


def _squared(x: Scalar) -> Scalar:
    return x * x


def _if(condition: Scalar) -> Scalar:
    return condition.cast(DTYPE)


# From the arguments, the partial derivative in each.
_SLOPES: Final[Mapping[str, Callable[..., list[Scalar]]]] = {
    "subtract": lambda x, y: [_ONE, _ZERO - 1],
    "divide": lambda x, y: [_ONE / y, _ZERO - x / y / y],
    "mod": lambda x, y: [_ONE, _ZERO - (x / y).apply("trunc")],
    "where": lambda condition, x, y: [_ZERO, _if(condition), _ONE - _if(condition)],
    "add": lambda x, y: [_ONE, _ONE],
    "multiply": lambda x, y: [y, x],
    "power": lambda x, y: [y * x.apply("power", y - 1), x.apply("power", y) * x.apply("log")],
    "atan2": lambda y, x: [x / (x * x + y * y), _ZERO - y / (x * x + y * y)],
    "cast": lambda x: [_ONE],
    "negative": lambda x: [_ZERO - 1],
    "abs": lambda x: [x.apply("sign")],
    **dict.fromkeys(("sign", "floor", "ceil", "trunc", "round"), lambda x: [_ZERO]),
    "exp": lambda x: [x.apply("exp")],
    "log": lambda x: [_ONE / x],
    "log2": lambda x: [_ONE / x / math.log(2)],
    "log10": lambda x: [_ONE / x / math.log(10)],
    "sqrt": lambda x: [_ONE / x.apply("sqrt") / 2],
    "sigmoid": lambda x: [x.apply("exp") * _squared(_ONE / (x.apply("exp") + 1))],
    "erf": lambda x: [(_ZERO - x * x).apply("exp") * (2 / math.sqrt(math.pi))],
    "sin": lambda x: [x.apply("cos")],
    "cos": lambda x: [_ZERO - x.apply("sin")],
    "tan": lambda x: [_squared(x.apply("tan")) + 1],
    "asin": lambda x: [_ONE / (_ONE - x * x).apply("sqrt")],
    "acos": lambda x: [_ZERO - _ONE / (_ONE - x * x).apply("sqrt")],
    "atan": lambda x: [_ONE / (x * x + 1)],
    "sinh": lambda x: [x.apply("cosh")],
    "cosh": lambda x: [x.apply("sinh")],
    "tanh": lambda x: [_squared(_ONE / (x.apply("exp") + (_ZERO - x).apply("exp")) * 2)],
    "asinh": lambda x: [_ONE / (x * x + 1).apply("sqrt")],
    "acosh": lambda x: [_ONE / (x * x - 1).apply("sqrt")],
    "atanh": lambda x: [_ONE / (_ONE - x * x)],
}


def slopes(function: str, args: Sequence[Scalar]) -> list[Scalar]:
    if function not in _SLOPES:
        raise GaveUp(f"the derivative of {function} is not modelled")
    return _SLOPES[function](*args)


def pull_back(elements: Terms, weights: Iterable[tuple[Element, Element]]) -> Mapping[Element, Element]:
    """For pairs of a result and its weight, the derivative of their weighted sum in each subterm."""
    parts: defaultdict[Element, list[Element]] = defaultdict(list)
    for result, weight in weights:
        parts[result].append(weight)
    totals = {}
    for element in beneath(parts):
        if element.dtype in FLOATS and parts[element]:
            total = totals[element] = elements.apply("add", DTYPE, parts[element])
            for arg, slope in zip(element.args, _slopes(elements, element), strict=True):
                parts[arg].append(elements.apply("multiply", DTYPE, [total, slope]))
    return totals


def _slopes(elements: Terms, element: Element) -> list[Element]:
    args, one = element.args, elements.number(np.ones((), DTYPE))
    if not args or element.function == "add":
        return [one] * len(args)
    if element.function == "multiply":
        return [elements.apply("multiply", DTYPE, args[:at] + args[at + 1 :]) for at in range(len(args))]
    if element.function in EXTREMES:
        return [elements.apply("cast", DTYPE, [elements.apply("equal", "bool", [x, element])]) for x in args]
    # An argument stands in a slope as an `Apply` of its position to nothing.
    holes = [Apply(each.dtype, str(at), ()) for at, each in enumerate(args)]

    def filled(term: Scalar) -> Element:
        if isinstance(term, Number):
            return elements.number(np.array(term.value, DTYPE))
        assert isinstance(term, Apply)
        if not term.args:
            return args[int(term.function)]
        return elements.apply(term.function, term.dtype, [*map(filled, term.args)])

    return [filled(each) for each in slopes(element.function, holes)]
