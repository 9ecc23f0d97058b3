"""The operators, types, attributes and constants that go into a graph."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Final

import numpy as np

from ....spec.operators import Attribute, Operator
from ....spec.operators.attributes import Dtype, Integers, Kind, Number
from ....spec.operators.choices import Choices
from ....spec.types import FLOATS, Tensor, TensorType
from ..options import Options
from ..tensors import draw_constant
from .graph import Interests, Node

_RANKS: Final = (2, 1, 2, 3, 4, 2, 3, 4)
_SIZES: Final = (2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 5, 6)
_NUMBERS: Final = (1, 0, 2, -1, 0, 1, 0.5, 3, -2, 2, 4, -0.5, -3, 0.25, -0.0, 6, 100)
_RARE_NUMBERS: Final = (
    8,
    5,
    7,
    10,
    -4,
    16,
    1.5,
    0.1,
    1e-3,
    1e-6,
    30,
    -100,
    127,
    -128,
    255,
    256,
    1e4,
    1e9,
    math.inf,
)
_NEIGHBOURS: Final = 3
_ATTEMPTS: Final = 4


class Vocabulary:
    """Draws the parts of a graph. It favours the interests, and what the graph holds already."""

    def __init__(self, choices: Choices, options: Options, interests: Interests) -> None:
        self.choices = choices
        self.options = options
        self.interests = interests
        self._favoured = [
            each for each in (*interests.operators, *options.focus) if each in options.usable_operators
        ]
        # A pass may name only some of the operators in its pattern.
        self._other_share = choices.pick((10, 10, 50)) if len(set(self._favoured)) > 2 else 30
        if interests.are_tested:
            self._other_share = 3

    def favours(self, percent: int) -> bool:
        """Whether to take one of the interests: so often, or nearly always if a pass tests for them."""
        return self.choices.chance(85 if self.interests.are_tested else percent)

    def operator(self, present: Sequence[Node] = ()) -> Operator:
        """A favoured operator, one that is present, its neighbour in the table, or any other."""
        choices, usable = self.choices, self.options.usable_operators
        if self._favoured and not choices.chance(self._other_share):
            return usable[choices.pick(self._favoured)]
        if present and choices.chance(30):
            names = list(usable)
            at = names.index(choices.pick(present).op)
            reach = _NEIGHBOURS if choices.chance(40) else 0
            return usable[choices.pick(names[max(at - reach, 0) : at + reach + 1])]
        return choices.pick(
            self.options.algebraic_operators if choices.chance(50) else self.options.weighted_operators
        )

    def size(self, nodes: Sequence[Node] = ()) -> int:
        """A small size or, half the time, one that these nodes have."""
        held = [size for shape in shapes_of(nodes) for size in shape if size > 1]
        return self.choices.pick(held if held and self.choices.chance(50) else _SIZES)

    def shape(self) -> tuple[int, ...]:
        """Often all sizes are equal, which hides a mixed-up axis from the type checker."""
        rank = self.choices.pick(_RANKS)
        if self.choices.chance(15):
            # Windows, strides and slices need long axes.
            return (*(self.choices.integer(1, 2) for _ in range(rank)), *[self.choices.integer(4, 8)] * 2)[
                -rank:
            ]
        if self.choices.chance(45):
            return tuple(self.size() for _ in range(rank))
        return (self.choices.integer(2, 3),) * rank

    def dtype(self, among: Sequence[str], *, usual: bool = True) -> str | None:
        """One of these dtypes that the options allow. If `usual`, mostly the first float, or int32."""
        allowed = [each for each in self.options.dtypes if each in among]
        floats = [each for each in allowed if each in FLOATS]
        if floats and (self.options.differentiable or (usual and not self.choices.chance(25))):
            return floats[0] if usual else self.choices.pick(floats)
        if "int32" in allowed and self.choices.chance(50 if usual else 20):
            return "int32"
        named = [each for each in allowed if each in self.interests.words]
        return self.choices.pick(named if named and self.favours(30) else allowed) if allowed else None

    def nearby_shape(self, shape: tuple[int, ...], nodes: Sequence[Node] = ()) -> tuple[int, ...]:
        """The shape with an axis or a size changed, mostly so that the two still broadcast."""
        at = self.choices.integer(0, max(len(shape) - 1, 0))
        before, after = shape[:at], shape[at + 1 :]
        if self.choices.chance(30):
            return self.broadcast_shape(shape)
        return self.choices.pick(
            (
                (),
                shape[1:],
                (*before, 1, *after),
                (*before, size := self.size(nodes), *after),
                (*before, size, *after),
                (size, *shape),
                (1, *shape),
                (*shape, 1),
                shape[::-1],
            )
        )

    def broadcast_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """A shape that broadcasts to this one. Mostly it runs along one axis, as a bias or a scale does."""
        if not shape or self.choices.chance(25):
            return tuple(1 if self.choices.chance(40) else size for size in shape)
        axis = self.choices.pick((*range(len(shape)), min(1, len(shape) - 1), len(shape) - 1))
        along = (shape[axis], *[1] * (len(shape) - axis - 1))
        return (*[1] * axis, *along) if self.choices.chance(35) else along

    def number(self, nodes: Sequence[Node]) -> float:
        """A round number, a favoured one, one that the graph holds, or a limit of one of its dtypes."""
        choices = self.choices
        if self.interests.numbers and self.favours(30):
            return self._related(choices.pick(self.interests.numbers))
        if choices.chance(25):
            held = [each.value.item() for each in nodes if each.value is not None and each.value.size == 1]
            held += [each for node in nodes for each in (node.attrs or {}).values() if type(each) is float]
            if held := held * 2 + _sizes(nodes):
                return self._related(float(choices.pick(held)))
        integers = [dtype for each in nodes if "int" in (dtype := getattr(each.type, "dtype", ""))]
        if integers and choices.chance(20):
            limits = np.iinfo(choices.pick(integers))
            return (
                choices.pick((limits.max, limits.max + 1, limits.min, limits.min - 1, limits.max // 2 + 1))
                * 1.0
            )
        return choices.pick(_RARE_NUMBERS if choices.chance(15) else _NUMBERS)

    def _related(self, number: float) -> float:
        """Mostly the number itself."""
        if not number or not self.choices.chance(15 if self.interests.are_tested else 35):
            return number
        root = math.sqrt(abs(number))
        return self.choices.pick(
            (-number, 1 / number, number - 1, -number, 1 / number, number + 1, root, 1 / root)
        )

    def constant(self, type_: TensorType, nodes: Sequence[Node]) -> Tensor:
        """One number throughout, random elements, or elements that follow their positions."""
        if not self.choices.chance(65 if type_.shape else 10):
            return converted(np.asarray(self.number(nodes)), type_)
        if not type_.shape or not self.choices.chance(25):
            return draw_constant(type_, self.choices)
        count = np.arange(type_.shape[-1])
        step = self.choices.pick((1, 1, 2, -1))
        rows, columns = (1, *type_.shape)[-2:]
        diagonal = np.eye(rows, columns)
        patterns = count, diagonal, count[::-1], np.roll(count, 1), count * step + self.choices.integer(-1, 2)
        return converted(self.choices.pick(patterns), type_)

    def other_attribute(self, attribute: Attribute, call: Node, nodes: Sequence[Node]) -> Any:
        """Like `attribute`, but mostly valid and different in meaning from the present value."""
        present = held_value(call, attribute)
        for _ in range(_ATTEMPTS):
            value = self.attribute(attribute, call, nodes)
            if _admitted(attribute.kind, [value]) not in ([], present):
                break
        return value

    def attribute(self, attribute: Attribute, call: Node, nodes: Sequence[Node]) -> Any:
        """A value for a call's attribute: near its present one, borrowed from elsewhere, or newly drawn."""
        present = (call.attrs or {}).get(attribute.name, attribute.default)
        favoured = _favoured_values(attribute.kind, self.interests)
        if self.interests.are_tested and favoured and self.choices.chance(50):
            return self.choices.pick(favoured)
        if self.choices.chance(25) and not is_permutation(present):
            held = held_value(call, attribute)
            if near := [each for value in held for each in steps_from(value, (1, 1, -1))]:
                return self.choices.pick(near)
        way = self.choices.integer(0, 9)
        if way < 5 and isinstance(present, int | float | tuple):
            return self._nearby_value(present, nodes)
        if way < 7:
            others = [value for each in nodes if each.is_call for value in (each.attrs or {}).values()]
            borrowed = [*self.shared_values(attribute, nodes), *_admitted(attribute.kind, others)]
            if borrowed := [each for each in borrowed if each != present]:
                return self.choices.pick(borrowed)
        first = call.operands[0].type if call.operands else None
        tensor = first.parts[0] if first and first.parts else first
        return attribute.kind.draw(self.choices, getattr(tensor, "rank", 1))

    def _nearby_value(self, value: Any, nodes: Sequence[Node]) -> Any:
        """Another number, or a list that differs in one element, in its order, or by zeros at its start."""
        choices = self.choices
        if isinstance(value, bool):
            return not value
        if isinstance(value, int):
            size = choices.pick(_sizes(nodes) or [1])
            return choices.pick((value + 1, value - 1, 0, 1, -1, size, value - size))
        if not isinstance(value, tuple):
            return self.number(nodes)
        if not value:
            return (0,)
        at = choices.integer(0, len(value) - 1)
        before, after = value[:at], value[at + 1 :]
        way = choices.integer(0, 9)
        if after and choices.chance(70 if is_permutation(value) else 10):
            other = choices.integer(0, len(after) - 1)
            return (*before, after[other], *after[:other], value[at], *after[other + 1 :])
        if way >= 7 and all(type(each) is int for each in value):
            return self._list_like(value, nodes)
        if way < 4 or way >= 7:
            return (*before, self._nearby_value(value[at], nodes), *after)
        zero = (0,) * len(value[at]) if isinstance(value[at], tuple) else 0
        return choices.pick(
            (
                (*[zero] * at, *value[at:]),
                (*before, zero, *after),
                (value[at],) * len(value),
                (*before, *after),
                (value[at],),
                (*before, *after, value[at]),
                (*before, 1, *value[at:]),
            )
        )

    def _list_like(self, value: tuple[int, ...], nodes: Sequence[Node]) -> tuple[int, ...]:
        """A list of the same length: without signs, of small numbers, or from the end of a shape."""
        choices = self.choices
        way, shapes = choices.integer(0, 3), shapes_of(nodes)
        if way == 0 and min(value) < 0:
            return tuple(map(abs, value))
        if way == 1 and shapes:
            return choices.pick(shapes)[-len(value) :]
        least = choices.integer(0, 1)
        return tuple(least + choices.integer(0, 2) for _ in value)

    def shared_values(self, attribute: Attribute, nodes: Sequence[Node]) -> list[Any]:
        """The values that other calls give an attribute of this name, and those that suit its kind."""
        kind = getattr(attribute.kind, "kind", attribute.kind)
        types = [each.type for each in nodes if isinstance(each.type, TensorType)]
        values = [each.attrs[attribute.name] for each in nodes if each.attrs and attribute.name in each.attrs]
        if isinstance(kind, Dtype):
            values += [each.dtype for each in types]
        elif isinstance(kind, Integers) and not kind.lengths:
            values += [each.shape for each in types]
        elif isinstance(kind, Number):
            values += [self.number(nodes)]
        if favoured := _favoured_values(kind, self.interests):
            values.append(self.choices.pick(favoured))
        return values


def steps_from(value: object, steps: Sequence[int] = (1, -1)) -> Iterator[object]:
    """The values in which one integer, however deep in lists, is larger by one of the steps."""
    if type(value) is int:
        yield from (value + each for each in steps)
    elif isinstance(value, tuple):
        for at, element in enumerate(value):
            yield from ((*value[:at], each, *value[at + 1 :]) for each in steps_from(element, steps))


def is_permutation(value: object) -> bool:
    if not isinstance(value, tuple) or not all(type(each) is int for each in value):
        return False
    return 1 < len({each % len(value) for each in value if -len(value) <= each < len(value)}) == len(value)


def held_value(call: Node, attribute: Attribute) -> list[Any]:
    """The value that a call gives an attribute, in its normal form, as a list that is empty for none."""
    return _admitted(attribute.kind, [(call.attrs or {}).get(attribute.name, attribute.default)])


def shapes_of(nodes: Sequence[Node]) -> list[tuple[Any, ...]]:
    """The shapes of those nodes that are tensors."""
    return [each.type.shape for each in nodes if isinstance(each.type, TensorType)]


def _sizes(nodes: Sequence[Node]) -> list[Any]:
    """The sizes of the nodes' axes, and their numbers of elements."""
    return [size for shape in shapes_of(nodes) for size in (*shape, math.prod(shape))]


def _admitted(kind: Kind, values: Sequence[object]) -> list[Any]:
    admitted = []
    for value in values:
        with suppress(ValueError, TypeError):
            admitted.append(kind.normalise(value))
    return [each for each in admitted if each is not None]


@lru_cache(maxsize=4096)
def _favoured_values(kind: Kind, interests: Interests) -> list[Any]:
    numbers = [int(each) if each == int(each) else each for each in interests.numbers]
    return _admitted(kind, (*interests.words, *numbers))


def converted(value: Tensor, type_: TensorType) -> Tensor:
    """The elements repeated or cut to the type's shape. One that the dtype cannot hold wraps or overflows."""
    with np.errstate(all="ignore"):
        return np.resize(value, type_.shape).astype(type_.dtype)
