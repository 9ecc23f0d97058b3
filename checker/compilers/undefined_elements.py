"""The elements of a result that our semantics defines and TVM's kernels do not.

Each cause names the place in TVM's source that states it. Everything else is compared, including infinities
and 8- and 16-bit integers, which wrap.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Final

import numpy as np

from ...interp.tir.primitives import DIVISIONS, FUNCTIONS
from ...spec.operators import Operator, Settings
from ...spec.types import Tensor, float_limits, is_float_dtype

OVERFLOW: Final = "overflow of a 32- or 64-bit integer (codegen_llvm.cc emits nsw and nuw arithmetic)"
CAST: Final = "a float cast to an integer that cannot hold it (codegen_llvm.cc emits fptosi and fptoui)"
DIVISION: Final = "an integer division by zero or that overflows (codegen_llvm.cc emits sdiv and srem)"
SHIFT: Final = "a shift by a distance outside the width (codegen_llvm.cc emits shl, ashr and lshr)"
NAN: Final = "a NaN in a comparison (codegen_llvm.cc emits ordered comparisons)"
IDENTITY: Final = "an extreme that is infinite (tirx/op/op.cc starts from the last finite value)"
HALF: Final = "a float16 sum that overflows on the way (topi/reduction.h adds in the operand's dtype)"
INDEX: Final = "an index out of range (topi/transform.h checks none)"

_COMPARING: Final = ("maximum", "minimum", "clip", "nn.relu", "not_equal", "sign")
_EXTREMES: Final = {"max": -np.inf, "argmax": -np.inf, "min": np.inf, "argmin": np.inf}


def undefined_in_call(
    operator: Operator, attrs: Settings, operands: Sequence[Tensor], result: Tensor
) -> Iterator[tuple[str, Tensor]]:
    """Causes, each with a mask of the elements of the result that it leaves undefined."""
    traits = operator.traits

    def spread(mask: Tensor) -> Tensor:
        return mask if traits.elementwise else np.asarray(mask.any())

    converted = [operands[at] for at in traits.converts if is_float_dtype(operands[at].dtype)]
    if result.dtype.kind in "iu":
        yield from ((CAST, spread(~_holds(result, np.trunc(each)))) for each in converted)
        if result.itemsize >= 4:
            yield OVERFLOW, _overflows(operator, attrs, operands, result)
    if result.dtype == np.float16 and (traits.averages or operator.name == "variance"):
        terms = abs(operands[0].astype(np.float64)) ** (2 if operator.name == "variance" else 1)
        yield HALF, np.asarray(terms.sum() > float(float_limits(result.dtype).max))
    extreme = _EXTREMES.get(operator.name, -np.inf if traits.selects_maximum else None)
    compared = operands if extreme or operator.name in _COMPARING else converted * (result.dtype == bool)
    yield from ((NAN, spread(np.isnan(each))) for each in compared if is_float_dtype(each.dtype))
    if extreme:
        yield IDENTITY, result == extreme if is_float_dtype(result.dtype) else spread(operands[0] == extreme)


def undefined_in_primitive(
    primitive: str, operands: Sequence[Tensor], result: Tensor
) -> Iterator[tuple[str, Tensor]]:
    """The same for one step of a kernel. Kernels spell out their sums and the start of their extremes."""
    floats = [each for each in operands if is_float_dtype(each.dtype)]
    if primitive in ("min", "max", "not_equal") or (primitive == "cast" and result.dtype == bool):
        yield from ((NAN, np.isnan(each)) for each in floats)
    if result.dtype.kind not in "iu":
        return
    if primitive == "cast":
        yield from ((CAST, ~_holds(result, np.trunc(each))) for each in floats)
    elif primitive in DIVISIONS:
        yield DIVISION, overflows_in_division(*operands)
    elif primitive in ("shift_left", "shift_right"):
        yield SHIFT, (operands[1] < 0) | (operands[1] >= 8 * result.itemsize)
    elif primitive in ("add", "subtract", "multiply", "abs") and result.itemsize >= 4:
        yield OVERFLOW, _has_wrapped(result, FUNCTIONS[primitive](*map(np.float64, operands)))


def overflows_in_division(dividend: Tensor, divisor: Tensor) -> Tensor:
    if dividend.dtype.kind != "i":
        return np.asarray(False)
    return np.asarray((dividend == np.iinfo(dividend.dtype).min) & (divisor == -1))


def _has_wrapped(result: Tensor, nearly_exact: Tensor) -> Tensor:
    """Floats cannot tell the least int64 from one less, but the result that wraps is far from both."""
    return np.asarray(~(abs(nearly_exact - result.astype(np.float64)) < 2.0 ** (8 * result.itemsize - 1)))


def _holds(result: Tensor, exact: Tensor) -> Tensor:
    limits = np.iinfo(result.dtype)
    wide = np.asarray(exact, np.float64)
    return np.asarray((float(limits.min) <= wide) & (wide < float(limits.max + 1)))


def _overflows(operator: Operator, attrs: Settings, operands: Sequence[Tensor], result: Tensor) -> Tensor:
    """Where the exact result, or a partial one in some order of accumulation, leaves the dtype."""
    traits = operator.traits
    if traits.averages:
        return np.asarray(~_holds(result, np.abs(operands[0].astype(np.float64)).sum()))
    if not traits.wraps:
        return np.asarray(False)
    wide = Settings(**vars(attrs) | {key: "float64" for key in ("dtype", "out_dtype") if key in vars(attrs)})
    is_index = [
        bool(traits.linear_in) and not any(at in group for group in traits.linear_in)
        for at in range(len(operands))
    ]

    def in_floats(prepare: Callable[[Tensor], Tensor]) -> Tensor:
        floats = [
            each if kept else np.asarray(prepare(each.astype(np.float64)))
            for each, kept in zip(operands, is_index, strict=True)
        ]
        return np.asarray(operator.evaluate(wide, floats))

    wrapped = _has_wrapped(result, in_floats(np.positive))
    return wrapped if traits.elementwise else np.asarray(wrapped | ~_holds(result, in_floats(np.abs)))
