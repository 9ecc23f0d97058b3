"""What simplifiers look for, and what only looks like it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

import numpy as np

from ...spec.syntax import Constant, Expr
from ...spec.types import ANY, FLOATS, TensorType
from . import calls
from .calls import call, number, tensor_of, typed
from .draft import Draft
from .operators import applied
from .scope import Typed

_BINARY: Final = (
    *("add", "multiply", "subtract", "divide") * 2,
    "add",
    "multiply",
    "power",
    "maximum",
    "minimum",
)
_NEUTRAL: Final = {"add": 0, "subtract": 0, "maximum": 0, "minimum": 0}
_UNDONE: Final = (
    "negative",
    "transpose",
    "reshape",
    "reverse",
    "copy",
    "abs",
    "nn.relu",
    "clip",
    "logical_not",
)
_INVERSES: Final = (("exp", "log"), ("expand_dims", "squeeze"), ("broadcast_to", "collapse_sum_to"))
_SHAPES: Final = ((4,), (2, 3), (3, 1), (), (2, 2))


def _near_shape(draft: Draft, type_: TensorType) -> tuple[int, ...]:
    """A shape that broadcasts with the type's: smaller, the same, or larger."""
    shape = tuple(draft.extent if size is ANY else size for size in type_.shape)
    grown = tuple(2 if size == 1 else size for size in shape)
    return draft.choices.pick(
        ((), shape, (), shape, shape, shape, shape[1:], (1, *shape), (2, *shape), grown)
    )


def _filled(draft: Draft, value: float, like: Typed) -> Typed | None:
    """A tensor that holds one number, in any of its spellings."""
    type_ = tensor_of(like)
    shape, stem = _near_shape(draft, type_), "ones" if value else "zeros"
    match draft.choices.integer(0, 7):
        case 3 | 4 if value in (0, 1):
            return call(
                draft,
                f"{stem}_like",
                typed(draft, draft.choices.pick((type_, TensorType(shape, type_.dtype))), 3),
            )
        case 5 if value in (0, 1):
            return call(draft, stem, shape=shape, dtype=type_.dtype)
        case 6:
            return call(draft, "full", number(value, type_.dtype), shape=shape, dtype=type_.dtype)
        case 7 if np.prod(shape) > 1:
            nearly = np.full(shape, value)
            nearly.flat[-1] = 2
            return Typed(Constant(nearly.astype(type_.dtype)), TensorType(shape, type_.dtype))
    return number(value, type_.dtype, shape)


def _with_neutral(draft: Draft, value: Typed) -> Typed | None:
    dtype = tensor_of(value).dtype
    op = draft.choices.pick(("logical_and", "logical_or") if dtype == "bool" else _BINARY)
    neutral: float = _NEUTRAL.get(op, 1)
    if draft.choices.chance(30):
        neutral = draft.choices.pick((0, 1, -1, 2, -0.0) if dtype in FLOATS else (0, 1, -1, 2))
    operands = value, _filled(draft, neutral, value)
    return call(draft, op, *(operands[::-1] if draft.choices.chance(35) else operands))


def _cast_chain(draft: Draft, value: Typed) -> Typed | None:
    dtypes, own = tuple(draft.options.dtypes), tensor_of(value).dtype
    start = applied(draft, "clip", value) if draft.choices.chance(20) else value
    middle = call(draft, "cast", start, dtype=own if draft.choices.chance(15) else draft.choices.pick(dtypes))
    if draft.choices.chance(15):
        return middle
    return call(draft, "cast", middle, dtype=draft.choices.pick(dtypes) if draft.choices.chance(35) else own)


def _like_call(draft: Draft, value: Typed) -> Typed | None:
    names = [name for name in draft.options.usable_operators if name.endswith("_like")]
    if not names:
        return None
    op = draft.choices.pick(names)
    if len(draft.options.usable_operators[op].operands) == 2 and not draft.choices.chance(45):
        return call(draft, op, value, typed(draft, value.type, 3))
    return applied(draft, op, value)


def _done_twice(draft: Draft, value: Typed) -> Typed | None:
    first, second = (
        draft.choices.pick(_INVERSES) if draft.choices.chance(25) else [draft.choices.pick(_UNDONE)] * 2
    )
    once = applied(draft, first, value)
    return once and applied(draft, second, once)


def _two_constants(draft: Draft, value: Typed) -> Typed | None:
    op, dtype = draft.choices.pick(_BINARY[:4]), tensor_of(value).dtype
    first = draft.choices.pick((3, 0.1, 1e8, 1e4, 100) if dtype in FLOATS else (3, 2, 100))
    second = draft.choices.pick((first, -first, 7))
    then = op if not draft.choices.chance(30) else draft.choices.pick(_BINARY[:4])
    return call(draft, then, call(draft, op, value, number(first, dtype)), number(second, dtype))


def _with_itself(draft: Draft, value: Typed) -> Typed | None:
    op = draft.choices.pick((*_BINARY, *calls.COMPARISONS))
    return call(draft, op, value, Typed(draft.again(value.expr), value.type))


def _compared(draft: Draft, value: Typed) -> Typed | None:
    """A comparison: plain, negated, or choosing between its operands as `minimum` nearly does."""
    other = Typed(draft.new_input(value.type) or draft.expression(value.type, 1), value.type)
    test = call(draft, draft.choices.pick(calls.COMPARISONS), value, other)
    match draft.choices.integer(0, 3):
        case 2:
            return call(draft, "logical_not", test)
        case 3:
            return call(
                draft, "where", test, *(Typed(draft.again(each.expr), each.type) for each in (value, other))
            )
    return test


_IDENTITIES: Final[tuple[Callable[[Draft, Typed], Typed | None], ...]] = (
    *[_with_neutral] * 8,
    *[_cast_chain, _like_call, _done_twice, _compared] * 2,
    _two_constants,
    _with_itself,
)


def identity(draft: Draft, goal: TensorType, size: int) -> Expr | None:
    result = draft.choices.pick(_IDENTITIES)(draft, typed(draft, goal, size - 2))
    return calls.turned_into(draft, result, goal)


def bind_identity(draft: Draft, size: int) -> None:
    """Mostly on an input, whose elements can be anything: negative zeros, NaNs, a dtype's limits."""
    choices = draft.choices
    value = draft.existing_of(TensorType) if choices.chance(30) else None
    if value is None:
        dtypes = tuple(draft.options.dtypes)
        type_ = TensorType(choices.pick(_SHAPES), choices.dtype(dtypes))
        value = Typed(draft.new_input(type_) or draft.expression(type_, size // 3), type_)
    draft.bind(*(choices.pick(_IDENTITIES)(draft, value) or value))
