"""Shapes that are cheap for a sound pass, and that make a careless one explode or overflow its stack."""

from __future__ import annotations

from typing import Final

from . import palette
from .calls import call, typed
from .draft import Draft
from .scope import Typed

# Enough to show in the size of an output, or in the time to walk it.
_RUNGS: Final = (14, 14, 24)
_LINKS: Final = 1500


def bind_ladder(draft: Draft) -> None:
    """Each node uses the one before it twice, so as a tree the graph is exponential."""
    value = typed(draft, palette.tensor_type(draft), 1)
    op, as_lets = draft.choices.pick(("add", "maximum")), draft.may("let", 30)
    for _ in range(draft.choices.pick(_RUNGS)):
        value = call(draft, op, value, value) or value
        if as_lets:
            value = _named(draft, value)
    draft.bind(*value)


def bind_chain(draft: Draft) -> None:
    """Longer than Python's stack is deep."""
    value = typed(draft, palette.tensor_type(draft), 1)
    as_lets = draft.may("let", 60)
    for _ in range(_LINKS):
        value = call(draft, "negative", value) or value
        if as_lets:
            value = _named(draft, value)
    draft.bind(*value)


def _named(draft: Draft, value: Typed) -> Typed:
    var = draft.variable(value.type, annotated=False)
    draft.let(var, value.expr)
    return Typed(var, value.type)
