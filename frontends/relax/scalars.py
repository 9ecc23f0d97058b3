"""Expressions over scalars, such as the sizes in a shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

import tvm
from tvm import tirx

from ...spec.errors import Unsupported
from ...spec.operators import Term
from .builder import BlockBuilder
from .types import read_dtype

_BINARY: Final = {
    tirx.Add: "add",
    tirx.Sub: "subtract",
    tirx.Mul: "multiply",
    tirx.Div: "divide",
    tirx.Mod: "mod",
    tirx.FloorDiv: "floor_divide",
    tirx.FloorMod: "floor_mod",
    tirx.Min: "minimum",
    tirx.Max: "maximum",
    tirx.EQ: "equal",
    tirx.NE: "not_equal",
    tirx.LT: "less",
    tirx.LE: "less_equal",
    tirx.GT: "greater",
    tirx.GE: "greater_equal",
    tirx.And: "logical_and",
    tirx.Or: "logical_or",
}
_FUNCTIONS: Final = {
    "if_then_else": "where",
    "fabs": "abs",
    "pow": "power",
    **{name: name for name in ("ceil", "floor", "trunc", "sqrt", "exp", "log", "log2", "tanh", "sin", "cos")},
}
_FORMULAS: Final = {
    tirx.Add: "({} + {})",
    tirx.Sub: "({} - {})",
    tirx.Mul: "({} * {})",
    tirx.FloorDiv: "({} // {})",
    tirx.FloorMod: "({} % {})",
    tirx.Min: "min({}, {})",
    tirx.Max: "max({}, {})",
}


def is_scalar_call(node: Any) -> bool:
    """Whether a call is of one of TIR's functions on scalars, and not of one of Relax's operators."""
    return isinstance(node.op, tvm.ir.Op) and not node.op.name.startswith("relax.")


def read_scalar(node: Any, builder: BlockBuilder, operand: Callable[[Any], Term]) -> Term:
    """`operand` reads the expressions directly inside `node`."""
    if isinstance(node, tirx.IntImm | tirx.FloatImm):
        return builder.constant(node.value, str(read_dtype(node.ty)))
    if type(node) in _BINARY:
        return builder.call(_BINARY[type(node)], operand(node.a), operand(node.b))
    if isinstance(node, tirx.Not):
        return operand(node.a).apply("logical_not")
    if isinstance(node, tirx.Cast):
        return operand(node.value).cast(str(read_dtype(node.ty)))
    if isinstance(node, tirx.Select):
        return operand(node.condition).where(operand(node.true_value), operand(node.false_value))
    if isinstance(node, tvm.ir.Call) and is_scalar_call(node):
        name = node.op.name.rpartition(".")[2]
        if name not in _FUNCTIONS:
            raise Unsupported(f"the scalar function {name}")
        return builder.call(_FUNCTIONS[name], *map(operand, node.args))
    raise Unsupported(f"an expression of the kind {type(node).__name__}")


def formula(size: Any, name_of: Callable[[Any], str]) -> str:
    """A size as `spec/named_sizes.py` writes it."""

    def nested(node: Any) -> str:
        if isinstance(node, tirx.IntImm):
            return str(node.value)
        if isinstance(node, tvm.ir.Var):
            return name_of(node)
        if isinstance(node, tirx.Cast):
            return nested(node.value)
        return (
            _FORMULAS[type(node)].format(nested(node.a), nested(node.b)) if type(node) in _FORMULAS else "_"
        )

    text = nested(size)
    return text[1:-1] if text.startswith("(") else text
