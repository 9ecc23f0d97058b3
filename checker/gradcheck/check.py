"""Comparing a differentiated program with the oracle, on one input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

import numpy as np

from ...interp.display import show
from ...interp.entry import run
from ...interp.leaves import leaves, map_leaves, with_leaves
from ...interp.values import Value, copy_values
from ...passes.gradient import vjp
from ...spec.errors import LimitError, OutOfFuel, Trap, Unsupported
from ...spec.module import Module
from ...spec.operators.choices import Choices
from ...spec.types import Tensor
from ..compare.mismatch import Mismatch
from ..compare.perturb import is_float, perturbations
from ..compare.run_both import Compiled, RunResult
from ..compare.status import Skip
from ..compare.tolerance import Excess, Rerun, compare_values, perturbed_result
from ..compare.trial import Trial, Trials
from ..compare.verdict import Budget, Verdict, decide
from ..subjects.subject import CotangentMode
from .elements import ElementCheck, WrongElement
from .finite_differences import UnknownDerivative
from .oracle import Oracle, checked_upstream, form_mismatch

_WEIGHTS: Final = np.outer([1, -1], [0.5, 0.75, 1.25, 1.5, 1.75, 2, 2.5, 3]).ravel()
_SHOWN_ELEMENTS: Final = 2048
_SHOWN_OF_A_LARGE_INPUT: Final = 8


def check_gradient(
    source: Module, derived: Module | Compiled, inputs: Sequence[Value], choices: Choices, **options: Any
) -> Verdict:
    """The verdict of `compare_gradient` on these inputs alone."""
    trials = Trials(source, choices, [Trial(tuple(inputs), choices.integer(0, 1 << 30))], finite=True)
    budget = Budget(runs=1, spare_runs=0, first_fuel=10_000, fuel=10_000)
    return decide(partial(compare_gradient, source, derived, **options), source, None, trials, budget)


def compare_gradient(
    source: Module,
    derived: Module | Compiled,
    trial: Trial,
    fuel: int,
    *,
    cotangent_mode: CotangentMode = CotangentMode.ONES,
    upstream: Value = None,
    wrt: Sequence[str | int] | None = None,
    exact: bool = True,
    strict_kinks: bool = True,
) -> RunResult:
    """Whether `derived` gives the result of `source`, and its gradients in the parameters `wrt`.

    With `CotangentMode.PARAMETER` it is also passed `upstream`, which is drawn if it is not given. `exact`
    says that a derived module rounds the result as the source does. Without `strict_kinks`, another choice
    of derivative at a kink is left unchecked.
    """
    oracle, random = Oracle(source, trial.inputs, wrt, fuel), np.random.default_rng(trial.seed)
    try:
        elements = ElementCheck(oracle, random, strict_kinks=strict_kinks)
    except (Trap, OutOfFuel, LimitError, UnknownDerivative) as error:
        return _WHY_NOT_RUN[type(error)]
    result = elements.first.result
    upstream = (
        _upstream(result, cotangent_mode, random) if upstream is None else checked_upstream(result, upstream)
    )
    # Each call of an operator may have become a few calls of functions.
    enough = 100 * (fuel + elements.first.operator_calls)
    is_passed_in = cotangent_mode is CotangentMode.PARAMETER
    return _Comparison(oracle, derived, upstream, is_passed_in, enough).compare(elements, exact=exact)


_WHY_NOT_RUN: Final[dict[type, Skip]] = {
    Trap: Skip.SOURCE_TRAPPED,
    OutOfFuel: Skip.SOURCE_OUT_OF_FUEL,
    LimitError: Skip.SOURCE_OVER_LIMIT,
    UnknownDerivative: Skip.UNKNOWN_DERIVATIVE,
}


@dataclass
class _Comparison:
    """One run of the derived program. `actual` is what it returned, once it has."""

    oracle: Oracle
    derived: Module | Compiled
    upstream: Value
    takes_upstream: bool
    fuel: int
    actual: Value = None

    @property
    def args(self) -> tuple[Value, ...]:
        return copy_values(self.oracle.inputs) + ((self.upstream,) if self.takes_upstream else ())

    def compare(self, elements: ElementCheck, *, exact: bool) -> RunResult:
        derived, result = self.derived, elements.first.result
        try:
            self.actual = (
                run(derived, *self.args, fuel=self.fuel)
                if isinstance(derived, Module)
                else derived(self.args)
            )
        except Trap as trap:
            return self._mismatch(result, f"the gradient traps where the source returns: {trap.message}")
        except (OutOfFuel, LimitError) as error:
            reason = Skip.TARGET_OUT_OF_FUEL if isinstance(error, OutOfFuel) else Skip.TARGET_OVER_LIMIT
            message = f"the gradient does not finish where the source returns: {error.message}"
            return Mismatch(message, stopped=True, unfinished=reason)
        if complaint := self._wrong_form() or self._wrong_result(result, exact=exact):
            return self._mismatch(result, complaint)
        try:
            return elements.compare(self.actual[1], self.upstream, self._reruns_of_gradients())
        except UnknownDerivative:
            return Skip.UNKNOWN_DERIVATIVE
        except WrongElement as wrong:
            name = self.oracle.name_of_element(wrong.element)
            message = f"the gradient of {name} is {wrong.found:.7g}, and should be {wrong.wanted:.7g}"
            return self._mismatch(result, message, wrong.element)

    def _wrong_form(self) -> str | None:
        if not isinstance(self.actual, tuple) or len(self.actual) != 2:
            return "the gradient does not return a pair of the result and the gradients"
        if mismatch := form_mismatch(self.oracle.chosen, self.actual[1]):
            return f"the gradients are not shaped like the parameters: {mismatch}"
        for index, leaf in enumerate(leaves(self.actual[1])):
            if not is_float(leaf) and leaf.any():
                name = self.oracle.name_of_leaf(index)
                return f"the gradient of {name} is {show(leaf)}, but it holds no floats and should be 0"
        return None

    def _wrong_result(self, result: Value, *, exact: bool) -> str | None:
        is_exact = exact and isinstance(self.derived, Module)
        found = compare_values(result, self.actual[0], None if is_exact else self._reruns_of_result(result))
        if not isinstance(found, Excess):
            return None
        _, expected, actual = found.difference
        return f"the result that comes with the gradient has {show(actual)} in place of {show(expected)}"

    def _reruns_of_result(self, result: Value) -> Iterator[Rerun]:
        oracle, derived = self.oracle, self.derived
        for perturbation in perturbations(unknown_kernels=not isinstance(derived, Module)):
            yield Rerun(0, result, perturbed_result(oracle.module, oracle.inputs, oracle.fuel, perturbation))
            if isinstance(derived, Module) and (
                pair := perturbed_result(derived, self.args, self.fuel, perturbation)
            ):
                yield Rerun(1, self.actual[0], pair[0])

    def _reruns_of_gradients(self) -> Iterator[tuple[Value, Value]]:
        """Plain and perturbed gradients. For compiled code, our own gradient stands in."""
        if isinstance(self.derived, Module):
            module, args, plain = self.derived, self.args, self.actual[1]
        else:
            try:
                module = vjp(self.oracle.module, wrt=self.oracle.positions)
                args = (*self.oracle.inputs, self.upstream)
                plain = run(module, *copy_values(args), fuel=self.fuel)[1]
            except (Unsupported, Trap, OutOfFuel, LimitError):
                return
        for perturbation in perturbations(unknown_kernels=module is not self.derived):
            perturbation.frees_indeterminates = False
            if pair := perturbed_result(module, args, self.fuel, perturbation):
                yield plain, pair[1]

    def _mismatch(self, result: Value, message: str, element: int = 0) -> Mismatch:
        expected = None
        with suppress(UnknownDerivative):
            expected = result, self._gradients_near(element)
        return Mismatch(
            message, expected, self.actual, upstream=self.upstream if self.takes_upstream else None
        )

    def _gradients_near(self, element: int) -> Value:
        """The right gradients. Of a large input only a few elements are worked out, and the rest is NaN."""
        size = self.oracle.size
        shown = range(size) if size <= _SHOWN_ELEMENTS else range(size)[element:][:_SHOWN_OF_A_LARGE_INPUT]
        wide = self.oracle.gradients(self.upstream, shown)
        with np.errstate(all="ignore"):
            pairs = zip(leaves(wide), self.oracle.leaves, strict=True)
            return with_leaves(wide, [each.astype(like.dtype) for each, like in pairs])


def _upstream(result: Value, cotangent_mode: CotangentMode, random: np.random.Generator) -> Value:
    if cotangent_mode is CotangentMode.PARAMETER:
        return map_leaves(partial(_weights, random), result)
    if cotangent_mode is CotangentMode.FIRST_FIELD and isinstance(result, tuple) and result:
        return (map_leaves(np.ones_like, result[0]), *map_leaves(np.zeros_like, result[1:]))
    return map_leaves(np.ones_like, result)


def _weights(random: np.random.Generator, like: Tensor) -> Tensor:
    """Short numbers of either sign, none of them 0 or 1."""
    numbers = np.asarray(_WEIGHTS[random.integers(len(_WEIGHTS), size=like.shape)])
    return np.asarray(numbers if is_float(like) else 4 * np.abs(numbers), like.dtype)
