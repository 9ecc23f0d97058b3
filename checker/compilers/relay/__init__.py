"""TVM up to 0.19, whose IR is Relay, in a Python environment of its own."""

from __future__ import annotations

import os
import shutil

from ....passes.pipeline_text import parse_calls
from ....spec.errors import InputError
from ...subjects.pipeline import Pipeline
from ...subjects.subject import Description, Subject
from .bridge import HOW_TO_GET_IT, bridge_to
from .passes import USUAL_PASSES, find_pass
from .subject import RelaySubject

__all__ = ["RelaySubject", "rebuild", "select"]


def select(passes: str | None, *, python: str = "", **others: str) -> list[Subject]:
    """The pipeline `passes`, or each of the usual passes by itself."""
    if not python or others:
        raise InputError("--subject relay does not take --command" if others else HOW_TO_GET_IT)
    # Not resolved further: a virtual environment's Python is a link to one without its packages.
    python = os.path.abspath(shutil.which(python) or python)
    try:
        return _subjects(passes, python)
    finally:
        # The work is done in other processes, each with a worker of its own.
        bridge_to(python).stop()


def _subjects(passes: str | None, python: str) -> list[Subject]:
    offered = bridge_to(python).facts["passes"]
    if not passes:
        wanted = [each for each in USUAL_PASSES if each.name.partition("(")[0] in [*offered, "gradient"]]
        return [RelaySubject(each, python) for each in wanted]
    stages = [RelaySubject(find_pass(str(call), offered), python) for call in parse_calls(passes)]
    for stage in stages:
        stage.check_that_it_can_be_made()
    return [stages[0] if len(stages) == 1 else Pipeline(stages)]


def rebuild(description: Description) -> Subject:
    python = description["python"]
    return RelaySubject(find_pass(description["pass"], bridge_to(python).facts["passes"]), python)
