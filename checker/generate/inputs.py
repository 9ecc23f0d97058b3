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
from ...spec.named_sizes import NamedSizes, Sized
from ...spec.operators.choices import Choices
from ...spec.trampoline import Step
from ...spec.types import ANY, HAS_ANY, DataType, FunctionType, RefType, Tensor, TensorType, TupleType, Type
from .input_hints import InputHints
from .input_styles import Style, TensorDrawing

__all__ = ["Style", "draw_inputs", "draw_value"]

_SHORT_SIZES: Final = (2, 3, 1, 2, 3, 1, 4, 0)
_LONG_SIZES: Final = (5, 6, 8, 9, 17, 17, 33, 70, 130, 300, 1100)
# A long `?` gives no parameter more elements than this, unless the program's own numbers ask for it.
_MOST_ELEMENTS: Final = 1 << 12
_MOST_ELEMENTS_ASKED_FOR: Final = 1 << 20
# The depth of data values, such as the length of a list.
_SHALLOW: Final = 5
_DEEP: Final = (7, 12, 20, 60)
_FITTING_ATTEMPTS: Final = 24
_FITTING_FUEL: Final = 2000
_TRAPS_ON_VALUES: Final = ("E-Op", "E-Match")
_MAX_CONSTRUCTORS: Final = 20_000


def draw_value(module: Module, type_: Type, choices: Choices, style: Style | None = None) -> Value:
    """A value of a type, by default in any style. It depends on the module's data types alone.

    A function is a `Responder`, and a run changes those and references: run on `copy_values` of them. A type
    parameter stands for int32.
    """
    style = style or choices.pick((Style.MIXED, Style.MIXED, Style.DISTINCT, Style.BOUNDARY))
    size = choices.pick(_SHORT_SIZES) if type_.contains & HAS_ANY else 2
    return trampoline.run(_Drawing(module, TensorDrawing(choices, style), lambda: size).value(type_))


def draw_inputs(
    module: Module,
    choices: Choices,
    style: Style = Style.MIXED,
    *,
    finite: bool = False,
    target: Module | None = None,
    turn: int = 0,
) -> tuple[Value, ...]:
    """Arguments for @main, as `draw_value` makes them. `?` sizes are tried until they fit each other.

    `finite` leaves out infinities and NaNs. The constants of `target` count as well as the module's own,
    and `Style.AT_CONSTANT` takes them in `turn`. On its first turn, `Style.DISTINCT` stays near 1.
    """
    numbers = _numbers(module, target) if style in (Style.BOUNDARY, Style.AT_CONSTANT) else []
    if numbers and style is Style.AT_CONSTANT:
        distinct = list(dict.fromkeys(numbers))
        numbers = [distinct[turn % len(distinct)]]

    def draw(size: Callable[[], int]) -> tuple[Value, ...]:
        tensors = TensorDrawing(
            choices, style, finite=finite, module=module, numbers=numbers, near_one=not turn
        )
        return _Drawing(module, tensors, size).arguments()

    open_types = _types_with_unknown_sizes(module)
    if not open_types and not NamedSizes.of(module.main):
        return draw(lambda: 2)
    is_long = style in (Style.DISTINCT, Style.BOUNDARY) and choices.chance(60)
    first = _long_size(open_types, numbers, choices) if is_long else choices.pick(_SHORT_SIZES)
    for size in _size_plans(module, first, choices):
        if _sizes_fit(module, inputs := draw(size)):
            break
    return inputs


def _numbers(module: Module, target: Module | None) -> list[float]:
    """The numbers in both programs. Those that only one holds come first, and make up half of the list."""
    own = InputHints.of(module).numbers
    other = own if target is None else InputHints.of(target).numbers
    changed, shared = sorted(own ^ other), sorted(own & other)
    return changed * (1 + len(shared) // max(1, len(changed))) + shared


def _types_with_unknown_sizes(module: Module) -> list[TensorType]:
    if not module.typing.dynamic:
        return []
    within = module.types_within(TupleType(map(module.typing.type_of, module.main.params)))
    return [each for each in within if isinstance(each, TensorType) and each.contains & HAS_ANY]


def _long_size(types: Sequence[TensorType], numbers: Sequence[float], choices: Choices) -> int:
    """Half the time just past a number in the program, which may be an index or the end of a slice."""

    def elements(size: int) -> int:
        counts = (math.prod(size if each is ANY else each for each in of.shape) for of in types)
        return max(counts, default=size * size)

    past = [int(abs(each)) + extra for each in numbers if abs(each) >= 4 for extra in (1, 2)]
    asked_for = [size for size in past if elements(size) <= _MOST_ELEMENTS_ASKED_FOR]
    if asked_for and choices.chance(50):
        return choices.pick(asked_for)
    return choices.pick([size for size in _LONG_SIZES if elements(size) <= _MOST_ELEMENTS] or _LONG_SIZES[:1])


def _size_plans(module: Module, first: int, choices: Choices) -> Iterator[Callable[[], int]]:
    """Ways to choose the `?`s: around `first`, then all as one size in the module, then each by itself."""
    if choices.chance(60 if NamedSizes.of(module.main) else 35):
        others = (first, first, 1, choices.pick((1, 2, 3)), choices.pick((2, 3, 4, 5)))
        yield lambda: choices.pick(others)
    yield lambda: first
    types = set(map(module.typing.type_of, InputHints.of(module).nodes))
    stated = {
        size for each in types if isinstance(each, TensorType) for size in each.shape if size is not ANY
    }
    sizes = sorted({1, 2, 3} | stated, key=lambda size: (size not in stated, size < 2, size))
    for size in [each for each in sizes if each != first][: _FITTING_ATTEMPTS // 2]:
        yield lambda size=size: size  # type: ignore[misc]
    for _ in range(_FITTING_ATTEMPTS // 2):
        yield lambda: choices.pick(sizes)


def _within(size: int, least: int, greatest: int | None) -> int:
    return max(least, size if greatest is None else min(size, greatest))


def _sizes_fit(module: Module, inputs: Sequence[Value]) -> bool:
    try:
        run(module, *copy_values(inputs), fuel=_FITTING_FUEL)
    except Trap as trap:
        return trap.rule in _TRAPS_ON_VALUES
    except (OutOfFuel, LimitError):
        pass
    return True


class _Drawing:
    """One draw of values. `tensors` makes their tensors, and `size()` each of their `?` sizes."""

    def __init__(self, module: Module, tensors: TensorDrawing, size: Callable[[], int]) -> None:
        self.module = module
        self.tensors = tensors
        self.choices = tensors.choices
        self.size = size
        is_deep = tensors.style in (Style.DISTINCT, Style.BOUNDARY) and self.choices.chance(40)
        self.depth = self.choices.pick(_DEEP) if is_deep else _SHALLOW
        # What @main's named sizes make of the tensors that are still to be drawn.
        self.sized: Iterator[Sized] = iter(())
        self.refs: dict[Type, list[Ref]] = {}
        # References and functions that are being drawn. A type may hold itself through one.
        self.unfinished: dict[Type, Value] = {}
        self.constructors = 0

    def arguments(self) -> tuple[Value, ...]:
        if named := NamedSizes.of(self.module.main):
            sizes = {name: _within(self.size(), *limits) for name, limits in named.ranges.items()}
            self.sized = iter(named.at(sizes))
        values = []
        for param in self.module.main.params:
            self.tensors.begin(param)
            values.append(trampoline.run(self.value(self.module.typing.type_of(param), self.depth)))
        return tuple(values)

    def tensor(self, type_: TensorType) -> Tensor:
        if sized := next(self.sized, None):
            if sized.value is not None:
                return sized.value
            type_ = TensorType(sized.shape, type_.dtype)
        if type_.contains & HAS_ANY:
            type_ = TensorType([self.size() if size is ANY else size for size in type_.shape], type_.dtype)
        return self.tensors.draw(type_)

    def value(self, type_: Type, room: int = _SHALLOW) -> Step[Value] | Value:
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
            picks = (self.choices.pick(possible) for _ in range(2 if self.depth == _SHALLOW else 6))
            name = max(picks, key=lambda each: len(variants[each]))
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
