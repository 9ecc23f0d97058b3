"""The operators, types, attributes and constants that go into a graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Final

import numpy as np

from ....spec.operators import Attribute, Operator
from ....spec.operators.attributes import Dtype, Integers, Number
from ....spec.operators.choices import Choices
from ....spec.types import FLOATS, Tensor, TensorType
from ..options import Options
from ..tensors import draw_constant
from .graph import Interests, Node

_RANKS: Final = (2, 1, 2, 3, 4, 2, 3, 4)
_SIZES: Final = (2, 3, 4, 1, 2, 3, 5)
_NUMBERS: Final = (1, 0, 2, -1, 0, 1, 0.5, 3, -2, 2, 4, -0.5, -3, 0.25, -0.0, 6, 100)
_NEIGHBOURS: Final = 3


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

    def size(self) -> int:
        return self.choices.pick(_SIZES)

    def shape(self) -> tuple[int, ...]:
        """Half the time all sizes are equal, which hides a mixed-up axis from the type checker."""
        rank = self.choices.pick(_RANKS)
        if self.choices.chance(50):
            return tuple(self.size() for _ in range(rank))
        return (self.choices.integer(2, 3),) * rank

    def dtype(self, among: Sequence[str], *, usual: bool = True) -> str | None:
        """One of these dtypes that the options allow. If `usual`, mostly the first float."""
        allowed = [each for each in self.options.dtypes if each in among]
        floats = [each for each in allowed if each in FLOATS]
        if floats and (self.options.differentiable or (usual and not self.choices.chance(25))):
            return floats[0] if usual else self.choices.pick(floats)
        return self.choices.pick(allowed) if allowed else None

    def nearby_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape with an axis or a size changed, mostly so that the two still broadcast."""
        at = self.choices.integer(0, max(len(shape) - 1, 0))
        before, after = shape[:at], shape[at + 1 :]
        return self.choices.pick(
            (
                (),
                shape[1:],
                shape[-1:],
                (*before, 1, *after),
                (*before, 1, *after),
                (*before, size := self.size(), *after),
                (size, *shape),
                (1, *shape),
                (*shape, 1),
                (*shape[at : at + 1], *(1 for _ in after)),
                shape[::-1],
            )
        )

    def number(self, nodes: Sequence[Node]) -> float:
        """A round number, a favoured one, or one that the graph holds as a size or a constant."""
        choices = self.choices
        if self.interests.numbers and choices.chance(25):
            return choices.pick(self.interests.numbers)
        if choices.chance(20):
            shapes = [each.type.shape for each in nodes if isinstance(each.type, TensorType)]
            held = [each.value.item() for each in nodes if each.value is not None and each.value.size == 1]
            held += [size for shape in shapes for size in (*shape, math.prod(shape))]
            if held and (value := choices.pick(held)):
                return float(choices.pick((value, value, value, -value, 1 / value)))
        return choices.pick(_NUMBERS)

    def constant(self, type_: TensorType, nodes: Sequence[Node]) -> Tensor:
        if self.choices.chance(60 if type_.shape else 15):
            return draw_constant(type_, self.choices)
        return converted(np.asarray(self.number(nodes)), type_)

    def attribute(self, attribute: Attribute, rank: int, nodes: Sequence[Node]) -> Any:
        """A value of the attribute's kind: drawn, or borrowed from the graph or the interests."""
        borrowed = self.borrowable(attribute, nodes) if self.choices.chance(30) else []
        return self.choices.pick(borrowed) if borrowed else attribute.kind.draw(self.choices, rank)

    def borrowable(self, attribute: Attribute, nodes: Sequence[Node]) -> list[Any]:
        kind = getattr(attribute.kind, "kind", attribute.kind)
        types = [each.type for each in nodes if isinstance(each.type, TensorType)]
        values = [each.attrs[attribute.name] for each in nodes if attribute.name in (each.attrs or {})]  # type: ignore[index]
        if isinstance(kind, Dtype):
            values += [each.dtype for each in types]
        elif isinstance(kind, Integers) and not kind.lengths:
            values += [each.shape for each in types]
        elif isinstance(kind, Number):
            values += [self.number(nodes)]
        for value in (*self.interests.words, *self.interests.numbers):
            with suppress(ValueError, TypeError):
                values.append(kind.normalise(value))
        return values


def converted(value: Tensor, type_: TensorType) -> Tensor:
    """The elements repeated or cut to the type's shape. One that the dtype cannot hold wraps or overflows."""
    with np.errstate(all="ignore"):
        return np.resize(value, type_.shape).astype(type_.dtype)
