"""Passes with one mistake each, written as a user would."""

import ctypes
import os

from relayspec.spec.syntax import Function, If, Let, OpCall, RefWrite, rewrite, walk


def rewritten(module, rule):
    return module.with_functions({name: rewrite(each, rule) for name, each in module.functions.items()})


def holds(module, kind):
    return any(isinstance(node, kind) for each in module.functions.values() for node in walk(each))


def effect_blind_gnf(module):
    def inline(node):
        if isinstance(node, Let) and not isinstance(node.value, Function):
            return rewrite(node.body, lambda use: node.value if use is node.var else use)
        return node

    return module if module.typing.dynamic else rewritten(module, inline)


def write_dropping_dce(module):
    def drop(node):
        dead = isinstance(node, Let) and isinstance(node.value, RefWrite) and node.var not in walk(node.body)
        return node.body if dead else node

    return rewritten(module, drop)


def swaps_subtract(module):
    def swap(node):
        is_subtract = isinstance(node, OpCall) and node.op == "subtract"
        return OpCall("subtract", node.args[::-1]) if is_subtract else node

    return rewritten(module, swap)


def segfaults_on_if(module):
    if holds(module, If):
        ctypes.string_at(0)
    return module


def exits_on_if(module):
    if holds(module, If):
        print("giving up", flush=True)
        os._exit(7)
    return module


def hangs_on_if(module):
    while holds(module, If):
        pass
    return module


def hoards_on_if(module):
    hoard = []
    while holds(module, If):
        hoard.append(bytes(1 << 25))
    return module


def replacing(**operators):
    """A pass that calls another operator in place of each of these."""

    def run(module):
        def rule(node):
            is_wanted = isinstance(node, OpCall) and node.op in operators
            return OpCall(operators[node.op], node.args) if is_wanted else node

        return rewritten(module, rule)

    return run
