"""Types with a part that Relax leaves open: `R.Any`, or a tensor of unknown rank or dtype."""

from __future__ import annotations

from typing import Final

from ...spec.types import ANY, HAS_PARAMETER, TensorType, Type, TypeParameter

# It is never written into a module: a variable of such a type has no annotation, and inference finds one.
OPEN: Final = TypeParameter("Any")
# An object that an unknown function returned.
OBJECT: Final = TensorType((), "float64")


def is_open(type_: Type) -> bool:
    return bool(type_.contains & HAS_PARAMETER)


def written(type_: Type) -> Type | None:
    """The type as an annotation."""
    return None if is_open(type_) else type_


def meet(first: Type, second: Type) -> Type | None:
    """What a value of both types is known to be, or None if there is no such value."""
    if first == second or second is OPEN:
        return first
    if first is OPEN:
        return second
    if isinstance(first, TensorType) and isinstance(second, TensorType):
        if (first.dtype, first.rank) != (second.dtype, second.rank):
            return None
        pairs = list(zip(first.shape, second.shape, strict=True))
        if not all(one == other or ANY in (one, other) for one, other in pairs):
            return None
        return TensorType([other if one is ANY else one for one, other in pairs], first.dtype)
    return _with_parts(first, second, list(map(meet, first.parts, second.parts)))


def join(first: Type, second: Type) -> Type | None:
    """A type for the values of both, or None if they differ in more than sizes."""
    if first == second or OPEN in (first, second):
        return second if first is OPEN else first
    if isinstance(first, TensorType) and isinstance(second, TensorType):
        if (first.dtype, first.rank) != (second.dtype, second.rank):
            return None
        pairs = zip(first.shape, second.shape, strict=True)
        return TensorType([one if one == other else ANY for one, other in pairs], first.dtype)
    return _with_parts(first, second, list(map(join, first.parts, second.parts)))


def _with_parts(first: Type, second: Type, parts: list[Type | None]) -> Type | None:
    known = [each for each in parts if each is not None]
    alike = type(first) is type(second) and len(first.parts) == len(second.parts) == len(known)
    return first.with_parts(known) if alike else None
