"""Graph normal form: a let remains only where a shared node would mean something else."""

from __future__ import annotations

from ..spec.module import Module
from .blocks import TEMPORARY
from .definition import Pass
from .effects import PURE, Effects
from .pins import Pins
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
    effects, pins = Effects(survey), Pins(survey.module)
    for var, value in survey.bindings():
        justified = effects.of(value) != PURE or var in survey.recursive or pins.holds(var, value)
        if var.name != TEMPORARY and not justified:
            return f"the let of %{var.name} remains, though it is pure, not recursive, and checks no size"
    return None


GNF = Pass("gnf", "Turn every let that need not keep its place into a graph node.", to_gnf, check_gnf)
