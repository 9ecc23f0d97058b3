"""Graph normal form: a let remains only where a shared node would mean something else."""

from __future__ import annotations

from ..spec.module import Module
from .blocks import TEMPORARY
from .def_use import DefUse
from .definition import Pass
from .effects import PURE, Effects
from .needed_annotations import NeededAnnotations
from .restore import inline_lets, movable_lets
from .typed_anf import lower


def to_gnf(module: Module) -> Module:
    while True:
        def_use = DefUse(lower(module))
        movable = movable_lets(Effects(def_use))
        if all(var.name == TEMPORARY for var in movable):
            return module
        module = inline_lets(def_use.module, movable)
        # An unused value vanishes, and what it mentioned may then turn out pure, or not recursive.
        if all(def_use.uses[var] for var in movable):
            return module


def check_gnf(module: Module) -> str | None:
    def_use = DefUse(lower(module))
    effects, annotations = Effects(def_use), NeededAnnotations(def_use.module)
    for var, value in def_use.bindings():
        justified = effects.of(value) != PURE or var in def_use.recursive or annotations.is_needed(var, value)
        if var.name != TEMPORARY and not justified:
            return f"the let of %{var.name} remains, though it is pure, not recursive, and checks no size"
    return None


GNF = Pass("gnf", "Turn every let that need not keep its place into a graph node.", to_gnf, check_gnf)
