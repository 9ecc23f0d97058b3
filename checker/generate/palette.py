"""The types of one program. They are few, so that what one expression makes another can use."""

from __future__ import annotations

from typing import Final

from ...spec.module import DataDefinition
from ...spec.types import (
    ANY,
    BOOL,
    FLOATS,
    HAS_PARAMETER,
    UNIT,
    DataType,
    FunctionType,
    RefType,
    TensorType,
    TupleType,
    Type,
    TypeParameter,
)
from .draft import Draft

_SHAPES: Final = (
    (),
    (),
    (),
    (2,),
    (3,),
    (1,),
    (2, 2),
    (2, 3),
    (3, 1),
    (1, 2),
    (2, 1, 3),
    (2, 2, 2),
    (4,),
    (0,),
)
_COMMON: Final = ("int32", "float32", "int32", "float32", "float64", "int64")
_COMMON_FLOATS: Final = ("float32", "float64")
_DATA_NAMES: Final = (("Seq", ("Done", "More", "Fork")), ("Slot", ("Empty", "Full", "Both")))


def choose_palette(draft: Draft) -> None:
    choices = draft.choices
    dtype = _dtype(draft)
    first = TensorType(_shape(draft), dtype)
    draft.tensor_types = [first, first, TensorType((), dtype)]
    if choices.chance(35):
        draft.tensor_types.append(
            TensorType(choices.pick((first.shape, _shape(draft))), _dtype(draft, plain=False))
        )
    if "dynamic" in draft.features:
        draft.extent = choices.pick((2, 3, 1))
        rest = choices.pick(((), (), (2,), (draft.extent,)))
        known, unknown = TensorType((draft.extent, *rest), dtype), TensorType((ANY, *rest), dtype)
        draft.tensor_types[1:2] = [known, unknown, unknown]
    if "references" in draft.features and draft.may("higher_order", 45):
        parameters = [tensor_type(draft) for _ in range(choices.integer(0, 1))]
        draft.stored = FunctionType(parameters, UNIT if draft.may("tuples", 25) else tensor_type(draft))
    if "data" in draft.features:
        for name, constructors in _DATA_NAMES:
            if not draft.data_instances or choices.chance(30):
                _define_data(draft, name, constructors)


def _dtype(draft: Draft, *, plain: bool = True) -> str:
    allowed = list(draft.options.dtypes)
    common: tuple[str, ...] = _COMMON
    if draft.options.differentiable and plain:
        allowed, common = [each for each in allowed if each in FLOATS], _COMMON_FLOATS
    likely = [each for each in common if each in allowed]
    return draft.choices.pick(likely if likely and not draft.choices.chance(20 if plain else 50) else allowed)


def _shape(draft: Draft) -> tuple[int, ...]:
    return draft.choices.pick(_SHAPES if draft.may("empty", 30) else _SHAPES[:-1])


def _define_data(draft: Draft, name: str, constructors: tuple[str, ...]) -> None:
    """The first constructor is never recursive, so the type has small values."""
    choices = draft.choices
    parameters = ("A",) if draft.may("polymorphism", 70) else ()
    itself = DataType(name, map(TypeParameter, parameters))
    element = itself.arguments[0] if parameters else storable_type(draft)
    recursive = (itself,) if not choices.chance(25) else ()
    variants = [(element,) * choices.chance(25), (element, *recursive)]
    if choices.chance(30):
        variants.append(choices.pick(((element, element), (storable_type(draft),), recursive * 2)))
    arguments = [storable_type(draft) for _ in range(choices.integer(1, 2) if parameters else 0)]
    draft.data_types[name] = DataDefinition(name, parameters, dict(zip(constructors, variants, strict=False)))
    draft.data_instances += [DataType(name, [each]) for each in arguments] or [itself]


def tensor_type(draft: Draft) -> TensorType:
    return draft.choices.pick(draft.tensor_types)


def any_type(draft: Draft, depth: int = 2) -> Type:
    """A type for a value: often one that is in scope already."""
    roll, features = draft.choices.integer(0, 99), draft.features
    if roll < 35 or not depth:
        return tensor_type(draft)
    if roll < 55:
        seen = draft.recent(draft.scope) if draft.scope else None
        return (
            seen.type
            if seen and not seen.only_called and _can_be_made(draft, seen.type)
            else tensor_type(draft)
        )
    if roll < 65 and "tuples" in features:
        return TupleType([any_type(draft, depth - 1) for _ in range(draft.choices.pick((2, 2, 2, 1, 3, 0)))])
    if 65 <= roll < 79 and "references" in features:
        return RefType(storable_type(draft, depth - 1))
    if 79 <= roll < 87 and "higher_order" in features:
        return draft.stored if draft.stored and draft.choices.chance(50) else function_type(draft, depth - 1)
    if 87 <= roll < 97 and draft.data_instances:
        return draft.choices.pick(draft.data_instances)
    return BOOL if roll >= 97 and "if" in features else tensor_type(draft)


def _can_be_made(draft: Draft, type_: Type) -> bool:
    return type_ is not UNIT or "tuples" in draft.features


def closed_type(draft: Draft) -> Type:
    """A type that does not mention the type parameters of the enclosing global."""
    drawn = any_type(draft)
    return tensor_type(draft) if drawn.contains & HAS_PARAMETER else drawn


def storable_type(draft: Draft, depth: int = 1) -> Type:
    if draft.stored and draft.choices.chance(30):
        return draft.stored
    drawn = any_type(draft, depth)
    return drawn if draft.is_storable(drawn) else tensor_type(draft)


def result_type(draft: Draft, depth: int = 1) -> Type:
    return UNIT if "references" in draft.features and draft.may("tuples", 15) else any_type(draft, depth)


def function_type(draft: Draft, depth: int = 1) -> FunctionType:
    parameters = [any_type(draft, depth) for _ in range(draft.choices.pick((1, 0, 1, 2, 1)))]
    return FunctionType(parameters, result_type(draft, depth))


def may_cross_main(draft: Draft, type_: Type) -> bool:
    """Whether @main may take or return this type."""
    if isinstance(type_, TensorType):
        return True
    needed = {
        RefType: "main_references",
        FunctionType: "main_functions",
        DataType: "main_data",
        TupleType: "tuples",
    }
    return all(
        needed[type(each)] in draft.features for each in draft.types_within(type_) if type(each) in needed
    )
