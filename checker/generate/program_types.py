"""Choose the types of one program. They are few, so that one expression's value fits another's operand."""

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
from .builder import Builder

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


def choose_types(builder: Builder) -> None:
    choices = builder.choices
    dtype = _dtype(builder)
    first = TensorType(_shape(builder), dtype)
    builder.tensor_types = [first, first, TensorType((), dtype)]
    if choices.chance(35):
        builder.tensor_types.append(
            TensorType(choices.pick((first.shape, _shape(builder))), _dtype(builder, plain=False))
        )
    if "dynamic" in builder.features:
        builder.extent = choices.pick((2, 3, 1))
        rest = choices.pick(((), (), (2,), (builder.extent,)))
        known, unknown = TensorType((builder.extent, *rest), dtype), TensorType((ANY, *rest), dtype)
        builder.tensor_types[1:2] = [known, unknown, unknown]
    if "references" in builder.features and builder.may("higher_order", 45):
        parameters = [tensor_type(builder) for _ in range(choices.integer(0, 1))]
        builder.stored = FunctionType(parameters, UNIT if builder.may("tuples", 25) else tensor_type(builder))
    if "data" in builder.features:
        for name, constructors in _DATA_NAMES:
            if not builder.data_instances or choices.chance(30):
                _define_data(builder, name, constructors)


def _dtype(builder: Builder, *, plain: bool = True) -> str:
    allowed = list(builder.options.dtypes)
    common: tuple[str, ...] = _COMMON
    if builder.options.differentiable and plain:
        allowed, common = [each for each in allowed if each in FLOATS], _COMMON_FLOATS
    likely = [each for each in common if each in allowed]
    return builder.choices.pick(
        likely if likely and not builder.choices.chance(20 if plain else 50) else allowed
    )


def _shape(builder: Builder) -> tuple[int, ...]:
    return builder.choices.pick(_SHAPES if builder.may("empty", 30) else _SHAPES[:-1])


def _define_data(builder: Builder, name: str, constructors: tuple[str, ...]) -> None:
    """The first constructor is never recursive, so the type has small values."""
    choices = builder.choices
    parameters = ("A",) if builder.may("polymorphism", 70) else ()
    itself = DataType(name, map(TypeParameter, parameters))
    element = itself.arguments[0] if parameters else storable_type(builder)
    recursive = (itself,) if not choices.chance(25) else ()
    variants = [(element,) * choices.chance(25), (element, *recursive)]
    if choices.chance(30):
        variants.append(choices.pick(((element, element), (storable_type(builder),), recursive * 2)))
    arguments = [storable_type(builder) for _ in range(choices.integer(1, 2) if parameters else 0)]
    builder.data_types[name] = DataDefinition(
        name, parameters, dict(zip(constructors, variants, strict=False))
    )
    builder.data_instances += [DataType(name, [each]) for each in arguments] or [itself]


def tensor_type(builder: Builder) -> TensorType:
    return builder.choices.pick(builder.tensor_types)


def any_type(builder: Builder, depth: int = 2) -> Type:
    """A type for a value: often one that is in scope already."""
    roll, features = builder.choices.integer(0, 99), builder.features
    if roll < 35 or not depth:
        return tensor_type(builder)
    if roll < 55:
        seen = builder.recent(builder.scope) if builder.scope else None
        return (
            seen.type
            if seen and not seen.only_called and _can_be_made(builder, seen.type)
            else tensor_type(builder)
        )
    if roll < 65 and "tuples" in features:
        return TupleType(
            [any_type(builder, depth - 1) for _ in range(builder.choices.pick((2, 2, 2, 1, 3, 0)))]
        )
    if 65 <= roll < 79 and "references" in features:
        return RefType(storable_type(builder, depth - 1))
    if 79 <= roll < 87 and "higher_order" in features:
        return (
            builder.stored
            if builder.stored and builder.choices.chance(50)
            else function_type(builder, depth - 1)
        )
    if 87 <= roll < 97 and builder.data_instances:
        return builder.choices.pick(builder.data_instances)
    return BOOL if roll >= 97 and "if" in features else tensor_type(builder)


def _can_be_made(builder: Builder, type_: Type) -> bool:
    return type_ is not UNIT or "tuples" in builder.features


def closed_type(builder: Builder) -> Type:
    """A type that does not mention the type parameters of the enclosing global."""
    drawn = any_type(builder)
    return tensor_type(builder) if drawn.contains & HAS_PARAMETER else drawn


def storable_type(builder: Builder, depth: int = 1) -> Type:
    if builder.stored and builder.choices.chance(30):
        return builder.stored
    drawn = any_type(builder, depth)
    return drawn if builder.is_storable(drawn) else tensor_type(builder)


def result_type(builder: Builder, depth: int = 1) -> Type:
    return (
        UNIT if "references" in builder.features and builder.may("tuples", 15) else any_type(builder, depth)
    )


def function_type(builder: Builder, depth: int = 1) -> FunctionType:
    parameters = [any_type(builder, depth) for _ in range(builder.choices.pick((1, 0, 1, 2, 1)))]
    return FunctionType(parameters, result_type(builder, depth))


def may_cross_main(builder: Builder, type_: Type) -> bool:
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
        needed[type(each)] in builder.features for each in builder.types_within(type_) if type(each) in needed
    )
