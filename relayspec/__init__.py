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
    from .checker.campaign import assert_sound, check
    from .checker.equivalence import equivalent
    from .checker.generator import programs
    from .checker.reducer import minimize

__all__ = [
    "OPERATORS",
    "Data",
    "InputError",
    "LimitError",
    "Module",
    "OutOfFuel",
    "ParseError",
    "Ref",
    "RelayError",
    "Trap",
    "TypeCheckError",
    "Unsupported",
    "assert_sound",
    "check",
    "equivalent",
    "gradient",
    "load",
    "minimize",
    "parse",
    "programs",
    "run",
    "size",
    "split",
    "transform",
    "typecheck",
    "vjp",
]

_ON_FIRST_USE = {
    "assert_sound": ".checker.campaign",
    "check": ".checker.campaign",
    "equivalent": ".checker.equivalence",
    "minimize": ".checker.reducer",
    "programs": ".checker.generator",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_ON_FIRST_USE[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
