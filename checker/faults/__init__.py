"""Seeded faults: plausible wrong passes, gradient rules and type relations, to measure the checker by."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from types import MappingProxyType

from ...spec.errors import InputError
from ..subjects.subject import Description, Subject
from . import dead_code, differentiation, evaluation, normal_forms, relations, rewriting, rules
from .fault import Fault

__all__ = ["FAULTS", "Fault", "rebuild", "select"]

_GROUPS = (normal_forms, dead_code, evaluation, rewriting, differentiation, rules, relations)

FAULTS: Mapping[str, Fault] = MappingProxyType(
    {each.name: each for group in _GROUPS for each in group.FAULTS}
)


def select(name: str) -> Subject:
    if name not in FAULTS:
        close = difflib.get_close_matches(name, FAULTS, n=1)
        hint = f"did you mean {close[0]}? " if close else ""
        raise InputError(f"there is no fault {name!r}; {hint}`relayspec faults` lists them")
    return FAULTS[name].subject()


def rebuild(description: Description) -> Subject:
    return select(description["name"])
