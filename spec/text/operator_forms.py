"""What the parser knows about particular operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import ParseError, Span
from ..operators import Operator
from ..operators.unary import same_type
from ..syntax import Constant, Expr

# These say where a value of any type is kept or computed, and stand for the value itself.
PLACEMENTS = frozenset({"on_device", "device_copy", "annotation.compiler_begin", "annotation.compiler_end"})

_KEEP_TYPE = frozenset({"nn.softmax", "nn.log_softmax", "nn.bias_add", "nn.prelu", "nn.layer_norm"})


def keeps_type(operator: Operator) -> bool:
    """Whether the result always has the type of the first operand."""
    return operator.relation is same_type or operator.name in _KEEP_TYPE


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
