"""Replaces the placeholders for memory by references and the `storage.*` operators.

A tensor that may share memory or be written becomes a *handle*: a tuple of the fields of `_Field`. An
ordinary operator loads its operands when it runs, and its result starts a new storage. A value that only
ordinary operators use stays a plain tensor, and so does one in a reference.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Final

import numpy as np

from ....passes import typed_anf
from ....passes.blocks import LetList, type_of, unroll
from ....spec.module import MAIN, Module
from ....spec.operators import OperatorTable
from ....spec.operators.intrinsics import EVENT
from ....spec.operators.storage import STORAGE
from ....spec.syntax import (
    Call,
    Constant,
    Expr,
    Function,
    If,
    Let,
    OpCall,
    Projection,
    RefNew,
    RefRead,
    RefWrite,
    Tuple,
    Var,
    walk,
)
from ....spec.types import BOOL, FunctionType, RefType, TensorType, TupleType, Type
from .kills import lower_kills
from .placeholders import ALLOCATE, ASSIGN, CALL, VIEW

_INDEX: Final = TensorType((), "int64")

_Conversion = Callable[[Expr, Type], Expr]


class _Field(enum.IntEnum):
    STORAGE = 0
    # A cell that belongs to the storage. References cannot be compared, but a write to one shows its aliases.
    MARK = 1
    # False for the storage of a constant.
    WRITABLE = 2
    OFFSET = 3
    # A tensor of the same shape and dtype, whose elements mean nothing.
    LIKE = 4


def lower_memory(module: Module, operators: OperatorTable) -> Module:
    """The module without placeholders, over `operators`. @main keeps its signature."""
    flat = typed_anf.lower(lower_kills(module))
    functions = {name: _Lowering(flat, each).define(name == MAIN) for name, each in flat.functions.items()}
    return replace(module, functions=functions, operators=operators)


def _handle_type(type_: Type) -> Type:
    if isinstance(type_, TensorType):
        return TupleType([RefType(STORAGE), RefType(_INDEX), BOOL, _INDEX, type_])
    return type_ if isinstance(type_, RefType) else type_.with_parts(map(_handle_type, type_.parts))


def _shared_variables(function: Function) -> set[Expr]:
    """The variables whose memory may be written, or may be reached through another variable."""
    shared: set[Expr] = set()
    sources: dict[Expr, Sequence[Expr]] = {}
    definitions: dict[Expr, Expr] = {node.var: node.value for node in walk(function) if isinstance(node, Let)}
    for node in walk(function):
        shared.update(unroll(block)[1] for block in node.blocks())
    for var, value in definitions.items():
        if isinstance(value, Var | Tuple | Projection):
            sources[var] = value.operands() or [value]
        elif isinstance(value, Call):
            shared.update(value.operands())
        elif isinstance(value, OpCall) and value.op in (VIEW, ASSIGN):
            shared.add(value.args[0])
        elif isinstance(value, OpCall) and value.op == CALL:
            arguments = definitions[value.args[0]].operands()
            shared.update(arguments[position] for position in value.attrs["kernel"].written_params)
    pending = list(shared)
    while pending:
        found = [each for each in sources.get(pending.pop(), ()) if each not in shared]
        shared.update(found)
        pending += found
    return shared


class _Lowering:
    """Rewrites one global function, which is in typed ANF."""

    def __init__(self, module: Module, function: Function) -> None:
        self.operators = module.operators
        self.definition = function
        self.shared = _shared_variables(function)
        self.lets = LetList()
        self.span = function.span
        # Each variable is in one of these. A tuple is kept as its fields, and built where it is used.
        self.plain: dict[Expr, Expr] = {}
        self.handles: dict[Expr, Expr] = {}
        self.tuples: dict[Expr, Sequence[Expr]] = {}

    def define(self, is_main: bool) -> Function:
        function = self.definition
        if not is_main:
            return self.function(function)
        for param in function.params:
            self.set_value(param, param)
        result = self.bind(self.load(self.statements(function.body)))
        for position, param in enumerate(function.params):
            if param in self.handles:
                self.report_if_overwritten(position, param)
        return function.with_children([self.lets.finish(result)])

    def report_if_overwritten(self, position: int, param: Var) -> None:
        """The caller sees what was written to its tensors, as an event."""
        for handle, value in self.leaves(type_of(param), self.handles[param], param):
            before, after = self.call("storage.holding", value), RefRead(_get(handle, _Field.STORAGE))
            changed = self.call("not_equal", Projection(before, 0), Projection(after, 0))
            contents = Tuple((self.call("storage.load", *_place(handle)),))
            event = self.call(EVENT, contents, name=f"overwrite input {position}")
            self.bind(If(self.call("any", changed), Let(Var(""), event, Tuple(())), Tuple(())))

    def leaves(self, type_: Type, *values: Expr) -> list[Sequence[Expr]]:
        """For each tensor in a type, that part of each of the values."""
        if not isinstance(type_, TupleType):
            return [values] if isinstance(type_, TensorType) else []
        parts = (
            (each, [self.bind(Projection(v, at)) for v in values]) for at, each in enumerate(type_.fields)
        )
        return [leaf for each, fields in parts for leaf in self.leaves(each, *fields)]

    def function(self, node: Function) -> Function:
        params = tuple(Var(each.name, _handle_type(type_of(each))) for each in node.params)
        self.handles.update(zip(node.params, params, strict=True))
        assert node.result_type is not None
        result_type = _handle_type(node.result_type)
        return replace(node, params=params, body=self.block(node.body), result_type=result_type)

    def block(self, body: Expr) -> Expr:
        return self.nested(lambda: self.handle(self.statements(body)))

    def nested(self, build: Callable[[], Expr]) -> Expr:
        """A block of the bindings that `build` makes, and its result."""
        outer, self.lets = self.lets, LetList()
        block = build()
        inner, self.lets = self.lets, outer
        return inner.finish(block)

    def statements(self, body: Expr) -> Expr:
        """Append a block's bindings, and return the atom that is its result."""
        bindings, result = unroll(body)
        for var, value in bindings:
            self.span = value.span or self.span
            self.binding(var, value)
        return result

    def binding(self, var: Var, value: Expr) -> None:
        match value:
            case Tuple(fields):
                self.tuples[var] = fields
            case Constant():
                self.set_value(var, self.bind(value, var, type_of(var)), writable=False)
            case Var() if type_of(var) == type_of(value):
                pass  # Typed ANF has already replaced the uses of such a variable.
            case Var() if value in self.plain:
                self.plain[var] = self.bind(self.plain[value], var, type_of(var))
            case Var():
                self.handles[var] = self.bind(self.handle(value), var, _handle_type(type_of(var)))
            case Projection(operand, index) if operand in self.plain:
                self.plain[var] = self.bind(Projection(self.plain[operand], index), var)
            case OpCall() if value.op in (ALLOCATE, VIEW, ASSIGN, CALL):
                self.handles[var] = self.bind(self.placeholder(value), var)
            case OpCall():
                unread = self.operators[value.op].traits.type_only
                args = [(self.like if at in unread else self.load)(arg) for at, arg in enumerate(value.args)]
                self.set_value(var, self.bind(value.with_children(args), var))
            case RefNew() | RefRead() | RefWrite():
                args = [self.load(operand) for operand in value.operands()]
                self.set_value(var, self.bind(value.with_children(args), var))
            case If(condition, then, otherwise):
                choice = value.with_children([self.load(condition), self.block(then), self.block(otherwise)])
                self.handles[var] = self.bind(choice, var)
            case Function():
                itself = self.handles[var] = Var(var.name)
                self.lets.append(itself, self.function(value))
            case _:
                children = [self.handle(each) for each in value.children()]
                self.handles[var] = self.bind(value.with_children(children), var)

    def set_value(self, var: Var, value: Expr, *, writable: bool = True) -> None:
        if var in self.shared:
            self.handles[var] = self.bind(self.stored(value, type_of(var), writable), var)
        else:
            self.plain[var] = value

    def placeholder(self, node: OpCall) -> Expr:
        if node.op == ALLOCATE:
            like = self.bind(self.like(node.args[0]))
            return _new_handle(self.call("storage.allocate", like), like, writable=True)
        if node.op == CALL:
            return self.call_kernel(node, self.tuples[node.args[0]])
        handle = self.bind(self.handle(node.args[0]))
        if node.op == ASSIGN:
            return self.write(handle, self.load(node.args[1]), _constant(True))
        like = self.bind(self.like(node.args[2]))
        within = self.call("storage.offset_within", _get(handle, _Field.LIKE), self.load(node.args[1]), like)
        shared = (_get(handle, field) for field in (_Field.STORAGE, _Field.MARK, _Field.WRITABLE))
        return Tuple((*shared, self.call("add", _get(handle, _Field.OFFSET), within), like))

    def call_kernel(self, node: OpCall, arguments: Sequence[Expr]) -> Expr:
        written = node.attrs["kernel"].written_params
        handles = {
            at: self.bind(self.handle(each))
            for at, each in enumerate(arguments)
            if at in written or each in self.handles
        }
        for position, handle in handles.items():
            self.bind(RefWrite(_get(handle, _Field.MARK), _constant(position)))
        rows: list[Sequence[Expr]] = []
        for position, argument in enumerate(arguments):
            if position in handles:
                read = self.bind(self.call("storage.read", *_place(handle := handles[position])))
                mark, offset = RefRead(_get(handle, _Field.MARK)), _get(handle, _Field.OFFSET)
                rows.append((Projection(read, 0), Projection(read, 1), mark, offset))
            else:
                rows.append((self.load(argument), _constant(True), _constant(position), _constant(0)))
        operands = [Tuple(tuple(row[column] for row in rows)) for column in range(4)]
        after = self.bind(self.call("call_tir_inplace", *operands, **node.attrs))
        for at, position in enumerate(written):
            self.write(handles[position], Projection(after, at), Projection(after, len(written) + at))
        return Tuple(())

    def write(self, handle: Expr, value: Expr, flags: Expr) -> Expr:
        self.bind(self.call("require", _get(handle, _Field.WRITABLE), message="a constant is overwritten"))
        contents = self.call("storage.write", *_place(handle)[:2], value, flags)
        return self.bind(RefWrite(_get(handle, _Field.STORAGE), contents))

    def handle(self, atom: Expr) -> Expr:
        """The atom's value, with a handle for each tensor."""
        if atom in self.tuples:
            return Tuple(tuple(map(self.handle, self.tuples[atom])))
        if isinstance(atom, Constant):
            return self.stored(atom, type_of(atom), writable=False)
        if atom in self.plain:
            # Only a tuple that is not shared gets here, when one of its fields is taken.
            return self.stored(self.plain[atom], type_of(atom))
        return self.handles.get(atom, atom)

    def stored(self, value: Expr, type_: Type, writable: bool = True) -> Expr:
        """A plain value, with each tensor in a new storage."""
        if isinstance(type_, TensorType):
            value = self.bind(value)
            return _new_handle(self.call("storage.holding", value), value, writable)
        if isinstance(type_, FunctionType):
            return self.adapter(value, type_, _handle_type(type_), self.loaded, self.stored)
        return self.map_fields(value, type_, partial(self.stored, writable=writable))

    def loaded(self, value: Expr, type_: Type) -> Expr:
        """The inverse of `stored`."""
        if isinstance(type_, TensorType):
            return self.call("storage.load", *_place(self.bind(value)))
        if isinstance(type_, FunctionType):
            return self.adapter(value, type_, type_, self.stored, self.loaded)
        return self.map_fields(value, type_, self.loaded)

    def template(self, value: Expr, type_: Type) -> Expr:
        if isinstance(type_, TensorType):
            return _get(value, _Field.LIKE)
        return self.map_fields(value, type_, self.template)

    def map_fields(self, value: Expr, type_: Type, convert: _Conversion) -> Expr:
        if not isinstance(type_, TupleType):
            return value
        whole = self.bind(value)
        return Tuple(tuple(convert(Projection(whole, at), each) for at, each in enumerate(type_.fields)))

    def adapter(
        self, function: Expr, plain: FunctionType, wanted: Type, inward: _Conversion, outward: _Conversion
    ) -> Expr:
        """A function of the type `wanted` that converts its arguments, calls another, and converts back."""
        callee, params = self.bind(function), tuple(Var("", each) for each in wanted.parts[:-1])

        def body() -> Expr:
            return outward(Call(callee, tuple(map(inward, params, plain.parameters))), plain.result)

        return Function(params, self.nested(body))

    def load(self, atom: Expr) -> Expr:
        """The atom's plain value, as it is now."""
        return self.unwrap(atom, self.loaded)

    def like(self, atom: Expr) -> Expr:
        """A plain value of the atom's shapes. No memory is read."""
        return self.unwrap(atom, self.template)

    def unwrap(self, atom: Expr, from_handle: _Conversion) -> Expr:
        if atom in self.tuples:
            return Tuple(tuple(self.unwrap(each, from_handle) for each in self.tuples[atom]))
        if atom in self.handles:
            return from_handle(self.handles[atom], type_of(atom))
        return self.plain.get(atom, atom)

    def call(self, op: str, *operands: Expr, **attrs: Any) -> Expr:
        return OpCall(op, operands, attrs, span=self.span)

    def bind(self, value: Expr, named_like: Var | None = None, type_: Type | None = None) -> Expr:
        if isinstance(value, Var) and type_ is None:
            return value
        name = named_like.name if named_like and named_like.name.isidentifier() else ""
        return self.lets.append(Var(name, type_, span=self.span), value)


def _new_handle(contents: Expr, like: Expr, writable: bool) -> Expr:
    return Tuple((RefNew(contents), RefNew(_constant(0)), _constant(writable), _constant(0), like))


def _place(handle: Expr) -> tuple[Expr, Expr, Expr]:
    """The operands of `storage.read` and `storage.load`."""
    return RefRead(_get(handle, _Field.STORAGE)), _get(handle, _Field.OFFSET), _get(handle, _Field.LIKE)


def _get(handle: Expr, field: _Field) -> Expr:
    return Projection(handle, int(field))


def _constant(value: int) -> Expr:
    return Constant(np.array(value, bool if isinstance(value, bool) else np.int64))
