"""Formulas, sizes and types in the notation of the manual's chapter on operators."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Final

import numpy as np

from ..operators import formula as terms
from ..types import FLOATS, TensorType, Type, float_limits
from .symbols import NamedFloat, Proposition, Symbol

_SUBSCRIPTS: Final = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_CASES, _OR, _AND, _COMPARISON, _SUM, _PRODUCT, _ATOM = range(7)
_INFIX: Final = {
    **dict.fromkeys(("+", "add"), ("+", _SUM)),
    **dict.fromkeys(("-", "subtract"), ("−", _SUM)),
    **dict.fromkeys(("*", "multiply"), ("·", _PRODUCT)),
    "divide": ("/", _PRODUCT),
    "%": ("mod", _PRODUCT),
    "equal": ("=", _COMPARISON),
    "not_equal": ("≠", _COMPARISON),
    "less": ("<", _COMPARISON),
    "less_equal": ("≤", _COMPARISON),
    "greater": (">", _COMPARISON),
    "greater_equal": ("≥", _COMPARISON),
    "and": ("and", _AND),
    "or": ("or", _OR),
}
_NAMES: Final = {"add": "Σ", "multiply": "Π", "maximum": "max", "minimum": "min", "logical_not": "not"}
_ON_BOOLS: Final = {"maximum": "or", "minimum": "and"}
_OVER_BOOLS: Final = {"maximum": "any", "minimum": "all"}
# A part that is written twice, and is longer than this, gets a name.
_LONGEST_REPEATED: Final = 30

# A text, and how tightly it binds.
_Written = tuple[str, int]


def subscripted(name: str) -> str:
    return re.sub(r"\d+$", lambda digits: digits[0].translate(_SUBSCRIPTS), name)


def written(lines: Iterable[Sequence[Any]]) -> list[str]:
    """Lines made of strings, terms, sizes and types, followed by a line for each part that got a name."""
    given, first = list(lines), _Notation(set())
    for line in given:
        first.line(line)
    notation = _Notation({text for text, uses in first.uses.items() if uses > 1})
    found = [*dict.fromkeys(map(notation.line, given))]
    return found + [f"where {name} = {text}" for name, text in notation.definitions.items()]


def literal(value: Any) -> str:
    """An attribute's value or a constant as in Relay's text, but with names for sizes."""
    return _Notation(set()).show(value).replace("−", "-")


class _Notation:
    """Parts are told apart by a key, so that a long one is never written out just to be compared."""

    def __init__(self, repeated: set[int]) -> None:
        self.repeated = repeated
        self.uses: Counter[int] = Counter()
        self.definitions: dict[str, str] = {}
        self._keys: dict[str, int] = {}
        self._written: dict[int, _Written] = {}

    def line(self, pieces: Sequence[Any]) -> str:
        def piece(each: Any) -> str:
            is_comparison = isinstance(each, terms.Apply) and each.function in terms.COMPARISONS
            return each if isinstance(each, str) else self.show(each, _SUM if is_comparison else _CASES)

        return "".join(map(piece, pieces))

    def show(self, term: Any, context: int = _CASES) -> str:
        key = self._keys.setdefault(_outline(term), len(self._keys))
        self.uses[key] += 1
        if key not in self._written:
            text, precedence = self._compound(term)
            label = subscripted(getattr(term, "label", ""))
            is_long = (
                key in self.repeated
                and len(text) > _LONGEST_REPEATED
                and not isinstance(term, Type | tuple | Proposition)
            )
            self._written[key] = (
                (self._define(label, text), _ATOM) if label or is_long else (text, precedence)
            )
        text, precedence = self._written[key]
        return f"({text})" if precedence < context else text

    def _define(self, label: str, text: str) -> str:
        name = label or subscripted(f"u{sum(each[0] == 'u' for each in self.definitions)}")
        while self.definitions.setdefault(name, text) != text:
            name += "′"
        return name

    def _listed(self, parts: Iterable[Any]) -> str:
        return ", ".join(self.show(each, _OR) for each in parts)

    def _compound(self, term: Any) -> _Written:
        match term:
            case TensorType(shape, dtype):
                return f"Tensor[({self._listed(shape)}), {dtype}]" if shape else dtype, _ATOM
            case Type():
                return f"({self._listed(term.parts)})", _ATOM
            case tuple() if not isinstance(term, terms.Within):
                return f"[{self._listed(term)}]", _ATOM
            case Symbol(head, ()) | terms.Variable(head) | NamedFloat(name=head):
                return subscripted(head), _ATOM
            case Symbol(head, parts) | Proposition(head, parts):
                return self._operation(head, parts)
            case terms.IndexTerm() | terms.Within():
                return self._index(term)
            case terms.Scalar():
                return self._scalar(term)
        if not isinstance(term, int | float) or isinstance(term, bool):
            return f'"{term}"' if isinstance(term, str) else str(term), _ATOM
        text = f"{term:.8g}" if isinstance(term, float) else str(term)
        return text.replace("-", "−").replace("inf", "∞"), _SUM if term < 0 else _ATOM

    def _index(self, term: Any) -> _Written:
        match term:
            case terms.Arithmetic(operation, left, right):
                return self._operation(operation, (left, right))
            case terms.Clamped(index, low, high):
                return self._operation("clamp", (index, low, high))
            case terms.Choose(condition, first, second):
                return self._operation("if", (condition, first, second))
            case terms.Lookup(element):
                return self.show(element, _ATOM), _ATOM
        value, low, end = term
        if (end == low + 1) is True:
            if isinstance(value, terms.Arithmetic) and value.operation == "-" and low == 0:
                return self._operation("equal", (value.left, value.right))
            return self._operation("equal", (value, low))
        return f"{self.show(low, _SUM)} ≤ {self.show(value, _SUM)} < {self.show(end, _SUM)}", _COMPARISON

    def _scalar(self, term: terms.Scalar) -> _Written:
        match term:
            case terms.Number("bool", value):
                return str(bool(value)), _ATOM
            case terms.Number(dtype, value) if value and value == _lowest(dtype):
                return f"lowest({dtype})", _ATOM
            case terms.Number(_, part) | terms.IndexValue(_, part):
                return self._compound(part)
            case terms.Read(_, tensor, index):
                return tensor.name + (self.show(index) if index else ""), _ATOM
            case terms.Earlier(_, index):
                return "result" + self.show(index), _ATOM
            case terms.Cases(_, conditions, then, otherwise):
                holds = " and ".join(map(self.show, conditions))
                return f"{self.show(then, _OR)} if {holds}, else {self.show(otherwise)}", _CASES
            case terms.Apply():
                return self._application(term)
        assert isinstance(term, terms.Reduce)
        return self._reduction(term)

    def _application(self, term: terms.Apply) -> _Written:
        if term.function == "cast":
            is_number = isinstance(term.args[0], terms.Number)
            return self._compound(term.args[0]) if is_number else self._operation(term.dtype, term.args)
        names = {"where": "if", "reinterpret": f"bits_as_{term.dtype}", **_ON_BOOLS}
        is_renamed = term.function in names and (term.function not in _ON_BOOLS or term.dtype == "bool")
        return self._operation(names[term.function] if is_renamed else term.function, term.args)

    def _operation(self, head: str, parts: Sequence[Any]) -> _Written:
        first, last = parts[0], parts[-1]
        if head == "negative" or (head == "-" and isinstance(first, int) and first == 0):
            return f"−{self.show(last, _ATOM)}", _SUM
        if head == "if":
            return f"{self.show(parts[1], _OR)} if {self.show(first, _OR)}, else {self.show(last)}", _CASES
        if head == "greater" and isinstance(last, int) and last == -1:
            return self._operation("greater_equal", (first, 0))
        if head == "//":
            return f"⌊{self.show(first, _PRODUCT)} / {self.show(last, _ATOM)}⌋", _ATOM
        if head not in _INFIX:
            return f"{_NAMES.get(head, head)}({self._listed(parts)})", _ATOM
        symbol, precedence = _INFIX[head]
        left = self.show(first, precedence + (precedence == _COMPARISON))
        return f"{left} {symbol} {self.show(last, precedence + (head not in ('+', 'and', 'or')))}", precedence

    def _reduction(self, term: terms.Reduce) -> _Written:
        bounds = [f"{self.show(variable)} < {self.show(size, _SUM)}" for variable, size in term.ranges]
        bounds += map(self.show, term.conditions)
        name = (_NAMES | _OVER_BOOLS if term.dtype == "bool" else _NAMES)[term.function]
        text = f"{name}{{{', '.join(bounds)}}} {self.show(term.body, _PRODUCT)}"
        if term.conditions and term.empty.value != (term.function == "multiply"):
            return f"{text}, or {self.show(term.empty)} if none", _CASES
        return text, _COMPARISON


def _lowest(dtype: str) -> float:
    return float(float_limits(dtype).min) if dtype in FLOATS else np.iinfo(dtype).min


def _outline(term: Any) -> str:
    """A text that is the same for terms that are written alike."""
    if isinstance(term, Symbol | Proposition):
        return f"{term.head}{_outline(term.parts)}"
    if isinstance(term, terms.Scalar | terms.IndexTerm):
        return type(term).__name__ + _outline(tuple(vars(term).values()))
    if isinstance(term, Type):
        return "Type" + _outline((term.shape, term.dtype) if isinstance(term, TensorType) else term.parts)
    if isinstance(term, tuple):
        return f"{type(term).__name__}({','.join(map(_outline, term))})"
    return term.name if isinstance(term, NamedFloat | terms.Input) else repr(term)
