"""The tangent of an operator that has no rule here, by finite differences of its kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

import numpy as np

from ...interp.values import Value
from ...spec.errors import Trap
from ...spec.types import Tensor
from .calls import Call, Undecidable, map_tensors, tensors
from .tangents import ZERO, Tangent

_MAX_JACOBIAN: Final = 1 << 22
_STEP: Final = 1e-5

# Slopes that disagree by more than this many steps' worth show a kink or a jump.
_CURVATURE: Final = 100


def by_differences(call: Call, *tangents: Any) -> Any:
    sources = list(tensors(call.given))
    pairs: list[tuple[int, Any]] = list(enumerate(tensors(tangents)))
    active = [(index, tangent) for index, tangent in pairs if tangent is not ZERO]
    outputs = sum(each.size for each in tensors(call.result))
    if outputs * sum(sources[index].size for index, _ in active) > _MAX_JACOBIAN:
        raise Undecidable(f"{call.operator.name} has too many elements for finite differences")
    total = ZERO
    for index, tangent in active:
        jacobian, doubt = _jacobian(call, index, outputs)
        call.factors.append(jacobian)
        # Nothing is known of the terms inside the operator's own rule.
        doubt += call.precision.unit * (np.abs(jacobian).max(initial=0) + 1)
        rows = tangent.reshaped([sources[index].size])
        error = np.abs(jacobian) @ rows.error + doubt @ (np.abs(rows.slopes) + rows.error)
        total += Tangent(jacobian @ rows.slopes, error)
    start = 0

    def part(result: Tensor) -> Tangent:
        nonlocal start
        start += result.size
        return total.through(lambda each: each[start - result.size : start]).reshaped(result.shape)

    return map_tensors(part, call.result)


def _jacobian(call: Call, index: int, outputs: int) -> tuple[Tensor, Tensor]:
    """The derivatives in the elements of one operand, and how uncertain each is."""
    operands = map_tensors(
        lambda each: each.astype(np.float64) if each.dtype.kind == "f" else each, call.given
    )
    moved = list(tensors(operands))[index]
    # A kink at a constant lies elsewhere once that is rounded to the real dtype, so step beyond it.
    relative = max(_STEP, float(np.finfo(list(tensors(call.given))[index].dtype).eps))
    jacobian, doubt = np.zeros((2, outputs, moved.size))
    for position, centre in enumerate(moved.ravel().tolist()):

        def at(offset: float, position: int = position, centre: float = centre) -> Tensor:
            moved.flat[position] = centre + offset
            result = _flat_result(call, operands)
            moved.flat[position] = centre
            return result

        jacobian[:, position], doubt[:, position] = _slope(call, at, relative, max(1.0, abs(centre)))
    return jacobian, doubt


def _slope(call: Call, at: Callable[[float], Tensor], relative: float, scale: float) -> tuple[Tensor, Tensor]:
    step, here = relative * scale, at(0)
    right, left = (at(step) - here) / step, (here - at(-step)) / step
    central = (at(step / 4) - at(-step / 4)) / (step / 2)
    disagreement = np.abs(right - central) + np.abs(left - central)
    noise = 64 * np.finfo(np.float64).eps * (np.abs(here) + 1) / step
    if (disagreement > _CURVATURE * relative * (1 + np.abs(central)) + noise).any():
        raise Undecidable(f"{call.operator.name} has a kink here, which finite differences cannot judge")
    return central, disagreement + noise


def _flat_result(call: Call, operands: Value) -> Tensor:
    name = call.operator.name
    try:
        results = list(tensors(call.kernel(operands)))
    except Trap:
        raise Undecidable(f"{name} traps next to this point") from None
    if any(each.dtype.kind == "f" and each.dtype != np.float64 for each in results):
        raise Undecidable(f"{name} does not compute in float64, as finite differences need")
    return np.concatenate([each.ravel() * float(each.dtype.kind == "f") for each in results])
