"""Check a stage whose input or output we cannot read, by having its own compiler run the output."""

from __future__ import annotations

from dataclasses import replace

from ...spec.errors import RelayError
from ..compare.status import Skip, Status
from ..compare.trial import Trials
from ..subjects.messages import gist
from ..subjects.program import Program
from ..subjects.relation import Sides
from ..subjects.subject import Transformer
from .outcome import Outcome
from .results import CheckSettings, ResultCheck, Sampled
from .samples import Samples


def compare_compiled(stage: Transformer, sides: Sides, samples: Samples, settings: CheckSettings) -> Outcome:
    """Compare the compiled output with the input's reading. If that cannot be done, say why."""
    before, after, differentiates = sides
    if reason := before.why_unreadable:
        return undecided(f"the input cannot be read: {gist(reason)}")
    why = after.why_unreadable
    unread = f"the output cannot be read: {gist(why)}" if why else str(Skip.TARGET_TOO_SLOW)
    if stage.cotangent_mode or differentiates:
        return undecided(unread)
    source = samples.of(before.module)
    try:
        outcome = ResultCheck(source, settings, exact=False).compiled(stage.compiler.compile(after))
        if outcome.trial and not _compiles_correctly(stage, before, outcome, samples, settings):
            return undecided(f"{unread}; and the compiler also gets the input wrong")
    except RelayError as error:
        return undecided(f"{unread}; nor can it be compiled and run: {gist(error.message)}")
    return outcome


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
