"""Kills as references: a variable that is killed somewhere gets a flag, and each use of it tests the flag."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ....spec.module import Module
from ....spec.syntax import (
    Constant,
    Expr,
    Function,
    Let,
    OpCall,
    RefNew,
    RefRead,
    RefWrite,
    Var,
    binders,
    rewrite,
    walk,
)
from .placeholders import KILL


def lower_kills(module: Module) -> Module:
    nodes = (node for function in module.functions.values() for node in walk(function))
    killed = [node.args[0] for node in nodes if isinstance(node, OpCall) and node.op == KILL]
    flags: dict[Expr, Var] = {var: Var(var.name) for var in killed if isinstance(var, Var)}
    functions = {}
    for name, function in module.functions.items():
        functions[name] = rewrite(function, lambda node: _with_flags(node, flags))
    return module.with_functions(
        {name: each for name, each in functions.items() if isinstance(each, Function)}
    )


def _with_flags(node: Expr, flags: Mapping[Expr, Var]) -> Expr:
    if isinstance(node, OpCall) and node.op == KILL:
        return RefWrite(flags[node.args[0]], Constant(np.array(False)), span=node.span)
    declared = [flags[var] for var in binders(node) if var in flags]
    if not declared and not any(child in flags for child in node.children()):
        return node
    children = [_checked(each, flags[each], node) if each in flags else each for each in node.children()]
    for flag in declared:
        children[-1] = Let(flag, RefNew(Constant(np.array(True))), children[-1])
    return node.with_children(children)


def _checked(var: Expr, flag: Var, user: Expr) -> Expr:
    message = f"{flag.name} is used after it was killed"
    return Let(Var(""), OpCall("require", (RefRead(flag),), {"message": message}, span=user.span), var)
