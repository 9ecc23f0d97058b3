"""Bringing a program into the fragment that the first-order mode works on."""

from __future__ import annotations

from ...interp.observation import is_plain
from ...spec.errors import Unsupported
from ...spec.module import Module
from ...spec.syntax import Call, Expr, Function, Global, RefNew, RefRead, RefWrite
from ..blocks import type_of
from ..dce import sweep_dead_code
from ..def_use import DefUse
from ..partial.evaluator import PartialEvaluator
from ..typed_anf import lower
from .specialise import Specialiser

_REFERENCES = (RefNew, RefRead, RefWrite)


def first_order_form(module: Module) -> Module:
    """Typed ANF without references, closures or polymorphism. Refuses references that have to stay."""
    hides_sizes = module.typing.hides_sizes
    def_use = DefUse(lower(module))
    if _first(def_use, Function, Global, *_REFERENCES):
        def_use = sweep_dead_code(PartialEvaluator(def_use.module, hides_sizes).result()).def_use
    if stays := _first(def_use, *_REFERENCES):
        raise Unsupported(
            "first_order cannot differentiate this use of a reference, which partial evaluation does not "
            "remove: use higher_order",
            stays.span,
        )
    lowered = def_use.module
    if not _first(def_use, Function, Global, Call):
        return lowered
    for param in lowered.main.params:
        if not is_plain(lowered, type_of(param)):
            return _with_outside_functions(def_use, param.name)
    return Specialiser(lowered, hides_sizes).result()


def _with_outside_functions(def_use: DefUse, name: str) -> Module:
    """A caller's function cannot become data, so the program must be first-order as it is."""
    if _first(def_use, Function, Global) or any(
        each.type_params for each in def_use.module.functions.values()
    ):
        raise Unsupported(
            f"first_order cannot take closures or polymorphism in a program whose parameter %{name} holds a "
            "function or a reference: use higher_order"
        )
    return def_use.module


def _first(def_use: DefUse, *kinds: type[Expr]) -> Expr | None:
    """A value of one of these kinds, with a place in the source if there is one."""
    found = (value for _, value in def_use.bindings() if isinstance(value, kinds))
    return min(found, key=lambda value: value.span is None, default=None)
