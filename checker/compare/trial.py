"""The inputs on which two programs are compared, and running one program on one of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Final
from weakref import WeakKeyDictionary

import numpy as np

from ...interp.evaluator import Evaluator
from ...interp.observation import Caller, Observation
from ...interp.values import Value
from ...spec.errors import OutOfFuel
from ...spec.module import Module, size
from ...spec.operators.choices import Choices, SeededChoices
from ...spec.typecheck import typecheck
from ...spec.types import FunctionType, TensorType, substitute
from ..generate.inputs import Style, draw_inputs, draw_value

# Three runs, as a campaign makes, meet each of the first three styles.
_STYLES: Final = (
    *(Style.MIXED, Style.DISTINCT, Style.BOUNDARY),
    *(Style.AT_CONSTANT, Style.DISTINCT, Style.BOUNDARY, Style.MIXED, Style.AT_CONSTANT, Style.BOUNDARY),
    Style.DISTINCT,
)
_KEPT_TRIALS: Final = 8


@dataclass(frozen=True, eq=False)
class Trial:
    """@main's arguments, and the seed of what the caller does with functions and references afterwards."""

    inputs: tuple[Value, ...]
    seed: int = 0


def draw_trial(module: Module, choices: Choices, style: Style = Style.MIXED, **options: Any) -> Trial:
    """The options are those of `draw_inputs`."""
    return Trial(draw_inputs(module, choices, style, **options), choices.integer(0, 1 << 30))


class Trials:
    """The inputs for a module and its targets: the `given` ones, then drawn ones of each style in turn.

    `finite` leaves out infinities and NaNs, which decide nothing about a gradient or within a tolerance.
    """

    def __init__(
        self, module: Module, choices: Choices, given: Sequence[Trial] = (), *, finite: bool
    ) -> None:
        self.module = module
        self.given = given
        self.finite = finite
        self.seed = choices.integer(0, 1 << 30)
        self._kept: dict[tuple[int, Style], Trial] = {}

    def get(self, number: int, target: Module | None, *, in_domain: bool = False) -> Trial:
        """The same trial each time, except that some lie next to the constants that `target` holds."""
        if number < len(self.given):
            return self.given[number]
        number -= len(self.given)
        style = Style.IN_DOMAIN if in_domain else _STYLES[number % len(_STYLES)]
        if trial := self._kept.get((number, style)):
            return trial
        choices = SeededChoices(self.seed + (number << 31))
        rounds, position = divmod(number, len(_STYLES))
        turn = rounds * _STYLES.count(style) + _STYLES[:position].count(style)
        trial = draw_trial(self.module, choices, style, finite=self.finite, target=target, turn=turn)
        if number == 1:
            trial = _with_opposite_flags(trial, self.get(len(self.given), target))
        if number < _KEPT_TRIALS and style not in (Style.BOUNDARY, Style.AT_CONSTANT):
            self._kept[number, style] = trial
        return trial


def _with_opposite_flags(trial: Trial, first: Trial) -> Trial:
    """Two runs are then enough to take both sides of each branch on a bool parameter."""
    inputs = (
        np.asarray(~old) if isinstance(old, np.ndarray) and old.dtype == bool and not old.ndim else new
        for new, old in zip(trial.inputs, first.inputs, strict=True)
    )
    return Trial(tuple(inputs), trial.seed)


class Runs:
    """A program with its observations, which are kept because one stage's target is the next one's source."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._observed: WeakKeyDictionary[Trial, Observation] = WeakKeyDictionary()

    @cached_property
    def size(self) -> int:
        return size(self.module)

    def observe(self, trial: Trial, fuel: int) -> Observation:
        observation = self._observed.get(trial)
        if observation is None or isinstance(observation.stop, OutOfFuel):
            observation = self._observed[trial] = observe(Evaluator(self.module, fuel), trial)
        return observation


def observe(evaluator: Evaluator, trial: Trial) -> Observation:
    """What a caller sees of the evaluator's module on this trial."""
    module = evaluator.module
    signature = substitute(typecheck(module), dict.fromkeys(module.main.type_params, TensorType((), "int32")))
    assert isinstance(signature, FunctionType)
    caller = Caller(evaluator, SeededChoices(trial.seed), partial(draw_value, module))
    return caller.observe(trial.inputs, signature)
