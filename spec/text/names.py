"""Printed names for the variables of one global function."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from ..syntax import Var

_LIKE_A_PROJECTION = re.compile(r"\.[0-9]")


class Names:
    """The first variable to ask for a hint gets it. The others get a number, which no hint has."""

    def __init__(self, variables: Iterable[Var], hint_of: Callable[[Var], str]) -> None:
        self._hints = {var: hint_of(var) for var in variables}
        self._reserved = set(self._hints.values())
        self._next_number: dict[str, int] = {}
        self._names: dict[Var, str] = {}
        self._dotted = {_stem(hint) for hint in self._reserved if _LIKE_A_PROJECTION.search(hint)}

    def of(self, var: Var) -> str:
        name = self._names.get(var)
        if name is None:
            name = self._names[var] = "%" + self._unused(self._hints[var])
        return name

    def could_absorb_projection(self, var: Var) -> bool:
        """Whether `%x.0` might be read as (part of) another variable's name."""
        return bool(self._dotted) and _stem(self.of(var)[1:]) in self._dotted

    def _unused(self, hint: str) -> str:
        if hint and hint not in self._next_number:
            self._next_number[hint] = 1
            return hint
        number = self._next_number.get(hint, 0)
        while (name := f"{hint}_{number}" if hint else f"v{number}") in self._reserved:
            number += 1
        self._next_number[hint] = number + 1
        self._reserved.add(name)
        return name


def _stem(name: str) -> str:
    return name.partition(".")[0]
