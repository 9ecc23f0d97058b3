"""The interface to anything under test.

A subject is one of three things:

- a `Transformer` turns a module into a module, which our interpreter then runs;
- a `Runner` compiles and runs a module by itself;
- an `OperatorsUnderTest` is an operator table, held against a trusted one and against its own kernels.

A subject runs in a forked worker, so it may crash, hang or eat memory. It answers by returning, or raises:

- `Unsupported` at a documented limit: counted, and no finding;
- `TranslationError` when our own bridge to it failed: counted, and never blamed on it;
- `Malformed` when what it produced is ill-formed: an `invalid` finding;
- `Crash`, or anything else: a `crash` finding.

A subject that keeps a child process starts it on first use, and anew when `os.getpid()` has changed.
"""

from __future__ import annotations

import enum
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from ...interp.values import Value
from ...spec.errors import RelayError, TranslationError, Unsupported
from ...spec.module import Module
from ...spec.operators import OPERATORS, OperatorTable

if TYPE_CHECKING:
    from ..generate import Options

__all__ = [
    "CotangentMode",
    "Crash",
    "Description",
    "Failure",
    "Kind",
    "Malformed",
    "OperatorsUnderTest",
    "Runner",
    "Subject",
    "Transformer",
    "TranslationError",
    "Unsupported",
]

# JSON. Its "kind" names the module that can build the subject again: `checker.subjects.<kind>`, or
# `checker.faults` for "fault". That module's `rebuild(description)` returns the subject. A module under
# `checker.subjects` also has `select(passes: str | None, **settings) -> list[Subject]` for `--subject`,
# which raises `InputError` saying what to install. The settings are `python` and `command`, if given.
Description: TypeAlias = Mapping[str, Any]


class Malformed(RelayError):
    """A subject's output is not a well-formed program."""


class Crash(RelayError):
    """A subject failed, or a process that it ran in died. The message is shown as it is."""


class Kind(enum.StrEnum):
    """The ways to fail."""

    CRASH = "crash"
    HANG = "hang"
    MEMORY = "memory"
    INVALID = "invalid"
    POSTCONDITION = "postcondition"
    MUTATION = "mutation"
    EXPLOSION = "explosion"
    DIFFERS = "differs"
    GRADIENT = "gradient"
    RELATION = "relation"

    @property
    def family(self) -> Kind:
        """Whether time or memory runs out first is chance."""
        return Kind.HANG if self is Kind.MEMORY else self


class CotangentMode(enum.Enum):
    """Where a differentiating subject takes its upstream gradient from."""

    ONES = "ones on every float leaf of the result"
    FIRST_FIELD = "ones on the first field of a tuple result, zeros on the others"
    PARAMETER = "one more parameter, after the others"


@dataclass(frozen=True)
class Failure:
    """How a subject failed on a program.

    `inputs`, `expected` and `actual` are None if no run was needed to show it. For a gradient, the last two
    are `(result, gradients)`, and `actual` may be None when the subject gave no value. `upstream` is the
    extra argument of `CotangentMode.PARAMETER`. `symptom` stays the same while the program is minimised.
    """

    kind: Kind
    message: str
    program: Module
    output: Module | None = None
    inputs: tuple[Value, ...] | None = None
    expected: Value = None
    actual: Value = None
    upstream: Value = None
    symptom: str = ""


class Subject(ABC):
    """What all subjects have. Set the attributes on the class or on the instance."""

    name: str

    # False declares changed float rounding or zero signs: results are then compared with a tolerance.
    exact: bool = True

    # Set by a subject that differentiates: it owes `fn(args) -> (r, (d arg, ...))`, not an equivalent.
    cotangent_mode: CotangentMode | None = None

    # True for someone else's compiler: a finding is reported only if it recurs in a fresh process.
    outside: bool = False

    # The seconds that one program may take before that is a `hang`.
    patience: float = 5.0

    # The interpreter that runs its reproducer, which must confirm a finding before that is reported.
    python: str = sys.executable

    # Its share of a campaign's time, against the other subjects'.
    weight: float = 1.0

    @abstractmethod
    def description(self) -> Description:
        """What `relayspec replay` needs to build this subject again."""

    def load(self) -> None:  # noqa: B027
        """Do slow imports. Called off the clock, before the workers are forked and in each. Idempotent."""

    def restrict(self, options: Options) -> Options:
        """Narrow the generator to programs that this subject takes. Called for each program."""
        return options

    def versions(self) -> Mapping[str, str]:
        """The versions of the software under test, by package."""
        return {}

    def excuse(self, failure: Failure) -> str | None:
        """A reason why this failure is no fault of the subject's, which makes it `unsupported`."""
        return None

    def narrow(self, failure: Failure) -> Iterable[tuple[Module, tuple[Value, ...]]]:
        """Small programs, with inputs, to try in place of the failure's before the reducer starts."""
        return ()

    def cause(self, failure: Failure) -> str | None:
        """A key shared by failures of one cause, in any subject, or None for the checker's own guess.

        It is asked before minimising too: a failure whose key is already a finding is only counted.
        """
        return None

    def reproducer(self, failure: Failure) -> str | None:
        """A Python script that needs nothing of ours, and exits with status 1 on this failure."""
        return None


class Transformer(Subject):
    @abstractmethod
    def transform(self, module: Module) -> Module: ...

    def postcondition(self, output: Module) -> str | None:
        """A complaint if `output` is not in the form that this subject promises."""
        return None


class Runner(Subject):
    @abstractmethod
    def compile(self, module: Module) -> Callable[[Sequence[Value]], Value]:
        """A function from @main's arguments to its result. It is called only where the source returns."""


@dataclass(eq=False)
class OperatorsUnderTest(Subject):
    """`table` must accept the calls that `trusted` accepts and no others, with the same types and values.

    Its relations must predict what its kernels return, and its gradient rules must satisfy the oracle.
    """

    name: str
    table: OperatorTable
    origin: Description
    trusted: OperatorTable = field(default_factory=lambda: OPERATORS)

    def description(self) -> Description:
        return self.origin
