"""Finds the rule for the calls that lowering leaves in a module: those of kernels, and those about memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tvm
from tvm import relax

from ...spec.operators import Term
from . import externs
from .context import Context
from .kernels import calls as kernel_calls
from .memory.calls import memory_rule


def read_lowered_call(context: Context, node: Any) -> Term | None:
    """None for any other call."""
    args = list(node.args)
    if not isinstance(node.op, tvm.ir.Op):
        return _function_call(context, node, node.op, args)
    match name := node.op.name.removeprefix("relax."):
        case "call_tir" | "call_tir_with_grad":
            return kernel_calls.call_tir(context, node, _resolved(context, args[0]))
        case "call_dps_packed" if kernel_calls.is_prim_func(context, callee := _resolved(context, args[0])):
            return kernel_calls.call_tir(context, node, callee)
        case "call_tir_inplace":
            return kernel_calls.call_tir_inplace(context, node, _resolved(context, args[0]))
        case "call_inplace_packed" if external := context.external_name(_resolved(context, args[0])):
            return kernel_calls.call_inplace_packed(context, node, external)
        case "call_pure_packed":
            return _function_call(context, node, args[0], args[1:])
        case "vm.call_tir_dyn" if isinstance(args[1], relax.Tuple):
            return _function_call(context, node, args[0], _with_sizes_spread(args[1].fields))
        case "call_builtin_with_ctx" if isinstance(args[1], relax.Tuple):
            return _function_call(context, node, args[0], list(args[1].fields))
    rule = memory_rule(context, name)
    return rule(context, *args) if rule else None


def _function_call(context: Context, node: Any, callee: Any, args: Sequence[Any]) -> Term | None:
    callee = _resolved(context, callee)
    if kernel_calls.is_prim_func(context, callee):
        return kernel_calls.call_prim_func(context, callee, [context.term(each) for each in args])
    if (name := context.external_name(callee)) is None:
        return None
    if rule := memory_rule(context, name):
        return rule(context, *args)
    if context.unwritten and kernel_calls.write_unknown_outputs(context, name, list(map(context.term, args))):
        return externs.unknown_result(context, name, [], node.ty)
    return None


def _with_sizes_spread(args: Sequence[Any]) -> list[Any]:
    """A shape in the last place stands for one argument for each of its sizes."""
    if not args or not isinstance(args[-1], relax.ShapeExpr):
        return list(args)
    return [*list(args)[:-1], *args[-1].values]


def _resolved(context: Context, callee: Any) -> Any:
    return context.lookup(callee) if isinstance(callee, tvm.ir.Var) else callee
