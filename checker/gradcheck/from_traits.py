"""Tangent rules that follow from an operator's traits and its kernel, with no calculus."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...interp.leaves import leaves, map_leaves, with_leaves
from ...interp.values import Value
from ...spec.operators.planes import from_planes, to_planes
from ...spec.operators.traits import Traits
from ...spec.types import Tensor
from .tangent import ZERO, Call, Rule, Tangent


def rule_from_traits(traits: Traits, active: set[int]) -> Rule | None:
    """The rule for a call in which the operands at these positions have tangents, if the traits give one."""
    if traits.keeps_order and active == {0}:
        return _reshape
    if active <= set(traits.moves):
        return _move
    if traits.selects_maximum:
        return _select_maximum
    return _linear if active <= {each for group in traits.linear_in for each in group} else None


def gathered(sources: Sequence[Tensor], tangents: Sequence[Tangent], positions: Value) -> Any:
    """The tangents at `positions`, which number the elements of all sources from 1. 0 stands for none."""
    table = np.zeros((1 + sum(each.size for each in sources), _directions(tangents)))
    start = 1
    for source, tangent in zip(sources, tangents, strict=True):
        if tangent is not ZERO:
            table[start : start + source.size] = tangent.reshaped([source.size]).slopes
        start += source.size
    return map_leaves(lambda each: Tangent(table.take(each.astype(np.intp), 0)), positions)


def _directions(tangents: Sequence[Tangent]) -> int:
    return next(int(each.slopes.shape[-1]) for each in tangents if each is not ZERO)


def _reshape(call: Call, tangent: Tangent, *others: Tangent) -> Tangent:
    return tangent.reshaped(call.result.shape)


def _move(call: Call, *tangents: Any) -> Any:
    """Run the kernel on the positions of the elements, to see where each goes."""
    moved, sources = call.operator.traits.moves, list[Tensor]()

    def numbered(tensor: Tensor) -> Tensor:
        start = 1.0 + sum(each.size for each in sources)
        sources.append(tensor)
        return np.arange(start, start + tensor.size).reshape(tensor.shape)

    operands = [map_leaves(numbered, each) if at in moved else each for at, each in enumerate(call.operands)]
    return gathered(sources, leaves(tuple(tangents[at] for at in sorted(moved))), call.kernel(operands))


def _linear(call: Call, *tangents: Any) -> Any:
    """Run the kernel on the tangents of each group of operands in which it is linear."""
    count = _directions(leaves(tangents))
    totals = [np.zeros((*each.shape, count)) for each in leaves(call.result)]
    for group in call.operator.traits.linear_in:
        for direction in range(count):
            operands = list(call.operands)
            for at in group:
                pairs = zip(leaves(operands[at]), leaves(tangents[at]), strict=True)
                operands[at] = with_leaves(operands[at], (_along(*pair, direction) for pair in pairs))
            if any(each.any() for at in group for each in leaves(operands[at])):
                for total, slopes in zip(totals, leaves(call.kernel(operands)), strict=True):
                    total[..., direction] += slopes
    return with_leaves(call.result, map(Tangent, totals))


def _along(operand: Tensor, tangent: Tangent, direction: int) -> Tensor:
    return np.zeros(operand.shape) if tangent is ZERO else tangent.slopes[..., direction].copy()


def _select_maximum(call: Call, tangent: Tangent) -> Any:
    """Pool the elements' ranks, in which the earlier of two equal elements is the higher."""
    (data,) = call.operands
    planes = to_planes(call.attrs, data)
    ascending = np.lexsort((-np.arange(data.size), planes.ravel()))
    ranks = from_planes(call.attrs, (1.0 + np.argsort(ascending)).reshape(planes.shape))
    winners = np.maximum(call.kernel([ranks]), 0).astype(np.intp)
    position_by_rank = np.concatenate([[0], 1 + np.argsort(ranks, axis=None)])
    return gathered([data], [tangent], position_by_rank[winners])
