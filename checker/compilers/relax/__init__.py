"""Today's TVM, whose IR is Relax. Each of its passes is a stage.

This package is imported without TVM. Its files that import TVM are imported after `require_tvm`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ....frontends.relax import as_ir_module
from ....passes.pipeline_text import parse_calls
from ....spec.errors import InputError
from ....spec.operators import OPERATORS, OperatorTable
from ...subjects.pipeline import Pipeline
from ...subjects.program import Program
from ...subjects.subject import Description, Stage, Subject
from .contracts import Contract, declare_contract
from .defaults import DEFAULT_PIPELINES
from .detection import is_relax_pass
from .installation import require_tvm
from .names import PREFIX

__all__ = [
    "Contract",
    "declare_contract",
    "is_relax_pass",
    "programs_of",
    "rebuild",
    "recorded",
    "select",
    "subject_of",
]


def select(passes: str | None = None, **settings: str) -> list[Subject]:
    """The subject for a pipeline of Relax passes, or one for each default pipeline."""
    if settings:
        raise InputError(
            f"the subject relax takes no --{min(settings)}: it uses the TVM that is installed here"
        )
    return [_subject(each) for each in (DEFAULT_PIPELINES if passes is None else [passes])]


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


def subject_of(transform: Callable[[Any], Any]) -> Subject:
    """The subject for a TVM pass, or for a function from an IRModule to an IRModule."""
    require_tvm()
    from .stages import live_stages

    stages = live_stages(transform)
    return stages[0] if len(stages) == 1 else Pipeline(stages)


def programs_of(
    ir_module: Any, entry: str | None = None, operators: OperatorTable = OPERATORS
) -> list[Program]:
    """A program for `entry`, or for each public function. Raises `InputError` if the module is ill-formed."""
    require_tvm()
    from .program import RelaxProgram, entries_of, require_valid_input

    module = as_ir_module(ir_module)
    require_valid_input(module, entry)
    return [RelaxProgram(module, name, operators) for name in ([entry] if entry else entries_of(module))]


def recorded(
    name: str,
    before: Any,
    after: Any,
    arguments: tuple[Sequence[Any], Mapping[str, Any]] | None = None,
    transform: Callable[[Any], Any] | None = None,
) -> Stage:
    """The stage for a pass that has made the IRModule `after` of `before`.

    `arguments` are the positional and the named ones that it was made with, and `transform` is the pass.
    Without either, it cannot be run on other modules, so its findings cannot be minimised.
    """
    require_tvm()
    from .stages import recorded_stage

    return recorded_stage(name, before, after, arguments, transform)
