"""Calling an operator's kernel on values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..spec.errors import LimitError, Trap, TypeCheckError
from ..spec.limits import MAX_TENSOR_BYTES
from ..spec.operators import Operator, Settings
from ..spec.syntax import OpCall
from ..spec.types import HAS_ANY, TensorType, TupleType, Type, type_of_tensor
from .tir.calls import KERNEL_CALLS
from .values import Value


def call_kernel(operator: Operator, node: OpCall, operands: Sequence[Value], result: Type | None) -> Value:
    """`result` is the call's static type, or None if the relation must be checked on the actual shapes."""
    attrs = operator.settings(node.attrs)
    try:
        result = result or operator.result_type(attrs, tuple(map(type_of_operand, operands)))
        if bytes_needed(result) > MAX_TENSOR_BYTES:
            message = (
                f"{node.op} would make {result}, and the limit on a tensor is {MAX_TENSOR_BYTES:,} bytes"
            )
            raise LimitError(message, node.span)
        return compute(operator, attrs, operands)
    except (Trap, TypeCheckError) as error:
        raise Trap(error.message, node.span, rule=error.rule or "E-Op") from None
    except MemoryError:
        raise LimitError(f"there is not enough memory for {node.op}", node.span) from None


def compute(operator: Operator, attrs: Settings, operands: Sequence[Value]) -> Value:
    """The result of a call, with no check of its operands."""
    if operator.name in KERNEL_CALLS:
        return KERNEL_CALLS[operator.name](attrs.kernel, *operands)
    return operator.evaluate(attrs, operands)


def type_of_operand(value: Value) -> Type:
    return TupleType(map(type_of_operand, value)) if isinstance(value, tuple) else type_of_tensor(value)


@lru_cache(maxsize=4096)
def bytes_needed(result: Type) -> int:
    """A tensor whose size only the kernel can find counts as nothing. To numpy, a size of 0 counts as 1."""
    if not isinstance(result, TensorType):
        return sum(map(bytes_needed, result.parts))
    if result.contains & HAS_ANY:
        return 0
    return int(math.prod(size or 1 for size in result.shape)) * np.dtype(result.dtype).itemsize
