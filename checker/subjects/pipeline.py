"""The subjects that need nothing from outside: our passes, a user's functions, and chains of subjects."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Final

from ...passes import Pass, parse_pipeline, transform
from ...spec.errors import InputError, ParseError
from ...spec.module import Module
from ...spec.text import parse
from ...spec.trampoline import collector_paused
from ..generate.options import MIXED, Options
from .compiler import GeneratorHints
from .failure import Malformed
from .program import Program, RelayProgram, as_program
from .subject import CotangentMode, Description, ModulePass, Stage, Subject, Transformer

__all__ = ["OurPass", "Pipeline", "PythonPass", "lean", "stages_of"]


# The generator's profiles that give each pass something to do.
_LEANINGS: Final = {
    **dict.fromkeys(
        ("anf", "gnf", "pe", "dce", "dce-inline"), ("effects", "stores", "order", "functions", "sharing")
    ),
    "fold": ("constants",),
    "cse": ("repeats",) * 3 * len(MIXED),
    "inline": ("functions",),
    "simplify": ("algebra", "algebra", "compositions"),
    "fuse": ("operators",),
    **dict.fromkeys(("layout", "layout-nchw"), ("networks",) * 3 * len(MIXED)),
}


def lean(options: Options, profiles: Sequence[str]) -> Options:
    """Give these profiles half of the programs, or more if they outnumber the usual mixture."""
    added = islice(cycle(profiles), max(len(profiles), len(MIXED)))
    return replace(options, profiles=(*options.profiles, *added))


class _OurPassHints(GeneratorHints):
    def __init__(self, definition: Pass) -> None:
        self.definition = definition

    def restrict(self, options: Options) -> Options:
        if self.definition.gradient_mode:
            # A gradient is several times the size of its program, and takes as much longer to check.
            options = replace(options, size=max(1, options.size // 2))
        if self.definition.gradient_mode == "first_order":
            # It refuses the references that it cannot remove, so most programs should have none.
            options = lean(options, ("operators", "algebra"))
        leaning = _LEANINGS.get(self.definition.name, ())
        return lean(options, leaning) if leaning else options


class OurPass(ModulePass):
    """A pass of `relayspec.passes`."""

    def __init__(self, definition: Pass) -> None:
        self.definition = definition
        self.name = definition.name
        self.exact = definition.exact
        self.cotangent_mode = CotangentMode.ONES if definition.gradient_mode else None
        self.hints = _OurPassHints(definition)

    def transform(self, module: Module) -> Module:
        with collector_paused():
            return self.definition.run(module)

    def postcondition(self, output: Program) -> str | None:
        return self.definition.postcondition(output.module)

    def description(self) -> Description:
        return {"kind": "pass", "name": self.name}


class PythonPass(ModulePass):
    """A user's function from a module to a module, or to its text.

    `exact=False` declares changed float rounding or zero signs. `differentiates` says that it owes a
    gradient, seeded with ones. `postcondition(output)` returns a complaint, or None. `requires` is a
    pipeline of our passes, such as "anf", that is run on each program first and does not count as a change.
    """

    def __init__(
        self,
        function: Callable[[Module], Module | str],
        *,
        name: str | None = None,
        exact: bool = True,
        differentiates: bool = False,
        postcondition: Callable[[Module], str | None] | None = None,
        requires: str | None = None,
        address: str | None = None,
    ) -> None:
        if requires is not None and any(each.gradient_mode for each in parse_pipeline(requires)):
            raise InputError("`requires` names passes that keep a program's meaning, and no gradient")
        self.requires = requires
        self.function = self.identity = function
        self.hints = GeneratorHints()
        self.hints.implementation = function
        self.name = name or str(getattr(function, "__name__", type(function).__name__))
        self.exact = exact
        self.cotangent_mode = CotangentMode.ONES if differentiates else None
        self._postcondition = postcondition
        # A postcondition cannot be stored, and a replay without it would call its findings fixed.
        self.address = None if postcondition else address or address_of(function)

    def normalize(self, program: Program) -> Program:
        return program if self.requires is None else RelayProgram(transform(program.module, self.requires))

    def transform(self, module: Module) -> Module:
        output = self.function(module)
        if not isinstance(output, str):
            return output
        try:
            return parse(output, name="<output>", operators=module.operators)
        except ParseError as error:
            raise Malformed(f"the output does not parse: {error}") from None

    def postcondition(self, output: Program) -> str | None:
        return self._postcondition(output.module) if self._postcondition else None

    def description(self) -> Description:
        return {
            "kind": "python",
            "name": self.name,
            "address": self.address,
            "differentiates": self.cotangent_mode is not None,
            "requires": self.requires,
        }


def address_of(function: Any) -> str | None:
    """`module:name` or `file.py:name`, if importing that gives this very function."""
    home, name = sys.modules.get(getattr(function, "__module__", "")), getattr(function, "__name__", "")
    if home is None or home.__name__ == "__main__" or getattr(home, name, None) is not function:
        return None
    file = getattr(home, "__file__", None)
    if home.__package__ or file is None:
        return f"{home.__name__}:{name}"
    return f"{os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file}:{name}"


class _PipelineHints(GeneratorHints):
    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.weight = stages[-1].hints.weight

    def restrict(self, options: Options) -> Options:
        for stage in self.stages:
            options = stage.hints.restrict(options)
        return options


class Pipeline(Subject):
    """Stages in a row. Each is checked on the output of the one before, so all but the last transform."""

    def __init__(self, stages: Sequence[Subject], name: str | None = None) -> None:
        self.stages = tuple(inner for stage in stages for inner in stages_of(stage))
        self._name = name
        if not self.stages:
            raise InputError("a pipeline needs at least one pass")
        for stage in self.stages[:-1]:
            if not isinstance(stage, Transformer):
                raise InputError(f"{stage.name} gives no module, so it can only be the last of a pipeline")
        self.hints = _PipelineHints(self.stages)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._name or ",".join(stage.name for stage in self.stages)

    def description(self) -> Description:
        return {"kind": "pipeline", "stages": [stage.description() for stage in self.stages]}

    def load(self) -> None:
        for stage in self.stages:
            stage.load()


def stages_of(subject: Subject) -> tuple[Stage, ...]:
    if isinstance(subject, Pipeline):
        return subject.stages
    assert isinstance(subject, Stage)
    return (subject,)


def given_to_last(stages: Sequence[Stage], program: Module | Program) -> Program:
    """The input of a pipeline's last stage. The other stages are run, unchecked, in this process."""
    given = as_program(program)
    for position, stage in enumerate(stages, 1):
        given = stage.compiler.translate(given)
        if isinstance(stage, Transformer):
            given = stage.normalize(given)
            given = given if position == len(stages) else stage.apply(given)
    return given
