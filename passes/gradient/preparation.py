"""Bringing a program into the fragment that the first-order mode works on."""

from __future__ import annotations

from ...interp.observation import is_plain
from ...spec.errors import Unsupported
from ...spec.module import Module
from ...spec.syntax import Call, Expr, Function, Global, RefNew, RefRead, RefWrite
from ..blocks import type_of
from ..dce import sweep_dead_code
from ..partial.evaluator import PartialEvaluator
from ..survey import Survey
from ..typed_anf import lower
from .specialise import Specialiser

_REFERENCES = (RefNew, RefRead, RefWrite)


def first_order_form(module: Module) -> Module:
    """Typed ANF without references, closures or polymorphism. Refuses references that have to stay."""
    hides_sizes = module.typing.hides_sizes
    survey = Survey(lower(module))
    if _first(survey, Function, Global, *_REFERENCES):
        survey = sweep_dead_code(PartialEvaluator(survey.module, hides_sizes).result()).survey
    if stays := _first(survey, *_REFERENCES):
        raise Unsupported(
            "first_order cannot differentiate this use of a reference, which partial evaluation does not "
            "remove: use higher_order",
            stays.span,
        )
    lowered = survey.module
    if not _first(survey, Function, Global, Call):
        return lowered
    for param in lowered.main.params:
        if not is_plain(lowered, type_of(param)):
            return _with_outside_functions(survey, param.name)
    return Specialiser(lowered, hides_sizes).result()


def _with_outside_functions(survey: Survey, name: str) -> Module:
    """A caller's function cannot become data, so the program must be first-order as it is."""
    if _first(survey, Function, Global) or any(each.type_params for each in survey.module.functions.values()):
        raise Unsupported(
            f"first_order cannot take closures or polymorphism in a program whose parameter %{name} holds a "
            "function or a reference: use higher_order"
        )
    return survey.module


def _first(survey: Survey, *kinds: type[Expr]) -> Expr | None:
    """A value of one of these kinds, with a place in the source if there is one."""
    found = (value for _, value in survey.bindings() if isinstance(value, kinds))
    return min(found, key=lambda value: value.span is None, default=None)
