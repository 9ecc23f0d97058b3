"""A program: a compiler's own IR, together with its reading in our language."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

from ...interp.values import Value
from ...spec.errors import LimitError, TranslationError, Unsupported
from ...spec.module import Module, size
from ...spec.syntax import Function

Inputs: TypeAlias = "tuple[Value, ...] | None"


class Program(ABC):
    """What a stage takes and gives. Passes run on `ir`, and results are compared on `module`."""

    language: ClassVar[str]
    ir: Any

    # True for a stage's output that differs from the input only by what its compiler does to every program.
    only_normalized: bool = False

    @property
    @abstractmethod
    def module(self) -> Module:
        """The reading. Raises `Unsupported`, `LimitError` or `TranslationError` if there is none."""

    @property
    @abstractmethod
    def text(self) -> str:
        """The program as the compiler's developers write it."""

    @property
    @abstractmethod
    def stored(self) -> str:
        """The program as data, for `Compiler.restore`. Restoring it runs no code."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of nodes."""

    @cached_property
    def why_unreadable(self) -> str | None:
        """Why the program has no reading, or None if it has one."""
        try:
            self.module  # noqa: B018
        except (Unsupported, LimitError, TranslationError) as error:
            return error.message
        return None

    @property
    def module_or_empty(self) -> Module:
        """The reading, or a module without functions if there is none."""
        return Module({}) if self.why_unreadable else self.module

    @property
    def signature(self) -> Module:
        """A module with this program's parameters, to draw inputs for even if it has no reading."""
        return self.module

    def require_well_formed(self) -> None:  # noqa: B027
        """Raises `Malformed` if the compiler's own verifier refuses the program."""

    def same_ir(self, other: Program) -> bool:
        """Whether the two are known to be one program without reading them."""
        return self.ir is other.ir

    def minimize(
        self, still_fails: Callable[[Program, Inputs], bool], inputs: Inputs, seconds: float
    ) -> Program:
        """A smaller program in the same IR that still fails. `checker.reduce` does this for our own IR."""
        return self


class RelayProgram(Program):
    """A program in our own language, which is its own reading."""

    language = "relay"

    def __init__(self, module: Module) -> None:
        self.ir: Module = module

    @property
    def module(self) -> Module:
        return self.ir

    @property
    def text(self) -> str:
        return str(self.ir)

    @property
    def stored(self) -> str:
        return self.text

    @cached_property
    def size(self) -> int:
        return size(self.ir)

    def same_ir(self, other: Program) -> bool:
        """A pass that finds nothing to do mostly returns a new module around the same bodies."""
        return isinstance(other, RelayProgram) and _parts(self.ir) == _parts(other.ir)


def _parts(module: Module) -> object:
    functions = [
        (name, each.params, each.body, each.result_type, each.type_params, each.attrs)
        if isinstance(each, Function)
        else None
        for name, each in module.functions.items()
    ]
    return functions, module.data_types


def as_program(given: Module | Program) -> Program:
    return RelayProgram(given) if isinstance(given, Module) else given
