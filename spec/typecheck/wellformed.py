"""Checking that annotations and data definitions are well-formed."""

from __future__ import annotations

from collections.abc import Collection

from ..errors import Span, TypeCheckError
from ..module import Module
from ..types import ANY, DTYPES, DataType, TensorType, Type, TypeParameter, check_limits, subtypes


def check_type(module: Module, written: Type, parameters: Collection[str], span: Span | None) -> None:
    check_limits(written, span)
    for each in subtypes(written):
        if problem := _problem(module, each, parameters):
            raise TypeCheckError(problem, span, rule="T-Type")


def check_data_types(module: Module) -> None:
    for definition in module.data_types.values():
        for name, fields in definition.constructors.items():
            if (other := module.constructors[name]) is not definition:
                message = f"the constructor {name} belongs to both {definition.name} and {other.name}"
                raise TypeCheckError(message, rule="T-Type")
            for field in fields:
                check_type(module, field, definition.type_params, None)


def _problem(module: Module, written: Type, parameters: Collection[str]) -> str | None:
    match written:
        case TensorType(_, dtype) if dtype not in DTYPES:
            return f"{dtype} is not a dtype; there are {', '.join(DTYPES)}"
        case TensorType(shape) if not all(n is ANY or (type(n) is int and n >= 0) for n in shape):
            return f"each size in {written} must be ? or an integer that is not negative"
        case TypeParameter(name) if name not in parameters:
            return f"the type parameter {name} is not declared here"
        case DataType(name) if name not in module.data_types:
            return f"the type {name} is not defined"
        case DataType(name, arguments) if len(arguments) != len(module.data_types[name].type_params):
            expected = len(module.data_types[name].type_params)
            return f"{name} takes {expected} type argument(s), but {written} gives {len(arguments)}"
    return None
