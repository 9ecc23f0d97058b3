"""Turning the constants of a text without metadata into parameters of the globals that need them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ..errors import TypeCheckError
from ..module import Module
from ..omitted import parameter_name
from ..syntax import Call, Expr, Function, Global, Var, rewrite, walk
from ..types import TensorType
from .metadata import Omitted, missing_section


def with_constant_parameters(module: Module, omitted: Sequence[Omitted]) -> Module:
    """A constant whose type is neither in a comment nor inferred from its use is a `ParseError`."""
    used = {node for function in module.functions.values() for node in walk(function)}
    omitted = [each for each in omitted if each.node in used]
    result = _as_parameters(module, omitted)
    if all(each.type for each in omitted):
        return result
    inferred = {}
    with suppress(TypeCheckError):
        params = (param for function in result.functions.values() for param in function.params)
        inferred = {param.name: result.typing.type_of(param) for param in params}
    for each in omitted:
        found = each.type or inferred.get(parameter_name(each.index))
        if not isinstance(found, TensorType):
            raise missing_section(f"meta[relay.Constant][{each.index}], nor its type", each.node.span)
        each.type = found
    return _as_parameters(module, omitted)


def _as_parameters(module: Module, omitted: Sequence[Omitted]) -> Module:
    needs = _needs(module, omitted)
    return module.with_functions(
        {
            name: _passing_constants(module, name, needs) if needs[name] else function
            for name, function in module.functions.items()
        }
    )


def _needs(module: Module, omitted: Sequence[Omitted]) -> dict[str, list[Omitted]]:
    """For each global, the constants that it or a global that it reaches uses, by index."""
    by_node: dict[Expr, Omitted] = {each.node: each for each in omitted}
    nodes = {name: walk(function) for name, function in module.functions.items()}
    needs = {name: {by_node[node] for node in nodes[name] if node in by_node} for name in nodes}
    mentions = {(name, node.name) for name in nodes for node in nodes[name] if isinstance(node, Global)}
    while lacking := [(user, used) for user, used in mentions if not needs[used] <= needs[user]]:
        for user, used in lacking:
            needs[user] |= needs[used]
    return {name: sorted(found, key=lambda each: each.index) for name, found in needs.items()}


def _passing_constants(module: Module, name: str, needs: Mapping[str, Sequence[Omitted]]) -> Function:
    added: dict[Expr, Var] = {
        each.node: Var(parameter_name(each.index), each.type, span=each.node.span) for each in needs[name]
    }
    # A global that needs constants becomes a closure over them. A direct call of that is undone.
    closures: dict[Expr, Call] = {}

    def rule(node: Expr) -> Expr:
        if isinstance(node, Global) and needs[node.name]:
            params = tuple(Var(each.name) for each in module.functions[node.name].params)
            call = Call(node, (*params, *(added[each.node] for each in needs[node.name])), span=node.span)
            closures[closure := Function(params, call, span=node.span)] = call
            return closure
        if isinstance(node, Call) and isinstance(node.callee, Function) and node.callee in closures:
            call = closures[node.callee]
            return Call(call.callee, (*node.args, *call.args[len(node.callee.params) :]), span=node.span)
        return added.get(node, node)

    function = module.functions[name]
    return replace(function, params=(*function.params, *added.values()), body=rewrite(function.body, rule))
