"""Where our semantics defines a result and TVM's kernels do not, and whether a failure depends on that.

Each case names the place in TVM's source that states it. Everything else is compared, including infinities
and 8- and 16-bit integers, which wrap.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Final

import numpy as np

from ...interp.entry import run_main
from ...interp.evaluator import Evaluator
from ...interp.kernels import call_kernel, compute
from ...interp.leaves import leaves
from ...interp.recorder import OperatorCall, record
from ...interp.values import Value
from ...spec.errors import OutOfFuel, Trap
from ...spec.module import Module
from ...spec.operators import Operator, Settings
from ...spec.syntax import Constant, Expr, Let, OpCall, Projection, Tuple, walk
from ...spec.tir.syntax import Kernel
from ...spec.types import Tensor, float_limits, is_float_dtype
from ..subjects.failure import Failure, Kind
from .kernel_casts import with_other_casts

FUEL: Final = 10_000

OVERFLOW: Final = "overflow of a 32- or 64-bit integer (codegen_llvm.cc emits nsw and nuw arithmetic)"
CAST: Final = "a float cast to an integer that cannot hold it (codegen_llvm.cc emits fptosi and fptoui)"
DIVISION: Final = "an integer division by zero or that overflows (codegen_llvm.cc emits sdiv and srem)"
NAN: Final = "a NaN in a comparison (codegen_llvm.cc emits ordered comparisons)"
IDENTITY: Final = "an extreme that is infinite (tirx/op/op.cc starts from the last finite value)"
HALF: Final = "a float16 sum that overflows on the way (topi/reduction.h adds in the operand's dtype)"
INDEX: Final = "an index out of range (topi/transform.h checks none)"

_COMPARING: Final = ("maximum", "minimum", "clip", "nn.relu", "not_equal", "sign")
_EXTREMES: Final = {"max": -np.inf, "argmax": -np.inf, "min": np.inf, "argmin": np.inf}


def undefined_cause(failure: Failure, *, only_constants: bool = False) -> str | None:
    """What TVM leaves undefined, if every wrong element of the result depends on it.

    With `only_constants`, only calls on constants count, since the pass leaves the others to us.
    """
    if failure.kind is not Kind.DIFFERS or failure.inputs is None:
        return None
    module = failure.program
    among = {call.node for call in _constant_calls(module)} if only_constants else None
    unexplained = _wrong_elements(failure)
    for variant in range(3):
        evaluator = _Arbitrary(module, variant, among)
        try:
            result = list(leaves(run_main(evaluator, failure.inputs)))
        except (Trap, OutOfFuel):
            return evaluator.cause
        if evaluator.cause is None or unexplained is None:
            continue
        for wrong, right, found in zip(unexplained, leaves(failure.expected), result, strict=True):
            wrong &= _same(right, found) if right.shape == found.shape else False
        if not any(wrong.any() for wrong in unexplained):
            return evaluator.cause
    return None


def is_within_tolerance(failure: Failure) -> bool:
    """Whether the results differ by no more than another compiler's kernels may."""
    wrong = (
        _wrong_elements(failure) if failure.kind is Kind.DIFFERS and failure.tolerance is not None else None
    )
    return (
        wrong is not None
        and _dtypes(failure.expected) == _dtypes(failure.actual)
        and not any(map(np.any, wrong))
    )


def _dtypes(value: Value) -> list[object]:
    return [each.dtype for each in leaves(value)]


def fatal_in_run(module: Module, inputs: Sequence[Value]) -> str | None:
    """What would kill compiled code on these inputs, although the source returns."""
    calls = record(module, inputs, FUEL).calls
    return DIVISION if any(_overflows_in_division(module, call).any() for call in calls) else None


def fatal_in_constants(module: Module) -> str | None:
    """What would kill a compiler that evaluates calls on constants, even in code that never runs."""
    for call in _constant_calls(module):
        if call.result is None:
            return DIVISION if module.operators[call.node.op].traits.divides else INDEX
        if _overflows_in_division(module, call).any():
            return DIVISION
    return None


class _Arbitrary(Evaluator):
    """Replaces each undefined element by another value. `cause` names the first such element."""

    def __init__(self, module: Module, variant: int, among: Collection[OpCall] | None) -> None:
        super().__init__(module, FUEL)
        self.variant = variant
        self.among = among
        self.cause: str | None = None

    def apply_operator(self, node: OpCall, operands: Sequence[Value]) -> Value:
        result = super().apply_operator(node, operands)
        if self.among is not None and node not in self.among:
            return result
        if isinstance(kernel := node.attrs.get("kernel"), Kernel):
            return self._with_other_casts(node, kernel, operands, result)
        if not all(isinstance(each, np.ndarray) for each in (*operands, result)):
            return result
        operator = self.module.operators[node.op]
        for cause, mask in _undefined_elements(operator, operator.settings(node.attrs), operands, result):
            if mask.any():
                self.cause = self.cause or cause
                result = np.where(mask, self._other(result), result)
        return result

    def _with_other_casts(
        self, node: OpCall, kernel: Kernel, operands: Sequence[Value], result: Value
    ) -> Value:
        if (other := with_other_casts(kernel, self.variant)) == kernel:
            return result
        call = OpCall(node.op, node.args, {**node.attrs, "kernel": other})
        changed = call_kernel(self.module.operators[node.op], call, operands, None)
        if not all(_same(*pair).all() for pair in zip(leaves(result), leaves(changed), strict=True)):
            self.cause = self.cause or CAST
        return changed

    def _other(self, result: Tensor) -> Tensor:
        if result.dtype.kind == "b":
            return np.asarray(~result)
        limits = float_limits(result.dtype) if is_float_dtype(result.dtype) else np.iinfo(result.dtype)
        return np.asarray((result == 0, limits.max, limits.min)[self.variant], result.dtype)


def _undefined_elements(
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
    variants = (np.positive,) if traits.elementwise else (np.positive, np.abs)
    fits = np.asarray(True)
    for variant in variants:
        floats = [
            each if kept else variant(each.astype(np.float64))
            for each, kept in zip(operands, is_index, strict=True)
        ]
        fits = fits & _holds(result, operator.evaluate(wide, [np.asarray(each) for each in floats]))
    return np.asarray(~fits)


def _overflows_in_division(module: Module, call: OperatorCall) -> Tensor:
    if not module.operators[call.node.op].traits.divides or call.operands[0].dtype.kind != "i":
        return np.asarray(False)
    dividend, divisor = call.operands
    return np.asarray((dividend == np.iinfo(dividend.dtype).min) & (divisor == -1))


def _wrong_elements(failure: Failure) -> list[Tensor] | None:
    """A mask for each tensor of the result, or None if the two results are not even of one shape."""
    expected, actual = list(leaves(failure.expected)), list(leaves(failure.actual))
    if [getattr(each, "shape", None) for each in expected] != [getattr(each, "shape", 0) for each in actual]:
        return None
    bounds = [0] * len(expected) if failure.tolerance is None else leaves(failure.tolerance)
    with np.errstate(all="ignore"):
        return [
            np.array(~(_same(right, found) | (bound > 0) & (abs(right * 1.0 - found) <= bound)))
            for right, found, bound in zip(expected, actual, bounds, strict=True)
        ]


def _same(first: Tensor, second: Tensor) -> Tensor:
    return np.asarray((first == second) | ((first != first) & (second != second)))


def _constant_calls(module: Module) -> Iterator[OperatorCall]:
    """The calls whose operands are known without running the program."""
    nodes = [node for function in module.functions.values() for node in walk(function)]
    definitions: dict[Expr, Expr] = {node.var: node.value for node in nodes if isinstance(node, Let)}
    known: dict[Expr, Value] = {}
    for node in nodes:
        operands = (definitions[node],) if node in definitions else node.operands()
        parts: list[Value] = [known.get(each) for each in operands]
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
            operator = module.operators[node.op]
            try:
                known[node] = compute(operator, operator.settings(node.attrs), parts)
            except Trap:
                known[node] = None
            yield OperatorCall(node, parts, known[node])
