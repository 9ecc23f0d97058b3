"""A decomposition as lines of Relay, in which sizes and attributes may be names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np

from ..operators import Operator, Settings, Term
from ..operators.decomposition import graph_of
from ..operators.definition import close_sizes, open_sizes
from ..operators.terms import Builder
from ..syntax import Expr, OpCall, Projection, Var
from ..types import TensorType, Type
from .notation import literal

_LONGEST_INLINE: Final = 48


def steps(
    operator: Operator, operators: Mapping[str, Operator], attrs: Settings, types: Sequence[Type]
) -> list[str]:
    assert operator.decomposition is not None
    builder, params = _Writer(operators), [Var(each.name) for each in operator.operands]
    graph = graph_of(params, operator.decomposition(attrs, *map(builder.term, params, types)))
    uses = Counter(each for node in graph.nodes for each in node.operands())
    texts, lines = builder.constants | {each: f"%{each.name}" for each in params}, list[str]()
    for node in graph.nodes:
        if node not in texts:
            texts[node] = text = _call(node, [texts[each] for each in node.operands()])
            if node is not graph.result and (uses[node] > 1 or len(text) > _LONGEST_INLINE):
                texts[node] = f"%{len(lines)}"
                lines.append(f"{texts[node]} = {text};")
    return [*lines, texts[graph.result]]


def _call(node: Expr, operands: Sequence[str]) -> str:
    if isinstance(node, Projection):
        return f"{operands[0]}.{node.index}"
    if not isinstance(node, OpCall):
        return f"({', '.join(operands)}{',' * (len(operands) == 1)})"
    attrs = (f"{name}={literal(_tupled(value))}" for name, value in node.attrs.items())
    return f"{node.op}({', '.join([*operands, *attrs])})"


def _tupled(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return tuple(map(_tupled, value)) if isinstance(value, list | tuple | range) else value


class _Writer(Builder):
    """A constant is a variable that remembers its text, since its value may be a name."""

    def __init__(self, operators: Mapping[str, Operator]) -> None:
        super().__init__(operators)
        self.constants: dict[Expr, str] = {}

    def constant(self, value: Any, dtype: str) -> Term:
        node = Var("constant")
        self.constants[node] = literal(_tupled(value))
        return self.term(node, TensorType(np.array(_tupled(value), object).shape, dtype))

    def result_type(self, node: OpCall) -> Type:
        called, types = self.operators[node.op], [open_sizes(self.types[each]) for each in node.args]
        return close_sizes(called.relate(lambda name, condition: None, called.complete(node.attrs), types))
