"""An executable specification of Relay, and a checker for compiler passes.

Names are imported when they are first used. Hypothesis and z3 are slow to load, and a command must be able
to answer Ctrl-C before numpy is there.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from .checker.campaign import Report, assert_sound, check, replay, validate
    from .checker.compare.equivalence import Verdict, equivalent
    from .checker.compilers.pytorch import compare_with_torch
    from .checker.compilers.relax import Contract, declare_contract
    from .checker.findings import Finding, load_findings
    from .checker.generate import programs
    from .checker.reduce import minimize
    from .checker.subjects.pipeline import PythonPass
    from .checker.watch import watch_tvm
    from .frontends.loading import load, parse
    from .frontends.pytorch import from_torch
    from .frontends.relax import from_relax, to_relax
    from .interp import Data, Ref, run
    from .passes import transform
    from .passes.gradient import gradient, split, vjp
    from .spec.module import Module, size
    from .spec.operators import OPERATORS
    from .spec.typecheck import typecheck

__all__ = [
    "OPERATORS",
    "Contract",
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
    "declare_contract",
    "equivalent",
    "from_relax",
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
    "to_relax",
    "transform",
    "typecheck",
    "validate",
    "vjp",
    "watch_tvm",
]

_ON_FIRST_USE = {
    ".checker.campaign": ("Report", "assert_sound", "check", "replay", "validate"),
    ".checker.compare.equivalence": ("Verdict", "equivalent"),
    ".checker.compilers.relax": ("Contract", "declare_contract"),
    ".checker.findings": ("Finding", "load_findings"),
    ".checker.generate": ("programs",),
    ".checker.subjects.pipeline": ("PythonPass",),
    ".checker.watch": ("watch_tvm",),
    ".checker.reduce": ("minimize",),
    ".checker.compilers.pytorch": ("compare_with_torch",),
    ".frontends.loading": ("load", "parse"),
    ".frontends.pytorch": ("from_torch",),
    ".frontends.relax": ("from_relax", "to_relax"),
    ".interp": ("Data", "Ref", "run"),
    ".passes": ("transform",),
    ".passes.gradient": ("gradient", "split", "vjp"),
    ".spec.module": ("Module", "size"),
    ".spec.operators": ("OPERATORS",),
    ".spec.typecheck": ("typecheck",),
}
_TAKE_A_MODULE = ("gradient", "minimize", "run", "size", "split", "to_relax", "transform", "typecheck", "vjp")


def __getattr__(name: str) -> Any:
    for home, names in _ON_FIRST_USE.items():
        if name in names:
            found = getattr(importlib.import_module(home, __name__), name)
            return globals().setdefault(name, _taking_a_module(found) if name in _TAKE_A_MODULE else found)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _taking_a_module(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, taking a Relax module too, and refusing anything else with a hint."""
    from .frontends.loading import as_module, is_program

    @functools.wraps(function)
    def checked(module: object, *args: Any, **settings: Any) -> Any:
        if not is_program(module):
            raise InputError(
                f"{function.__name__} takes a module, not {type(module).__name__}; "
                "rs.parse(text) and rs.load(path) make one"
            )
        return function(as_module(module, args if function.__name__ == "run" else None), *args, **settings)

    checked.__module__ = __name__
    return checked


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
