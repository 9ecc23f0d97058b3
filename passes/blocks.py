"""Reading, building and rewriting blocks of typed ANF (see `typed_anf.py`)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from ..spec.module import Module
from ..spec.operators.terms import Term
from ..spec.syntax import (
    ATOMS,
    Call,
    Constant,
    Expr,
    Function,
    Let,
    Projection,
    RefNew,
    RefRead,
    RefWrite,
    Tuple,
    Var,
)
from ..spec.trampoline import Step, run
from ..spec.types import UNIT, FunctionType, RefType, TupleType, Type, type_of_tensor

Binding: TypeAlias = tuple[Var, Expr]

# The name of a variable that a pass introduced. It cannot be parsed, and never appears in a pass's output.
TEMPORARY = "<temporary>"


def type_of(atom: Expr) -> Type:
    if isinstance(atom, Constant):
        return type_of_tensor(atom.value)
    assert isinstance(atom, Var) and atom.annotation is not None, "not an operand of typed ANF"
    return atom.annotation


def signature_of(function: Function) -> FunctionType:
    assert function.result_type is not None
    return FunctionType(map(type_of, function.params), function.result_type)


def unroll(block: Expr) -> tuple[list[Binding], Expr]:
    """A chain of lets as its bindings and its result."""
    bindings = []
    while isinstance(block, Let):
        bindings.append((block.var, block.value))
        block = block.body
    return bindings, block


def roll(bindings: Sequence[Binding], result: Expr) -> Expr:
    for var, value in reversed(bindings):
        result = Let(var, value, result, span=var.span)
    return result


class LetList:
    """A block under construction. Each method appends one binding and gives its variable."""

    def __init__(self) -> None:
        self.bindings: list[Binding] = []

    def append(self, var: Var, value: Expr) -> Var:
        self.bindings.append((var, value))
        return var

    def bind(self, value: Expr, type_: Type, name: str = TEMPORARY) -> Var:
        return self.append(Var(name, type_), value)

    def finish(self, result: Expr) -> Expr:
        return roll(self.bindings, result)

    def coerce(self, atom: Expr, type_: Type) -> Expr:
        """`atom` at a compatible type: itself, or a size check."""
        return atom if type_of(atom) == type_ else self.bind(atom, type_)

    def pack(self, fields: Iterable[Expr]) -> Var:
        node = Tuple(tuple(fields))
        return self.bind(node, TupleType(map(type_of, node.fields)))

    def field(self, atom: Expr, index: int) -> Var:
        return self.bind(Projection(atom, index), type_of(atom).parts[index])

    def fields(self, atom: Expr) -> list[Var]:
        return [self.field(atom, index) for index in range(len(type_of(atom).parts))]

    def ref(self, atom: Expr, name: str = TEMPORARY) -> Var:
        return self.bind(RefNew(atom), RefType(type_of(atom)), name)

    def read(self, ref: Expr) -> Var:
        return self.bind(RefRead(ref), type_of(ref).parts[0])

    def write(self, ref: Expr, atom: Expr) -> Var:
        return self.bind(RefWrite(ref, atom), UNIT)

    def call(self, function: Expr, *args: Expr) -> Var:
        return self.bind(Call(function, args), type_of(function).parts[-1])

    def function(self, params: Iterable[Var], body: LetList, result: Expr, name: str = TEMPORARY) -> Var:
        node = Function(tuple(params), body.finish(result), type_of(result))
        return self.bind(node, signature_of(node), name)

    def term(self, term: Term, emitted: dict[Expr, Expr] | None = None) -> Expr:
        """Bind each node of a term over atoms. `emitted` lets several terms share their common nodes."""
        done = {} if emitted is None else emitted

        def emit(node: Expr) -> Step[Expr]:
            if isinstance(node, ATOMS):
                return node
            if node not in done:
                operands = []
                for operand in node.operands():
                    operands.append((yield emit(operand)))
                done[node] = self.bind(node.with_children(operands), term.builder.types[node])
            return done[node]

        return run(emit(term.expr))


class Rewriter:
    """Copies typed ANF, with `replaced[var]` for each use of `var`. A pass overrides `binding`."""

    def __init__(self) -> None:
        self.replaced: dict[Expr, Expr] = {}

    def functions(self, module: Module) -> Module:
        return module.with_functions({name: self.function(each) for name, each in module.functions.items()})

    def function(self, function: Function) -> Function:
        return function.with_children([run(self.block(function.body))])

    def block(self, block: Expr) -> Step[Expr]:
        out = LetList()
        return out.finish((yield self.splice(block, out)))

    def splice(self, block: Expr, out: LetList) -> Step[Expr]:
        """Append the block's bindings to `out`, and give its result."""
        bindings, result = unroll(block)
        for var, value in bindings:
            yield self.binding(var, value, out)
        return self.atom(result)

    def binding(self, var: Var, value: Expr, out: LetList) -> Step[None]:
        out.append(var, (yield self.value(value)))

    def value(self, value: Expr) -> Step[Expr] | Expr:
        if isinstance(value, ATOMS):
            return self.atom(value)
        operands = [self.atom(operand) for operand in value.operands()]
        return self._with_blocks(value, operands) if value.blocks() else value.with_children(operands)

    def atom(self, atom: Expr) -> Expr:
        return self.replaced.get(atom, atom)

    def replace(self, var: Var, atom: Expr, out: LetList) -> None:
        """Use `atom` for `var` from here on. If their types differ in a `?`, `var` stays, as the check."""
        if type_of(atom) == var.annotation:
            self.replaced[var] = atom
        else:
            out.append(var, atom)

    def _with_blocks(self, value: Expr, children: list[Expr]) -> Step[Expr]:
        for block in value.blocks():
            children.append((yield self.block(block)))
        return value.with_children(children)
