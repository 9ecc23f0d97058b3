"""The operators that are drawn, and how a call of one is added to a body."""

from __future__ import annotations

from functools import partial
from operator import attrgetter
from typing import Any, Final

import tvm_ffi
from tvm import relax

from .body import Body, Value
from .layer_rules import LAYER_RULES
from .rule import Rule
from .tensor_rules import TENSOR_RULES, binary

RULES: Final = {name: rule for rule in (*TENSOR_RULES, *LAYER_RULES) for name in rule.names.split()}

# What most networks are made of, and so what most passes are written for.
COMMON: Final = (
    *("add", "add", "add", "multiply", "subtract", "nn.relu", "nn.silu", "negative", "exp"),
    *("matmul", "reshape", "permute_dims", "concat", "split", "sum", "astype"),
)

# TVM's type inference checks all that these need of their operands' shapes, and allows many.
BROADCASTING: Final = frozenset(
    {"matmul", "where", *(name for name, rule in RULES.items() if rule.draw is binary)}
)


def add_call(body: Body, name: str, operand: Value | None = None) -> Value:
    """Bind a call of the operator. If it gives a tuple, the value returned is one of the fields."""
    rule = RULES[name]
    x = operand or _operand(body, rule)
    call = rule.draw(partial(body.apply, attrgetter(name)(relax.op)), body, x)
    if "kernels" in body.style.constructs and name in COMMON and body.choices.chance(60):
        call = _as_kernel(body, call)
    result = body.emit(call)
    if isinstance(result.expr.ty, relax.TupleType) and body.choices.chance(85):
        index = body.choices.integer(0, len(result.expr.ty.fields) - 1) * body.choices.chance(50)
        result = body.call(relax.TupleGetItem, result, index)
    result.source = x
    body.draft.traits.add(name)
    return result


def _operand(body: Body, rule: Rule) -> Value:
    """Mostly the latest value that the rule accepts, so that calls are connected."""
    choices, style = body.choices, body.style
    fitting = [each for each in body.tensors if rule.accepts(each)]
    if fitting and choices.chance(93):
        return fitting[-1] if choices.chance(75) else choices.pick(fitting)
    dtypes = [each for each in rule.dtypes if each in style.dtypes]
    dtype = style.dtype if style.dtype in dtypes else choices.dtype(dtypes)
    return body.new_tensor(body.sizes(choices.pick(rule.ranks)), dtype, is_weight=choices.chance(20))


def _as_kernel(body: Body, call: Any) -> Any:
    """The `call_tir` that TVM makes of a call, if it makes one of the same type."""
    builder = body.draft.builder
    call = builder.normalize(call)
    if any(isinstance(each.ty, relax.ShapeType) and isinstance(each, relax.Var) for each in call.args):
        return call
    lowered = builder.normalize(call.op.get_attr("FLegalize")(builder, call))
    body.draft.traits.add("kernels")
    return lowered if tvm_ffi.structural_equal(lowered.ty, call.ty) else call
