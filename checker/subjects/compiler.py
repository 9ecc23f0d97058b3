"""The compiler that a stage belongs to, and what it can tell the checker about its stages.

Each class here has one job, and does nothing by default. A backend overrides what it knows.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Final, TypeAlias

from ...interp.values import Value
from ...spec.errors import Unsupported
from ...spec.module import Module
from ...spec.operators import OPERATORS, OperatorTable
from ...spec.operators.choices import Choices
from ...spec.text import parse
from ..generate.options import Options
from .failure import Failure, Kind
from .native import NativeGenerator
from .program import Program, RelayProgram

# Compiled code: a function from @main's arguments to its result.
Executable: TypeAlias = Callable[[Sequence[Value]], Value]

# What a finding's script prints once it has loaded all that it needs, and when it has seen the failure.
SCRIPT_STARTS: Final = "everything is loaded"
SCRIPT_SHOWS: Final = "the failure shows"


class Compiler:
    """The IR that a stage works on, and the process that it needs. This one is relayspec itself."""

    # The `Program.language` that its stages take.
    language: str = RelayProgram.language

    # True for someone else's compiler: its findings are confirmed in a new process.
    outside: bool = False

    # The seconds that a stage may take on one program before that is a `hang`.
    patience: float = 5.0

    # The interpreter that runs the scripts of its findings.
    python: str = sys.executable

    # Slow imports that all those scripts make. They are made once for many scripts.
    script_imports: str = ""

    def versions(self) -> Mapping[str, str]:
        """The versions of the software under test, by package."""
        return {}

    def operator_names(self, names: Sequence[str]) -> Sequence[str]:
        """Our operators for these names, which may be the compiler's."""
        return names

    def generator(self, stages: Sequence[GeneratorHints]) -> NativeGenerator | None:
        """What draws programs in this compiler's own IR for a pipeline with these hints, if anything does."""
        return None

    def translate(self, program: Program) -> Program:
        """The program in this compiler's IR."""
        return program if isinstance(program, RelayProgram) else RelayProgram(program.module)

    def restore(self, stored: str, operators: OperatorTable = OPERATORS) -> Program:
        """The program whose `stored` form this is."""
        return RelayProgram(parse(stored, name="<finding>", operators=operators))

    def compile(self, program: Program) -> Executable:
        """The compiler's own way to run a program, for one that has no reading."""
        raise Unsupported("there is no other way to run it")


class GeneratorHints:
    """Steers the generator towards the programs that a stage takes and rewrites."""

    # The stage's share of a campaign's time, against the other subjects'.
    weight: float = 1.0

    # The Python object that implements the stage. The search reads its code and traces its branches.
    implementation: object = None

    # A name or a sentence that may speak of the operators that the stage rewrites.
    description: str = ""

    # Our name for each of the compiler's own operator names.
    operator_names: Mapping[str, str] = MappingProxyType({})

    def restrict(self, options: Options) -> Options:
        """The options for one program."""
        return options

    def adapt(self, module: Module, choices: Choices) -> Module:
        """A drawn program, changed to meet whatever else the compiler demands."""
        return module


class Limitations:
    """The limits that a compiler states for one of its own passes."""

    def known_limitation(self, failure: Failure) -> str | None:
        """The stated limit that this failure depends on, if any. The program is then `unsupported`.

        Raises `TranslationError` if the failure comes from our own translation.
        """
        return None


class Grouping:
    """Tells which failures of a stage have the same cause."""

    def narrow(self, failure: Failure) -> Iterable[tuple[Module, tuple[Value, ...]]]:
        """Small programs, with inputs, to try in place of the failure's before the reducer starts."""
        return ()

    def parts(self, failure: Failure) -> Iterable[Program]:
        """The same for a failure on a program in the compiler's own IR. Their inputs are drawn."""
        return ()

    def cause(self, failure: Failure) -> str | None:
        """A key shared by failures of one cause, in any subject, or None for the checker's own guess.

        It is asked before minimising too: a failure whose key is already a finding is only counted.
        """
        return None

    def needs(self, failure: Failure) -> Iterable[str]:
        """What the program holds that tells apart the causes of failures with one key."""
        return ()


class Scripts:
    """Writes a failure down for the developers of the compiler."""

    def reproducer(self, failure: Failure) -> str | None:
        """A Python script that needs nothing of ours, and exits with status 1 on this failure."""
        return None

    def bug_report(self, failure: Failure) -> str | None:
        """A report in Markdown, ready to file."""
        return None


def script_shows_failure(kind: Kind, status: int | None, output: bytes) -> bool:
    """Whether a script that ended with `status`, or None if it did not end in time, confirms a failure.

    Python also exits with 1 on a script that it cannot run, so the script must say how far it came.
    """
    lines = output.decode(errors="replace").splitlines()
    if status == 1:
        return SCRIPT_SHOWS in lines
    if status is None:
        return SCRIPT_STARTS in lines and kind is Kind.HANG
    return SCRIPT_STARTS in lines and status < 0 and kind in (Kind.CRASH, Kind.MEMORY, Kind.DIFFERS)
