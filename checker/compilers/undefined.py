"""Where our semantics defines a result and TVM's generated code does not.

TVM compiles arithmetic as C does, and lets LLVM assume that there is no NaN. A program that does any of the
things named here may give anything, so no difference on it is TVM's fault.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from ...interp.comparison import TOLERANCE
from ...interp.leaves import leaves
from ...interp.recorder import record
from ...interp.values import Value
from ...spec.errors import Trap
from ...spec.module import Module
from ...spec.operators import OPERATORS, Operator, Settings
from ...spec.syntax import Constant, Expr, Let, OpCall, Projection, Tuple, walk
from ...spec.types import Tensor
from ..gradcheck.leaves import structure_mismatch
from ..subjects.subject import Failure

FUEL: Final = 10_000

_DIVIDING: Final = ("divide", "floor_divide", "mod", "floor_mod")
_CONVERTING: Final = ("cast", "cast_like", "full", "full_like", "one_hot", "nn.pad", "cumsum", "arange")
_ARITHMETIC: Final = (
    "add",
    "subtract",
    "multiply",
    "negative",
    "abs",
    "nn.bias_add",
    "shape_of",
    "ndarray_size",
)
_AVERAGING: Final = ("mean", "nn.avg_pool2d", "nn.global_avg_pool2d", "nn.adaptive_avg_pool2d")
_ACCUMULATING: Final = (
    *("sum", "prod", "cumsum", "collapse_sum_like", "collapse_sum_to", "scatter_nd", "arange"),
    *("nn.dense", "nn.matmul", "nn.batch_matmul", "nn.conv2d", "nn.conv2d_transpose"),
)


def undefined_in_run(module: Module, inputs: Sequence[Value]) -> str | None:
    recorder = record(module, inputs, FUEL)
    reasons = (_undefined(module, node, operands) for node, operands, _ in recorder.calls)
    return next(filter(None, reasons), None if recorder.returned else "the source does not return")


def undefined_in_constants(module: Module) -> str | None:
    """The compiler works out what is constant, even in code that never runs."""
    nodes = [node for function in module.functions.values() for node in walk(function)]
    definitions: dict[Expr, Expr] = {node.var: node.value for node in nodes if isinstance(node, Let)}
    known: dict[Expr, Value] = {}
    for node in nodes:
        parts: list[Value] = [
            known.get(each) for each in ((definitions[node],) if node in definitions else node.operands())
        ]
        if isinstance(node, OpCall) and node.op in _DIVIDING and parts[1] is not None and not parts[1].all():
            return "a division by a constant zero"
        if isinstance(node, Constant):
            known[node] = node.value
        elif isinstance(node, Let) or node in definitions:
            known[node] = parts[-1]
        elif any(each is None for each in parts):
            continue
        elif isinstance(node, Tuple):
            known[node] = tuple(parts)
        elif isinstance(node, Projection):
            known[node] = parts[0][node.index]
        elif isinstance(node, OpCall):
            if reason := _undefined(module, node, parts):
                return reason
            operator = module.operators[node.op]
            known[node] = operator.evaluate(operator.settings(node.attrs), parts)
    return None


def is_rounding(failure: Failure) -> bool:
    """Whether the results differ only in floats, by little against the largest float of the run.

    A kernel or a gradient rule may rearrange its arithmetic, and so cancel where ours does not.
    """
    if (
        failure.inputs is None
        or failure.actual is None
        or structure_mismatch(failure.expected, failure.actual)
    ):
        return False
    operands = tuple(tuple(each.operands) for each in record(failure.program, failure.inputs, FUEL).calls)
    floats = [each for each in leaves((failure.expected, operands)) if each.dtype.kind == "f" and each.size]
    largest = max([1.0, *(float(np.abs(each).max()) for each in floats)])
    allowed = largest * TOLERANCE[min((each.itemsize for each in floats), default=8)]
    return all(
        np.allclose(right.astype(np.float64), found, 0, allowed)
        if right.dtype.kind == "f"
        else np.array_equal(right, found)
        for right, found in zip(leaves(failure.expected), leaves(failure.actual), strict=True)
    )


def _undefined(module: Module, node: OpCall, operands: Sequence[Value]) -> str | None:
    operator = module.operators[node.op]
    attrs = operator.settings(node.attrs)
    try:
        result = operator.evaluate(attrs, operands)
    except Trap:
        return "an index out of range, or an integer division by zero"
    if not all(np.isfinite(each).all() for each in leaves((*operands, result))):
        return "an infinity or a NaN"
    if isinstance(result, np.ndarray) and result.dtype.kind in "iu":
        bounds = np.iinfo(result.dtype)
        for values in _exact_values(operator, attrs, operands):
            if values.size and not bounds.min <= int(values.min()) <= int(values.max()) <= bounds.max:
                return "an integer overflow"
    return _left_open(operator, attrs, operands)


def _exact_values(operator: Operator, attrs: Settings, operands: Sequence[Tensor]) -> Iterator[Tensor]:
    """What an integer result's dtype must hold: results without wrapping, and bounds on partial ones."""
    name = operator.name
    if name in _CONVERTING:
        yield from operands[name in ("full_like", "one_hot") : 1 if name == "cast_like" else None]
    if name in _AVERAGING:
        yield np.abs(operands[0].astype(np.float64)).sum()
        yield np.array(operands[0].size)
    if name in _DIVIDING:
        yield operands[0].astype(np.float64) / operands[1]
    if name in _ARITHMETIC + _ACCUMULATING:
        wide = Settings(
            **vars(attrs) | {key: "float64" for key in ("dtype", "out_dtype") if key in vars(attrs)}
        )
        floats = [
            each if (name, at) == ("scatter_nd", 1) else each.astype(np.float64)
            for at, each in enumerate(operands)
        ]
        yield np.nan_to_num(operator.evaluate(wide, floats))
        if name in _ACCUMULATING:
            yield np.nan_to_num(operator.evaluate(wide, [np.abs(each) for each in floats]))


def _left_open(operator: Operator, attrs: Settings, operands: Sequence[Tensor]) -> str | None:
    """What Relax's documentation does not settle."""
    if operator.name == "round" and (np.abs(operands[0] % 1) == 0.5).any():
        return "round at a tie"
    if operator.name == "clip" and attrs.a_min > attrs.a_max:
        return "clip with its bounds crossed"
    if operator.name == "scatter_nd" and attrs.mode == "update":
        places = operands[1].reshape(len(operands[1]), -1)
        return "two updates of one place" if np.unique(places, axis=1).shape != places.shape else None
    if "pool_size" in vars(attrs):
        window = Settings(**vars(attrs) | {"count_include_pad": False})
        if not OPERATORS["nn.avg_pool2d"].evaluate(window, [np.ones(operands[-1].shape)]).all():
            return "a pooling window that holds only padding"
    return None
