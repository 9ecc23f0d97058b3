"""An executable specification of Relay, and a checker for compiler passes.

The checker's names are imported when they are first used, since Hypothesis and z3 are slow to load.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .interp import Data, Ref, run
from .passes import transform
from .passes.gradient import gradient, split, vjp
from .spec.errors import (
    InputError,
    LimitError,
    OutOfFuel,
    ParseError,
    RelayError,
    Trap,
    TypeCheckError,
    Unsupported,
)
from .spec.module import Module, size
from .spec.operators import OPERATORS
from .spec.text import load, parse
from .spec.typecheck import typecheck

if TYPE_CHECKING:
    from .checker.campaign import Report, assert_sound, check, replay
    from .checker.equivalence import Verdict, equivalent
    from .checker.findings import Finding, load_findings
    from .checker.generator import programs
    from .checker.pipeline import PythonPass
    from .checker.reducer import minimize
    from .checker.subjects.pytorch import compare_with_torch, from_torch

__all__ = [
    "OPERATORS",
    "Data",
    "Finding",
    "InputError",
    "LimitError",
    "Module",
    "OutOfFuel",
    "ParseError",
    "PythonPass",
    "Ref",
    "RelayError",
    "Report",
    "Trap",
    "TypeCheckError",
    "Unsupported",
    "Verdict",
    "assert_sound",
    "check",
    "compare_with_torch",
    "equivalent",
    "from_torch",
    "gradient",
    "load",
    "load_findings",
    "minimize",
    "parse",
    "programs",
    "replay",
    "run",
    "size",
    "split",
    "transform",
    "typecheck",
    "vjp",
]

_ON_FIRST_USE = {
    ".checker.campaign": ("Report", "assert_sound", "check", "replay"),
    ".checker.equivalence": ("Verdict", "equivalent"),
    ".checker.findings": ("Finding", "load_findings"),
    ".checker.generator": ("programs",),
    ".checker.pipeline": ("PythonPass",),
    ".checker.reducer": ("minimize",),
    ".checker.subjects.pytorch": ("compare_with_torch", "from_torch"),
}


def __getattr__(name: str) -> Any:
    for home, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(importlib.import_module(home, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
