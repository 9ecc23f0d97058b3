"""The parts of a program that an edit must leave alone, so that its recursions still end."""

from __future__ import annotations

from functools import lru_cache

from ...spec.callgraph import CallGraph
from ...spec.module import Module
from ...spec.syntax import Call, Expr, Function, If, Let, Match, walk
from ...spec.types import DataType, TensorType, Type


@lru_cache(maxsize=256)
def loop_control(module: Module) -> frozenset[Expr]:
    """The branches of recursive functions, and what their conditions and any counters are computed from."""
    nodes = [node for function in module.functions.values() for node in walk(function)]
    values: dict[Expr, Expr] = {node.var: node.value for node in nodes if isinstance(node, Let)}
    recursive = [module.functions[name] for name in CallGraph(module).recursive()]
    recursive += [
        value for var, value in values.items() if isinstance(value, Function) and var in walk(value)
    ]
    if not recursive:
        return frozenset()
    inside = [node for function in recursive for node in walk(function)]
    branches = [node for node in inside if isinstance(node, If | Match)]
    arguments = (each for node in nodes if isinstance(node, Call) for each in node.args[:1])
    pending = [each for each in arguments if _may_count(module.typing.type_of(each))]
    pending += [each.operands()[0] for each in branches]
    fixed = {*branches, *(node for node in inside if isinstance(node, Call)), *pending}
    for node in pending:
        sources = [each for each in (*node.children(), values.get(node)) if each and each not in fixed]
        fixed.update(sources)
        pending += sources
    return frozenset(fixed)


def _may_count(type_: Type) -> bool:
    return isinstance(type_, DataType) or (isinstance(type_, TensorType) and not type_.shape)
