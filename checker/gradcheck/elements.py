"""Holding each element of a gradient to the oracle, within the one tolerance.

A forward run gives the derivative along a few directions. So the elements are cut into a few blocks, with a
random direction in each, and a block that disagrees is cut again until one element is left.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Final

import numpy as np

from ...interp.leaves import leaves, map_leaves
from ...interp.values import Value
from ...spec.errors import LimitError, OutOfFuel, Trap
from ...spec.types import Tensor
from ..compare.perturb import Perturbation, is_float, perturbations, widened
from ..compare.status import Skip
from ..compare.tolerance import MARGIN, Agreement, Tolerance, Unchecked, distance
from .finite_differences import UnknownDerivative
from .oracle import ForwardRun, Oracle, form_mismatch
from .tangent import TANGENT_ERROR

# Up to so many elements, each has a direction of its own.
_FEW_ELEMENTS: Final = 48
_BLOCKS: Final = 8
# How many blocks without a derivative are cut again, in case only a few of their elements lack one.
_SPARE_CUTS: Final = 4
_FIRST_RERUNS: Final = 2
# Below this, the oracle's own float64 loses digits.
_UNDERFLOW: Final = 1e-290
# A tolerance beyond this share of the gradient, or of 1, would let anything through.
_SWALLOWING_SHARE: Final = 0.25


class WrongElement(Exception):
    def __init__(self, element: int, found: float, wanted: float) -> None:
        self.element = element
        self.found = found
        self.wanted = wanted


class ElementCheck:
    """Compares the gradients claimed for one input. `first` is a forward run, which gives the result."""

    def __init__(self, oracle: Oracle, random: np.random.Generator, *, strict_kinks: bool) -> None:
        self.oracle = oracle
        self.random = random
        self.strict_kinks = strict_kinks
        self.is_small = oracle.size <= _FEW_ELEMENTS
        self.first = oracle.run(
            np.eye(oracle.size, max(1, oracle.size)) if self.is_small else np.ones((oracle.size, 1))
        )
        self.spare_cuts = _SPARE_CUTS
        self.unchecked = np.zeros(oracle.size, bool)
        self.reason = Skip.NO_DERIVATIVE

    def compare(
        self, gradients: Value, upstream: Value, reruns: Iterator[tuple[Value, Value]]
    ) -> Agreement | Skip:
        """`reruns` gives pairs of plain and perturbed gradients. Raises `WrongElement`."""
        self.upstream, self.reruns, self.tolerance = upstream, reruns, Tolerance(gradients)
        self.claimed = self.oracle.flatten(leaves(gradients))
        self.bounds = self.oracle.flatten(self.tolerance.bounds)
        with np.errstate(all="ignore"):
            self._check_non_finite()
            if self.oracle.size:
                first_bounds = self.bounds
                self._check(range(self.oracle.size))
                if self.bounds is not first_bounds and not self.is_small:
                    # The directions were weighted by tolerances that have grown since.
                    self._check(range(self.oracle.size))
        return self._agreement()

    def _widen(self, times: int | None) -> None:
        for plain, perturbed in islice(self.reruns, times):
            self.tolerance.widen(plain, perturbed)
        self.bounds = self.oracle.flatten(self.tolerance.bounds)

    def _check_non_finite(self) -> None:
        """A gradient must be finite, unless it overflows or the result uses something that is not finite."""
        suspects = ~np.isfinite(self.claimed)
        # Other compilers let an element that `where` leaves out spoil the gradient, by convention.
        is_excused = (
            self.first.uses_singular_element if self.strict_kinks else self.first.uses_singular_tensor
        )
        if suspects.any() and not is_excused:
            while (wrong := np.flatnonzero(suspects & np.isfinite(self.bounds))).size:
                if not (pair := next(self.reruns, None)):
                    wanted = self.oracle.run(np.eye(self.oracle.size, 1, -wrong[0])).slopes(self.upstream)[0]
                    raise WrongElement(int(wrong[0]), self.claimed[wrong[0]], wanted)
                self.tolerance.widen(*pair)
                self._widen(0)
            self.reason = Skip.GRADIENT_OVERFLOWS
        self.unchecked |= suspects

    def _check(self, elements: range) -> None:
        blocks, directions = self._cut(elements)
        is_first = self.is_small and len(elements) == self.oracle.size
        slopes = (self.first if is_first else self.oracle.run(directions)).slopes(self.upstream)
        found = np.where(self.unchecked, 0.0, self.claimed) @ directions
        is_open = np.isfinite(slopes) & np.array(
            [not self.unchecked[each.start : each.stop].all() for each in blocks]
        )
        gaps = np.where(is_open, abs(found - slopes), 0.0)
        allowed, oracle_moved = self._allowed(directions, slopes, gaps)
        for column in np.flatnonzero((gaps > 0) | ~np.isfinite(slopes)):
            block, weight = blocks[column], abs(directions[:, column]).max()
            is_wrong = gaps[column] > allowed[column]
            if is_wrong and len(block) == 1:
                raise WrongElement(
                    block[0], self.claimed[block[0]], slopes[column] / directions[block[0], column]
                )
            is_vague = not np.isfinite(slopes[column]) or (
                len(block) > 1 and oracle_moved[column] > allowed[column] / 2
            )
            if len(block) > 1 and (is_wrong or (is_vague and self.spare_cuts)):
                self.spare_cuts -= not is_wrong
                self._check(block)
            elif is_vague:
                self._leave(block, Skip.ROUNDING if np.isfinite(slopes[column]) else self.reason)
            else:
                self._leave_swallowed(block, oracle_moved[column] / weight if len(block) == 1 else 0.0)

    def _allowed(self, directions: Tensor, slopes: Tensor, gaps: Tensor) -> tuple[Tensor, Tensor]:
        """Per direction, the tolerance and the oracle's own part of it. Both grow while a gap is larger."""
        oracle_moved = np.zeros(slopes.shape)

        def allowed() -> Tensor:
            terms = np.where(directions == 0, 0.0, directions * self.bounds[:, None])
            return np.asarray(np.hypot.reduce(abs(terms), axis=0) + oracle_moved + _UNDERFLOW)

        for _ in range(_FIRST_RERUNS):
            if (gaps > allowed()).any():
                self._widen(1)
        for perturbation in perturbations():
            if not (gaps > allowed()).any():
                break
            self._widen(1)
            with suppress(Trap, OutOfFuel, LimitError, UnknownDerivative):
                rerun = self.oracle.run(directions, perturbation, off_ties=not self.strict_kinks)
                oracle_moved = np.maximum(oracle_moved, MARGIN * self._movement(rerun, slopes, perturbation))
        return allowed(), oracle_moved

    def _movement(self, rerun: ForwardRun, slopes: Tensor, perturbation: Perturbation) -> Tensor:
        if form_mismatch(self.upstream, rerun.result):
            return np.full(slopes.shape, np.inf)
        # The weighted sum rounds too. Fields of the result may share a tangent, whose own error then cancels.
        weights = map_leaves(
            lambda each: widened(each) * (1 + TANGENT_ERROR * perturbation.noise(each.shape)), self.upstream
        )
        return distance(slopes, rerun.slopes(weights))

    def _cut(self, elements: range) -> tuple[list[range], Tensor]:
        """In a block, an element weighs more the less tolerance it has, so that a large one hides none."""
        count = len(elements) if self.is_small else min(_BLOCKS, len(elements))
        blocks = [
            elements[len(elements) * i // count : len(elements) * (i + 1) // count] for i in range(count)
        ]
        directions = np.zeros((self.oracle.size, count))
        for column, block in enumerate(blocks):
            directions[block.start : block.stop, column] = self._weights(block) if len(block) > 1 else 1.0
        return blocks, directions

    def _weights(self, block: range) -> Tensor:
        bounds = self.bounds[block.start : block.stop]
        least = min(bounds.min(initial=1.0, where=bounds > 0), 1.0)
        scales = least / np.maximum(bounds, least) * ~self.unchecked[block.start : block.stop]
        factors = self.random.uniform(-1, 1, len(block))
        return np.asarray(scales * (factors / 2 + np.copysign(0.5, factors)))

    def _leave(self, block: range, reason: Skip) -> None:
        self.unchecked[block.start : block.stop] = True
        self.reason = reason

    def _leave_swallowed(self, block: range, extra: float) -> None:
        part = slice(block.start, block.stop)
        swallowed = self.bounds[part] + extra > _SWALLOWING_SHARE * np.maximum(abs(self.claimed[part]), 1)
        if swallowed.any():
            self.unchecked[part] |= swallowed
            self.reason = Skip.ROUNDING

    def _agreement(self) -> Agreement | Skip:
        if self.unchecked.all() and self.unchecked.size:
            return self.reason
        oracle = self.oracle
        masks = {
            index: self.unchecked[start : start + leaf.size].reshape(leaf.shape)
            for index, (leaf, start) in enumerate(zip(oracle.leaves, oracle.starts, strict=False))
            if is_float(leaf)
        }
        return Agreement(
            {at: Unchecked(mask, self.reason) for at, mask in masks.items() if mask.any() or not mask.size}
        )
