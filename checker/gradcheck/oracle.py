"""A program at one point, whose derivative can be asked for along any directions."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Final

import numpy as np

from ...interp.comparison import Pairing, same_form
from ...interp.entry import main_arguments
from ...interp.evaluator import DEFAULT_FUEL, Evaluator
from ...interp.leaves import leaves, map_leaves, with_leaves
from ...interp.observation import is_plain
from ...interp.values import Data, Value, copy_values
from ...spec.errors import InputError, Unsupported
from ...spec.module import MAIN, Module
from ...spec.typecheck import typecheck
from ...spec.types import Tensor, type_of_tensor
from ..compare.perturb import Perturbation, is_float
from .forward import Dual, ForwardEvaluator, value_of
from .tangent import Tangent

_DIRECTIONS_AT_ONCE: Final = 32


class ForwardRun:
    """One run along a matrix of directions, with a row per float element that is differentiated.

    `uses_singular_element` says that the result depends on a value or a partial derivative that is not
    finite, and `uses_singular_tensor` that it depends on a tensor with one.
    """

    def __init__(self, result: Value, directions: int, operator_calls: int) -> None:
        self._leaves = leaves(result)
        self._directions = directions
        self.operator_calls = operator_calls
        self.result = map_leaves(value_of, result)
        masks = [
            each.singular for each in self._leaves if isinstance(each, Dual) and each.singular is not None
        ]
        self.uses_singular_tensor = bool(masks)
        self.uses_singular_element = any(each.any() for each in masks)

    def slopes(self, upstream: Value) -> Tensor:
        """Per direction, the derivative of the result weighted by `upstream`."""
        total = np.zeros(self._directions)
        with np.errstate(all="ignore"):
            for leaf, weights in zip(self._leaves, leaves(upstream), strict=True):
                if isinstance(leaf, Dual) and weights.any():
                    total += (
                        leaf.tangent.times(weights.astype(np.float64)).slopes.reshape(weights.size, -1).sum(0)
                    )
        return total


class Oracle:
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
        self.inputs: tuple[Value, ...] = tuple(main_arguments(Evaluator(module), inputs))
        self.chosen = tuple(self.inputs[index] for index in self.positions)
        self.leaves: list[Tensor] = leaves(self.chosen)
        sizes = (leaf.size if is_float(leaf) else 0 for leaf in self.leaves)
        self.starts = list(accumulate(sizes, initial=0))
        self.size = self.starts[-1]

    def run(
        self, directions: Tensor, perturbation: Perturbation | None = None, *, off_ties: bool = False
    ) -> ForwardRun:
        def seeded(leaf: Tensor, start: int) -> Any:
            if not is_float(leaf):
                return leaf
            slopes = directions[start : start + leaf.size].reshape(*leaf.shape, directions.shape[1])
            return Dual(leaf, Tangent(slopes))

        with np.errstate(all="ignore"):
            duals = with_leaves(self.chosen, map(seeded, self.leaves, self.starts))
        by_position = dict(zip(self.positions, duals, strict=True))
        args = [by_position.get(index, each) for index, each in enumerate(copy_values(self.inputs))]
        evaluator = ForwardEvaluator(self.module, self.fuel, perturbation, off_ties=off_ties)
        result = evaluator.call(evaluator.global_value(MAIN), args)
        return ForwardRun(result, directions.shape[1], evaluator.operator_calls)

    def flatten(self, tensors: Sequence[Tensor]) -> Tensor:
        """Of one tensor per leaf of the parameters, the elements that stand for floats."""
        pairs = zip(tensors, self.leaves, strict=True)
        return np.concatenate(
            [np.zeros(0), *(np.ravel(each).astype(np.float64) for each, leaf in pairs if is_float(leaf))]
        )

    def gradients(self, upstream: Value, elements: range) -> Value:
        """In float64, with one run for every few elements. Any outside `elements` is NaN."""
        flat = np.full(self.size, np.nan)
        for start in elements[::_DIRECTIONS_AT_ONCE]:
            count = min(_DIRECTIONS_AT_ONCE, elements.stop - start)
            flat[start : start + count] = self.run(np.eye(self.size, count, -start)).slopes(upstream)
        parts = (
            flat[start : start + leaf.size].reshape(leaf.shape) if is_float(leaf) else np.zeros_like(leaf)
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


def form_mismatch(expected: Value, actual: Value) -> str | None:
    """Where two values first differ in anything but the numbers in their tensors."""
    for wanted, found in Pairing(expected, actual).pairs:
        if not same_form(wanted, found):
            return f"{_form(found)} in place of {_form(wanted)}"
    return None


def _form(part: Value) -> str:
    if isinstance(part, np.ndarray | np.generic):
        return str(type_of_tensor(np.asarray(part)))
    if isinstance(part, Data):
        return f"{part.constructor} with {len(part.fields)} field(s)"
    return f"a tuple of {len(part)}" if isinstance(part, tuple) else f"a {type(part).__name__}"


def checked_upstream(result: Value, upstream: Value) -> Value:
    if mismatch := form_mismatch(result, upstream):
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
    oracle = Oracle(module, inputs, wrt, fuel)
    result = oracle.run(np.zeros((oracle.size, 1))).result
    upstream = map_leaves(np.ones_like, result) if upstream is None else checked_upstream(result, upstream)
    return result, oracle.gradients(upstream, range(oracle.size))
