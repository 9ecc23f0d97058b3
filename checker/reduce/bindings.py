"""Steps that remove, inline and flatten bindings and calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ...spec.module import Module
from ...spec.syntax import ATOMS, Call, Expr, Function, Global, Let, RefWrite, Var, binders
from ...spec.types import HAS_PARAMETER
from .definitions import prune
from .editing import Edit, copy, rebuild, rebuild_module
from .program import Program
from .strategy import Attempt, Strategy, attempts, batched_edits


@batched_edits
def drop_dead_bindings(program: Program) -> Iterator[Edit]:
    """One step for all the lets that neither the result nor a call or write needs."""
    effectful: set[Expr] = set()
    for node in program.owners:
        if isinstance(node, Call | RefWrite) or (
            not isinstance(node, Function) and not effectful.isdisjoint(node.children())
        ):
            effectful.add(node)
    live: set[Expr] = set()
    pending: list[Expr] = list(program.module.functions.values())
    while pending:
        node = pending.pop()
        if node in live:
            continue
        live.add(node)
        if node in program.lets:
            pending.append(program.lets[node].value)
        pending += [node.body] if isinstance(node, Let) and node.value not in effectful else node.children()
    yield {let: let.body for let in program.lets.values() if let.value not in live}


@batched_edits
def drop_unused_bindings(program: Program) -> Iterator[Edit]:
    return ({let: let.body} for let in program.lets.values() if not program.uses[let.var])


@batched_edits
def drop_bindings(program: Program) -> Iterator[Edit]:
    for let in program.lets.values():
        placeholder = program.placeholder(let.var) if program.uses[let.var] else None
        yield {let: let.body, let.var: placeholder} if placeholder else {let: let.body}


@batched_edits
def inline_bindings(program: Program) -> Iterator[Edit]:
    """A value with several uses becomes a shared node. Atoms go first, since inlining them is harmless."""
    for let in sorted(program.lets.values(), key=lambda each: not isinstance(each.value, ATOMS)):
        if program.uses[let.var] and not program.is_recursive(let):
            yield {let: let.body, let.var: let.value}


@batched_edits
def float_bindings(program: Program) -> Iterator[Edit]:
    """`f(let x = a; b)` becomes `let x = a; f(b)`."""
    for node in program.compound:
        operands = (node.value,) if isinstance(node, Let) else node.operands()
        inner = next((each for each in operands if isinstance(each, Let) and program.uses[each] == 1), None)
        if inner is None:
            continue
        chain = [inner]
        while isinstance(chain[-1].body, Let):
            chain.append(chain[-1].body)
        floated = node.with_children([chain[-1].body if each is inner else each for each in node.children()])
        for let in reversed(chain):
            floated = Let(let.var, let.value, floated)
        yield {node: floated}


@attempts
def inline_calls(program: Program) -> Iterator[Attempt]:
    for node in program.compound:
        if isinstance(node, Call):
            callee = program.definition(node.callee)
            function = program.module.functions[callee.name] if isinstance(callee, Global) else callee
            if isinstance(function, Function):
                yield partial(_inlined, program, node, function)


def _inlined(program: Program, call: Call, function: Function) -> Module:
    function = _monomorphic(copy(function)) if function.type_params else copy(function)
    body = function.body
    for parameter, argument in reversed(list(zip(function.params, call.args, strict=True))):
        body = Let(parameter, argument, body)
    edit: dict[Expr, Expr] = {call: body}
    if program.uses[call.callee] == 1 and call.callee in program.lets:
        edit[program.lets[call.callee]] = program.lets[call.callee].body
    return prune(program.edited(edit))


def _monomorphic(function: Function) -> Function:
    def rebind(var: Var) -> Var:
        return Var(var.name) if var.annotation and var.annotation.contains & HAS_PARAMETER else var

    return rebuild(function, lambda _, new: _without_result_type(new), rebind)


def _without_result_type(node: Expr) -> Expr:
    return replace(node, result_type=None) if isinstance(node, Function) else node


def _annotated(program: Program) -> Iterator[Expr]:
    """Parameters keep their annotations: without them a program is harder to read."""
    for node in program.owners:
        if not isinstance(node, Function):
            yield from (var for var in binders(node) if var.annotation)
        elif node.result_type:
            yield node


def _without_annotations(program: Program, annotated: Sequence[Expr]) -> Module:
    chosen = set(annotated)
    return rebuild_module(
        program.module,
        lambda old, new: _without_result_type(new) if old in chosen else new,
        lambda var: Var(var.name) if var in chosen else var,
    )


drop_annotations = Strategy(_annotated, _without_annotations, batched=True)
