"""The tensors that the two programs compute, as a graph of calls."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Final, NamedTuple

from ....interp.values import Value
from ....spec.formulas import Formula
from ....spec.operators.sizes import Condition
from ....spec.types import Size, Tensor
from ..scalars import with_one_nan
from ..values import Symbolic

# This bounds the depth of an element's term, and so of the recursion over it.
MOST_OPENED: Final = 32
_SERIALS: Final = count()


class Call(NamedTuple):
    formula: Formula
    operands: Sequence[Node]


@dataclass(eq=False)
class Node:
    """A tensor. Without a `call` it is a constant, or may be any tensor of its type.

    `samples` are its values on fixed random inputs. `is_finite` says that it is defined over the reals on all
    finite inputs. `premises` are what its calls require of symbolic sizes. `serial` is higher than that of
    its operands.
    """

    value: Value
    dtype: str
    shape: tuple[Size, ...]
    samples: Sequence[Tensor]
    is_finite: bool
    call: Call | None = None
    premises: Sequence[Condition] = ()
    serial: int = field(default_factory=_SERIALS.__next__)

    @cached_property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)

    @property
    def is_constant(self) -> bool:
        return not isinstance(self.value, Symbolic)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether it is a constant whose elements are all the same."""
        if not self.is_constant or not self.value.size:
            return False
        bits = with_one_nan(self.value).ravel().view(f"u{self.value.itemsize}")
        return bool((bits == bits[:1]).all())


def differing_calls(first: Node, second: Node, extra_depth: int) -> frozenset[Node]:
    """The calls that lead to only one of two tensors, and `extra_depth` levels of those that lead to both."""
    sides = {first: {0}, second: {1}}
    # How many levels below the highest call that both use.
    depths = {first: 0, second: 0}
    pending, opened = sorted((-each.serial, each) for each in sides), set[Node]()
    while pending and len(opened) < MOST_OPENED:
        _, node = heapq.heappop(pending)
        depth = depths[node] + (len(sides[node]) == 2)
        if node.call is None or depth > extra_depth:
            continue
        opened.add(node)
        for operand in node.call.operands:
            if operand not in sides:
                heapq.heappush(pending, (-operand.serial, operand))
            sides[operand] = sides.get(operand, set()) | sides[node]
            depths[operand] = min(depth, depths.get(operand, depth))
    return frozenset(opened)
