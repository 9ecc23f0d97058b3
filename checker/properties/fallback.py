"""Check a stage whose input or output we cannot read, by having its own compiler run them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from ...interp.leaves import map_leaves
from ...interp.values import Handle, Value
from ...spec.errors import RelayError
from ..compare.mismatch import Mismatch
from ..compare.perturb import perturbations
from ..compare.run_both import RunResult
from ..compare.status import Skip, Status
from ..compare.tolerance import Excess, Rerun, compare_values
from ..compare.trial import Trial, Trials
from ..subjects.failure import Crash
from ..subjects.messages import gist
from ..subjects.program import Program
from ..subjects.relation import Sides
from ..subjects.subject import Transformer
from .outcome import Outcome
from .results import CheckSettings, ResultCheck, Sampled
from .samples import Samples


def compare_compiled(stage: Transformer, sides: Sides, samples: Samples, settings: CheckSettings) -> Outcome:
    """Compare the compiled output with the input's reading, or else with the compiled input."""
    before, after, differentiates = sides
    role, why = (
        ("input", before.why_unreadable) if before.why_unreadable else ("output", after.why_unreadable)
    )
    unread = f"the {role} cannot be read: {gist(why)}" if why else str(Skip.TARGET_TOO_SLOW)
    if stage.cotangent_mode or differentiates:
        return undecided(unread)
    try:
        if before.why_unreadable:
            return _compare_both_compiled(stage, sides, samples, settings)
        source = samples.of(before.module)
        outcome = ResultCheck(source, settings, exact=False).compiled(stage.compiler.compile(after))
        if outcome.trial and not _compiles_correctly(stage, before, outcome, samples, settings):
            return undecided(f"{unread}; and the compiler also gets the input wrong")
    except RelayError as error:
        return undecided(f"{unread}; nor can it be compiled and run: {gist(error.message)}")
    return outcome


def _compare_both_compiled(
    stage: Transformer, sides: Sides, samples: Samples, settings: CheckSettings
) -> Outcome:
    """With no reading to perturb, the tolerance comes from running both on slightly moved inputs."""
    programs = [stage.compiler.compile(each) for each in (sides.reference, sides.target)]

    def reruns(trial: Trial, results: Sequence[Value]) -> Iterator[Rerun]:
        for perturbation, side in product(perturbations(), (0, 1)):
            with suppress(Crash):
                yield Rerun(
                    side, results[side], programs[side](map_leaves(perturbation.off_ties, trial.inputs))
                )

    def compare(trial: Trial, _fuel: int) -> RunResult:
        try:
            expected = programs[0](trial.inputs)
        except Crash:
            return Skip.SOURCE_TRAPPED
        try:
            actual = programs[1](trial.inputs)
        except Crash as error:
            return Mismatch(
                "the target raises an error where the source returns",
                expected,
                Handle(f"<{gist(error.message)}>"),
                stopped=True,
            )
        found = compare_values(expected, actual, None if stage.exact else reruns(trial, (expected, actual)))
        return (
            Mismatch("the results of the compiled programs differ", expected, actual)
            if isinstance(found, Excess)
            else found
        )

    results = ResultCheck(samples.of(sides.reference.signature), settings, exact=stage.exact)
    return replace(results.on_inputs(compare), changed=True)


def _compiles_correctly(
    stage: Transformer, program: Program, outcome: Outcome, samples: Samples, settings: CheckSettings
) -> bool:
    """Whether the compiled input is right where the output was wrong, so that only the stage is to blame."""
    assert outcome.trial is not None
    source = Sampled(program.module, Trials(program.module, samples.choices, [outcome.trial], finite=True))
    control = ResultCheck(source, replace(settings, inputs=1), exact=False)
    return control.compiled(stage.compiler.compile(program)).failure is None


def undecided(reason: str) -> Outcome:
    return Outcome(Status.INCONCLUSIVE, reason, changed=True, internal_error=True)
