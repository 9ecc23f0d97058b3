"""The inputs of one case, shared by the stages of a pipeline."""

from __future__ import annotations

from collections.abc import Sequence

from ...interp.entry import main_arguments
from ...interp.evaluator import Evaluator
from ...interp.values import Value, copy_values
from ...spec.errors import InputError, Trap
from ...spec.module import Module
from ...spec.operators.choices import Choices
from ...spec.typecheck import typecheck
from ..compare.trial import Trial, Trials
from .results import Sampled


class Samples:
    """Pairs each module with inputs. Modules with the same parameters get the same ones.

    One stage's output is the next one's source, so the latest modules are kept with their runs.
    """

    def __init__(self, choices: Choices, given: Sequence[Trial], *, finite: bool) -> None:
        self.choices = choices
        self.given = given
        self.finite = finite
        self._trials: dict[object, Trials] = {}
        self._latest: list[Sampled] = []

    def of(self, module: Module) -> Sampled:
        for each in self._latest:
            if each.module is module:
                return each
        parameters = typecheck(module).parameters
        if parameters not in self._trials:
            given = [trial for trial in self.given if are_arguments(trial.inputs, module)]
            self._trials[parameters] = Trials(module, self.choices, given, finite=self.finite)
        self._latest = [*self._latest[-1:], Sampled(module, self._trials[parameters])]
        return self._latest[-1]


def are_arguments(inputs: Sequence[Value], module: Module) -> bool:
    """Whether these are arguments of @main. A stage may change the parameters that later stages see."""
    try:
        main_arguments(Evaluator(module), copy_values(inputs))
    except (InputError, Trap):
        return False
    return True
