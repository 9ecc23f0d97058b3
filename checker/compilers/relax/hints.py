"""Steer the generator towards programs that can be written as Relax, and that each stage takes."""

from __future__ import annotations

from dataclasses import replace
from typing import Final

from ....frontends.relax.mappings import DIFFERENTIATED
from ....frontends.relax.writer_rules import shared_operators
from ...generate import Options
from ...subjects.compiler import GeneratorHints
from .names import BUILD, FOLD, GRADIENT, REARRANGING

_NOT_TRANSLATED: Final = (
    "data",
    "polymorphism",
    "dynamic",
    "checkpoint",
    "ladders",
    "main_references",
    "main_functions",
)
_NOT_DIFFERENTIATED: Final = ("if", "references", "closures", "globals", "recursion")

# A compiler spends its time on kernels, so programs for it are small and mostly straight.
_COMPILED_SIZE: Final = 16
_PROFILES: Final = {
    BUILD: (*["operators"] * 6, "general", "effects", "functions", "algebra"),
    FOLD: ("constants",),
    GRADIENT: ("operators",),
}


class RelaxHints(GeneratorHints):
    """`name` is that of one of TVM's own passes, or None for a user's."""

    def __init__(self, name: str | None) -> None:
        self.name = name
        self.weight = 12.0 if name == BUILD else 1.0 if name in REARRANGING else 3.0

    def restrict(self, options: Options) -> Options:
        operators, options = shared_operators(), options.without(*_NOT_TRANSLATED)
        if self.name == GRADIENT:
            operators, options = operators & DIFFERENTIATED, options.without(*_NOT_DIFFERENTIATED)
        if self.name in _PROFILES:
            options = replace(options, size=min(options.size, _COMPILED_SIZE), profiles=_PROFILES[self.name])
        return options.within(operators=operators)
