"""What another compiler's rounding could do: forward runs in which every operand is moved by a few units."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Final

import numpy as np

from ...interp.comparison import mismatches
from ...interp.values import Value
from ...spec.errors import OutOfFuel, Trap
from ...spec.types import Tensor
from .calls import Undecidable
from .leaves import leaves, structure_mismatch
from .probe import Probe, Run

# How many times the movement under shaking is put down to rounding.
MARGIN: Final = 4

_SEEDS: Final = 6
_UNITS: Final = 3


def _shake(random: np.random.Generator, sign: int, at_kinks: bool, tensor: Tensor) -> Tensor:
    if tensor.dtype.kind != "f":
        return tensor
    units = sign * random.choice([-1, 1], tensor.shape) * random.integers(1, _UNITS + 1, tensor.shape)
    with np.errstate(all="ignore"):
        # Every compiler gets short numbers exactly, so their ties are real.
        still = ~np.isfinite(tensor) if at_kinks else ~(np.abs(np.fmod(tensor, 1 / 16)) > 0)
        moved = tensor + units * np.spacing(tensor).astype(np.float64)
        return np.asarray(np.where(still, tensor, moved)).astype(tensor.dtype)


def shaken_runs(probe: Probe, directions: Tensor, *, at_kinks: bool) -> Iterator[Run | None]:
    """None stands for a run that had no result. Runs come in opposite pairs, to straddle a kink."""
    for seed in range(_SEEDS):
        for sign in (1, -1):
            try:
                yield probe.run(directions, partial(_shake, np.random.default_rng(seed), sign, at_kinks))
            except (Trap, OutOfFuel, Undecidable):
                yield None


def rounding_explains(probe: Probe, steady: Value, actual: Value) -> bool:
    """Whether shaking moves the result about as far as `actual` is from it."""
    for run in shaken_runs(probe, np.zeros((probe.size, 1)), at_kinks=False):
        if run is None or structure_mismatch(steady, run.result):
            return True
        if not structure_mismatch(steady, actual) and any(
            map(_moves_as_far, leaves(steady), leaves(run.result), leaves(actual))
        ):
            return True
    return False


def _moves_as_far(steady: Tensor, shaken: Tensor, actual: Tensor) -> bool:
    wide = steady.astype(np.float64)
    with np.errstate(all="ignore"):
        explained = ~np.isfinite(wide + shaken) | (np.abs(wide - actual) <= MARGIN * np.abs(wide - shaken))
    return bool((explained & mismatches(steady, np.asarray(actual), exact=False)).any())
