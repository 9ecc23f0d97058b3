"""Random values of any type, and arguments for any module's @main."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Final

from ...interp.entry import run
from ...interp.values import Data, Ref, Responder, Value, copy_values
from ...spec import trampoline
from ...spec.errors import InputError, LimitError, OutOfFuel, Trap
from ...spec.module import Module
from ...spec.operators.choices import Choices
from ...spec.syntax import walk
from ...spec.trampoline import Step
from ...spec.types import (
    ANY,
    FLOATS,
    HAS_ANY,
    DataType,
    FunctionType,
    RefType,
    Tensor,
    TensorType,
    TupleType,
    Type,
)
from .tensors import TAME, WILD, draw_tensor

__all__ = ["draw_inputs", "draw_value"]

_ANY_SIZES: Final = (2, 3, 1, 2, 3, 1, 4, 0)
_OFTEN_WILD: Final = (*TAME, *WILD * 12)
_FITTING_ATTEMPTS: Final = 24
_FITTING_FUEL: Final = 2000
_TRAPS_ON_VALUES: Final = ("E-Op", "E-Match")
_MAX_CONSTRUCTORS: Final = 20_000
# Larger than this, a tensor is taken for a network's weights.
_WEIGHTS: Final = 512


def draw_value(module: Module, type_: Type, choices: Choices, *, tame: bool = False) -> Value:
    """A value of a type. It depends on the module's data types alone, not on its functions.

    `tame` leaves out huge values, infinities and NaNs. A function is a `Responder`, and a run changes
    those and references: run on `copy_values` of them. A type parameter stands for int32.
    """
    size = choices.pick(_ANY_SIZES) if type_.contains & HAS_ANY else 2
    return trampoline.run(_Drawing(module, choices, lambda: size, tame).value(type_))


def draw_inputs(module: Module, choices: Choices, *, tame: bool = False) -> tuple[Value, ...]:
    """Arguments for @main, as `draw_value` makes them. `?` sizes are tried until they fit each other."""
    parameters = TupleType(module.typing.type_of(param) for param in module.main.params)
    if not module.typing.dynamic or not any(
        each.contains & HAS_ANY for each in module.types_within(parameters)
    ):
        return tuple(trampoline.run(_Drawing(module, choices, lambda: 2, tame).value(parameters)))
    for size in _size_plans(module, choices):
        inputs = tuple(trampoline.run(_Drawing(module, choices, size, tame).value(parameters)))
        if _sizes_fit(module, inputs):
            break
    return inputs


def _size_plans(module: Module, choices: Choices) -> Iterator[Callable[[], int]]:
    """Ways to settle the `?`s: all alike at random, all alike as some size in the module, each for itself."""
    first = choices.pick(_ANY_SIZES)
    yield lambda: first
    types = {module.typing.type_of(node) for function in module.functions.values() for node in walk(function)}
    stated = {
        size for each in types if isinstance(each, TensorType) for size in each.shape if size is not ANY
    }
    sizes = sorted({1, 2, 3} | stated, key=lambda size: (size not in stated, size < 2, size))
    for size in [each for each in sizes if each != first][: _FITTING_ATTEMPTS // 2]:
        yield lambda size=size: size  # type: ignore[misc]
    for _ in range(_FITTING_ATTEMPTS // 2):
        yield lambda: choices.pick(sizes)


def _sizes_fit(module: Module, inputs: Sequence[Value]) -> bool:
    try:
        run(module, *copy_values(inputs), fuel=_FITTING_FUEL)
    except Trap as trap:
        return trap.rule in _TRAPS_ON_VALUES
    except (OutOfFuel, LimitError):
        pass
    return True


class _Drawing:
    """One draw. Half of them give most tensors one pattern, which makes ties and keeps domains."""

    def __init__(self, module: Module, choices: Choices, size: Callable[[], int], tame: bool) -> None:
        self.module = module
        self.choices = choices
        self.size = size
        self.patterns = TAME if tame or not choices.chance(30) else _OFTEN_WILD
        self.theme = choices.pick(self.patterns) if choices.chance(45) else None
        self.refs: dict[Type, list[Ref]] = {}
        # References and functions that are being drawn. A type that holds itself through one ties a knot.
        self.unfinished: dict[Type, Value] = {}
        self.constructors = 0

    def value(self, type_: Type, room: int = 5) -> Step[Value] | Value:
        """`room` bounds the depth of data values."""
        if isinstance(type_, TensorType):
            return self.tensor(type_)
        if type_ in self.unfinished:
            return self.unfinished[type_]
        match type_:
            case TupleType(fields):
                return self.each(fields, room)
            case RefType():
                return self.ref(type_, room)
            case FunctionType():
                return self.function(type_, room)
            case DataType():
                return self.data(type_, room)
        return self.tensor(TensorType((), "int32"))

    def each(self, types: Sequence[Type], room: int) -> Step[tuple[Value, ...]]:
        values = []
        for type_ in types:
            values.append((yield self.value(type_, room)))
        return tuple(values)

    def tensor(self, type_: TensorType) -> Tensor:
        if type_.contains & HAS_ANY:
            type_ = TensorType([self.size() if size is ANY else size for size in type_.shape], type_.dtype)
        if type_.rank > 1 and type_.dtype in FLOATS and math.prod(type_.shape) > _WEIGHTS:
            # Scaled as trained weights are, or a deep network overflows and every result is NaN.
            weights = draw_tensor(type_, self.choices, "spread")
            weights /= math.sqrt(math.prod(type_.shape[1:]))
            return weights
        pattern = (
            self.theme if self.theme and not self.choices.chance(15) else self.choices.pick(self.patterns)
        )
        if type_.dtype == "bool" and not self.choices.chance(20):
            pattern = "bits"
        return draw_tensor(type_, self.choices, pattern)

    def ref(self, type_: RefType, room: int) -> Step[Ref]:
        earlier = self.refs.setdefault(type_, [])
        if earlier and self.choices.chance(45):
            return self.choices.pick(earlier)
        ref = self.unfinished[type_] = Ref(None)
        ref.value = yield self.value(type_.contents, room)
        earlier.append(self.unfinished.pop(type_))
        return ref

    def function(self, type_: FunctionType, room: int) -> Step[Responder]:
        responder = self.unfinished[type_] = Responder(())
        responder.results = yield self.each([type_.result] * self.choices.integer(1, 3), room - 1)
        del self.unfinished[type_]
        return responder

    def data(self, type_: DataType, room: int) -> Step[Data]:
        self.constructors += 1
        variants = self.module.variants(type_)
        heights = {name: _height(fields, self.heights) for name, fields in variants.items()}
        possible = sorted((name for name in variants if heights[name] < math.inf), key=heights.__getitem__)
        if not possible or self.constructors > _MAX_CONSTRUCTORS:
            raise InputError(f"cannot draw a value of {type_}: it has none of a reasonable size")
        if room <= 0 or self.constructors > 64:
            name = possible[0]
        else:
            name = max(
                self.choices.pick(possible), self.choices.pick(possible), key=lambda n: len(variants[n])
            )
        return Data(name, (yield self.each(variants[name], room - 1)))

    @cached_property
    def heights(self) -> dict[str, float]:
        """The depth of each data type's smallest value."""
        heights = dict.fromkeys(self.module.data_types, math.inf)
        settled = False
        while not settled:
            settled = True
            for name, definition in self.module.data_types.items():
                options = (_height(fields, heights) + 1 for fields in definition.constructors.values())
                if (least := min(options, default=math.inf)) < heights[name]:
                    heights[name], settled = least, False
        return heights


def _height(fields: Sequence[Type], heights: dict[str, float]) -> float:
    pending, height = list(fields), 0.0
    for each in pending:
        if isinstance(each, TupleType):
            pending += each.fields
        elif isinstance(each, DataType):
            height = max(height, heights[each.name])
    return height
