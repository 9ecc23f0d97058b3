"""What is checked: a stage, or a pipeline of stages.

A stage is one of three things:

- a `Transformer` turns a program into a program, whose reading our interpreter then runs;
- a `Runner` compiles and runs a program by itself;
- an `OperatorsUnderTest` is an operator table, compared with a trusted one and with its own kernels.

A stage runs in a forked worker, so it may crash, hang or run out of memory. It returns, or raises:

- `Unsupported` at a documented limit: counted, and no finding;
- `TranslationError` when our own bridge to it failed: counted, and never blamed on it;
- `Malformed` when what it produced is ill-formed: an `invalid` finding;
- `Crash`, or anything else: a `crash` finding.

A stage that keeps a child process starts it on first use, and again when `os.getpid()` has changed.
"""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from ...spec.module import Module
from ...spec.operators import OPERATORS, OperatorTable
from .compiler import Compiler, Executable, GeneratorHints, Grouping, Limitations, Scripts
from .failure import Malformed
from .program import Program, RelayProgram
from .relation import Relation

# JSON from which `checker.campaign.targets.rebuild` makes the subject again. Its "kind" says how.
Description: TypeAlias = Mapping[str, Any]


class CotangentMode(enum.Enum):
    """Where a stage that differentiates takes its upstream gradient from."""

    ONES = "ones on every float leaf of the result"
    FIRST_FIELD = "ones on the first field of a tuple result, zeros on the others"
    PARAMETER = "one more parameter, after the others"


class Subject(ABC):
    """A stage or a pipeline. It has one row in a report."""

    name: str
    hints: GeneratorHints = GeneratorHints()

    @abstractmethod
    def description(self) -> Description:
        """What `relayspec replay` needs to build this subject again."""

    def load(self) -> None:  # noqa: B027
        """Do slow imports. Called off the clock, before the workers are forked and in each. Idempotent."""


class Stage(Subject):
    """One pass of any compiler, with what it declares. Set the attributes on the class or on the instance."""

    # False declares changed float rounding or zero signs: results are then compared with a tolerance.
    exact: bool = True

    # Set by a stage that differentiates: it owes `fn(args) -> (r, (d arg, ...))`, not an equivalent.
    cotangent_mode: CotangentMode | None = None

    # The user's own object, for a stage whose name alone does not say which stage it is.
    identity: object = None

    compiler: Compiler = Compiler()
    limitations: Limitations = Limitations()
    grouping: Grouping = Grouping()
    scripts: Scripts = Scripts()


class Transformer(Stage):
    """A stage from a program to a program."""

    relation: Relation = Relation()

    def normalize(self, program: Program) -> Program:
        """The program in the form that the stage requires. This does not count as a change."""
        return program

    @abstractmethod
    def apply(self, program: Program) -> Program: ...

    def control(self) -> Control | None:
        """After a failure: this stage without code of its compiler's that it ran unasked, if it ran any."""
        return None

    def postcondition(self, output: Program) -> str | None:
        """A complaint if `output` is not in the form that this stage promises."""
        return None


class Control(NamedTuple):
    """If `stage` does not fail where the real one did, the failure is the compiler's, as `reason` says."""

    stage: Transformer
    reason: str


class ModulePass(Transformer):
    """A stage on modules of our own language."""

    @abstractmethod
    def transform(self, module: Module) -> Module: ...

    def apply(self, program: Program) -> Program:
        given = program.module
        output: object = self.transform(given)
        if not isinstance(output, Module):
            raise Malformed(f"it returned {type(output).__name__}, not a module", rule="no module")
        if output.operators is not given.operators:
            output = replace(output, operators=given.operators)
        return RelayProgram(output)


class Runner(Stage):
    """A stage that compiles a program. It can only end a pipeline."""

    @abstractmethod
    def compile(self, program: Program) -> Executable:
        """The compiled code. It is called only on inputs on which the source returns."""


@dataclass(eq=False)
class OperatorsUnderTest(Stage):
    """`table` must accept the calls that `trusted` accepts and no others, with the same types and values.

    Its relations must predict what its kernels return, and its gradient rules must satisfy the oracle.
    """

    name: str
    table: OperatorTable
    origin: Description
    trusted: OperatorTable = field(default_factory=lambda: OPERATORS)

    def description(self) -> Description:
        return self.origin
