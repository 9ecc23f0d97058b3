"""Traits: the facts about an operator that passes, the generator, the checker and the prover rely on."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..types import Size


class Fusion(enum.Enum):
    """How a call may share a kernel with its neighbours. These are TVM's operator patterns."""

    ELEMENTWISE = "Each output reads the inputs at its own position."
    INJECTIVE = "Each output reads one position of an input."
    REDUCTION = "Takes in its producers, and ends a group."
    ANCHOR = "A loop nest of its own, into which only elementwise consumers fit."
    OPAQUE = "Stays alone."


def _one_term(*_: Any) -> int:
    return 1


@dataclass(frozen=True, kw_only=True)
class Traits:
    """Facts that hold for every call of an operator. Each default claims nothing.

    Operands are given by position.
    """

    # A result element is one fixed function of the operands' elements at its position, after broadcasting.
    elementwise: bool = False
    # Swapping the two operands does not change the result.
    commutative: bool = False
    # Groups of operands. Over the reals, the result is linear in each group while all other operands are
    # fixed: `add` has ((0, 1),), and the bilinear `multiply` has ((0,), (1,)).
    linear_in: tuple[tuple[int, ...], ...] = ()
    # Those linear maps have no negative coefficient, as long as no operand of another group is negative.
    nonnegative_coefficients: bool = False
    # The operator is an index map: a result element is zero or a copy of an element of these operands.
    # Which one depends only on the attributes, the shapes and the other operands.
    moves: tuple[int, ...] = ()
    # The result holds the first operand's elements in the same row-major order, as after a reshape.
    keeps_order: bool = False
    # A result element is the maximum of a fixed set of the one operand's elements. The first wins a tie.
    selects_maximum: bool = False
    # Operands whose elements do not matter.
    type_only: tuple[int, ...] = ()
    # Operands in which the result is a step function, so that its derivative is zero.
    piecewise_constant_in: tuple[int, ...] = ()
    # Operands that are first cast to the result's dtype.
    converts: tuple[int, ...] = ()
    # Apart from those casts it never rounds: it only moves, selects, compares, negates or takes whole parts.
    exact: bool = False
    # `terms(attrs, *shapes)`: at most this many terms are added or multiplied into one result element.
    terms: Callable[..., Size] = _one_term
    # A result element is a sum of operand elements divided by a count.
    averages: bool = False
    # It divides the first operand by the second, and so traps on an integer divisor of zero.
    divides: bool = False
    # Its integer arithmetic may leave the dtype's range, and then wraps.
    wraps: bool = False
    fusion: Fusion = Fusion.OPAQUE

    @property
    def bilinear(self) -> bool:
        return self.linear_in == ((0,), (1,))

    def may_round(self, operand_dtypes: Sequence[str], result_dtype: str) -> bool:
        """Whether a float result of a call with these dtypes can differ from the exact one."""
        return not self.exact or any(operand_dtypes[each] != result_dtype for each in self.converts)


def elementwise(**others: Any) -> Traits:
    return Traits(**{"elementwise": True, "fusion": Fusion.ELEMENTWISE, **others})


def linear(*operands: int, **others: Any) -> Traits:
    """The traits of an operator that is linear in these operands together, with no negative coefficient."""
    return Traits(**{"linear_in": (operands,), "nonnegative_coefficients": True, **others})


def sum_of_products(terms: Callable[..., Size]) -> Traits:
    """The traits of a matrix product or a convolution."""
    return Traits(
        linear_in=((0,), (1,)),
        nonnegative_coefficients=True,
        converts=(0, 1),
        terms=terms,
        wraps=True,
        fusion=Fusion.ANCHOR,
    )


def index_map(*operands: int, **others: Any) -> Traits:
    """The traits of an operator that only moves the elements of these operands."""
    return linear(*operands, **{"moves": operands, "exact": True, "fusion": Fusion.INJECTIVE, **others})


def reshaping(**others: Any) -> Traits:
    """The traits of an operator that keeps the first operand's elements in their order."""
    return index_map(0, keeps_order=True, **others)
