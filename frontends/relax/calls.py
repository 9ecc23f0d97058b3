"""Reading a call: of an operator, a function, a closure, or a function outside the module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Final

import tvm
from tvm import relax

from ...spec.errors import TypeCheckError, Unsupported
from ...spec.operators import Term
from ...spec.operators.sizes import SizeNeeded
from ...spec.syntax import Call, Function, Var
from ...spec.types import FunctionType, Type
from . import externs
from .attributes import read_attributes
from .context import Context
from .lowered_calls import read_lowered_call
from .memory.placeholders import as_new_tensor
from .open_types import OBJECT, OPEN, is_open, written
from .operators import RelaxCall, rule_for
from .types import read_type

# `LegalizeOps` turns some operators into packed functions, whose names have this in front.
_OPERATOR_AT_RUN_TIME: Final = "relax.run."


@dataclass(frozen=True)
class CallReader:
    """`callee(node, types)` gives the term for a function, read for arguments of those types.

    `is_pure(name)` says whether a packed function is known to be pure, however it is called. In each method,
    `expected` is the Relax type for the result of an unknown function.
    """

    context: Context
    callee: Callable[[Any, Sequence[Type]], Term]
    is_pure: Callable[[str], bool]

    def read(self, node: Any, expected: Any) -> Term:
        context, args = self.context, list(node.args)
        if (lowered := read_lowered_call(context, node)) is not None:
            return lowered
        if not isinstance(node.op, tvm.ir.Op):
            return self.packed(node.op, args, expected)
        match name := node.op.name.removeprefix("relax."):
            case "make_closure":
                return self.closure(args[0], context.spread(args[1]))
            case "invoke_closure" | "invoke_pure_closure" | "call_dps_packed" | "call_py_func":
                is_pure = name != "invoke_closure"
                return self.apply(args[0], context.spread(args[1]), expected, is_pure)
            case "call_pure_packed":
                return self.packed(args[0], args[1:], expected, is_pure=True)
            case "call_builtin_with_ctx" if isinstance(args[1], relax.Tuple):
                return self.packed(args[0], list(args[1].fields), expected)
            case "call_builtin_with_ctx":
                return self.apply(args[0], context.spread(args[1]), expected)
        return self.operator(name, args, node.attrs)

    def packed(self, callee: Any, args: Sequence[Any], expected: Any, is_pure: bool = False) -> Term:
        """A call whose callee may be one of the functions to which TVM lowers the forms above."""
        context = self.context
        match name := context.external_name(callee) or "":
            case "vm.builtin.make_closure":
                return self.closure(args[0], self.terms(args[1:]))
            case "vm.builtin.invoke_closure":
                return self.apply(args[0], self.terms(args[1:]), expected)
            case "vm.builtin.call_py_func" if isinstance(args[0], relax.Tuple):
                return self.apply(args[0].fields[0], context.spread(args[0].fields[1]), expected, True)
            case "vm.builtin.cuda_graph.get_cached_alloc":
                return self.apply(args[0], [], expected)
            case "vm.builtin.cuda_graph.run_or_capture":
                return self.apply(args[0], context.spread(args[1]), expected)
        if name.startswith(_OPERATOR_AT_RUN_TIME):
            return self.operator(name.removeprefix(_OPERATOR_AT_RUN_TIME), args)
        return self.apply(callee, self.terms(args), expected, is_pure)

    def terms(self, nodes: Sequence[Any]) -> list[Term]:
        return [self.context.term(each) for each in nodes]

    def apply(self, callee: Any, args: Sequence[Term], expected: Any, is_pure: bool = False) -> Term:
        context, builder = self.context, self.context.builder
        target = context.lookup(callee) if isinstance(callee, tvm.ir.Var) else callee
        if (name := context.external_name(target)) is not None:
            return externs.call(context, name, args, expected, is_pure or self.is_pure(name))
        function = self.callee(target, list(map(builder.type_of, args)))
        type_ = builder.type_of(function)
        if type_ == OBJECT:
            is_pure = is_pure or (isinstance(callee.ty, relax.FuncType) and callee.ty.purity)
            return externs.call(context, "a given function", [function, *args], expected, is_pure)
        if type_ is not OPEN and not isinstance(type_, FunctionType):
            raise Unsupported(f"a call of a value of {type_}")
        result = type_.result if isinstance(type_, FunctionType) else OPEN
        return builder.term(Call(function.expr, tuple(arg.expr for arg in args), span=builder.span), result)

    def closure(self, lifted: Any, captured: Sequence[Term]) -> Term:
        """R-Closure."""
        builder = self.context.builder
        declared = list(self.context.module[lifted.name_hint].params)
        own = declared[: len(declared) - len(captured)]
        types = [read_type(each.ty) for each in own]
        function = self.callee(lifted, [*types, *map(builder.type_of, captured)])
        params = tuple(Var(str(each.name), written(type_)) for each, type_ in zip(own, types, strict=True))
        values = [builder.bind(each).expr for each in captured]
        result = builder.type_of(function).parts[-1]
        node = Function(params, Call(function.expr, (*params, *values)), written(result))
        return builder.term(node, FunctionType(types, result))

    def operator(self, name: str, args: Sequence[Any], attrs: Any = None) -> Term:
        if name in ("print", "assert_op"):
            return self.effect(name, self.terms(args))
        rule, builder = rule_for(name), self.context.builder
        operands = self.terms(args)
        if any(is_open(each.type) for each in operands):
            raise Unsupported("an operator on a tensor whose rank or dtype only a caller knows")
        call = RelaxCall(name, read_attributes(self.context, attrs), builder)
        try:
            return as_new_tensor(builder, rule(call, *operands))
        except SizeNeeded:
            raise Unsupported(f"{name} with a size here that is known only at run time") from None
        except TypeCheckError as error:
            raise Unsupported(f"{name} on such operands ({error.message})") from None

    def effect(self, name: str, args: Sequence[Term]) -> Term:
        builder = self.context.builder
        externs.emit_event(self.context, name, args)
        if name == "assert_op":
            builder.require(builder.reshape(args[0], []).cast("bool"), "an assertion fails")
        return builder.pack([])
