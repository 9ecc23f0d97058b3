"""A formula in mathematical notation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from ..operators.formula import (
    Apply,
    Arithmetic,
    Cases,
    Clamped,
    Earlier,
    Index,
    IndexValue,
    Lookup,
    Number,
    Read,
    Reduce,
    Scalar,
    Variable,
    Within,
)
from .calls import Formula

_SUBSCRIPTS: Final = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_CASES, _COMPARISON, _SUM, _PRODUCT, _ATOM = range(5)
_INFIX: Final = {
    **dict.fromkeys(("+", "add"), ("+", _SUM)),
    **dict.fromkeys(("-", "subtract"), ("−", _SUM)),
    **dict.fromkeys(("*", "multiply"), ("·", _PRODUCT)),
    "divide": ("/", _PRODUCT),
    "//": ("div", _PRODUCT),
    "%": ("mod", _PRODUCT),
    "equal": ("=", _COMPARISON),
    "not_equal": ("≠", _COMPARISON),
    "less": ("<", _COMPARISON),
    "less_equal": ("≤", _COMPARISON),
    "greater": (">", _COMPARISON),
    "greater_equal": ("≥", _COMPARISON),
}
_NAMES: Final = {"add": "Σ", "multiply": "Π", "maximum": "max", "minimum": "min", "logical_not": "not"}
_ON_BOOLS: Final = {"maximum": "or", "minimum": "and"}


def notation(formula: Formula, name: str = "result") -> str:
    """One line, such as `result[i] = Σ{k < 3} data[i, k]`."""
    return f"{name}{_subscript(formula.output.at)} = {_show(formula.element)}"


def _subscript(index: Sequence[Index]) -> str:
    return f"[{', '.join(map(_show, index))}]" if index else ""


def _condition(condition: Within) -> str:
    value, low, end = condition
    return f"{_show(value)} = {_show(low)}" if end == low + 1 else f"{_show(low)} ≤ {_show(value)} < {end}"


def _show(term: Scalar | Index, context: int = _CASES) -> str:
    text, precedence = _with_precedence(term)
    return f"({text})" if precedence < context else text


def _infix(operation: str, left: Scalar | Index, right: Scalar | Index) -> tuple[str, int]:
    symbol, precedence = _INFIX[operation]
    return f"{_show(left, precedence)} {symbol} {_show(right, precedence + 1)}", precedence


def _with_precedence(term: Scalar | Index) -> tuple[str, int]:
    match term:
        case Variable(name):
            return name.translate(_SUBSCRIPTS), _ATOM
        case Arithmetic(operation, left, right):
            return _infix(operation, left, right)
        case Clamped(index, low, high):
            return f"clamp({_show(index)}, {low}, {high})", _ATOM
        case Number(dtype, value):
            return str(bool(value)).lower() if dtype == "bool" else f"{value:.8g}".replace("-", "−"), _ATOM
        case Read(_, tensor, index):
            return tensor.name + _subscript(index), _ATOM
        case Earlier(_, index):
            return "result" + _subscript(index), _ATOM
        case Lookup(part) | IndexValue(_, part):
            return _with_precedence(part)
        case Apply():
            return _application(term)
        case Cases(_, conditions, then, otherwise):
            holds = " and ".join(map(_condition, conditions))
            return f"{_show(then, _COMPARISON)} if {holds}, else {_show(otherwise)}", _CASES
        case Reduce():
            return _reduction(term), _COMPARISON
    return str(term).replace("-", "−"), _ATOM


def _name(function: str, dtype: str) -> str:
    return (_NAMES | _ON_BOOLS if dtype == "bool" else _NAMES).get(function, function)


def _application(term: Apply) -> tuple[str, int]:
    function, args = term.function, term.args
    if function in _INFIX:
        return _infix(function, *args)
    if function == "negative":
        return f"−{_show(args[0], _ATOM)}", _SUM
    if function == "where":
        return f"{_show(args[1], _COMPARISON)} if {_show(args[0])}, else {_show(args[2])}", _CASES
    if function == "cast" and isinstance(args[0], Number):
        return _with_precedence(args[0])
    name = term.dtype if function == "cast" else _name(function, term.dtype)
    return f"{name}({', '.join(map(_show, args))})", _ATOM


def _reduction(term: Reduce) -> str:
    bounds = [*(f"{_show(variable)} < {size}" for variable, size in term.ranges)]
    bounds += map(_condition, term.conditions)
    text = f"{_name(term.function, term.dtype)}{{{', '.join(bounds)}}} {_show(term.body, _PRODUCT)}"
    return f"{text}, or {_show(term.empty)} if none" if term.conditions and term.empty.value else text
