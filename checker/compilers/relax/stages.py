"""The passes that a user names."""

from __future__ import annotations

import ast
import re
from typing import Final, NamedTuple

from ....spec.errors import InputError
from ...subjects.pipeline import split_pipeline

BUILD: Final = "build"
GRADIENT: Final = "Gradient"
FOLD: Final = "FoldConstant"
LIFT: Final = "LambdaLift"

# They only move, merge and drop bindings, so they keep every bit.
REARRANGING: Final = (
    "DeadCodeElimination",
    "EliminateCommonSubexpr",
    "CanonicalizeBindings",
    LIFT,
    "TopologicalSort",
)

_STAGE: Final = re.compile(r"(?P<name>[^(),]+?)\s*(?P<arguments>\(.*\))?", re.DOTALL)


class Stage(NamedTuple):
    """A pass of `relax.transform`, or a user's at `module:name`, with the text of its arguments if any."""

    name: str
    arguments: str = ""

    @property
    def is_users(self) -> bool:
        return ":" in self.name

    def parsed_arguments(self) -> tuple[list[object], dict[str, object]]:
        try:
            call = ast.parse(f"f{self.arguments or '()'}", mode="eval").body
            if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
                raise ValueError
            named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
            return [ast.literal_eval(each) for each in call.args], named
        except (SyntaxError, ValueError, TypeError):
            raise InputError(f"the arguments of {self} must be Python literals") from None

    def __str__(self) -> str:
        return self.name + self.arguments


def parse_stages(text: str) -> tuple[Stage, ...]:
    """`A,B(x=1),my.module:C,build`"""
    stages = tuple(map(_stage, split_pipeline(text)))
    names = [stage.name for stage in stages]
    if BUILD in names[:-1]:
        raise InputError(f"`{BUILD}` compiles and runs, so it can only be the last of a pipeline")
    if names.count(GRADIENT) > 1:
        raise InputError(f"{GRADIENT} can stand only once in a pipeline")
    return stages


def _stage(text: str) -> Stage:
    found = _STAGE.fullmatch(text)
    if found is None:
        raise InputError(f"{text!r} is not a pass: write Name, Name(arguments), module:name or {BUILD}")
    stage = Stage(found["name"], found["arguments"] or "")
    if stage.arguments and stage.name in (BUILD, GRADIENT):
        raise InputError(f"{stage.name} takes no arguments here")
    stage.parsed_arguments()
    return stage
