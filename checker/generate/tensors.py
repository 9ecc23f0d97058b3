"""Random tensors, each drawn as a pattern and a seed."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Final, TypeAlias

import numpy as np

from ...spec.errors import LimitError
from ...spec.limits import MAX_TENSOR_BYTES
from ...spec.operators.choices import Choices
from ...spec.types import FLOATS, INTEGERS, Tensor, TensorType, float_limits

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

# What to draw from, simplest first. On ordinary patterns, arithmetic seldom overflows or loses precision.
ORDINARY_PATTERNS: Final = (
    *("ones", "zeros", "bits", "signs", "counter", "positive", "above_one", "negative", "nonzero"),
    *("small", "ties", "halves", "awkward", "unit") * 2,
    *("spread",) * 8,
)
SPECIAL_PATTERNS: Final = ("special", "special", "special", "wide", EXTREME, EXTREME)
_CONSTANTS: Final = (*("positive", "small", "halves", "halves") * 5, *ORDINARY_PATTERNS, "wide", "wide")


def _extremes(dtype: str) -> Tensor:
    if dtype in FLOATS:
        floats = float_limits(dtype)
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
    """Seeding a generator takes ten times as long as cutting a small tensor out of this."""
    return _elements(pattern, dtype, len(pattern), _SEEDS + _POOLED)


def draw_tensor(type_: TensorType, choices: Choices, pattern: str) -> Tensor:
    """A new tensor of a type without `?`."""
    count, seed = math.prod(type_.shape), choices.integer(0, _SEEDS - 1)
    if count <= _POOLED:
        return _pool(pattern, type_.dtype)[seed : seed + count].reshape(type_.shape).copy()
    return _elements(pattern, type_.dtype, seed, _element_count(type_)).reshape(type_.shape)


def draw_between(type_: TensorType, choices: Choices, low: float, high: float) -> Tensor:
    """Elements spread evenly from `low` to `high`, as far as the dtype reaches."""
    fractions = _fractions(type_, choices)
    if type_.dtype in FLOATS:
        return _converted(low + (high - low) * fractions, type_)
    return _converted(np.floor(math.ceil(low) + (math.floor(high) - math.ceil(low) + 1) * fractions), type_)


def draw_any_magnitude(type_: TensorType, choices: Choices) -> Tensor:
    """Floats of either sign over many powers of ten, or integers from the dtype's whole range."""
    if type_.dtype not in INTEGERS:
        decades = 3 if type_.dtype == "float16" else 8
        exponents, signs = 2 * _fractions(type_, choices) - 1, np.sign(_fractions(type_, choices) - 0.5)
        return _converted(signs * 10 ** (decades * exponents), type_)
    random, limits = np.random.default_rng(choices.integer(0, _SEEDS - 1)), np.iinfo(type_.dtype)
    values = random.integers(limits.min, limits.max, _element_count(type_), type_.dtype, endpoint=True)
    if choices.chance(60):
        values >>= random.integers(0, limits.bits - 1, values.shape, type_.dtype)
    return np.asarray(values.reshape(type_.shape))


def draw_near(type_: TensorType, choices: Choices, numbers: Sequence[float]) -> Tensor:
    """Elements at these numbers and on both sides of them or, a third of the time, one such value in all."""
    with np.errstate(all="ignore"):
        options = np.concatenate([_neighbours(number, type_.dtype) for number in numbers])
    if choices.chance(33):
        return np.full(type_.shape, options[choices.integer(0, len(options) - 1)])
    return np.asarray(options[(_fractions(type_, choices) * len(options)).astype(np.intp)])


def filled_with(type_: TensorType, number: float) -> Tensor:
    """Every element is the value of the dtype that is nearest to the number."""
    with np.errstate(all="ignore"):
        return np.full(type_.shape, _neighbours(number, type_.dtype)[0])


def _neighbours(number: float, dtype: str) -> Tensor:
    """The number itself, and then values on both sides of it."""
    if dtype in INTEGERS:
        limits, whole = np.iinfo(dtype), int(number)
        near = (whole, whole, whole - 1, whole + 1, -whole, 2 * whole + 1)
        return np.array([min(max(each, limits.min), limits.max) for each in near], dtype)
    scalar = TensorType((), dtype)
    centre = _converted(np.array(float(number)), scalar)
    steps = [np.nextafter(centre, np.array(side, dtype)) for side in (-np.inf, np.inf)] if number else []
    around = [number * factor for factor in (1, 1, -1, 0.5, 0.9, 1.1, 2, 10)] + [number - 1, number + 1]
    return _converted(
        np.array([*around, *map(float, steps)], np.float64), TensorType((len(steps) + 10,), dtype)
    )


def _fractions(type_: TensorType, choices: Choices) -> Tensor:
    """Numbers from 0 to 1, in the type's shape."""
    count, seed = _element_count(type_), choices.integer(0, _SEEDS - 1)
    if count <= _POOLED:
        return _fraction_pool()[seed : seed + count].reshape(type_.shape)
    return np.random.default_rng(seed).random(type_.shape)


@cache
def _fraction_pool() -> Tensor:
    """Of three digits, so that a witness is easy to read."""
    return np.random.default_rng(0).integers(1, 1000, _SEEDS + _POOLED) / 1000


def _converted(values: Tensor, type_: TensorType) -> Tensor:
    """The nearest finite values of the type's dtype."""
    if type_.dtype == "bool":
        return np.asarray(values > 0)
    if type_.dtype in FLOATS:
        high = float(float_limits(type_.dtype).max)
        low = -high
    else:
        # The largest 64-bit integer rounds up as a float.
        low, high = np.iinfo(type_.dtype).min, np.nextafter(float(np.iinfo(type_.dtype).max + 1), 0)
    return np.asarray(np.minimum(np.maximum(values, low), high)).astype(type_.dtype)


def _element_count(type_: TensorType) -> int:
    count = math.prod(type_.shape)
    if count * 8 > MAX_TENSOR_BYTES:
        raise LimitError(f"{type_} is too large to draw: the limit is {MAX_TENSOR_BYTES // 8} elements")
    return int(count)


def draw_constant(type_: TensorType, choices: Choices, pattern: str | None = None) -> Tensor:
    """A tensor for a program's text: mostly round numbers."""
    tensor = draw_tensor(
        type_, choices, pattern or (EXTREME if choices.chance(2) else choices.pick(_CONSTANTS))
    )
    tensor.flags.writeable = False
    return tensor
