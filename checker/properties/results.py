"""Compare a stage's results with those of its source program, on drawn inputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Final, TypeAlias

from ...interp.observation import Event, Observation
from ...interp.values import Value
from ...spec.module import Module
from ...spec.operators.choices import Choices, SeededChoices
from ..compare.conditioning import is_ill_conditioned
from ..compare.equivalence import ILL_CONDITIONED, Runs, compare
from ..compare.status import Status
from ..compare.trial import Mismatch, Trial, draw_trial, find_mismatch, why_not_compared
from ..gradcheck import check_gradient
from ..subjects.messages import gist
from ..subjects.subject import CotangentMode, Failure, Kind
from .outcome import Outcome, failed
from .structure import outline

# Compiled code: a function from @main's arguments to its result.
Compiled: TypeAlias = Callable[[Sequence[Value]], Value]

_SPARE_INPUTS: Final = 3
_SECONDS_PER_PROOF: Final = 3.0


@dataclass(frozen=True)
class CheckSettings:
    """`inputs` are compared per program, with `fuel` for the source. `patience` overrides the subjects'."""

    inputs: int = 3
    fuel: int = 2000
    prove: bool = False
    patience: float | None = None


class Trials:
    """Inputs for programs with the same parameters, drawn when they are first needed."""

    def __init__(self, module: Module, choices: Choices, given: Sequence[Trial] = (), *, tame: bool) -> None:
        self.draw = partial(draw_trial, module, choices, tame=tame)
        self.known = list(given)

    def __iter__(self) -> Iterator[Trial]:
        yield from self.known
        while True:
            self.known.append(self.draw())
            yield self.known[-1]


class Sampled(Runs):
    """A module with the inputs to run it on."""

    def __init__(self, module: Module, trials: Trials) -> None:
        super().__init__(module)
        self.trials = trials

    @cached_property
    def outline(self) -> object:
        return outline(self.module)


class ResultCheck:
    """Compares one source with what a stage made of it. `trial` is the input being run, if any."""

    def __init__(
        self, source: Sampled, settings: CheckSettings, *, exact: bool, strict_kinks: bool = True
    ) -> None:
        self.source = source
        self.settings = settings
        self.exact = exact
        self.strict_kinks = strict_kinks
        self.fuel = settings.fuel + source.size
        self.trial: Trial | None = None

    def equivalence(self, output: Sampled) -> Outcome:
        """Whether `output` gives the source's results."""
        source = self.source
        changed = output.module is not source.module and output.outline != source.outline
        if not changed and not source.module.typing.dynamic and not output.module.typing.dynamic:
            # The same program, since an annotation does something only where there is a `?`.
            return Outcome(Status.PROVED if self.settings.prove else Status.PASSED)
        outcome = self.on_inputs(partial(self._equivalence_on, output))
        if self.settings.prove and self.exact and not outcome.failure:
            outcome = self._proof(output) or outcome
        return replace(outcome, changed=changed)

    def gradient(self, derived: Module | Compiled, cotangent_mode: CotangentMode) -> Outcome:
        """Whether `derived` gives the source's result and its gradients."""
        return replace(self.on_inputs(partial(self._gradient_on, derived, cotangent_mode)), changed=True)

    def compiled(self, run: Compiled) -> Outcome:
        """Whether compiled code gives the source's results."""
        return replace(self.on_inputs(partial(self._run_on, run)), changed=True)

    def on_inputs(self, attempt: Callable[[Trial], Failure | str | None]) -> Outcome:
        """`attempt` gives a failure, or why an input decides nothing, or None if all is well on it."""
        compared, skipped, wanted = 0, Counter[str](), self.settings.inputs
        for self.trial in self.source.trials:  # noqa: B020
            outcome = attempt(self.trial)
            if isinstance(outcome, Failure):
                return self.fail(outcome)
            if outcome is None:
                compared += 1
            else:
                skipped[gist(outcome)] += 1
            if compared + skipped.total() >= wanted + (0 if compared or wanted == 1 else _SPARE_INPUTS):
                break
        return (
            Outcome(Status.PASSED) if compared else Outcome(Status.INCONCLUSIVE, skipped.most_common(1)[0][0])
        )

    def fail(self, failure: Failure) -> Outcome:
        """The outcome of a failure, with the input that was being run."""
        return failed(replace(failure, inputs=self.trial.inputs if self.trial else None), self.trial)

    def _proof(self, output: Sampled) -> Outcome | None:
        from ..compare.proving import by_proof

        verdict = by_proof(
            self.source.module, output.module, exact=True, fuel=self.fuel, seconds=_SECONDS_PER_PROOF
        )
        if verdict.status == "proved":
            return Outcome(Status.PROVED)
        self.trial = verdict.witness
        found = self._equivalence_on(output, self.trial) if self.trial else None
        return self.fail(found) if isinstance(found, Failure) else None

    def _equivalence_on(self, output: Sampled, trial: Trial) -> Failure | str | None:
        outcome = compare(self.source, output, trial, exact=self.exact, fuel=self.fuel)
        return self._differs(outcome) if isinstance(outcome, Mismatch) else outcome

    def _differs(self, mismatch: Mismatch) -> Failure:
        kind, symptom = (Kind.EXPLOSION, "calls") if mismatch.out_of_fuel else (Kind.DIFFERS, "")
        values = {"expected": mismatch.expected, "actual": mismatch.actual}
        return Failure(kind, mismatch.message, self.source.module, symptom=symptom, **values)

    def _gradient_on(
        self, derived: Module | Compiled, cotangent_mode: CotangentMode, trial: Trial
    ) -> Failure | str | None:
        source = self.source.module
        found = check_gradient(
            source,
            derived,
            trial.inputs,
            SeededChoices(trial.seed),
            cotangent_mode=cotangent_mode,
            exact=self.exact and isinstance(derived, Module),
            strict_kinks=self.strict_kinks,
            fuel=self.fuel,
        )
        if found.status != "differs":
            return None if found.status == "passed" else found.message
        upstream = found.upstream if cotangent_mode is CotangentMode.PARAMETER else None
        return Failure(
            Kind.GRADIENT, found.message, source, None, None, found.expected, found.actual, upstream
        )

    def _run_on(self, run: Compiled, trial: Trial) -> Failure | str | None:
        source = self.source.observe(trial, self.fuel)
        if reason := why_not_compared(source):
            return reason
        result = run(trial.inputs)
        seen = Observation([Event(source.events[0].action, result)], None, 1, 0)
        mismatch = find_mismatch(source, seen, exact=self.exact)
        if mismatch is None:
            return None
        sides = [(self.source.module, source)]
        if not self.exact and is_ill_conditioned(mismatch, trial, self.fuel, sides):
            return ILL_CONDITIONED
        return self._differs(mismatch)
