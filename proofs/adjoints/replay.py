"""Refuting a gradient rule by running it, and comparing it with differences of the kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Final

import numpy as np

from ...interp.display import show
from ...interp.leaves import leaves, with_leaves
from ...spec.errors import Trap
from ...spec.formulas import evaluate, formulas, has_formula
from ...spec.syntax import OpCall
from .calls import Differentiated, drawn
from .derivative import DTYPE

_STEP: Final = 1e-6
_KINKS_PER_CALL: Final = 4
# The slope that the manual's chapter on gradients defines at a kink, from those on its left and its right.
_AT_KINKS: Final[dict[str, Callable[[float, float], float]]] = {
    **dict.fromkeys(("nn.relu", "nn.leaky_relu", "abs"), lambda left, right: right),
    "clip": lambda left, right: max(left, right, key=abs),
    # Only two elements are ever made to tie.
    **dict.fromkeys(("max", "min", "maximum", "minimum"), lambda left, right: (left + right) / 2),
}


def complaint(call: Differentiated, random: np.random.Generator) -> str | None:
    """An input on which the rule is wrong, and how, if one is drawn."""
    with suppress(Trap), np.errstate(all="ignore"):
        operands, upstream = call.drawn_operands(random), drawn(random, call.result_type)
        if found := _formula_complaint(call, operands) or _Run(call, operands, upstream).complaint(random):
            return found
        for tied in _with_a_tie(call, operands, random) if call.operator.name in _AT_KINKS else ():
            if found := _Run(call, tied, upstream).wrong_element(_AT_KINKS[call.operator.name]):
                return found
    return None


def _formula_complaint(call: Differentiated, operands: tuple[Any, ...]) -> str | None:
    """The proof is about the formula, and a user's has no other test against the kernel."""
    if not has_formula(call.operator):
        return None
    results = leaves(call.operator.evaluate(call.attrs, operands))
    for formula, result in zip(formulas(call.operator, call.attrs, call.types), results, strict=True):
        stated = evaluate(formula, leaves(operands))
        if not np.allclose(stated, result, rtol=1e-4, equal_nan=True):
            return f"on {show(operands)}, the formula gives {show(stated)} and the kernel {show(result)}"
    return None


def _with_a_tie(
    call: Differentiated, operands: tuple[Any, ...], random: np.random.Generator
) -> Iterator[Any]:
    """The operands with one element set to 0, to a bound among the attributes, or to another element."""
    bounds = [each for each in vars(call.attrs).values() if isinstance(each, float) and abs(each) < 1e3]
    if len(set(bounds)) < len(bounds):
        return
    others = random.choice(leaves(operands)[-1].ravel(), _KINKS_PER_CALL)
    for value in (0.0, *bounds, *others):
        first, *rest = leaves(operands)
        first = first.copy()
        first.flat[random.integers(first.size)] = value
        yield with_leaves(operands, [first, *rest])


class _Run:
    """The rule's gradients on one input."""

    def __init__(self, call: Differentiated, operands: tuple[Any, ...], upstream: Any) -> None:
        self.call, self.operands, self.upstream = call, operands, upstream
        self.gradients = leaves(call.backward.evaluate([*operands, upstream], self._apply))
        self.floats = [at for at, each in enumerate(self.gradients) if each.dtype == DTYPE]

    def complaint(self, random: np.random.Generator) -> str | None:
        """One random direction shows whether the elements need a look."""
        direction = {at: random.uniform(-1, 1, self.gradients[at].shape) for at in self.floats}
        claimed = sum(float((self.gradients[at] * each).sum()) for at, each in direction.items())
        is_right = all(_close(claimed, each) for each in self._slopes(direction))
        return None if is_right else self.wrong_element(lambda left, right: math.nan)

    def wrong_element(self, at_kink: Callable[[float, float], float]) -> str | None:
        for which in self.floats:
            gradient = self.gradients[which]
            for index in np.ndindex(gradient.shape):
                unit = np.zeros(gradient.shape)
                unit[index] = 1
                left, right = self._slopes({which: unit})
                slope = right if _close(left, right) else at_kink(left, right)
                if math.isfinite(slope) and not _close(slope, gradient[index]):
                    whose = "the kernel's slope" if _close(left, right) else "the slope at this kink"
                    return (
                        f"on {show((*self.operands, self.upstream))}, the rule gives {gradient[index]:.6g} "
                        f"at {list(index)} of gradient {which}, where {whose} is {slope:.6g}"
                    )
        return None

    def _slopes(self, direction: dict[int, Any]) -> tuple[float, float]:
        """Of the results times their upstream gradients, from the left and from the right."""

        def results(step: float) -> list[Any]:
            tensors = enumerate(leaves(self.operands))
            moved = [np.asarray(x + step * direction[at]) if at in direction else x for at, x in tensors]
            return leaves(self.call.forward.evaluate(with_leaves(self.operands, moved), self._apply))

        def slope(lower: list[Any], upper: list[Any]) -> float:
            fields = zip(lower, upper, leaves(self.upstream), strict=True)
            return float(sum(((y - x) * g).sum() for x, y, g in fields if g.dtype == DTYPE)) / _STEP

        here = results(0)
        return slope(results(-_STEP), here), slope(here, results(_STEP))

    def _apply(self, node: OpCall, values: list[Any]) -> Any:
        operator = self.call.operators[node.op]
        return operator.evaluate(operator.settings(node.attrs), values)


def _close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-3, abs_tol=1e-4)
