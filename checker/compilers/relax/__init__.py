"""Today's TVM, whose IR is Relax. Each of its passes is a stage.

This package is imported without TVM. Its files that import TVM are imported after `require_tvm`.
"""

from __future__ import annotations

from typing import Final

from ....passes.pipeline_text import parse_calls
from ....spec.errors import InputError
from ...subjects.pipeline import Pipeline
from ...subjects.subject import Description, Subject
from .installation import require_tvm
from .names import BUILD, FOLD, GRADIENT, PREFIX, REARRANGING

__all__ = ["rebuild", "select"]

_DEFAULT: Final = (GRADIENT, *REARRANGING, FOLD, BUILD, f"{GRADIENT},{BUILD}")


def select(passes: str | None = None, **settings: str) -> list[Subject]:
    """The subject for a pipeline of Relax passes, or one for each default pipeline."""
    if settings:
        raise InputError(
            f"the subject relax takes no --{min(settings)}: it uses the TVM that is installed here"
        )
    return [_subject(each) for each in (_DEFAULT if passes is None else [passes])]


def rebuild(description: Description) -> Subject:
    if not description["passes"]:
        name = description["name"]
        raise InputError(f"`{name}` was a pass that cannot be made again, so name the pass to replay with")
    return _subject(description["passes"])


def _subject(passes: str) -> Subject:
    calls = parse_calls(passes)
    for call in calls:
        call.literal_arguments()
    require_tvm()
    from .stages import named_stage

    stages = [named_stage(call) for call in calls]
    return stages[0] if len(stages) == 1 else Pipeline(stages, PREFIX + ",".join(map(str, calls)))
