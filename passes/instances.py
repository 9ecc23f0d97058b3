"""Finding the type arguments at a use of a polymorphic global."""

from __future__ import annotations

from ..spec.syntax import Function
from ..spec.typecheck.unify import Hole, Unifier, fill_with_unit
from ..spec.types import Type, substitute
from .blocks import signature_of


def type_arguments(function: Function, instance: Type) -> dict[str, Type]:
    """What each type parameter of a global in typed ANF stands for, where it is used at type `instance`."""
    if not function.type_params:
        return {}
    holes = {name: Hole() for name in function.type_params}
    Unifier().unify(substitute(signature_of(function), holes), instance, list(holes.values()))
    return {name: fill_with_unit(hole) for name, hole in holes.items()}
