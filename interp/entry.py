"""Running @main on a caller's arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from ..spec import trampoline
from ..spec.errors import InputError
from ..spec.module import MAIN, Module
from ..spec.omitted import is_omitted
from ..spec.syntax import Function
from ..spec.trampoline import Step
from ..spec.types import DataType, FunctionType, RefType, Tensor, TensorType, TupleType, Type, is_float_dtype
from .evaluator import DEFAULT_FUEL, Evaluator
from .sizes import shape_fits
from .values import Closure, Data, Ref, Value


def run(module: Module, *args: Value, fuel: int = DEFAULT_FUEL) -> Value:
    """The value of @main. Raises `Trap`, or `OutOfFuel` after `fuel` function calls.

    An array must have its parameter's dtype. Python numbers and lists are converted if nothing is lost.
    The same holds when a function that @main returned is called.
    """
    if not isinstance(fuel, Real):
        raise InputError(f"fuel is a number of function calls, not {fuel!r}")
    return run_main(_ArgumentCheckingEvaluator(module, fuel), args)


def run_main(evaluator: Evaluator, args: Sequence[Value]) -> Value:
    return evaluator.call(evaluator.global_value(MAIN), main_arguments(evaluator, args))


def main_arguments(evaluator: Evaluator, args: Sequence[Value]) -> list[Value]:
    """Python data as values of the types of @main's parameters. Raises `InputError`."""
    return _convert_arguments(evaluator, evaluator.module.main, f"@{MAIN}", args)


class _ArgumentCheckingEvaluator(Evaluator):
    """Checks the arguments of the closures that it returns to Python."""

    def resume(self, closure: Closure, args: Sequence[Value]) -> Value:
        return self.call(closure, _convert_arguments(self, closure.function, "fn ", args))


def _convert_arguments(
    evaluator: Evaluator, function: Function, name: str, args: Sequence[Value]
) -> list[Value]:
    params, converter = function.params, _InputConverter(evaluator)
    if len(args) != len(params):
        names = ", ".join(f"%{param.name}" for param in params)
        notes = ["The text has no metadata, so its constants are parameters."] * any(map(is_omitted, params))
        raise InputError(f"{name}({names}) takes {len(params)} argument(s), but got {len(args)}", notes=notes)
    return [
        trampoline.run(converter.convert(arg, evaluator.typing.type_of(param), f"%{param.name}"))
        for param, arg in zip(params, args, strict=True)
    ]


def convert_input(evaluator: Evaluator, value: Value, expected: Type, name: str) -> Value:
    """Python data as a value of a type. Raises `InputError`, calling it `name`."""
    return trampoline.run(_InputConverter(evaluator).convert(value, expected, name))


class _InputConverter:
    """Converts values that come from Python, and checks them against their types."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.seen: set[tuple[Ref, Type]] = set()

    def convert(self, value: Value, expected: Type, name: str) -> Step[Value]:
        match expected:
            case TensorType():
                return _as_tensor(value, expected, name)
            case TupleType(fields) if isinstance(value, tuple | list) and len(value) == len(fields):
                return (yield self.convert_each(value, fields, name))
            case DataType() if isinstance(value, Data) and self.is_constructor_of(expected, value):
                declared = self.evaluator.module.field_types(expected, value.constructor)
                if len(declared) == len(value.fields):
                    return Data(value.constructor, (yield self.convert_each(value.fields, declared, name)))
            case RefType(contents) if isinstance(value, Ref):
                if (value, contents) not in self.seen:
                    self.seen.add((value, contents))
                    value.value = yield self.convert(value.value, contents, name)
                return self.evaluator.store.adopt(value)
            case FunctionType(_, result) if callable(value):
                # A reference may bring one function in again and again, so the checks must not pile up.
                bare = value.function if isinstance(value, _CheckedFunction) else value
                return _CheckedFunction(bare, self, result, f"the result of {name}")
            case _ if not isinstance(expected, TupleType | DataType | RefType | FunctionType):
                return value
        raise InputError(f"{name} needs {expected}, but got {_describe(value)}")

    def is_constructor_of(self, expected: DataType, value: Data) -> bool:
        return value.constructor in self.evaluator.module.data_types[expected.name].constructors

    def convert_each(
        self, values: Sequence[Value], types: Sequence[Type], name: str
    ) -> Step[tuple[Value, ...]]:
        converted = []
        for value, expected in zip(values, types, strict=True):
            converted.append((yield self.convert(value, expected, name)))
        return tuple(converted)


@dataclass(frozen=True, eq=False, repr=False)
class _CheckedFunction:
    """A caller's function, whose results are converted and checked too."""

    function: Callable[..., Value]
    converter: _InputConverter
    result: Type
    name: str

    def __call__(self, *args: Value) -> Value:
        return trampoline.run(self.converter.convert(self.function(*args), self.result, self.name))


def _as_tensor(value: Value, expected: TensorType, name: str) -> Tensor:
    given = value if isinstance(value, np.ndarray | np.generic) else exact_array(value, expected.dtype)
    if given is None or given.dtype != expected.dtype or not shape_fits(given.shape, expected.shape):
        raise InputError(f"{name} needs {expected}, but got {_describe(value if given is None else given)}")
    return np.asarray(given, order="C")


def exact_array(value: Value, dtype: str) -> Tensor | None:
    """Python data as an array: floats may round, but nothing else may change."""
    try:
        exact = np.array(value, dtype=object)
        if not all(isinstance(each, int | float | np.number | np.bool_) for each in exact.flat):
            return None
        with np.errstate(over="ignore"):
            converted: Tensor = exact.astype(dtype)
    except (ValueError, ArithmeticError):
        return None
    if is_float_dtype(converted.dtype):
        return converted if np.array_equal(np.isinf(converted), np.isinf(exact.astype(float))) else None
    return converted if np.array_equal(converted, exact) else None


def _describe(value: Value) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return str(TensorType(value.shape, str(value.dtype)))
    if isinstance(value, Data):
        return f"{value.constructor} with {len(value.fields)} field(s)"
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
