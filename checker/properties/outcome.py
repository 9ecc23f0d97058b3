"""What judging one program comes to."""

from __future__ import annotations

import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...spec.errors import RelayError
from ...spec.module import Module
from ..compare.status import Status
from ..compare.trial import Trial
from ..subjects.failure import Crash, Failure, Kind, Malformed
from ..subjects.messages import gist

_SHOWN_FRAMES = 4


@dataclass(frozen=True)
class Outcome:
    """`reason` explains an inconclusive or unsupported one, or limits a proof.

    Of a failed one, `guilty` is the index of the first stage that broke its promise, and `trial` is the
    input that showed it, if one was needed. A pipeline's `steps` are the outcomes of the stages that ran.
    """

    status: Status
    reason: str = ""
    changed: bool = False
    failure: Failure | None = None
    guilty: int = 0
    trial: Trial | None = None
    steps: tuple[Outcome, ...] = ()
    # Our own code failed, or could not read the program. A run with such an outcome never exits with 0.
    internal_error: bool = False


def combined(steps: Sequence[Outcome]) -> Outcome:
    """The outcome of a pipeline: that of its worst step."""
    return replace(
        max(steps, key=lambda step: (list(Status).index(step.status), bool(step.reason))),
        changed=any(step.changed for step in steps),
        internal_error=any(step.internal_error for step in steps),
        guilty=len(steps) - 1,
        steps=tuple(steps),
    )


def failed(failure: Failure, trial: Trial | None = None) -> Outcome:
    return Outcome(Status.FAILED, changed=failure.output is not None, failure=failure, trial=trial)


def failure_from(error: BaseException, program: Module) -> Failure:
    """The failure of a subject that raised `error`."""
    if isinstance(error, MemoryError):
        return Failure(Kind.MEMORY, "it ran out of memory", program)
    if isinstance(error, Crash | Malformed):
        kind = Kind.CRASH if isinstance(error, Crash) else Kind.INVALID
        return Failure(kind, str(error), program, symptom=error.rule or gist(error.message))
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, RecursionError):
        # Where the stack happens to end says nothing; the function that fills it does.
        counts = Counter(frame.name for frame in frames)
        place = min(name for name, count in counts.items() if 2 * count >= max(counts.values()))
    elif isinstance(error, RelayError):
        place = error.rule or gist(error.message)
    else:
        place = f"{frames[-1].name}: {frames[-1].line}"
    checker = Path(__file__).parents[1]
    ours = (checker / "properties", checker / "subjects")
    shown = [frame for frame in frames if Path(frame.filename).parent not in ours][-_SHOWN_FRAMES:]
    message = f"{type(error).__name__}: {error}\n{''.join(traceback.format_list(shown))}".rstrip()
    return Failure(Kind.CRASH, message, program, symptom=f"{type(error).__name__} in {place}")
