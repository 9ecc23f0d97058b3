"""One operator applied to another's result, which is what most rewrite rules look for.

There are too many pairs to meet a given one by chance. So the second operator is often the first again, its
neighbour in the table, or from the same circle of everyday operators. The two calls often share operands and
attributes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from ...spec.operators import Operator
from ...spec.operators.drawing import DrawnCall
from ...spec.syntax import Expr, OpCall, Projection, Tuple
from ...spec.types import TensorType, TupleType, Type
from . import calls
from .draft import Draft
from .operators import completed, drawn_call, new_call
from .scope import Typed

_ARITHMETIC: Final = (
    *("add", "subtract", "multiply", "divide") * 2,
    *("power", "maximum", "negative", "abs", "exp", "log", "sqrt", "nn.relu", "clip", "cast"),
)
_LOGIC: Final = ("less", "greater_equal", "equal", "logical_not", "logical_and", "where")
_SHAPING: Final = (
    *("reshape", "transpose", "expand_dims", "squeeze", "broadcast_to", "sum", "mean"),
    *("concatenate", "split", "strided_slice", "take", "nn.pad"),
)
_LAYERS: Final = (
    *("nn.conv2d", "nn.dense", "nn.max_pool2d", "nn.avg_pool2d", "nn.pad", "nn.bias_add"),
    *("nn.batch_norm", "nn.relu", "multiply", "transpose"),
)
_CIRCLES: Final = (_ARITHMETIC, _ARITHMETIC, _ARITHMETIC, _LOGIC, _SHAPING, _SHAPING, _LAYERS, (), (), ())
_NEIGHBOURHOOD: Final = 3


def bind_composition(draft: Draft, size: int) -> None:
    if not draft.options.operator_urn:
        return
    circle = draft.choices.pick(_CIRCLES)
    first = _operator_from(draft, circle)
    second = _successor(draft, first, circle)
    inner = _inner_call(draft, first, second)
    outer = inner and _outer_call(draft, second, inner)
    if result := outer or inner:
        draft.bind(*result)


def _operator_from(draft: Draft, circle: Sequence[str]) -> Operator:
    """Any operator, if the circle is empty or the options rule out the one drawn."""
    named = draft.options.usable_operators.get(draft.choices.pick(circle)) if circle else None
    return named or draft.choices.pick(draft.options.operator_urn)


def _successor(draft: Draft, first: Operator, circle: Sequence[str]) -> Operator:
    if circle:
        return _operator_from(draft, draft.choices.pick(_CIRCLES) if draft.choices.chance(20) else circle)
    if draft.choices.chance(35):
        return first
    if draft.choices.chance(50):
        return _operator_from(draft, draft.choices.pick(_CIRCLES))
    table = list(draft.options.usable_operators.values())
    at = table.index(first)
    return draft.choices.pick(table[max(at - _NEIGHBOURHOOD, 0) : at + _NEIGHBOURHOOD + 1])


def _inner_call(draft: Draft, operator: Operator, successor: Operator) -> Typed | None:
    """Often on an operand that suits the successor, since most operators keep a rank and a dtype."""
    suitable = new_call(draft, successor) if draft.choices.chance(60) else None
    drawn = drawn_call(draft, operator, suitable[0][0]) if suitable and suitable[0] else None
    drawn = drawn or new_call(draft, operator)
    result = drawn and completed(draft, operator, drawn, None, 0, confined=False)
    return _with_kindred_operands(draft, result, drawn[0], []) if drawn and result else None


def _outer_call(draft: Draft, operator: Operator, inner: Typed) -> Typed | None:
    assert isinstance(inner.expr, OpCall)
    first = _as_first_operand(draft, operator, inner)
    drawn = first and drawn_call(draft, operator, first.type)
    if drawn is None:
        return None
    if draft.choices.chance(40):
        drawn = _with_attributes_of(draft, inner.expr, operator, drawn)
    result = completed(draft, operator, drawn, first, 0, confined=False)
    is_parallel = len(drawn[0]) > 1 and draft.choices.chance(35)
    kin = [_sibling(draft, inner)] if is_parallel else _inputs_of(draft, inner.expr)
    return result and _with_kindred_operands(draft, result, drawn[0], kin)


def _inputs_of(draft: Draft, call: Expr) -> list[Typed]:
    inputs = {each.expr: each.type for each in draft.inputs or ()}
    return [Typed(each, inputs[each]) for each in call.operands() if each in inputs]


def _sibling(draft: Draft, call: Typed) -> Typed:
    """The same call with one input changed, as in `a * b + a * c`."""
    inputs = _inputs_of(draft, call.expr)
    old = draft.choices.pick(inputs) if inputs else None
    new = draft.new_input(old.type) if old else None
    operands = [
        new if old and new and each is old.expr else draft.again(each) for each in call.expr.operands()
    ]
    return Typed(call.expr.with_children(operands), call.type)


def _as_first_operand(draft: Draft, operator: Operator, value: Typed) -> Typed | None:
    """The value, one of its fields, or a tuple that holds it."""
    if not operator.operands:
        return None
    if operator.operands[0].is_tuple == isinstance(value.type, TupleType):
        return value
    if isinstance(value.type, TupleType):
        index = draft.choices.integer(0, len(value.type.fields) - 1)
        return Typed(Projection(value.expr, index), value.type.fields[index])
    if "tuples" not in draft.features:
        return None
    other = _sibling(draft, value).expr if draft.choices.chance(40) else draft.new_input(value.type)
    fields = value.expr, other or draft.expression(value.type, 1)
    return Typed(Tuple(fields[:: draft.choices.pick((1, -1))]), TupleType((value.type, value.type)))


def _with_attributes_of(draft: Draft, inner: OpCall, operator: Operator, drawn: DrawnCall) -> DrawnCall:
    shared = {each.name: inner.attrs[each.name] for each in operator.attributes if each.name in inner.attrs}
    attrs = drawn[1] | shared
    return (drawn[0], attrs) if shared and calls.call_type(draft, operator.name, drawn[0], attrs) else drawn


def _with_kindred_operands(draft: Draft, call: Typed, types: Sequence[Type], earlier: list[Typed]) -> Typed:
    """Later operands may become earlier ones again, or round numbers, and two may change places."""
    node = call.expr
    assert isinstance(node, OpCall)
    operator = draft.options.usable_operators[node.op]
    if len(types) < 2 or operator.may_trap(operator.settings(node.attrs), *types):
        return call
    operands = list(map(Typed, node.args, types))
    for at in range(1, len(operands)):
        operands[at] = _kindred(draft, operands[at], earlier or operands[:at])
    if len(operands) == 2 and draft.choices.chance(30):
        operands.reverse()
    return calls.call(draft, node.op, *operands, **node.attrs) or call


def _kindred(draft: Draft, operand: Typed, earlier: Sequence[Typed]) -> Typed:
    roll = draft.choices.integer(0, 9)
    if roll < 4:
        chosen = draft.choices.pick(earlier)
        return Typed(draft.again(chosen.expr), chosen.type)
    if roll < 7 and isinstance(operand.type, TensorType):
        return calls.number(draft.choices.pick((2, 1, 0, -1, 0.5, 3)), operand.type.dtype)
    return operand
