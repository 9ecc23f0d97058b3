"""Small calls of an operator, with inputs on which its result shows what it does."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, Final, NamedTuple

import numpy as np

from ..errors import LimitError, Trap, TypeCheckError
from ..types import FLOATS, Tensor, TensorType, Type, type_of_tensor
from .attributes import REQUIRED
from .axes import with_size
from .choices import SeededChoices
from .chosen_examples import CHOSEN_EXAMPLES
from .definition import Operand, Operator
from .drawing import DrawnCall, NoCall, draw_call

_DRAWS: Final = 200
_CALLS_IMPROVED: Final = 4
_CALLS_TRIED: Final = 40
_INPUTS_TRIED: Final = 6
_DTYPES: Final = ("float32", "int32", "bool"), ("float32", "int32", "bool", "int8", "uint8", "int64")
_NARROWER: Final = {"f": "float32", "i": "int32", "b": "bool"}
_BEST_SIZE: Final = 6


class Example(NamedTuple):
    """A call, its operands and its result."""

    call: DrawnCall
    inputs: tuple[Any, ...]
    result: Any


def tensors_in(types: Sequence[Type]) -> list[TensorType]:
    return [each for type_ in types for each in type_.parts or [type_] if isinstance(each, TensorType)]


def result_of(operator: Operator, call: DrawnCall) -> Type | None:
    """The type of a call, or None if it is refused."""
    # A user's relation may take for granted the ranks that its `draw` proposes.
    with suppress(TypeCheckError, LimitError, IndexError, ValueError):
        return operator.result_type(operator.settings(call[1]), call[0])
    return None


@lru_cache(maxsize=4)
def drawn_calls(operator: Operator) -> list[DrawnCall]:
    """Always the same well-typed calls. Each also comes with as few attributes as it can do with."""
    choices, calls = SeededChoices(0), dict[str, DrawnCall]()
    for dtypes in _DTYPES:
        with suppress(NoCall):
            for _ in range(_DRAWS):
                types, attrs = draw_call(operator, choices, dtypes=dtypes)
                given = operator.without_defaults(vars(operator.settings(attrs)))
                call = types, {name: attrs[name] for name in given}
                calls |= {repr(each): each for each in (call, _with_fewer_attributes(operator, call))}
        if calls:
            break
    chosen = _chosen(operator)
    return [*calls.values(), *([chosen.call] if chosen else [])]


def _chosen(operator: Operator) -> Example | None:
    if operator.name not in CHOSEN_EXAMPLES:
        return None
    values, attrs = CHOSEN_EXAMPLES[operator.name]
    inputs = tuple(each.astype(_NARROWER[each.dtype.kind]) for each in map(np.array, values))
    types = tuple(map(type_of_tensor, inputs))
    # A user's entry of the same name may take other calls.
    if not result_of(operator, (types, attrs)):
        return None
    return Example((types, attrs), inputs, operator.evaluate(operator.settings(attrs), inputs))


def _with_fewer_attributes(operator: Operator, call: DrawnCall) -> DrawnCall:
    for attribute in operator.attributes:
        if attribute.name in call[1] and attribute.default is not REQUIRED:
            fewer = call[0], {name: value for name, value in call[1].items() if name != attribute.name}
            call = fewer if result_of(operator, fewer) else call
    return call


def improved(operator: Operator, call: DrawnCall, cost: Callable[[DrawnCall], float]) -> DrawnCall:
    """A well-typed call that is reached by small changes, each of which lowers the cost."""
    while True:
        better = min([call, *(each for each in _neighbours(call) if result_of(operator, each))], key=cost)
        if better is call:
            return call
        call = better


def _neighbours(call: DrawnCall) -> Iterator[DrawnCall]:
    types, attrs = call
    for name, value in attrs.items():
        if type(value) is int:
            yield from ((types, attrs | {name: other}) for other in (0, 1, 2))
        elif isinstance(value, tuple):
            others = [
                (1,),
                (1, 2, 0),
                *(with_size(value, at, n) for at in range(len(value)) for n in (1, 2, 3)),
            ]
            yield from ((types, attrs | {name: other}) for other in others)
    tensors = tensors_in(types)
    for chosen in [tensors, *([each] for each in tensors)]:
        for axis in range(-max((each.rank for each in chosen), default=0), 0):
            for sizes in ((), (1,), (2,), (3,), (4,)):
                yield tuple(_resized(each, chosen, axis, sizes) for each in types), attrs


def _resized(type_: Type, chosen: Sequence[Type], axis: int, sizes: tuple[int, ...]) -> Type:
    """The type with `sizes` in place of one axis, counted from the end, in the chosen tensors."""
    if not isinstance(type_, TensorType):
        return type_.with_parts(_resized(each, chosen, axis, sizes) for each in type_.parts)
    if type_.rank < -axis or not any(type_ is each for each in chosen):
        return type_
    return TensorType(type_.shape[:axis] + sizes + type_.shape[axis:][1:], type_.dtype)


def worked_example(operator: Operator, *, is_generic: bool = False) -> Example | None:
    """The most instructive of some small calls. `is_generic` keeps floats from ties and round numbers."""
    if not is_generic and (chosen := _chosen(operator)):
        return chosen
    best, lowest, cost = None, math.inf, partial(_awkwardness, operator)
    calls = sorted(drawn_calls(operator), key=cost)
    calls += [improved(operator, each, cost) for each in calls[:_CALLS_IMPROVED]]
    for tried, call in enumerate(sorted(calls, key=cost)):
        if cost(call) >= lowest or (best and tried >= _CALLS_TRIED):
            break
        for example in _runs(operator, call, is_generic):
            if (score := cost(call) + _dullness(example)) < lowest:
                best, lowest = example, score
    return best


def _awkwardness(operator: Operator, call: DrawnCall) -> float:
    """Low for a few small float matrices, and few attributes."""
    (types, attrs), result = call, result_of(operator, call)
    assert result is not None
    tensors = tensors_in([*types, result])
    shapes = [[size if isinstance(size, int) else 2 for size in each.shape] for each in tensors] or [[]]
    counts, is_flat = [*map(math.prod, shapes)], not any(each.parts for each in types)
    terms = (
        operator.traits.terms(operator.settings(attrs), *map(tuple, shapes[: len(types)])) if is_flat else 1
    )
    return (
        abs(max(counts) - _BEST_SIZE) / 4
        + 100 * (0 in counts)
        + 20 * any(each.dtype not in FLOATS for each in tensors[:1])
        + 4 * len({each.dtype for each in tensors})
        + 3 * counts.count(1)
        + 4 * (counts[-1] < 3)
        + 4 * max(0, 3 - terms)
        + 6 * any(len(each.parts) == 1 for each in (*types, result))
        + sum(3 * shape[-2:].count(1) + len(shape) / 4 for shape in shapes)
        + 3 * (len(shapes[0]) < 2)
        + 2 * (operator.broadcasts and shapes[0] == shapes[1])
        + sum(map(_attribute_awkwardness, attrs.values()))
    )


def _attribute_awkwardness(value: Any) -> float:
    is_trivial = value == () or (isinstance(value, tuple) and len(value) > 1 and 1 in value)
    return 1 + len(repr(value)) / 10 + 2 * isinstance(value, str) + 3 * is_trivial


def _runs(operator: Operator, call: DrawnCall, is_generic: bool) -> Iterator[Example]:
    types, settings = call[0], operator.settings(call[1])
    for seed in range(_INPUTS_TRIED):
        random = np.random.default_rng(seed)
        bounds = [
            each.domain(settings, *types) if each.domain else _usual(each) for each in operator.operands
        ]
        inputs = tuple(_sample(*each, random, is_generic) for each in zip(types, bounds, strict=True))
        with suppress(Trap, LimitError):
            result = operator.evaluate(settings, inputs)
            if all(np.isfinite(each).all() for each in _arrays(result)):
                yield Example(call, inputs, result)


def _usual(operand: Operand) -> tuple[float, float]:
    return max(operand.real_domain[0], -3), min(operand.real_domain[1], 5)


def _sample(type_: Type, bounds: tuple[float, float], random: np.random.Generator, is_generic: bool) -> Any:
    if not isinstance(type_, TensorType):
        return tuple(_sample(each, bounds, random, is_generic) for each in type_.parts)
    low, high = (0, 1) if type_.dtype == "bool" else bounds
    low, is_float = max(low, 0) if type_.dtype.startswith("u") else low, type_.dtype in FLOATS
    if is_float and is_generic:
        return np.asarray(random.uniform(low, high, type_.shape).round(3), type_.dtype)
    step = 1 if not is_float else 0.5 if high - low > 3 else 0.25
    grid = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
    return np.resize(random.permutation(grid if grid.size else [low]), type_.shape).astype(type_.dtype)


def _arrays(value: Any) -> list[Tensor]:
    return [each for field in value for each in _arrays(field)] if isinstance(value, tuple) else [value]


def _dullness(example: Example) -> float:
    """High if the result is blank or repeats itself, or if the operator seems to have done nothing."""
    inputs, results = _arrays(example.inputs), _arrays(example.result)
    if not results:
        return 0
    first = results[0]
    distinct = len(np.unique(first)) / max(1, min(first.size, 2 if first.dtype == bool else _BEST_SIZE))
    return (
        40 * (not first.any())
        + 12 * (1 - min(distinct, 1))
        + 8 * float(np.mean(first == 0) if first.size and first.dtype != bool else 0)
        + 15 * any(np.array_equal(first, each) for each in inputs)
        + 8 * any(np.array_equal(first.ravel(), each.ravel()) for each in inputs)
        + 2 * all(each.min(initial=0) >= 0 for each in inputs[:1])
    )
