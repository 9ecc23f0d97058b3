"""The tangent of an operator that has no rule here, by finite differences of its kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

import numpy as np

from ...interp.leaves import leaves, with_leaves
from ...spec.errors import Trap
from ...spec.types import Tensor
from ..compare.perturb import is_float, last_place
from .tangent import ZERO, Call, Tangent

_MAX_JACOBIAN: Final = 1 << 22
_STEP: Final = 1e-5

# Slopes that disagree by more than this many steps' worth show a kink or a jump.
_CURVATURE: Final = 100


class UnknownDerivative(Exception):
    """Finite differences cannot find the derivative of a call."""


def by_finite_differences(call: Call, *tangents: Any) -> Any:
    active = [(index, each) for index, each in enumerate(leaves(tangents)) if each is not ZERO]
    if call.operator.traits.elementwise:
        return sum((call.times(each, _partials(call, index)) for index, each in active), ZERO)
    sources, results = leaves(call.given), leaves(call.result)
    if sum(each.size for each in results) * sum(sources[index].size for index, _ in active) > _MAX_JACOBIAN:
        raise UnknownDerivative
    total = sum(
        _jacobian(call, index) @ each.reshaped([sources[index].size]).slopes for index, each in active
    )
    parts = np.split(total, np.cumsum([each.size for each in results])[:-1])
    return with_leaves(
        call.result, (Tangent(part).reshaped(each.shape) for part, each in zip(parts, results, strict=True))
    )


def _partials(call: Call, index: int) -> Tensor:
    """For an elementwise operator, all the elements of an operand can move at once."""
    operand = leaves(call.operands)[index]
    scale = np.broadcast_to(np.maximum(1.0, abs(operand)), call.result.shape)
    slopes = _slopes(
        call, index, lambda step: _flat_result(call, index, operand + step * np.maximum(1.0, abs(operand)))
    )
    return np.asarray(slopes.reshape(scale.shape) / scale)


def _jacobian(call: Call, index: int) -> Tensor:
    """The derivatives of all the result's elements in each element of one operand."""
    operand = leaves(call.operands)[index]
    jacobian = np.zeros((sum(each.size for each in leaves(call.result)), operand.size))
    for position in range(operand.size):
        unit = np.zeros(operand.shape)
        unit.flat[position] = scale = max(1.0, abs(operand.flat[position]))

        def result_at(step: float, unit: Tensor = unit) -> Tensor:
            return _flat_result(call, index, operand + step * unit)

        jacobian[:, position] = _slopes(call, index, result_at) / scale
    if not (finite := np.isfinite(jacobian)).all():
        call.singular.append(~finite)
    return jacobian


def _slopes(call: Call, index: int, result_at: Callable[[float], Tensor]) -> Tensor:
    """Central differences. In a perturbed run they move by as much as they are uncertain."""
    # A kink at a constant lies elsewhere once that is rounded to the real dtype, so step beyond it.
    step, here = max(_STEP, last_place(leaves(call.given)[index].dtype)), result_at(0)
    right, left = (result_at(step) - here) / step, (here - result_at(-step)) / step
    central = (result_at(step / 4) - result_at(-step / 4)) / (step / 2)
    disagreement = abs(right - central) + abs(left - central)
    noise = 64 * np.finfo(np.float64).eps * (abs(here) + 1) / step
    if (disagreement > _CURVATURE * step * (1 + abs(central)) + noise).any():
        raise UnknownDerivative
    if call.perturbation:
        central += (disagreement + noise) * call.perturbation.noise(central.shape)
    return np.asarray(central)


def _flat_result(call: Call, index: int, operand: Tensor) -> Tensor:
    """The elements of the result, with one tensor among the operands replaced."""
    tensors = leaves(call.operands)
    tensors[index] = np.asarray(operand)
    try:
        results = leaves(call.kernel(with_leaves(call.operands, tensors)))
    except Trap:
        raise UnknownDerivative from None
    if any(is_float(each) and each.dtype != np.float64 for each in results):
        raise UnknownDerivative
    return np.concatenate([each.ravel() * float(is_float(each)) for each in results])
