"""Give its old signature to a function that asks for its weights and hands over its results."""

from __future__ import annotations

from typing import Any

import tvm
from tvm import relax

from ....spec.errors import Unsupported
from ...subjects.failure import Malformed
from .editing import substituted


def made_eager(old: Any, lazy: Any) -> Any:
    """`lazy`, with the parameters of `old` in place of its requests, and returning what it hands over."""
    remover = _CallbackRemover(old, lazy)
    body, results = remover.sequence(lazy.body), remover.results
    if sorted(results) != list(range(len(results))):
        raise Malformed("a result is never handed over", rule="breaks its contract")
    fields = [results[at] for at in sorted(results)]
    # A callback gets the fields of a tuple one by one only if the function writes the tuple as its result.
    is_tuple = isinstance(old.body.body.ty, relax.TupleType) and (
        not remover.callbacks or isinstance(old.body.body, relax.Tuple)
    )
    result = body.body if not fields else relax.Tuple(fields) if is_tuple else fields[0]
    eager = relax.Function(old.params, relax.SeqExpr(body.blocks, result), old.ret_ty, False, old.attrs)
    return substituted(eager, remover.replaced)


class _CallbackRemover:
    """Takes out requests and hand-overs. `replaced` has what was asked for, and `results` what was given."""

    def __init__(self, old: Any, lazy: Any) -> None:
        self.callbacks = [each for each in lazy.params if isinstance(each.ty, relax.FuncType)][-1:]
        self.called_before = _packed_functions(old)
        self.weights = weights = list(old.params[int(old.attrs.get("num_input", 0)) :])
        if not self.callbacks and len(weights) == 1 and isinstance(weights[0].ty, relax.TupleType):
            self.weights = [relax.TupleGetItem(weights[0], at) for at in range(len(weights[0].ty.fields))]
        self.used = {var.id_ for var in relax.analysis.used_vars(lazy.body)}
        self.results: dict[int, Any] = {}
        self.replaced = {
            new: was
            for was in old.params
            for new in lazy.params
            if new.name == was.name and not new.same_as(was)
        }

    def sequence(self, body: Any) -> Any:
        """The body as one plain block, so that a result that is handed over stays in scope."""
        kept = [each for block in body.blocks for each in block.bindings if not self._take_out(each)]
        return relax.SeqExpr([relax.BindingBlock(list(map(self._rebound, kept)))], body.body)

    def _take_out(self, binding: Any) -> bool:
        call = binding.value
        if not isinstance(call, relax.Call):
            return False
        if any(call.op.same_as(each) for each in self.callbacks):
            is_request, at = isinstance(call.args[1], tvm.ir.StringImm), 0
        elif isinstance(call.op, relax.ExternFunc) and call.op.global_symbol not in self.called_before:
            # A request ends with an index, and a result is handed over after one.
            is_request = isinstance(call.args[-1], tvm.tirx.IntImm) and binding.var.id_ in self.used
            at = -1 if is_request else -2
        else:
            return getattr(call.op, "name", None) == "relax.vm.kill_object"
        if is_request:
            self.replaced[binding.var] = _weight(self.weights, _index(call.args[at]))
        else:
            self.results[_index(call.args[at])] = call.args[-1]
        return True

    def _rebound(self, binding: Any) -> Any:
        var, value = binding.var, binding.value
        if isinstance(var, relax.DataflowVar):
            var = self.replaced[binding.var] = relax.Var(var.name, var.ty)
        if isinstance(value, relax.If):
            value = relax.If(value.cond, self.sequence(value.true_branch), self.sequence(value.false_branch))
        elif isinstance(value, relax.Function):
            value = relax.Function(
                value.params, self.sequence(value.body), value.ret_ty, value.is_pure, value.attrs
            )
        is_cast = isinstance(binding, relax.MatchCast)
        return relax.MatchCast(var, value, binding.ty) if is_cast else relax.VarBinding(var, value)


def _packed_functions(function: Any) -> set[str]:
    nodes: list[Any] = []
    relax.analysis.post_order_visit(function, nodes.append)
    return {str(node.global_symbol) for node in nodes if isinstance(node, relax.ExternFunc)}


def _index(value: Any) -> int:
    if not isinstance(value, tvm.tirx.IntImm):
        raise Unsupported("a weight or a result whose index is not a constant")
    return int(value.value)


def _weight(weights: list[Any], index: int) -> Any:
    if not 0 <= index < len(weights):
        raise Malformed(f"it asks for weight {index} of {len(weights)}", rule="breaks its contract")
    return weights[index]
