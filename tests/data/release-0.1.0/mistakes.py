"""Passes with one mistake each. The findings beside this file are about them."""

from relayspec.syntax import If, Let, OpCall, RefWrite, map_nodes, walk


def drops_writes(module):
    def rule(node):
        unused = isinstance(node, Let) and node.var not in walk(node.body)
        return node.body if unused and isinstance(node.value, RefWrite) else node

    return map_nodes(module, rule)


def minimum_for_maximum(module):
    def rule(node):
        return OpCall("minimum", node.args) if isinstance(node, OpCall) and node.op == "maximum" else node

    return map_nodes(module, rule)


def crashes_on_if(module):
    if any(isinstance(node, If) for function in module.functions.values() for node in walk(function)):
        raise NotImplementedError("if")
    return module
