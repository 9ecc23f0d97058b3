"""What a pass may change when it moves a computation from floats to quantised integers."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Final

import numpy as np

from ....interp.entry import run_main
from ....interp.evaluator import Evaluator
from ....interp.leaves import leaves
from ....interp.values import Value
from ....spec.errors import OutOfFuel, Trap
from ....spec.module import Module
from ....spec.syntax import OpCall
from ...compare.tolerance import Tolerance, distance
from ...subjects.failure import Failure
from ..undefined import FUEL

_RUNS: Final = 12


class _OneStepOff(Evaluator):
    """Moves each element by one step as it is dequantised, and again as it is quantised."""

    def __init__(self, module: Module, run: int) -> None:
        super().__init__(module, FUEL)
        self.random = np.random.default_rng(run)
        self.signs = ((1,), (-1,))[run] if run < 2 else (1, -1)

    def apply_operator(self, node: OpCall, operands: Sequence[Value]) -> Value:
        if node.op == "qnn.dequantize":
            return super().apply_operator(node, [self._moved(operands[0]), *operands[1:]])
        result = super().apply_operator(node, operands)
        return self._moved(result) if node.op == "qnn.quantize" else result

    def _moved(self, tensor: Value) -> Value:
        limits, steps = np.iinfo(tensor.dtype), self.random.choice(self.signs, tensor.shape)
        return np.asarray(np.clip(tensor.astype(np.int64) + steps, limits.min, limits.max), tensor.dtype)


def is_within_a_step(failure: Failure) -> bool:
    """Whether rounding each quantised element the other way explains every wrong element."""
    assert failure.inputs is not None
    expected, actual = leaves(failure.expected), leaves(failure.actual)
    if [*map(np.shape, expected)] != [*map(np.shape, actual)]:
        return False
    tolerance = Tolerance(failure.expected)
    for run in range(_RUNS):
        with suppress(Trap, OutOfFuel):
            tolerance.widen(failure.expected, run_main(_OneStepOff(failure.program, run), failure.inputs))
    gaps = map(distance, expected, actual)
    return all((gap <= bound).all() for gap, bound in zip(gaps, tolerance.bounds, strict=True))
