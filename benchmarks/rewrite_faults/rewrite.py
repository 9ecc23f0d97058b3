"""How a rule becomes a pass, and the helpers that rules share."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

import relayspec as rs
from relayspec import Module
from relayspec.syntax import (
    ANY,
    Constant,
    Expr,
    OpCall,
    Projection,
    TensorType,
    Tuple,
    Var,
    map_nodes,
    walk,
)

# By their sets and names, such as "first.clips_merge".
REWRITES = {}

CONVOLUTIONS = ("nn.conv1d", "nn.conv2d", "nn.conv3d")

_FAR = 1 << 62


class UnknownSize(Exception):
    """A rule asked for a shape that is not static, so it does not apply."""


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
                try:
                    new = rule(node, module, guarded) if isinstance(node, OpCall) else None
                except UnknownSize:
                    return node
                return new if new is not None and can_replace(module, node, new) else node

            return map_nodes(module, apply)

        return rs.PythonPass(run, name=rule.__name__, exact=self.exact)


def rewrite(inputs, body, *, exact=False):
    """Registers a rule. Each input of its witness is a float32 shape, a type's text, or a constant array."""
    constants = {name: Constant(each) for name, each in inputs.items() if isinstance(each, np.ndarray)}
    parameters = ", ".join(f"%{name}: {_type_of_input(each)}" for name, each in inputs.items())
    parsed = rs.parse(f"def @main({parameters}) {{ {body} }}")
    witness = map_nodes(
        parsed, lambda node: constants.get(node.name, node) if isinstance(node, Var) else node
    )

    def register(rule):
        REWRITES[f"{rule.__module__.split('.')[-2]}.{rule.__name__}"] = Rewrite(rule, witness, exact)
        return rule

    return register


def _type_of_input(given):
    if isinstance(given, np.ndarray):
        return TensorType(given.shape, given.dtype.name)
    return given if isinstance(given, str) else TensorType(given, "float32")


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
    sizes = module.typing.type_of(node).shape
    if ANY in sizes:
        raise UnknownSize
    return sizes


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


def aligned(module, node, rank):
    """The shape with the leading ones that broadcasting to `rank` gives it."""
    sizes = shape(module, node)
    return (1,) * (rank - len(sizes)) + sizes


def is_integer(module, node):
    return "int" in dtype(module, node)


def is_half(module, node):
    """Whether it is a 16-bit float, which has too little range or precision to be reassociated."""
    return dtype(module, node) in ("float16", "bfloat16")


def amended(node, *args, **changes):
    """The same operator on other operands, with some attributes changed."""
    return call(node.op, *args, **{**node.attrs, **changes})


def picked(module, node):
    """The positions that a `strided_slice` reads along each axis."""
    attrs, sizes = attrs_of(module, node), shape(module, node.args[0])
    result, strides = [range(size) for size in sizes], attrs.strides or ()
    axes = range(len(sizes)) if attrs.axes is None else attrs.axes
    for at, axis in enumerate(axes):
        step = strides[at] if at < len(strides) and attrs.slice_mode == "end" else 1
        begin = attrs.begin[at] if at < len(attrs.begin) else None
        end = attrs.end[at] if at < len(attrs.end) else (None if step > 0 else 0)
        if attrs.slice_mode == "size" and end is not None:
            end = None if end < 0 else (begin or 0) + end
        result[axis] = result[axis][begin:end:step]
    return result


def sliced(data, ranges):
    """The `strided_slice` that reads these positions. No range may be empty."""
    ends = (each[-1] + (1 if each.step > 0 else -1) for each in ranges)
    return call(
        "strided_slice",
        data,
        begin=tuple(each[0] for each in ranges),
        end=tuple(end if end >= 0 else -_FAR for end in ends),
        strides=tuple(each.step if len(each) > 1 else (1 if each.step > 0 else -1) for each in ranges),
    )


def is_same(first: Expr, second: Expr) -> bool:
    """Whether they are one node, or equal scalars other than zero, which has two signs."""
    return first is second or (bool(scalar(first)) and scalar(first) == scalar(second))


def is_plain(module: Module, product: OpCall) -> bool:
    """Whether a convolution or a matrix product keeps to one dtype, and no operand is empty."""
    same = all(dtype(module, each) == dtype(module, product) for each in product.args)
    return same and all(0 not in shape(module, each) for each in product.args)


def parts_of(node: Expr, op: str) -> tuple[Expr, ...]:
    """The tensors that a call of `op` joins, or none if it is no such call on a literal tuple."""
    return tuple(node.args[0].fields) if is_call(node, op) and isinstance(node.args[0], Tuple) else ()
