"""How a rule becomes a pass, and the helpers that rules share."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

import relayspec as rs
from relayspec.syntax import (
    ANY,
    Constant,
    OpCall,
    Projection,
    TensorType,
    Tuple,
    Var,
    map_nodes,
    walk,
)

REWRITES = {}


@dataclass(frozen=True)
class Rewrite:
    """`rule(node, module, guarded)` gives a replacement or None. The fault is wrong on `witness`."""

    rule: Callable
    witness: rs.Module
    exact: bool

    def as_pass(self, *, guarded):
        rule = self.rule

        def run(module):
            def apply(node):
                new = rule(node, module, guarded) if isinstance(node, OpCall) else None
                return new if new is not None and can_replace(module, node, new) else node

            return map_nodes(module, apply)

        return rs.PythonPass(run, name=rule.__name__, exact=self.exact)


def rewrite(inputs, body, *, exact=False):
    """Registers a rule. Each input of its witness is a float32 shape, a type's text, or a constant array."""
    constants = {name: Constant(each) for name, each in inputs.items() if isinstance(each, np.ndarray)}
    types = {
        name: each if isinstance(each, str) else TensorType(getattr(each, "shape", each), "float32")
        for name, each in inputs.items()
    }
    parameters = ", ".join(f"%{name}: {each}" for name, each in types.items())
    parsed = rs.parse(f"def @main({parameters}) {{ {body} }}")
    witness = map_nodes(
        parsed, lambda node: constants.get(node.name, node) if isinstance(node, Var) else node
    )

    def register(rule):
        REWRITES[rule.__name__] = Rewrite(rule, witness, exact)
        return rule

    return register


def can_replace(module, old, new):
    """Only pure code of static shapes is rewritten, and it keeps its type, so a fault is silently wrong."""
    nodes = walk(old)
    if not all(isinstance(each, OpCall | Var | Constant | Tuple | Projection) for each in nodes):
        return False
    try:
        types = [module.typing.type_of(each) for each in nodes]
        is_static = not any(isinstance(each, TensorType) and ANY in each.shape for each in types)
        return is_static and module.typing.type_of(new) == types[-1]
    except rs.TypeCheckError:
        return False


def is_call(node, *ops):
    return isinstance(node, OpCall) and node.op in ops


def call(op, *args, **attrs):
    return OpCall(op, args, attrs)


def attrs_of(module, node):
    return SimpleNamespace(**module.attrs_of(node))


def shape(module, node):
    return module.typing.type_of(node).shape


def dtype(module, node):
    return module.typing.type_of(node).dtype


def is_float(module, node):
    return "float" in dtype(module, node)


def scalar(node):
    """The value of a finite constant of rank 0, or None."""
    is_scalar = isinstance(node, Constant) and node.value.ndim == 0 and np.isfinite(node.value)
    return node.value.item() if is_scalar else None


def like(module, node, value):
    return Constant(np.asarray(value).astype(dtype(module, node)))


def reduced_axes(module, node):
    attrs, rank = attrs_of(module, node), len(shape(module, node.args[0]))
    if not attrs.axis:
        return set(range(rank))
    named = {axis % rank for axis in attrs.axis}
    return set(range(rank)) - named if attrs.exclude else named


def permutation(module, node):
    axes, rank = attrs_of(module, node).axes, len(shape(module, node))
    return [axis % rank for axis in axes] if axes else list(reversed(range(rank)))
