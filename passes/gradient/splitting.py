"""Splitting a derivative into a forward and a backward function."""

from __future__ import annotations

from typing import NamedTuple

from ...spec.module import Module
from ...spec.syntax import Expr, Function, Projection, Var, free_vars
from ...spec.types import TupleType
from ..blocks import Binding, LetList, roll, type_of, unroll
from ..dce import sweep_dead_code
from .first_order import Derivative


class Split(NamedTuple):
    """`forward` is `fn(args) -> (r, saved)`, and `backward` is `fn(saved, upstream) -> (d arg, ...)`."""

    forward: Module
    backward: Module


def cut(derivative: Derivative) -> Split:
    """Save exactly those values of the forward half that the live part of the backward half uses."""
    module = sweep_dead_code(derivative.module).module
    bindings, result, gradients = _parts(module)
    forward = [binding for binding in bindings if binding[0] in derivative.forward]
    backward = [binding for binding in bindings if binding[0] not in derivative.forward]
    backward_module, saved = _backward(module, backward, gradients)
    return Split(_forward(module, module.main.params[:-1], forward, result, saved), backward_module)


def cut_by_recomputing(source: Module, vjp: Module) -> Split:
    """Save only inputs, and run again. Adjoints kept in references would serve just one backward call."""
    module = sweep_dead_code(vjp).module
    bindings, _, gradients = _parts(module)
    backward_module, saved = _backward(module, bindings, gradients)
    return Split(_forward(source, source.main.params, *unroll(source.main.body), saved), backward_module)


def _parts(vjp: Module) -> tuple[list[Binding], Expr, Expr]:
    """The last binding of a derivative pairs the result with the gradients."""
    *bindings, (_, pair) = unroll(vjp.main.body)[0]
    result, gradients = pair.operands()
    return bindings, result, gradients


def _forward(
    module: Module, params: tuple[Var, ...], bindings: list[Binding], result: Expr, saved: list[Var]
) -> Module:
    out = LetList()
    out.bindings += bindings
    both = out.pack([result, out.pack(saved)])
    return module.with_main(Function(params, out.finish(both), type_of(both)))


def _backward(vjp: Module, bindings: list[Binding], gradients: Expr) -> tuple[Module, list[Var]]:
    upstream, body = vjp.main.params[-1], roll(bindings, gradients)
    needed = [var for var in free_vars(body) if var is not upstream]
    saved = Var("saved", TupleType(map(type_of, needed)))
    unpacked = [(var, Projection(saved, index)) for index, var in enumerate(needed)]
    return vjp.with_main(Function((saved, upstream), roll(unpacked, body), type_of(gradients))), needed
