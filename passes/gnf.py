"""Graph normal form: a let remains only where a shared node would mean something else."""

from __future__ import annotations

from ..spec.module import Module
from ..spec.syntax import Constant, Var
from ..spec.types import HAS_ANY
from .blocks import TEMPORARY, type_of
from .definition import Pass
from .effects import PURE, Effects
from .restore import inline_lets, movable_lets
from .survey import Survey
from .typed_anf import lower


def to_gnf(module: Module) -> Module:
    while True:
        survey = Survey(lower(module))
        movable = movable_lets(Effects(survey))
        if all(var.name == TEMPORARY for var in movable):
            return module
        module = inline_lets(survey.module, movable)
        # An unused value vanishes, and what it mentioned may then turn out pure, or not recursive.
        if all(survey.uses[var] for var in movable):
            return module


def check_gnf(module: Module) -> str | None:
    survey = Survey(lower(module))
    effects = Effects(survey)
    for var, value in survey.bindings():
        checked = type_of(var).contains | (
            type_of(value).contains if isinstance(value, Var | Constant) else 0
        )
        justified = effects.of(value) != PURE or var in survey.recursive or checked & HAS_ANY
        if var.name != TEMPORARY and not justified:
            return f"the let of %{var.name} remains, though it is pure, not recursive, and checks no size"
    return None


GNF = Pass("gnf", "Turn every let that need not keep its place into a graph node.", to_gnf, check_gnf)
