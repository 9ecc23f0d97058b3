"""Random tensors, each drawn as a pattern and a seed."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Final, TypeAlias

import numpy as np

from ...spec.errors import LimitError
from ...spec.limits import MAX_TENSOR_BYTES
from ...spec.operators.choices import Choices
from ...spec.types import FLOATS, Tensor, TensorType

Fill: TypeAlias = Callable[[np.random.Generator, int], Any]

_SEEDS: Final = 1024
_POOLED: Final = 512


def _uniform(low: float, high: float) -> Fill:
    return lambda random, count: random.uniform(low, high, count).round(3)


def _among(*values: float) -> Fill:
    return lambda random, count: random.choice(np.array(values), count)


def _between(low: int, high: int) -> Fill:
    return lambda random, count: random.integers(low, high + 1, count)


# Each pattern's floats, then its integers. Unsigned integers take magnitudes, and bools the lowest bit.
PATTERNS: Final[Mapping[str, tuple[Fill, Fill]]] = {
    "zeros": (_among(0, 0, -0.0), _among(0)),
    "ones": (_among(1), _among(1)),
    "bits": (_between(0, 1), _between(0, 1)),
    "signs": (_among(-1, 0, 1, -0.0), _between(-1, 1)),
    "counter": (_between(0, 3), _between(0, 3)),
    "positive": (_between(1, 5), _between(1, 5)),
    "small": (_between(-3, 3), _between(-3, 3)),
    "ties": (_among(-1.5, 0.75, 2, 2), _among(-2, 1, 3, 3)),
    "halves": (_among(*np.arange(-2.5, 3, 0.5), 0.25), _between(-5, 5)),
    "awkward": (
        _among(-2.5, -1.5, -0.5, 0.5, 0.5, 1.5, 2.5, 2.5, 0, -0.0, 1, -1, 0.3, -1.7),
        _between(-7, 7),
    ),
    "nonzero": (_among(-3, -2, -1, 1, 2, 3), _among(-4, -3, -2, -1, 1, 2, 3, 4)),
    "spread": (_uniform(-2.5, 2.5), _between(-9, 9)),
    "unit": (_uniform(0.05, 0.95), _between(0, 2)),
    "above_one": (_uniform(1.1, 3), _between(2, 7)),
    "negative": (_uniform(-3, -1.1), _between(-7, -1)),
    "special": (
        _among(0, -0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, np.nan, np.nan),
        _among(0, 1, -1, -128, 127),
    ),
    "wide": (_uniform(-300, 300), _between(-300, 300)),
}
EXTREME: Final = "extreme"

# What to draw from, simplest first. Under `TAME`, arithmetic neither overflows nor loses its precision.
TAME: Final = (
    *("ones", "zeros", "bits", "signs", "counter", "positive", "above_one", "negative", "nonzero"),
    *("small", "ties", "halves", "awkward", "unit") * 2,
    *("spread",) * 8,
)
WILD: Final = ("special", "special", "special", "wide", EXTREME, EXTREME)
_CONSTANTS: Final = (*("positive", "small", "halves", "halves") * 5, *TAME, "wide", "wide")


def _extremes(dtype: str) -> Tensor:
    if dtype in FLOATS:
        floats = np.finfo(dtype)
        finite = [
            floats.max,
            floats.min,
            floats.tiny,
            floats.smallest_subnormal,
            1 + floats.eps,
            2 / floats.eps,
        ]
        return np.array([0.0, -0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, *finite], dtype)
    if dtype == "bool":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    return np.array(
        [0, 1, max(-1, limits.min), limits.min, limits.max, limits.max - 1, limits.max // 2 + 1], dtype
    )


def _elements(pattern: str, dtype: str, seed: int, count: int) -> Tensor:
    random = np.random.default_rng(seed)
    if pattern == EXTREME:
        return random.choice(_extremes(dtype), count)
    values = PATTERNS[pattern][dtype not in FLOATS](random, count)
    if dtype == "bool":
        values = values % 2
    if dtype not in FLOATS:
        values = values.astype("int64")
    elements: Tensor = (np.abs(values) if dtype.startswith("u") else values).astype(dtype)
    return elements


@cache
def _pool(pattern: str, dtype: str) -> Tensor:
    """CotangentMode a generator takes ten times as long as cutting a small tensor out of this."""
    return _elements(pattern, dtype, len(pattern), _SEEDS + _POOLED)


def draw_tensor(type_: TensorType, choices: Choices, pattern: str) -> Tensor:
    """A new tensor of a type without `?`."""
    count, seed = math.prod(type_.shape), choices.integer(0, _SEEDS - 1)
    if count <= _POOLED:
        return _pool(pattern, type_.dtype)[seed : seed + count].reshape(type_.shape).copy()
    if count * 8 > MAX_TENSOR_BYTES:
        raise LimitError(f"{type_} is too large to draw: the limit is {MAX_TENSOR_BYTES // 8} elements")
    return _elements(pattern, type_.dtype, seed, count).reshape(type_.shape)


def draw_constant(type_: TensorType, choices: Choices, pattern: str | None = None) -> Tensor:
    """A tensor for a program's text: mostly round numbers."""
    tensor = draw_tensor(
        type_, choices, pattern or (EXTREME if choices.chance(2) else choices.pick(_CONSTANTS))
    )
    tensor.flags.writeable = False
    return tensor
