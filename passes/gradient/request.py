"""Checking a gradient request: which parameters, and whether their types can be differentiated."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias

from ...spec.errors import InputError, Unsupported
from ...spec.module import MAIN, Module, map_nodes
from ...spec.syntax import Expr, Function, Global, Var, walk
from ...spec.types import FunctionType, RefType, Type, TypeParameter, subtypes

Wrt: TypeAlias = str | int | Iterable[str | int] | None


@dataclass(frozen=True)
class Request:
    """`wrt` holds positions among @main's parameters. With `upstream`, the caller supplies the seed."""

    wrt: tuple[int, ...]
    upstream: bool


def make_request(module: Module, wrt: Wrt, upstream: bool) -> Request:
    main, typing = module.main, module.typing
    positions = parameter_positions(main, wrt)
    for param in (main.params[index] for index in positions):
        _refuse_opaque(module, f"with respect to %{param.name}", typing.type_of(param), param)
    _refuse_opaque(module, "the result of @main", typing.signatures[MAIN].result, main)
    return Request(positions, upstream)


def parameter_positions(main: Function, wrt: Wrt) -> tuple[int, ...]:
    """`wrt` gives names, with or without the %, or positions. None stands for all parameters."""
    if wrt is None:
        return tuple(range(len(main.params)))
    listed = wrt if isinstance(wrt, Iterable) and not isinstance(wrt, str) else [wrt]
    positions = tuple(_position(main.params, each) for each in listed)
    if len(set(positions)) != len(positions):
        raise InputError("wrt lists a parameter twice")
    return positions


def _position(params: tuple[Var, ...], wanted: object) -> int:
    names = [param.name for param in params]
    if isinstance(wanted, str) and names.count(wanted.removeprefix("%")) == 1:
        return names.index(wanted.removeprefix("%"))
    if isinstance(wanted, Integral) and not isinstance(wanted, bool) and 0 <= int(wanted) < len(params):
        return int(wanted)
    listed = ", ".join(f"%{name}" for name in names) or "none"
    raise InputError(f"wrt: {wanted!r} is not exactly one of @main's parameters, which are {listed}")


def _refuse_opaque(module: Module, what: str, given: Type, at: Expr) -> None:
    within = module.types_within(given)
    reasons = {
        "a function": any(isinstance(each, FunctionType) for each in within),
        "a reference": any(isinstance(each, RefType) for each in within),
        "a type parameter": any(isinstance(each, TypeParameter) for each in subtypes(given)),
    }
    for reason, applies in reasons.items():
        if applies:
            raise Unsupported(f"cannot differentiate {what}: its type {given} holds {reason}", at.span)


def without_calls_of_main(module: Module) -> Module:
    """The module with every mention of @main redirected to a copy, since @main is about to change type."""
    nodes = (node for function in module.functions.values() for node in walk(function))
    if not any(isinstance(node, Global) and node.name == MAIN for node in nodes):
        return module
    copy = "primal"
    while copy in module.functions:
        copy += "_"

    def redirect(node: Expr) -> Expr:
        return Global(copy) if isinstance(node, Global) and node.name == MAIN else node

    functions = map_nodes(module, redirect).functions
    return module.with_functions({copy: functions[MAIN], **functions})
