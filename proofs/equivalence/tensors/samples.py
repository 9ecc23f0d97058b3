"""The values of tensors on fixed random inputs. They only suggest which tensors may be equal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from ....spec.types import FLOATS, Tensor, is_float_dtype
from ..scalars import with_one_nan

SAMPLES: Final = 2
_SPECIAL_FLOATS: Final = (0.0, -0.0, np.inf, -np.inf, np.nan)


def draw(random: np.random.Generator, shape: tuple[int, ...], dtype: str, *, finite: bool) -> list[Tensor]:
    """A sample that keeps a deep network's values moderate and its variances positive, and a wilder one."""
    if dtype not in FLOATS:
        small, large = random.integers(1, 100, shape), random.integers(-(2**62), 2**62, shape)
        return [np.asarray(each % 2 if dtype == "bool" else each).astype(dtype) for each in (small, large)]
    noise = np.asarray(random.random(shape, np.float32)) * 2 - 1
    moderate = noise / 2 + 1 if len(shape) < 2 else noise * (3 / max(1, math.prod(shape[1:]))) ** 0.5
    wild = np.array(random.random(shape, np.float32) * 4 - 2)
    if not finite and wild.size > 1:
        wild.flat[random.integers(wild.size, size=len(_SPECIAL_FLOATS))] = _SPECIAL_FLOATS
    return [np.asarray(moderate).astype(dtype), wild.astype(dtype)]


def _tolerance(sample: Tensor) -> float:
    return 5e-2 if sample.itemsize == 2 else 1e-3


def magnitude(sample: Tensor) -> float:
    """A number that does not depend on the order of the elements."""
    sizes = np.abs(sample.astype(np.float64))
    return float(sizes.sum(where=sizes < 1e100)) / max(1, sample.size)


def similar_magnitudes(first: float, second: float) -> bool:
    return abs(first - second) <= 0.02 * max(first, second) + 1e-5


def same_bits(first: Tensor, second: Tensor) -> bool:
    return with_one_nan(first).tobytes() == with_one_nan(second).tobytes()


def agree(firsts: Sequence[Tensor], seconds: Sequence[Tensor], *, roughly: bool) -> bool:
    if firsts[0].shape != seconds[0].shape:
        return False
    check = _are_close if roughly and is_float_dtype(firsts[0].dtype) else same_bits
    return all(map(check, firsts, seconds))


def _are_close(first: Tensor, second: Tensor) -> bool:
    x, y = first.astype(np.float64), second.astype(np.float64)
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite], y[finite]
    with np.errstate(all="ignore"):
        return bool((np.abs(x - y) <= _tolerance(first) * (np.abs(x).max(initial=0) + 0.01)).all())
