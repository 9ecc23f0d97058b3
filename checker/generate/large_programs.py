"""Graphs that are exponential as trees, and chains that overflow a recursive pass's stack."""

from __future__ import annotations

from typing import Final

from . import program_types
from .builder import Builder
from .calls import call, typed
from .scope import Typed

# Enough to show in the size of an output, or in the time to walk it.
_LEVELS: Final = (14, 14, 24)
_CHAIN_LENGTH: Final = 1500


def bind_doubling_graph(builder: Builder) -> None:
    """Each node uses the one before it twice, so as a tree the graph is exponential."""
    value = typed(builder, program_types.tensor_type(builder), 1)
    op, as_lets = builder.choices.pick(("add", "maximum")), builder.may("let", 30)
    for _ in range(builder.choices.pick(_LEVELS)):
        value = call(builder, op, value, value) or value
        if as_lets:
            value = _named(builder, value)
    builder.bind(*value)


def bind_chain(builder: Builder) -> None:
    """Longer than Python's stack is deep."""
    value = typed(builder, program_types.tensor_type(builder), 1)
    as_lets = builder.may("let", 60)
    for _ in range(_CHAIN_LENGTH):
        value = call(builder, "negative", value) or value
        if as_lets:
            value = _named(builder, value)
    builder.bind(*value)


def _named(builder: Builder, value: Typed) -> Typed:
    var = builder.variable(value.type, annotated=False)
    builder.let(var, value.expr)
    return Typed(var, value.type)
