"""Telling a wrong result from a rounding difference that the program itself magnifies.

Cancellation, a comparison or a `floor` can turn one unit in the last place into any difference at all. So a
mismatch beyond the tolerance counts only if it stands still while every operand is shaken by a few units.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...interp.comparison import first_difference, mismatches, part_at
from ...interp.evaluator import Evaluator
from ...interp.observation import Observation
from ...interp.values import Value
from ...spec.module import Module
from ...spec.syntax import OpCall
from .trial import Mismatch, Trial, observe

_SHAKES = 24
_UNITS = 3
_MARGIN = 4


class _Shaken(Evaluator):
    def __init__(self, module: Module, fuel: int, seed: int) -> None:
        super().__init__(module, fuel)
        self.random = np.random.default_rng(seed)
        self.left_the_numbers = False

    def apply_operator(self, node: OpCall, operands: Sequence[Value]) -> Value:
        return self.shake(super().apply_operator(node, self.shake(tuple(operands))))

    def shake(self, value: Value) -> Value:
        if isinstance(value, tuple):
            return tuple(map(self.shake, value))
        if value.dtype.kind != "f":
            return value
        self.left_the_numbers |= not np.isfinite(value).all()
        units = self.random.integers(-_UNITS, _UNITS + 1, value.shape)
        with np.errstate(all="ignore"):
            moved = value + units * np.spacing(value).astype(np.float64)
            signed_zeros = np.copysign(0.0, units - 0.5)
            kept = np.where(value == 0, signed_zeros, value)
            return np.where(np.isfinite(moved) & (value != 0), moved, kept).astype(value.dtype)


def is_ill_conditioned(
    mismatch: Mismatch, trial: Trial, fuel: int, sides: Sequence[tuple[Module, Observation]]
) -> bool:
    """Whether rounding can explain the mismatch. `sides` are the source, then the target if we can run it.

    So can an infinity or a NaN on the source's way, since no reordering of arithmetic preserves those.
    """
    for seed in range(_SHAKES):
        for position, (module, steady) in enumerate(sides):
            evaluator = _Shaken(module, fuel, seed)
            shaken = observe(evaluator, trial)
            if (position == 0 and evaluator.left_the_numbers) or _moves(mismatch, steady, shaken):
                return True
    return False


def _moves(mismatch: Mismatch, steady: Observation, shaken: Observation) -> bool:
    upto = mismatch.index + 1
    if _outline(steady, upto) != _outline(shaken, upto):
        return True
    if mismatch.difference is None:
        return False
    path, expected, actual = mismatch.difference
    was, now = (part_at(each.events[mismatch.index].seen, path) for each in (steady, shaken))
    if not _comparable_floats(expected, actual, was, now):
        return first_difference(was, now, exact=False) is not None
    with np.errstate(all="ignore"):
        gap = abs(expected.astype(np.float64) - actual)
        movement = abs(was.astype(np.float64) - now)
        explained = (gap <= _MARGIN * movement) | (np.isfinite(was) != np.isfinite(now))
    return bool((explained & mismatches(expected, actual, exact=False)).any())


def _outline(observation: Observation, upto: int) -> list[str]:
    return [event.action for event in observation.events[:upto] if event.seen is not None]


def _comparable_floats(first: Value, *others: Value) -> bool:
    return all(
        isinstance(each, np.ndarray) and each.dtype.kind == "f" and each.shape == first.shape
        for each in (first, *others)
    )
