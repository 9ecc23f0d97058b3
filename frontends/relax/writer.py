"""From one of our modules to a Relax module.

Sharing is made explicit and nothing else is changed. Each run of operators, tuples and projections becomes a
dataflow block. A reference is an object that three impure packed functions make, read and write.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, Final

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from ...passes.blocks import TEMPORARY, Binding, type_of, unroll
from ...passes.typed_anf import lower
from ...spec import syntax
from ...spec.errors import TranslationError, Unsupported
from ...spec.module import MAIN, Module
from ...spec.operators.terms import Builder, Term
from ...spec.syntax import Constant, Expr, Function, Global, OpCall, Var
from ...spec.trampoline import Step, run
from ...spec.types import DTYPE_NAMES, HAS_ANY, FunctionType, RefType, TensorType, TupleType, Type
from .mappings import PACKED, CallToWrite, IndexMap, Scalar
from .writer_rules import translate_call

_EXTERN: Final = {kind: relax.ExternFunc(name) for kind, name in PACKED.items()}
_IMPURE: Final = frozenset({syntax.Call, *PACKED})
_LARGEST_KEPT: Final = 64
_DATAFLOW: Final = (OpCall, syntax.Tuple, syntax.Projection, Var, Constant)


def write(module: Module) -> Any:
    """Raises `Unsupported` for what Relax cannot express."""
    return _Writer(lower(module)).written()


@lru_cache(maxsize=4096)
def relax_type(type_: Type, pure: bool) -> Any:
    match type_:
        case TensorType(shape, dtype) if not type_.contains & HAS_ANY:
            return relax.TensorType(list(shape), dtype)
        case TupleType(fields):
            return relax.TupleType([relax_type(each, pure) for each in fields])
        case FunctionType(parameters, result):
            return relax.FuncType(
                [relax_type(each, pure) for each in parameters], relax_type(result, pure), pure
            )
        case RefType():
            return relax.AnyType()
    raise Unsupported("data types, type parameters and ? sizes are not translated to Relax")


def _occurrences(module: Module) -> list[Expr]:
    """Each node as often as it is used. In ANF only atoms are used twice."""
    nodes: list[Expr] = list(module.functions.values())
    for node in nodes:
        nodes += node.children()
    return nodes


class _Writer:
    def __init__(self, module: Module) -> None:
        self.module = module
        nodes = _occurrences(module)
        self.uses = Counter(nodes)
        self.has_no_effects = PACKED.keys().isdisjoint(map(type, nodes))
        self.builder = relax.BlockBuilder()
        self.terms = Builder(module.operators)
        self.vars: dict[Expr, Any] = {}
        self.globals: dict[str, Any] = {}
        self.count = 0

    def written(self) -> Any:
        # Not through the builder's `add_func`, which merges functions that are declared alike.
        for name, function in self.module.functions.items():
            self.globals[name] = relax.GlobalVar(name if name == MAIN else self.fresh_name(name))
            relax.expr._update_type(self.globals[name], self.signature(function))
        functions = {}
        for name, function in self.module.functions.items():
            written = run(self.function(function))
            functions[self.globals[name]] = (
                written.with_attr("global_symbol", name) if name == MAIN else written
            )
        return tvm.IRModule(functions)

    def signature(self, function: Function) -> Any:
        params = [self.type(type_of(each)) for each in function.params]
        return relax.FuncType(params, self.result_type(function), self.is_pure(function))

    def type(self, type_: Type) -> Any:
        return relax_type(type_, self.has_no_effects)

    def result_type(self, function: Function) -> Any:
        assert function.result_type is not None
        return self.type(function.result_type)

    def is_pure(self, function: Function) -> bool:
        """Where there are references at all, any call is taken to reach one."""
        if self.has_no_effects:
            return True
        pending = [function.body]
        for node in pending:
            if type(node) in _IMPURE:
                return False
            pending += () if isinstance(node, Function) else node.children()
        return True

    def fresh_name(self, hint: str) -> str:
        self.count += 1
        return f"{_stem(hint)}{self.count}"

    def declare(self, var: Var, declared: Any, kind: Any = relax.Var) -> Any:
        name = self.fresh_name(var.name)
        self.vars[var] = kind(name, declared)
        return self.vars[var]

    def function(self, node: Function) -> Step[Any]:
        params = [self.declare(each, self.type(type_of(each))) for each in node.params]
        body = yield self.sequence(node.body)
        return self.builder.normalize(
            relax.Function(params, body, self.result_type(node), self.is_pure(node))
        )

    def sequence(self, body: Expr) -> Step[Any]:
        lets, body = unroll(body)
        if lets and lets[-1][0] is body and isinstance(lets[-1][1], syntax.Tuple):
            # Gradient looks for its target in a tuple that is written out.
            body = lets.pop()[1]
        blocks = []
        for is_dataflow, group in groupby(lets, lambda each: isinstance(each[1], _DATAFLOW)):
            if is_dataflow:
                blocks.append(self.dataflow_block(list(group)))
                continue
            bindings = []
            for each in group:
                bindings.append((yield self.binding(*each)))
            blocks.append(relax.BindingBlock(bindings))
        return relax.SeqExpr(blocks, self.simple(body))

    def binding(self, var: Var, node: Expr) -> Step[Any]:
        if isinstance(node, Function):
            itself = self.declare(var, self.signature(node))
            return relax.VarBinding(itself, (yield self.function(node)))
        if isinstance(node, syntax.If):
            branches = (yield self.sequence(node.then)), (yield self.sequence(node.otherwise))
            value = relax.If(self.simple(node.condition), *branches)
        elif type(node) in PACKED:
            callee, result = _EXTERN[type(node)], self.type(type_of(var))
            value = relax.Call(callee, list(map(self.simple, node.operands())), ty_args=[result])
        else:
            value = self.simple(node)
        value = self.builder.normalize(value)
        return relax.VarBinding(self.declare(var, value.ty), value)

    def simple(self, node: Expr) -> Any:
        match node:
            case Var():
                return self.vars[node]
            case Constant(value):
                is_small = value.size <= _LARGEST_KEPT
                make = _constant if is_small else _constant.__wrapped__
                return make(value.tobytes(), value.shape, DTYPE_NAMES[value.dtype])
            case Global(name):
                return self.globals[name]
            case syntax.Tuple(fields):
                return relax.Tuple(list(map(self.simple, fields)))
            case syntax.Projection(operand, index):
                return relax.TupleGetItem(self.simple(operand), index)
            case syntax.Call(callee, args):
                return relax.Call(self.simple(callee), list(map(self.simple, args)))
        raise Unsupported("data types and match are not translated to Relax")

    def dataflow_block(self, lets: Sequence[Binding]) -> Any:
        operands = (node.operands() or (node,) for _, node in lets)
        uses_inside = Counter(operand for each in operands for operand in each)
        bindings: list[Any] = []
        for var, node in lets:
            if isinstance(node, OpCall):
                value = self.operator_call(node, type_of(var), bindings)
            else:
                value = self.builder.normalize(self.simple(node))
            kind = relax.DataflowVar if uses_inside[var] == self.uses[var] else relax.Var
            bindings.append(relax.VarBinding(self.declare(var, value.ty, kind), value))
        return relax.DataflowBlock(bindings)

    def operator_call(self, node: OpCall, result: Type, bindings: list[Any]) -> Any:
        expected = self.type(result)
        operands = [Term(self.terms, each, type_of(each)) for each in node.args]
        translated = translate_call(
            node.op, self.module.operators[node.op].settings(node.attrs), result, operands
        )
        value = self.translated(translated, bindings)
        if not tvm_ffi.structural_equal(value.ty, expected):
            raise TranslationError(f"Relax gives a call of {node.op} another type\n{value.ty}, not {result}")
        return value

    def translated(self, translated: Any, bindings: list[Any]) -> Any:
        """The Relax expression for what a rule returned. Its inner calls are added to `bindings`."""
        if isinstance(translated, Term):
            return self.simple(translated.expr)
        if not isinstance(translated, CallToWrite):
            return self.builder.normalize(relax.Tuple([self.operand(each, bindings) for each in translated]))
        operands = [self.operand(each, bindings) for each in translated.operands]
        params = {name: _parameter(value) for name, value in translated.params.items()}
        if translated.name == "full":
            operands.insert(0, params.pop("shape"))
        make = attrgetter(translated.name)(relax.op)
        try:
            return self.builder.normalize(make(*operands, **params))
        except Exception as error:
            raise Unsupported(f"Relax's type checker refuses a call of {translated.name}\n{error}") from None

    def operand(self, translated: Any, bindings: list[Any]) -> Any:
        value = self.translated(translated, bindings)
        if not isinstance(translated, CallToWrite):
            return value
        var = relax.DataflowVar(self.fresh_name(""), value.ty)
        bindings.append(relax.VarBinding(var, value))
        return var


@lru_cache(maxsize=4096)
def _constant(data: bytes, shape: tuple[int, ...], dtype: str) -> Any:
    return relax.const(np.frombuffer(data, dtype).reshape(shape), dtype)


@lru_cache(maxsize=4096)
def _stem(name: str) -> str:
    """The start of a name that TVMScript can print and read."""
    plain = "" if name == TEMPORARY else re.sub(r"\W", "_", name, flags=re.ASCII).rstrip("0123456789")
    return plain if plain[:1].isalpha() else f"v{plain}"


def _parameter(value: Any) -> Any:
    if isinstance(value, Scalar):
        return relax.prim_value(*value)
    if isinstance(value, IndexMap):
        parts = {"": lambda at, size: at, "//": lambda at, size: at // size, "%": lambda at, size: at % size}
        return tvm.tirx.IndexMap.from_func(
            lambda *at: [parts[part](at[axis], size) for axis, part, size in value.axes],
            ndim=1 + max(axis for axis, _, _ in value.axes),
        )
    return list(value) if isinstance(value, tuple) else value
