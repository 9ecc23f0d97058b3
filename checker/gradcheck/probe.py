"""A program at one point, whose derivative can be asked for along any directions."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, Final, NamedTuple

import numpy as np

from ...interp.entry import run_main
from ...interp.evaluator import DEFAULT_FUEL, Evaluator
from ...interp.observation import is_plain
from ...interp.values import Value, copy_values
from ...spec.errors import InputError, Unsupported
from ...spec.module import MAIN, Module
from ...spec.typecheck import typecheck
from ...spec.types import Tensor
from .calls import PRECISIONS
from .forward import Dual, ForwardEvaluator, value_of
from .leaves import leaves, structure_mismatch, with_leaves
from .tangents import ZERO, Tangent

_DIRECTIONS_AT_ONCE: Final = 32


class Reading(NamedTuple):
    """Per direction: the derivative of the weighted result, and how far a sound answer may be from it."""

    slopes: Tensor
    tolerance: Tensor


class _Admitting(Evaluator):
    def call(self, function: Value, args: Sequence[Value]) -> Value:
        return tuple(args)


class Run:
    """One forward run along a matrix of directions, with a row per float element that is differentiated."""

    def __init__(self, evaluator: ForwardEvaluator, result: Value, directions: int) -> None:
        self._evaluator = evaluator
        self._leaves = leaves(result)
        self._directions = directions
        self.operator_calls = len(evaluator.calls)
        self.result = with_leaves(result, map(value_of, self._leaves))

    def read(self, upstream: Value) -> Reading:
        total = ZERO
        with np.errstate(all="ignore"):
            for leaf, weights in zip(self._leaves, leaves(upstream), strict=True):
                if isinstance(leaf, Dual) and weights.any():
                    tangent = self._evaluator.enter(leaf, PRECISIONS[leaf.value.itemsize])
                    total += tangent.times(weights.astype(np.float64)).reshaped([weights.size]).summed([0])
        if total is ZERO:
            return Reading(*np.zeros((2, self._directions)))
        return Reading(total.slopes[0], total.error[0] + self._evaluator.underflow)

    def may_overflow(self, upstream: Value) -> bool:
        """Whether a sound reverse pass could meet an infinity, even in a value that the result ignores.

        An adjoint travels from call to call, so it must fit the narrowest dtype, and its factors compound.
        """
        calls = self._evaluator.calls
        largest = min((call.precision.largest for call in calls), default=math.inf)
        if largest == PRECISIONS[2].largest:
            return True
        limit = largest**0.25
        seed = max((float(np.abs(each).max(initial=1)) for each in leaves(upstream)), default=1.0)
        with np.errstate(all="ignore"):
            return (
                any(call.has_extremes(limit) for call in calls)
                or seed * self._evaluator.steepest >= limit
                or seed * math.prod(call.gain() for call in calls) >= largest / limit
            )


class Probe:
    """The float elements of the parameters in `wrt` are numbered from 0, in order."""

    def __init__(
        self, module: Module, inputs: Sequence[Value], wrt: Sequence[str | int] | None, fuel: int
    ) -> None:
        signature = typecheck(module)
        self.module = module
        self.fuel = fuel
        self.positions = _positions(module, wrt)
        for each in (signature.result, *(signature.parameters[index] for index in self.positions)):
            if not is_plain(module, each):
                raise Unsupported(f"a function or a reference has no gradient, and {each} holds one")
        self.inputs: tuple[Value, ...] = run_main(_Admitting(module), inputs)
        self.chosen = tuple(self.inputs[index] for index in self.positions)
        self.leaves: list[Tensor] = leaves(self.chosen)
        sizes = (leaf.size if leaf.dtype.kind == "f" else 0 for leaf in self.leaves)
        self.starts = list(accumulate(sizes, initial=0))
        self.size = self.starts[-1]

    def run(self, directions: Tensor, shake: Callable[[Tensor], Tensor] | None = None) -> Run:
        def seeded(leaf: Tensor, start: int) -> Any:
            if leaf.dtype.kind != "f":
                return leaf
            slopes = directions[start : start + leaf.size].reshape(*leaf.shape, directions.shape[1])
            return Dual(leaf, Tangent(slopes, np.zeros(slopes.shape)))

        with np.errstate(all="ignore"):
            duals = with_leaves(self.chosen, map(seeded, self.leaves, self.starts))
        by_position = dict(zip(self.positions, duals, strict=True))
        args = [by_position.get(index, each) for index, each in enumerate(copy_values(self.inputs))]
        evaluator = ForwardEvaluator(self.module, self.fuel, shake)
        return Run(evaluator, evaluator.call(evaluator.global_value(MAIN), args), directions.shape[1])

    def flatten(self, gradients: Value) -> Tensor:
        floats = [np.ravel(each) for each in leaves(gradients) if each.dtype.kind == "f"]
        return np.concatenate([np.zeros(0), *floats])

    def gradients(self, upstream: Value, elements: range) -> Value:
        """In float64, with one run for every few elements. Any outside `elements` is NaN."""
        flat = np.full(self.size, np.nan)
        for start in elements[::_DIRECTIONS_AT_ONCE]:
            count = min(_DIRECTIONS_AT_ONCE, elements.stop - start)
            flat[start : start + count] = self.run(np.eye(self.size, count, -start)).read(upstream).slopes
        parts = (
            flat[start : start + leaf.size].reshape(leaf.shape)
            if leaf.dtype.kind == "f"
            else np.zeros_like(leaf)
            for leaf, start in zip(self.leaves, self.starts, strict=False)
        )
        return with_leaves(self.chosen, parts)

    def name_of_leaf(self, leaf: int) -> str:
        for position, value in zip(self.positions, self.chosen, strict=True):
            if leaf < len(leaves(value)):
                name = f"%{self.module.main.params[position].name}"
                return name if isinstance(value, np.ndarray) else f"tensor {leaf} of {name}"
            leaf -= len(leaves(value))
        raise IndexError(leaf)

    def name_of_element(self, element: int) -> str:
        leaf = bisect_right(self.starts, element) - 1
        index = np.unravel_index(element - self.starts[leaf], self.leaves[leaf].shape)
        return self.name_of_leaf(leaf) + (f" at [{', '.join(map(str, index))}]" if index else "")


def _positions(module: Module, wrt: Sequence[str | int] | None) -> list[int]:
    names = [param.name for param in module.main.params]
    if wrt is None:
        return list(range(len(names)))
    known: dict[str | int, int] = {key: i for i, name in enumerate(names) for key in (i, name, f"%{name}")}
    wanted = [wrt] if isinstance(wrt, str) else wrt
    if missing := [each for each in wanted if each not in known]:
        raise InputError(f"@main has no parameter {missing[0]!r}; it has {', '.join(names) or 'none'}")
    if len({known[each] for each in wanted}) < len(wanted):
        raise InputError("`wrt` names a parameter twice")
    return [known[each] for each in wanted]


def ones_like(value: Value) -> Value:
    return with_leaves(value, map(np.ones_like, leaves(value)))


def checked_upstream(result: Value, upstream: Value) -> Value:
    if mismatch := structure_mismatch(result, upstream):
        raise InputError(f"the upstream gradient must be shaped like the result, but has {mismatch}")
    return upstream


def forward_gradient(
    module: Module,
    inputs: Sequence[Value],
    *,
    upstream: Value = None,
    wrt: Sequence[str | int] | None = None,
    fuel: int = DEFAULT_FUEL,
) -> tuple[Value, tuple[Value, ...]]:
    """The result of @main, and its gradients in float64. The time grows with the number of input elements."""
    probe = Probe(module, inputs, wrt, fuel)
    result = probe.run(np.zeros((probe.size, 1))).result
    upstream = ones_like(result) if upstream is None else checked_upstream(result, upstream)
    return result, probe.gradients(upstream, range(probe.size))
