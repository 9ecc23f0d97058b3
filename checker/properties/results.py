"""Compare a stage's results with those of its source program, on drawn inputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Final

import numpy as np

from ...interp.leaves import map_leaves
from ...interp.observation import has_plain_interface
from ...passes.gradient import vjp
from ...spec.errors import LimitError, OutOfFuel, Trap, Unsupported
from ...spec.module import Module
from ..compare.mismatch import Mismatch
from ..compare.run_both import Compiled, RunResult, run_against_compiled, run_both
from ..compare.status import Skip, Status
from ..compare.tolerance import tolerance_of
from ..compare.trial import Runs, Trial, Trials
from ..compare.verdict import Budget, Verdict, decide
from ..gradcheck import compare_gradient
from ..subjects.failure import Failure, Kind
from ..subjects.subject import CotangentMode
from .outcome import Outcome, failed
from .structure import outline

_SPARE_INPUTS: Final = 6
_SECONDS_PER_PROOF: Final = 3.0


@dataclass(frozen=True)
class CheckSettings:
    """`inputs` are compared per program, or as many as fit in `seconds`, with `fuel` for the source.

    `patience` overrides the subjects'.
    """

    inputs: int = 3
    fuel: int = 2000
    prove: bool = False
    patience: float | None = None
    seconds: float = math.inf
    # The source gets this many times `fuel` where nothing else reaches some of its code.
    fuel_factor: int = 20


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
        outcome = self.on_inputs(partial(run_both, source, output, exact=self.exact), output.module)
        if self.settings.prove and not outcome.failure:
            outcome = self._proof(output) or outcome
        outcome = replace(outcome, changed=changed)
        return outcome if self.exact or self.strict_kinks else _with_tolerance(outcome)

    def gradient(self, derived: Module | Compiled, cotangent_mode: CotangentMode) -> Outcome:
        """Whether `derived` gives the source's result and its gradients."""
        compare = partial(
            compare_gradient,
            self.source.module,
            derived,
            cotangent_mode=cotangent_mode,
            exact=self.exact,
            strict_kinks=self.strict_kinks,
        )
        outcome = replace(self.on_inputs(compare, kind=Kind.GRADIENT), changed=True)
        return outcome if self.strict_kinks else _with_tolerance(outcome, cotangent_mode)

    def compiled(self, run: Compiled) -> Outcome:
        """Whether compiled code gives the source's results."""
        compare = partial(run_against_compiled, self.source, run, exact=self.exact)
        outcome = replace(self.on_inputs(compare), changed=True)
        return outcome if self.exact else _with_tolerance(outcome)

    def on_inputs(
        self,
        compare: Callable[[Trial, int], RunResult],
        target: Module | None = None,
        kind: Kind = Kind.DIFFERS,
    ) -> Outcome:
        """Decide by `compare(trial, fuel)` on the source's inputs. A mismatch is a failure of this kind."""

        def noting_the_trial(trial: Trial, fuel: int) -> RunResult:
            self.trial = trial
            return compare(trial, fuel)

        inputs = self.settings.inputs
        budget = Budget(
            runs=inputs,
            spare_runs=0 if inputs == 1 else _SPARE_INPUTS,
            first_fuel=self.fuel,
            fuel=self.settings.fuel_factor * self.fuel,
            seconds=self.settings.seconds,
        )
        return self._outcome(
            decide(noting_the_trial, self.source.module, target, self.source.trials, budget), kind
        )

    def fail(self, failure: Failure) -> Outcome:
        """The outcome of a failure, with the input that was being run."""
        return failed(replace(failure, inputs=self.trial.inputs if self.trial else None), self.trial)

    def _proof(self, output: Sampled) -> Outcome | None:
        # z3 is slow to import.
        from ..compare.proving import by_proof

        verdict = by_proof(
            self.source.module, output.module, exact=self.exact, fuel=self.fuel, seconds=_SECONDS_PER_PROOF
        )
        if verdict.over_the_reals:
            return Outcome(Status.PROVED, "over the reals, ignoring rounding and overflow")
        return None if verdict.status is Status.INCONCLUSIVE else self._outcome(verdict, Kind.DIFFERS)

    def _outcome(self, verdict: Verdict, kind: Kind) -> Outcome:
        if verdict.mismatch is None:
            return Outcome(verdict.status, verdict.reason or "")
        self.trial = verdict.witness
        return self.fail(_failure(verdict.mismatch, kind, self.source.module))


def _failure(mismatch: Mismatch, kind: Kind, source: Module) -> Failure:
    """An output that needs far more calls or memory than its source is a failure too."""
    symptoms = {Skip.TARGET_OUT_OF_FUEL: "calls", Skip.TARGET_OVER_LIMIT: "memory"}
    return Failure(
        Kind.EXPLOSION if mismatch.unfinished else kind,
        mismatch.message,
        source,
        expected=mismatch.expected,
        actual=mismatch.actual,
        upstream=mismatch.upstream,
        symptom=symptoms[mismatch.unfinished] if mismatch.unfinished else "",
    )


def _with_tolerance(outcome: Outcome, cotangent_mode: CotangentMode | None = None) -> Outcome:
    """Add to a failure of another compiler how far its kernels may be from the expected value."""
    failure = outcome.failure
    if (
        not failure
        or failure.inputs is None
        or failure.expected is None
        or not has_plain_interface(failure.program)
    ):
        return outcome
    module, args = failure.program, failure.inputs
    with suppress(Unsupported, Trap, OutOfFuel, LimitError):
        if cotangent_mode:
            upstream = (
                map_leaves(np.ones_like, failure.expected[0])
                if failure.upstream is None
                else failure.upstream
            )
            module, args = vjp(module), (*args, upstream)
        failure = replace(failure, tolerance=tolerance_of(module, args))
    return replace(outcome, failure=failure)
