"""Scales that TVM has printed with six digits, after it made its fixed-point multipliers from all of them."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Final

import numpy as np

from ...spec.module import Module
from ...spec.operators import Operand
from ...spec.syntax import Constant, Expr, OpCall, Tuple, rewrite

_PRINTED_DIGITS: Final = 6
# A scale with so few digits is taken to be exact.
_FEW_DIGITS: Final = 4
_VARIANTS: Final = 8
# These keep their scales when they are lowered, so both texts are rounded alike.
_KEEPING_SCALES: Final = ("qnn.quantize", "qnn.dequantize")


def with_other_scales(module: Module) -> Iterator[Module]:
    """Programs that TVM would print alike, with each call's ratio of scales at one end of its range."""
    for variant in range(_VARIANTS):
        signs, choose = ((1,), (-1,))[variant] if variant < 2 else (1, -1), random.Random(variant).choice
        functions = {
            name: replace(function, body=rewrite(function.body, _moving(module, lambda: choose(signs))))  # noqa: B023
            for name, function in module.functions.items()
        }
        if all(functions[name].body is each.body for name, each in module.functions.items()):
            return
        yield module.with_functions(functions)


def _moving(module: Module, next_sign: Callable[[], int]) -> Callable[[Expr], Expr]:
    def rule(node: Expr) -> Expr:
        if not isinstance(node, OpCall) or node.op in _KEEPING_SCALES:
            return node
        sign, pairs = next_sign(), zip(module.operators[node.op].operands, node.args, strict=True)
        args = tuple(_moved(operand, arg, sign) if operand.is_setting else arg for operand, arg in pairs)
        return node if args == node.args else node.with_children(args)

    return rule


def _moved(operand: Operand, scale: Expr, sign: int) -> Expr:
    if isinstance(scale, Tuple):
        fields = tuple(_moved(operand, each, sign) for each in scale.fields)
        return scale if fields == scale.fields else Tuple(fields)
    if not isinstance(scale, Constant) or scale.value.ndim or scale.value.dtype != np.float32:
        return scale
    value = float(scale.value)
    if not (0 < value < math.inf and _fits(value, _PRINTED_DIGITS)) or _fits(value, _FEW_DIGITS):
        return scale
    half_a_digit = 0.5 * 10 ** (math.floor(math.log10(value)) - _PRINTED_DIGITS + 1)
    direction = -sign if operand.name.startswith("output") else sign
    return Constant(np.array(value + direction * half_a_digit, np.float32))


def _fits(value: float, digits: int) -> bool:
    return float(np.float32(f"{value:.{digits}g}")) == value
