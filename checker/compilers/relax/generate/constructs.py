"""What a Relax function holds besides calls of operators: tuples, casts, branches and other functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Final, TypeAlias

import tvm
from tvm import relax

from ..nodes import operator_name
from .body import Body, Value, same_type
from .rules import RULES, add_call

# Adds a few statements to a body.
Fill: TypeAlias = Callable[[Body], None]


def _latest(body: Body) -> Value:
    tensors = body.tensors or [body.new_tensor(body.sizes(2), body.style.dtype, is_weight=False)]
    return tensors[-1] if body.choices.chance(70) else body.choices.pick(tensors)


def _parallel_calls(body: Body, fill: Fill) -> None:
    """The last few calls again, from the same first operand, with other operands."""
    if body.choices.chance(50):
        fill(body)
    value, chain = body.tensors[-1], list[Value]()
    while value.source in body.tensors and len(chain) < 3 and (not chain or body.choices.chance(85)):
        if value.source is None or operator_name(value.definition) not in RULES:
            break
        value, chain = value.source, [value, *chain]
    is_alike = body.choices.chance(60)
    for model in chain:
        if is_alike:
            value = _call_like(body, model, value)
        elif RULES[name := str(operator_name(model.definition))].accepts(value):
            value = add_call(body, name, value)


def _call_like(body: Body, model: Value, source: Value) -> Value:
    """The model's call with another source. Its other operands are new, and a few of their sizes become 1."""

    def operand(expr: Any, shrunk: int) -> Any:
        if model.source and expr.same_as(model.source.expr):
            return body.use(source)
        like = Value.of(expr)
        if not isinstance(expr, relax.Var) or like.shape is None:
            return expr
        return body.use(
            body.tensor([1 if body.choices.chance(shrunk) else each for each in like.sizes], like.dtype)
        )

    call, bound = model.definition, len(body.bound)
    # Not every operator takes a smaller operand.
    for shrunk in (25, 0):
        with body.attempt():
            body.emit(
                relax.Call(call.op, [operand(each, shrunk) for each in call.args], call.attrs)
            ).source = source
        if len(body.bound) > bound:
            break
    return body.bound[-1]


def _repeated_call(body: Body, fill: Fill) -> None:
    earlier = body.choices.pick([each for each in body.bound if operator_name(each.definition)])
    visible = {each.expr for each in (*body.captured, *body.params, *body.bound)}
    if visible.issuperset(relax.analysis.free_vars(earlier.definition)):
        body.emit(earlier.definition)


def _alias(body: Body, fill: Fill) -> None:
    body.emit(body.use(_latest(body)))


def _tuple(body: Body, fill: Fill) -> None:
    """A tuple, some statements, and mostly one of its fields."""
    fields = [_latest(body) for _ in range(body.pick(2, 1, 2, 3))]
    packed = body.call(relax.Tuple, fields)
    if body.choices.chance(50):
        body.go_on_from(fields[0])
        fill(body)
    if packed in body.bound and body.choices.chance(75):
        body.call(relax.TupleGetItem, packed, body.choices.integer(0, len(fields) - 1))


def _tuple_parameter(body: Body, fill: Fill) -> None:
    like = _latest(body)
    types = [relax.TensorType(body.sizes(like.rank), like.dtype) for _ in range(body.pick(2, 1))]
    param = body.parameter(relax.TupleType(types), is_weight=body.choices.chance(50))
    body.call(relax.TupleGetItem, param, body.choices.integer(0, len(types) - 1))


def _match_cast(body: Body, fill: Fill) -> None:
    """Gives new names to the sizes of a value or of an input. It may first lose its sizes."""
    value = latest = _latest(body)
    if is_aside := body.choices.chance(40):
        value = body.new_tensor(body.sizes(body.pick(1, 2)), latest.dtype, is_weight=False)
    shape = [
        tvm.tirx.Var(body.name("m"), "int64") if body.choices.chance(50) else each for each in value.sizes
    ]
    type_ = relax.TensorType(shape, value.dtype)
    if body.choices.chance(30):
        value = body.match_cast(value, relax.TensorType(dtype=value.dtype, ndim=value.rank))
    body.match_cast(value, type_)
    if is_aside:
        body.go_on_from(latest)
    fill(body)


def _unknown_sizes(body: Body, fill: Fill) -> None:
    """Calls on a value whose type has only its rank and its dtype. They are drawn to fit its real sizes."""
    value = _latest(body)
    body.match_cast(value, relax.TensorType(dtype=value.dtype, ndim=value.rank)).shape = value.shape
    body.bound[-1].dtype = value.dtype
    fill(body)


def name_unknown_sizes(body: Body) -> None:
    """Cast the latest value if its sizes are known only at run time, so that other calls can take it."""
    type_ = body.bound[-1].expr.ty
    if body.bound[-1].shape is None and isinstance(type_, relax.TensorType) and type_.ndim >= 0:
        names = [tvm.tirx.Var(body.name("m"), "int64") for _ in range(type_.ndim)]
        body.match_cast(body.bound[-1], relax.TensorType(names, type_.dtype.dtype))


def _new_block(body: Body, fill: Fill) -> None:
    body.start_block(is_dataflow=body.choices.chance(70))


def _branches(body: Body, fill: Fill) -> None:
    body.leave_dataflow()
    fallback, condition = _latest(body), body.tensor([], "bool")
    sequences, results = [], list[Value]()
    for _ in range(2):
        with body.branch():
            outer = list(body.bound)
            fill(body)
            inner = [each for each in body.bound if each not in outer and each.shape is not None]
            # The first branch settles the type, which may mention only sizes that are known outside.
            like = results[0] if results else inner[-1] if inner and _is_closed(inner[-1]) else fallback
            fitting = [each for each in body.tensors if same_type(each, like)]
            results.append(fitting[-1] if fitting else body.tensor(like.sizes, like.dtype))
            sequences.append(body.sequence(results[-1]))
    body.emit(body.typed(relax.If(body.use(condition), *sequences), body.tensors))
    body.start_block(is_dataflow=body.choices.chance(70))


def _is_closed(value: Value) -> bool:
    return all(isinstance(each, int) for each in value.sizes)


def _callee(body: Body, fill: Fill, captured: list[Value]) -> tuple[Body, Any]:
    """Another function. Its first parameter has the sizes of the style, and it may ignore some."""
    callee, like = Body(body.draft, captured), _latest(body)
    if _is_closed(like):
        callee.parameter(like.expr.ty, is_weight=False)
    fill(callee)
    if body.choices.chance(25):
        callee.new_tensor(callee.sizes(1), like.dtype, is_weight=body.choices.chance(50))
    return callee, callee.function(results_of(callee))


def _call(body: Body, function: Any, callee: Body) -> None:
    for _ in range(body.pick(1, 1, 2)):
        result = body.call(function, *(_argument(body, each.expr.ty) for each in callee.params))
        if isinstance(result.expr.ty, relax.TupleType) and body.choices.chance(85):
            index = body.choices.integer(0, len(result.expr.ty.fields) - 1)
            body.call(relax.TupleGetItem, result, index)


def _argument(body: Body, type_: Any) -> Any:
    if isinstance(type_, relax.TupleType):
        return relax.Tuple([body.use(_argument(body, each)) for each in type_.fields])
    if isinstance(type_, relax.ShapeType):
        return relax.ShapeExpr(type_.values)
    like = Value.of(relax.Var("like", type_))
    fitting = [each for each in body.tensors if same_type(each, like)]
    return fitting[-1] if fitting and body.choices.chance(70) else body.tensor(like.sizes, like.dtype)


def _local_function(body: Body, fill: Fill) -> None:
    was_dataflow, captures = body.is_dataflow, body.choices.chance(50)
    if captures:
        # A function may not capture the local variables of a dataflow block.
        body.leave_dataflow()
    callee, function = _callee(body, fill, body.tensors if captures else [])
    body.used |= callee.used
    local = body.emit(function)
    if captures:
        body.start_block(is_dataflow=was_dataflow)
    _call(body, body.use(local), callee)


def _global_function(body: Body, fill: Fill) -> None:
    callee, function = _callee(body, fill, [])
    name = body.name("f")
    function = function.with_attr("global_symbol", name) if body.choices.chance(15) else function
    # Two functions must not share a named size.
    _call(body, body.draft.builder.add_func(relax.utils.copy_with_new_vars(function), name), callee)


def results_of(body: Body) -> Value | list[Value]:
    """What a function returns: its unused values, and sometimes one that has other uses."""
    results = [each for each in body.unused() if _can_be_returned(each.expr.ty)]
    if len(results) > 1 and "dead code" in body.style.constructs:
        body.draft.traits.add("dead code")
        body.used.add(results.pop(body.choices.integer(0, len(results) - 2)))
    if not results or ("extra results" in body.style.constructs and body.choices.chance(80)):
        body.draft.traits.add("extra results")
        results += [body.choices.pick(body.tensors) if body.tensors else _latest(body)]
    if len(results) == 1 and body.choices.chance(95):
        return results[0]
    return body.call(relax.Tuple, results) if body.choices.chance(60) else results


def _can_be_returned(type_: Any) -> bool:
    return isinstance(type_, relax.TensorType | relax.TupleType)


STATEMENTS: Final[Mapping[str, Callable[[Body, Fill], None]]] = {
    "parallel calls": _parallel_calls,
    "repeated calls": _repeated_call,
    "aliases": _alias,
    "tuples": _tuple,
    "tuple parameters": _tuple_parameter,
    "match_cast": _match_cast,
    "unknown sizes": _unknown_sizes,
    "several blocks": _new_block,
    "branches": _branches,
    "local functions": _local_function,
    "global functions": _global_function,
}
