"""What the parser knows about particular operators."""

from __future__ import annotations

from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import numpy as np

from ..errors import ParseError, Span
from ..operators import Operator
from ..operators.unary import same_type
from ..syntax import Call, Constant, Expr, Let, OpCall, RefNew, Tuple, Var

# These say where a value of any type is kept or computed, and stand for the value itself.
_ANNOTATIONS = ("on_device", "compiler_begin", "compiler_end", "bitpack_start", "bitpack_end", "with_funcid")
PLACEMENTS = frozenset({"on_device", "device_copy", *(f"annotation.{each}" for each in _ANNOTATIONS)})

# Operators that can do without those of their attributes that TVM prints in the metadata.
OPTIONAL_METADATA = frozenset({"arange", "annotation.cast_hint"})

# What TVM's lowering for its virtual machine writes, with the number of operands.
LOWERED_FORMS = {
    "call_lowered": 2,
    "vm.shape_of": 1,
    "vm.reshape_tensor": 2,
    "memory.alloc_storage": 3,
    "memory.kill": 1,
}

_BOUNDS = ("start", "stop", "step")
_KEEP_TYPE = frozenset({"nn.softmax", "nn.log_softmax", "nn.bias_add", "nn.prelu", "nn.layer_norm"})


def keeps_type(operator: Operator) -> bool:
    """Whether the result always has the type of the first operand."""
    return operator.relation is same_type or operator.name in _KEEP_TYPE


def arange(
    args: tuple[Expr, ...], attrs: dict[str, Any], is_literal: Callable[[Expr], bool], span: Span
) -> Expr:
    """TVM repeats the operands in the metadata. If they are not numbers, the length is a `?`."""
    for name, arg in zip(_BOUNDS, args, strict=False):
        if isinstance(arg, Constant) and is_literal(arg) and not arg.value.ndim:
            attrs.setdefault(name, arg.value.item())
    if all(name in attrs for name in _BOUNDS):
        return OpCall("arange", args, MappingProxyType(attrs), span=span)
    others = {name: value for name, value in attrs.items() if name not in _BOUNDS}
    return OpCall("dyn.arange", args, MappingProxyType(others), span=span)


def _bytes(count: Expr, span: Span) -> Expr:
    shape = OpCall("reshape", (count,), MappingProxyType({"newshape": (1,)}), span=span)
    return OpCall("dyn.zeros", (shape,), MappingProxyType({"dtype": "uint8"}), span=span)


def lowered_form(name: str, args: tuple[Expr, ...], attrs: dict[str, Any], span: Span) -> Expr:
    """What a call of one of `LOWERED_FORMS` stands for."""
    if len(args) != LOWERED_FORMS[name]:
        raise ParseError(f"`{name}` takes {LOWERED_FORMS[name]} operand(s), but got {len(args)}", span)
    if name == "memory.kill":
        return Let(Var("", span=span), args[0], Tuple((), span=span), span=span)
    if name == "memory.alloc_storage":
        return RefNew(OpCall("storage.allocate", (_bytes(args[0], span),), span=span), span=span)
    if name == "vm.shape_of":
        return OpCall("shape_of", args, MappingProxyType({"dtype": "int64", **attrs}), span=span)
    if name == "vm.reshape_tensor":
        sizes = attrs.get("newshape")
        if isinstance(sizes, tuple) and all(isinstance(each, int) for each in sizes):
            return OpCall(
                "reshape", args[:1], MappingProxyType({"newshape": sizes, "allowzero": True}), span=span
            )
        return OpCall("dyn.reshape", args, span=span)
    if not isinstance(args[1], Tuple):
        raise ParseError("`call_lowered` takes a function and a tuple of its arguments", span)
    return Call(args[0], args[1].fields, span=span)


def current_operands(
    operator: Operator, args: tuple[Expr, ...], attrs: dict[str, Any], span: Span
) -> tuple[Expr, ...]:
    """Up to version 0.7, the fill of `nn.pad` was an attribute. It is taken out of `attrs`."""
    if operator.name != "nn.pad" or not len(args) == 1 < len(operator.operands):
        return args
    if not isinstance(fill := attrs.pop("pad_value", 0), int | float):
        raise ParseError("the `pad_value` of `nn.pad` is a number", span)
    with np.errstate(over="ignore"):
        dtype = "float32" if float(np.float32(fill)) == fill else "float64"
    return (*args, Constant(np.array(fill, dtype), span=span))
