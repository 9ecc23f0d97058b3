"""Give its old signature to a function that asks for its weights and hands over its results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tvm
from tvm import relax

from ....spec.errors import Unsupported
from ...subjects.failure import Malformed
from .editing import substituted


def made_eager(old: Any, lazy: Any) -> Any:
    """`lazy`, with the parameters of `old` in place of its requests, and returning what it hands over."""
    inputs = int(old.attrs.get("num_input", 0))
    callbacks = [each for each in lazy.params if isinstance(each.ty, relax.FuncType)][-1:]
    called_before = _packed_functions(old)
    weights = list(old.params[inputs:])
    if not callbacks and len(weights) == 1 and isinstance(weights[0].ty, relax.TupleType):
        weights = [relax.TupleGetItem(weights[0], at) for at in range(len(weights[0].ty.fields))]
    results: dict[int, Any] = {}
    replaced = {
        new: was for was in old.params for new in lazy.params if new.name == was.name and not new.same_as(was)
    }
    bindings, used = [], {var.id_ for var in relax.analysis.used_vars(lazy.body)}
    for binding in (each for block in lazy.body.blocks for each in block.bindings):
        call = binding.value
        if not isinstance(call, relax.Call):
            bindings.append(binding)
        elif any(call.op.same_as(each) for each in callbacks):
            index = _index(call.args[0])
            if isinstance(call.args[1], tvm.ir.StringImm):
                replaced[binding.var] = _weight(weights, index)
            else:
                results[index] = call.args[1]
        elif isinstance(call.op, relax.ExternFunc) and call.op.global_symbol not in called_before:
            # A request ends with an index, and a result is handed over after one.
            if isinstance(call.args[-1], tvm.tirx.IntImm) and binding.var.id_ in used:
                replaced[binding.var] = _weight(weights, _index(call.args[-1]))
            else:
                results[_index(call.args[-2])] = call.args[-1]
        elif getattr(call.op, "name", None) != "relax.vm.kill_object":
            bindings.append(binding)
    fields = [results[at] for at in sorted(results)]
    if sorted(results) != list(range(len(results))):
        raise Malformed("a result is never handed over", rule="breaks its contract")
    is_tuple = isinstance(old.ret_ty, relax.TupleType)
    result = lazy.body.body if not fields else relax.Tuple(fields) if is_tuple else fields[0]
    replaced |= {
        each.var: relax.Var(each.var.name, each.var.ty)
        for each in bindings
        if isinstance(each.var, relax.DataflowVar)
    }
    body = relax.SeqExpr([relax.BindingBlock([_rebound(each, replaced) for each in bindings])], result)
    return substituted(relax.Function(old.params, body, old.ret_ty, False, old.attrs), replaced)


def _packed_functions(function: Any) -> set[str]:
    nodes: list[Any] = []
    relax.analysis.post_order_visit(function, nodes.append)
    return {str(node.global_symbol) for node in nodes if isinstance(node, relax.ExternFunc)}


def _rebound(binding: Any, replaced: Mapping[Any, Any]) -> Any:
    var = replaced.get(binding.var, binding.var)
    is_cast = isinstance(binding, relax.MatchCast)
    return (
        relax.MatchCast(var, binding.value, binding.ty) if is_cast else relax.VarBinding(var, binding.value)
    )


def _index(value: Any) -> int:
    if not isinstance(value, tvm.tirx.IntImm):
        raise Unsupported("a weight or a result whose index is not a constant")
    return int(value.value)


def _weight(weights: list[Any], index: int) -> Any:
    if not 0 <= index < len(weights):
        raise Malformed(f"it asks for weight {index} of {len(weights)}", rule="breaks its contract")
    return weights[index]
