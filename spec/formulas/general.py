"""An operator's relation, formula and decomposition, written down for every size and numeric attribute.

They are found by running the entry itself on named sizes. Ranks, axes and modes are those of a given call.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

from ..errors import TypeCheckError
from ..operators import Attribute, Axes, Axis, Choice, Count, Dtype, Kind, Operator, Optional, Settings
from ..operators.definition import Violation
from ..operators.drawing import DrawnCall
from ..operators.examples import tensors_in
from ..operators.sizes import MAYBE, Condition
from ..types import Size, TensorType, TupleType, Type
from .calls import formulas, has_formula
from .notation import literal, subscripted, written
from .steps import steps
from .symbols import NamedFloat, Proposition, Symbol, value_of

# Pairs of dtypes of one kind. What reads alike for both is written with a name in their place.
_OPERAND_DTYPES: Final = {"float32": ("float64", "float32"), "int32": ("int16", "int8")}
_ATTRIBUTE_DTYPES: Final = {"float32": ("float16", "bfloat16"), "int32": ("uint32", "uint64")}
_SHIFT: Final = 2**-6


@dataclass(frozen=True)
class Case:
    """Lines of notation, with the operands' types in `given`.

    `settings` has the text of each attribute that is fixed, and "" for one that may have any value.
    `dtypes` says which operands are integers, in a case that is about those.
    """

    settings: Mapping[str, str]
    given: tuple[str, ...]
    relation: tuple[str, ...]
    meaning: tuple[str, ...]
    is_exact: bool
    dtypes: str = ""


def general_case(
    operator: Operator, operators: Mapping[str, Operator], call: DrawnCall, same_shapes: bool = False
) -> Case:
    """The case that a well-typed call belongs to. With `same_shapes`, the operands share their sizes."""
    derive = partial(_Derivation, operator, operators, same_shapes)
    # A formula that computes with a float attribute loses its name, and then changes with its value.
    has_floats = any(type(each) is float for each in vars(operator.settings(call[1])).values())
    names_floats = has_floats and derive(True, 0).case(*call) == derive(True, _SHIFT).case(*call)
    for names_attributes in (True, False):
        with suppress(TypeCheckError):
            first, second = (
                _renamed(derive(names_floats, 0).case(*other), names)
                for other, names in _with_other_dtypes(operator, call, names_attributes)
            )
            if first == second:
                return first
    return derive(names_floats, 0).case(*call)


def _with_other_dtypes(
    operator: Operator, call: DrawnCall, in_attributes: bool
) -> Iterator[tuple[DrawnCall, dict[str, str]]]:
    """Two calls like this one, each with the name that every changed dtype is to get."""
    types, attrs = call
    dtype = next((each.dtype for each in tensors_in(types)[:1]), "")
    settings = vars(operator.settings(attrs))
    typed = [x.name for x in operator.attributes if isinstance(plain_kind(x.kind), Dtype) and in_attributes]
    for which in range(2):
        new = _OPERAND_DTYPES.get(dtype, (dtype, dtype))[which]
        changed = {
            x: _ATTRIBUTE_DTYPES[settings[x]][which] for x in typed if settings[x] in _ATTRIBUTE_DTYPES
        }
        names = {value: name for name, value in changed.items()} | (
            {new: "t"} if dtype in _OPERAND_DTYPES else {}
        )
        yield (tuple(retyped(each, dtype, new) for each in types), attrs | changed), names


def plain_kind(kind: Kind) -> Kind:
    return kind.kind if isinstance(kind, Optional) else kind


def retyped(type_: Type, old: str, new: str) -> Type:
    if isinstance(type_, TensorType):
        return TensorType(type_.shape, new if type_.dtype == old else type_.dtype)
    return TupleType(retyped(each, old, new) for each in type_.parts)


def _renamed(case: Case, names: Mapping[str, str]) -> Case:
    def renamed(lines: Sequence[str]) -> tuple[str, ...]:
        return tuple(
            re.sub(r'"?(b?float|u?int)\d+"?', lambda x: names.get(x[0].strip('"'), x[0]), each)
            for each in lines
        )

    settings = {name: "" if name in names.values() else text for name, text in case.settings.items()}
    return Case(settings, renamed(case.given), renamed(case.relation), renamed(case.meaning), case.is_exact)


class _Derivation:
    """Runs an entry until no size is left that must equal another size or a number."""

    def __init__(
        self,
        operator: Operator,
        operators: Mapping[str, Operator],
        same_shapes: bool,
        names_floats: bool,
        shift: float,
    ) -> None:
        self.operator, self.operators = operator, operators
        self.same_shapes, self.names_floats, self.shift = same_shapes, names_floats, shift
        self.assumed: list[Proposition] = []
        self.required: list[Proposition] = []
        self.sizes: dict[str, Size] = {}

    def case(self, types: Sequence[Type], given: Mapping[str, Any]) -> Case:
        settings = self.operator.settings(given)
        self.operator.result_type(settings, tuple(types))
        while True:
            self.assumed.clear()
            self.required.clear()
            operands, attrs = self._operands(types), self._attributes(settings)
            result = self.operator.relate(self._require, attrs, operands)
            meaning, is_exact = self._meaning(attrs, operands, result)
            assumed = [each for condition in self.assumed for each in condition.conjuncts()]
            if not [each for each in assumed + self.required if self._substitute(each)]:
                break
        typed = zip(self.operator.operands, operands, strict=True)
        return Case(
            dict(self._fixed(attrs)),
            tuple(
                written([*((each.name, " : ", x) for each, x in typed), *(("provided ", x) for x in assumed)])
            ),
            tuple(written([("result : ", result), *(("requires ", each) for each in self.required)])),
            tuple(meaning),
            is_exact,
        )

    def _meaning(self, attrs: Settings, operands: Sequence[Type], result: Type) -> tuple[list[str], bool]:
        if self.operator.decomposition:
            return steps(self.operator, self.operators, attrs, operands), True
        found = formulas(self.operator, attrs, operands, result) if has_formula(self.operator) else []
        lines = []
        for output, element, _ in found:
            name = f"result.{output.field}" if isinstance(result, TupleType) else "result"
            lines.append((name, output.at or "", " = ", element))
        return written(lines), all(each.is_exact for each in found)

    def _require(self, name: str, condition: Condition) -> None:
        if isinstance(condition, Proposition):
            self.required += condition.conjuncts()
        elif condition is not MAYBE and not condition:
            raise Violation(name)

    def _substitute(self, condition: Proposition) -> bool:
        """Replace a name by the number that it equals, or by the first operand's size that it equals."""
        names = [each.head for each in condition.parts if isinstance(each, Symbol) and not each.parts]
        if condition.head != "equal" or not names:
            return False
        if len(names) == 2 and any(each[0].isupper() for each in names):
            first, second = sorted(names, key=list(self.sizes).index)
            old, new = self.sizes[second], self.sizes[first]
        elif isinstance(condition.parts[1], int):
            old, new = self.sizes[names[0]], condition.parts[1]
        else:
            return False
        self.sizes = {name: new if size is old else size for name, size in self.sizes.items()}
        return True

    def _size(self, name: str, value: int) -> Size:
        return self.sizes.setdefault(name, Symbol(name, (), value, self.assumed))

    def _operands(self, types: Sequence[Type]) -> list[Type]:
        letters = iter("ABCDEFGHJKLMNPQRSTUVWXYZ")

        def named(type_: Type) -> Type:
            if not isinstance(type_, TensorType):
                return TupleType(map(named, type_.parts))
            letter = "A" if self.same_shapes else next(letters)
            names = [letter] if type_.rank == 1 else [f"{letter}{axis}" for axis in range(type_.rank)]
            return TensorType(map(self._size, names, type_.shape), type_.dtype)

        return [*map(named, types)]

    def _attributes(self, settings: Settings) -> Settings:
        def named(name: str, value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(named(subscripted(name) + str(at), each) for at, each in enumerate(value))
            if type(value) is float and self.names_floats:
                value = NamedFloat(value + self.shift)
                value.name = name
            return self._size(name, value) if type(value) is int else value

        found = dict(vars(settings))
        for each in self.operator.attributes:
            if not _stays_fixed(each):
                found[each.name] = named(each.name, found[each.name])
        return Settings(**found)

    def _fixed(self, attrs: Settings) -> Iterator[tuple[str, str]]:
        changed = self.operator.without_defaults({name: _concrete(x) for name, x in vars(attrs).items()})
        for each in self.operator.attributes:
            value = getattr(attrs, each.name)
            if _is_general(value):
                yield each.name, ""
            elif each.name in changed or (
                _has_number(value) and not (_stays_fixed(each) and "axis" not in each.name)
            ):
                yield each.name, literal(value)


def _stays_fixed(attribute: Attribute) -> bool:
    return isinstance(plain_kind(attribute.kind), Axis | Axes | Count | Choice)


def _concrete(value: Any) -> Any:
    return tuple(map(_concrete, value)) if isinstance(value, tuple) else value_of(value)


def _is_general(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_general, value))
    return isinstance(value, Symbol | NamedFloat)


def _has_number(value: Any) -> bool:
    return any(map(_has_number, value)) if isinstance(value, tuple) else type(value) in (int, float)
