"""From a well-formed Relax module to one of ours."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, Final

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from ...passes.blocks import roll
from ...spec import syntax
from ...spec.errors import TranslationError, TypeCheckError, Unsupported
from ...spec.module import Module
from ...spec.operators import OperatorTable, Term
from ...spec.operators.terms import Builder
from ...spec.syntax import Call, Constant, Expr, Function, Global, OpCall, Var
from ...spec.trampoline import Step, run
from ...spec.types import FunctionType, TensorType, TupleType, Type
from .mappings import ARGUMENTS, THEIRS, IndexMap
from .readings import READINGS, Site
from .writer import PACKED

_PACKED: Final[Mapping[str, Any]] = {name: kind for kind, name in PACKED.items()}


def read(module: Any, types: Mapping[str, Type], operators: OperatorTable) -> Module:
    """`types` fills in, by a parameter's name, what Relax's types leave open."""
    reader = _Reader(module, types, operators)
    try:
        functions = {name.name_hint: run(reader.function(each)) for name, each in module.functions.items()}
        result = Module(dict(sorted(functions.items())), operators=operators)
        result.typing  # noqa: B018
    except TypeCheckError as error:
        raise TranslationError(f"what was read back from Relax is ill-typed\n{error}") from None
    return result


def our_type(type_: Any) -> Type | None:
    """None for a type that leaves something open. A shape is read as a vector."""
    if isinstance(type_, relax.TensorType):
        shape = type_.shape
        if not isinstance(shape, relax.ShapeExpr) or type_.dtype is None:
            return None
        sizes = list(shape.values)
        is_static = all(isinstance(size, tvm.tirx.IntImm) for size in sizes)
        return TensorType([size.value for size in sizes], str(type_.dtype.dtype)) if is_static else None
    if isinstance(type_, relax.ShapeType):
        return TensorType([type_.ndim], "int64")
    is_function = isinstance(type_, relax.FuncType) and type_.params is not None
    if not is_function and not isinstance(type_, relax.TupleType):
        return None
    parts = [our_type(each) for each in ([*type_.params, type_.ret] if is_function else type_.fields)]
    known = [each for each in parts if each is not None]
    if len(known) < len(parts):
        return None
    return FunctionType(known[:-1], known[-1]) if is_function else TupleType(known)


def _cannot_read(what: str) -> Unsupported:
    return Unsupported(f"{what} cannot be read back from Relax; put `build` last to compile and run instead")


class _Reader:
    def __init__(self, module: Any, types: Mapping[str, Type], operators: OperatorTable) -> None:
        self.module = module
        self.types = types
        self.builder = Builder(operators)
        self.vars: dict[int, Var] = {}

    def parameter(self, var: Any) -> Var:
        return Var(str(var.name), our_type(var.ty) or self.types.get(var.name))

    def function(self, node: Any) -> Step[Function]:
        if not isinstance(node, relax.Function):
            raise _cannot_read(f"a {type(node).__name__}")
        params = {each.id_: self.parameter(each) for each in node.params}
        self.vars |= params
        return Function(tuple(params.values()), (yield self.sequence(node.body)), our_type(node.ret_ty))

    def sequence(self, node: Any) -> Step[Expr]:
        lets = []
        for block in node.blocks:
            for binding in block.bindings:
                if isinstance(binding, relax.MatchCast):
                    raise _cannot_read("match_cast")
                bound = binding.var
                var = self.vars[bound.id_] = Var(str(bound.name))
                lets.append((var, (yield self.value(binding.value))))
        return roll(lets, self.leaf(node.body))

    def value(self, node: Any) -> Step[Expr] | Expr:
        if isinstance(node, relax.Call):
            return self.call(node)
        if isinstance(node, relax.TupleGetItem):
            return syntax.Projection(self.leaf(node.tuple_value), node.index)
        if isinstance(node, relax.If):
            return self.conditional(node)
        return self.function(node) if isinstance(node, relax.Function) else self.leaf(node)

    def conditional(self, node: Any) -> Step[Expr]:
        then, otherwise = (yield self.sequence(node.true_branch)), (yield self.sequence(node.false_branch))
        return syntax.If(self.leaf(node.cond), then, otherwise)

    def leaf(self, node: Any) -> Expr:
        if isinstance(node, relax.Var):
            if node.id_ not in self.vars:
                raise TranslationError(f"the variable {node.name} is not bound in what was read back")
            return self.vars[node.id_]
        if isinstance(node, tvm.ir.GenericConst):
            return Constant(node.value.numpy())
        if isinstance(node, relax.Tuple):
            return syntax.Tuple(tuple(map(self.leaf, node.fields)))
        if isinstance(node, relax.GlobalVar):
            return Global(str(node.name_hint))
        if isinstance(node, relax.ShapeExpr):
            return Constant(np.array(_plain(node), "int64"))
        raise _cannot_read(f"a {type(node).__name__}")

    def call(self, node: Any) -> Expr:
        callee, args = node.op, list(node.args)
        if isinstance(callee, relax.ExternFunc):
            if callee.global_symbol not in _PACKED:
                raise _cannot_read(f"the packed function {callee.global_symbol}")
            effect: Expr = _PACKED[callee.global_symbol](*map(self.leaf, args))
            return effect
        if not isinstance(callee, tvm.ir.Op):
            return Call(self.leaf(callee), tuple(map(self.leaf, args)))
        name = callee.name.removeprefix("relax.")
        if name == "make_closure":
            return self.closure(args[0], tuple(map(self.leaf, args[1].fields)))
        if name in ("invoke_closure", "invoke_pure_closure"):
            return Call(self.leaf(args[0]), tuple(map(self.leaf, args[1].fields)))
        return self.operator_call(name, node, args)

    def closure(self, lifted: Any, captured: tuple[Expr, ...]) -> Function:
        """A lifted function takes what it captured after its own parameters."""
        declared = list(self.module[lifted].params)
        params = tuple(map(self.parameter, declared[: len(declared) - len(captured)]))
        return Function(params, Call(self.leaf(lifted), params + captured))

    def operator_call(self, name: str, node: Any, args: list[Any]) -> Expr:
        if name not in READINGS and name not in THEIRS:
            raise _cannot_read(f"the operator {name}")
        params, roles = attributes(node), ARGUMENTS.get(name) or (None,) * len(args)
        given = dict(enumerate(args))
        params |= {role: _plain(given.get(at)) for at, role in enumerate(roles) if role}
        operands = [arg for arg, role in zip(args, roles, strict=False) if role is None]
        if name in READINGS:
            site = Site(**params, name=name, result=self.known_type(node), builder=self.builder)
            return READINGS[name](site, *map(self.term, operands)).expr
        ours = THEIRS[name].from_relax(params)
        if ours is None:
            raise _cannot_read(f"{name} with these attributes")
        return OpCall(THEIRS[name].ours, tuple(map(self.leaf, operands)), ours)

    def term(self, node: Any) -> Term:
        return self.builder.term(self.leaf(node), self.known_type(node))

    def known_type(self, node: Any) -> Type:
        known = our_type(node.ty)
        if known is None:
            raise _cannot_read("a tensor of unknown shape")
        return known


def attributes(call: Any) -> dict[str, Any]:
    attrs = call.attrs
    return {} if attrs is None else {each: _plain(getattr(attrs, each)) for each in _fields(attrs.__class__)}


@cache
def _fields(attrs_class: Any) -> tuple[str, ...]:
    return tuple(each.name for each in attrs_class.__tvm_ffi_type_info__.fields)


def _plain(value: Any) -> Any:
    """A parameter as Python data."""
    if isinstance(value, str):
        return str(value)
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, tvm.tirx.IntImm | tvm.tirx.FloatImm):
        return value.value
    if isinstance(value, tvm_ffi.Array):
        return tuple(map(_plain, value))
    if isinstance(value, relax.ShapeExpr | relax.Tuple):
        return _plain(value.fields if isinstance(value, relax.Tuple) else value.values)
    if isinstance(value, tvm.tirx.IndexMap):
        sources = [each.id_ for each in value.initial_indices]
        return IndexMap(tuple(_index(each, sources) for each in value.final_indices))
    raise _cannot_read(f"a {type(value).__name__} as a parameter")


def _index(index: Any, sources: list[int]) -> tuple[int, str, int]:
    if index.id_ in sources:
        return sources.index(index.id_), "", 1
    if not isinstance(index, tvm.tirx.FloorDiv | tvm.tirx.FloorMod) or index.a.id_ not in sources:
        raise _cannot_read("this index map")
    return sources.index(index.a.id_), "//" if isinstance(index, tvm.tirx.FloorDiv) else "%", _plain(index.b)
