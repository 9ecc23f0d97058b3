"""Send a module to TVM 0.19 as text, and read what it prints."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Final

from ....interp.values import Value
from ....spec.errors import ParseError, TranslationError, Unsupported
from ....spec.module import Module
from ....spec.text import parse
from ...compare.equivalence import equivalent
from ...subjects.compiler import Compiler
from .bridge import Answer, Step, bridge_to
from .dialect import for_tvm, reading_code

# Our relations accept some calls that TVM's do not. Any other complaint is about the text that we wrote.
_REFUSED_BY_A_RELATION: Final = re.compile(
    "The Relay type checker|Incompatible broadcast|InternalError: Check|.*lower bound"
)


class RelayCompiler(Compiler):
    """The TVM of the interpreter `python`."""

    outside = True
    patience = 20.0

    def __init__(self, python: str) -> None:
        self.python = python

    def versions(self) -> Mapping[str, str]:
        return {"tvm": bridge_to(self.python).facts["version"]}

    def ask(self, module: Module, *steps: Step, echo: bool = False) -> list[Answer]:
        """The first answer is to reading the program, and each of the others to one step."""
        program = for_tvm(module)
        return bridge_to(self.python).ask(program, [Step(reading_code(program), show=echo), *steps])

    def check_round_trip(self, source: Module, inputs: Sequence[Value] | None) -> None:
        """With no pass in between, what TVM reads and prints must still be our program."""
        (echo,) = self.ask(source, echo=True)
        if echo.complaint and _REFUSED_BY_A_RELATION.match(echo.complaint):
            raise Unsupported(f"TVM's type checker refuses the program: {echo.complaint}")
        verdict = equivalent(source, read_back(source, echo, "the program"), inputs=inputs, runs=1, fuel=2000)
        if verdict.status in ("differs", "invalid"):
            raise TranslationError(f"the round trip through TVM changed the program: {verdict.status}")


def read_back(source: Module, answer: Answer, what: str) -> Module:
    if answer.complaint:
        raise TranslationError(f"TVM fails on {what}: {answer.complaint}")
    try:
        return parse(answer.text, name="<TVM>", operators=source.operators)
    except ParseError as error:
        raise TranslationError(f"we cannot read TVM's text of {what}: {error.message}") from None
