"""From what a user names, or a finding has stored, to a subject."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, TypeAlias

from ...passes import Pass, parse_pipeline
from ...passes.pipeline_text import PassCall, parse_calls
from ...spec.errors import InputError, RelayError
from ...spec.module import Module
from ...spec.operators import OPERATORS, OperatorTable
from .. import faults
from ..compilers import command, relax, relay
from ..subjects.loading import load_function
from ..subjects.pipeline import OurPass, Pipeline, PythonPass, stages_of
from ..subjects.program import Program
from ..subjects.subject import Description, ModulePass, OperatorsUnderTest, Stage, Subject, Transformer

__all__ = [
    "OUTSIDE_KINDS",
    "Target",
    "apply",
    "outside_subjects",
    "rebuild",
    "recorded_application",
    "resolve",
    "users_operators",
]

_SELECT: Final[Mapping[str, Callable[..., list[Subject]]]] = {
    "relax": relax.select,
    "relay": relay.select,
    "command": command.select,
}
_REBUILD: Final = {
    "relax": relax.rebuild,
    "relay": relay.rebuild,
    "command": command.rebuild,
    "fault": faults.rebuild,
}

OUTSIDE_KINDS: Final = tuple(_SELECT)

Target: TypeAlias = "str | Subject | Pass | Callable[[Any], Any] | Sequence[Target]"


def resolve(target: Target, *, exact: bool | None = None, subject: str | None = None) -> Subject:
    """A subject for a function, a TVM pass, a list of targets in a row, or text like `anf,my.py:my_pass,dce`.

    With `subject="relax"`, text names Relax passes and a function takes an IRModule. `exact` is declared for
    the user's own passes and for TVM's. With None, a Relax pass gets a tolerance and any other does not.
    """
    if subject not in (None, "relax"):
        raise InputError(f'subject is "relax" or None, not {subject!r}')
    if isinstance(target, Subject):
        return target
    if isinstance(target, Pass):
        return OurPass(target)
    if callable(target):
        if subject or relax.is_relax_pass(target):
            return _declared([relax.subject_of(target)], exact)[0]
        return PythonPass(target, exact=exact is not False)
    if isinstance(target, str) and subject:
        return outside_subjects(subject, target, exact=exact)[0]
    if isinstance(target, str):
        stages = [stage for call in parse_calls(target) for stage in _named(call, exact)]
    elif isinstance(target, list | tuple):
        subject = subject or ("relax" if any(map(relax.is_relax_pass, target)) else None)
        stages = [resolve(each, exact=exact, subject=subject) for each in target]
    else:
        raise InputError(f"a pass is a function, the text of a pipeline or a list of those, not {target!r}")
    return stages[0] if len(stages) == 1 else Pipeline(stages)


def recorded_application(
    name: str,
    before: Any,
    after: Any,
    arguments: tuple[Sequence[Any], Mapping[str, Any]] | None = None,
    transform: Callable[[Any], Any] | None = None,
) -> list[tuple[Stage, Program]]:
    """What to check for one application of a Relax pass: a stage and a program for each public function.

    Raises `InputError` if `before` is ill-formed. `relax.recorded` describes the arguments.
    """
    stage = relax.recorded(name, before, after, arguments, transform)
    return [(stage, program) for program in relax.programs_of(before)]


def apply(pipeline: str, module: Module) -> Module:
    """The module after a pipeline that may hold a user's functions. They run in this process."""
    module.typing  # noqa: B018
    for stage in stages_of(resolve(pipeline)):
        if not isinstance(stage, ModulePass):
            raise InputError(f"{stage.name} is a pass of TVM's; `relayspec validate` runs those")
        module = stage.transform(module)
        if not isinstance(module, Module):
            raise InputError(f"{stage.name} returned {type(module).__name__}, not a module")
    return module


def _named(call: PassCall, exact: bool | None) -> list[Subject]:
    text = str(call)
    if call.is_users:
        function = load_function(call.name)
        if relax.is_relax_pass(function):
            return outside_subjects("relax", text, exact=exact)
        if call.arguments:
            raise InputError(f"{call.name} takes a module, and no arguments in a pipeline")
        return [PythonPass(function, name=text.rpartition(":")[2], exact=exact is not False, address=text)]
    if text.endswith(".py"):
        raise InputError(f"say which function of {text} is the pass: {text}:FUNCTION")
    if text.endswith(".relay"):
        raise InputError(f"{text} is no pass; to check passes on that program, give it as --corpus")
    return [OurPass(each) for each in parse_pipeline(text)]


def users_operators(table: OperatorTable) -> Subject:
    """A user's table is its own authority on types and values, but not on kernels' types or gradients."""
    return OperatorsUnderTest("operators", table, {"kind": "operators"}, trusted=table)


def outside_subjects(
    kind: str, passes: str | None, *, exact: bool | None = None, **settings: str
) -> list[Subject]:
    if kind not in OUTSIDE_KINDS:
        raise InputError(f"there is no subject `{kind}`; there are {', '.join(OUTSIDE_KINDS)}")
    return _declared(_SELECT[kind](passes, **settings), exact)


def _declared(subjects: list[Subject], exact: bool | None) -> list[Subject]:
    """Compiled code and gradients are compared with our own kernels, so they are never held to every bit."""
    for stage in (stage for subject in subjects for stage in stages_of(subject)):
        if exact is not None and isinstance(stage, Transformer) and stage.cotangent_mode is None:
            stage.exact = exact
    return subjects


def rebuild(description: Description, operators: OperatorTable = OPERATORS) -> Subject:
    """The subject that gave this description. This imports the code that the description names."""
    try:
        return _rebuild(description, operators)
    except RelayError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"this is not the description of a subject: {description!r}") from error


def _rebuild(description: Description, operators: OperatorTable) -> Subject:
    kind = description["kind"]
    if kind == "pipeline":
        return Pipeline([_rebuild(stage, operators) for stage in description["stages"]])
    if kind == "pass":
        return resolve([OurPass(each) for each in parse_pipeline(description["name"])])
    if kind == "operators":
        return users_operators(operators)
    if kind == "python":
        name, address = description["name"], description["address"]
        if address is None:
            raise InputError(
                f"`{name}` was a function that cannot be imported, so name the pass to replay with"
            )
        settings = {"exact": description.get("exact", True), "differentiates": description["differentiates"]}
        return PythonPass(
            load_function(address),
            name=name,
            address=address,
            requires=description.get("requires"),
            **settings,
        )
    subject = _REBUILD[kind](description)
    if isinstance(subject, Stage):
        subject.exact = description.get("exact", subject.exact)
    return subject
