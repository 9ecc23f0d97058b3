"""Draw a new graph, or a variant of one, as a sequence of edits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final, TypeAlias

from ....spec.operators.choices import Choices
from ..options import Options
from .edits import Donor, Editor
from .fitting import fit
from .graph import Graph, Interests
from .vocabulary import Vocabulary

_ATTEMPTS: Final = 6

_Edit: TypeAlias = Callable[[Editor], bool]


def _weighted(weights: dict[_Edit, int]) -> tuple[_Edit, ...]:
    return tuple(edit for edit, weight in weights.items() for _ in range(weight))


_GROWTH: Final = _weighted(
    {Editor.add_consumer: 5, Editor.add_producer: 5, Editor.add_sibling: 1, Editor.share_operand: 1}
)
_PATTERN: Final = _weighted(
    {
        Editor.add_producer: 8,
        Editor.share_operand: 5,
        Editor.replace_operator: 4,
        Editor.add_sibling: 3,
        Editor.new_leaf: 3,
        Editor.add_consumer: 3,
        Editor.swap_operands: 2,
        Editor.remove_call: 2,
        Editor.resize_tuple: 2,
        Editor.splice: 1,
    }
)
_DETAILS: Final = _weighted(
    {
        Editor.change_attribute: 10,
        Editor.change_constant: 6,
        Editor.change_one_shape: 5,
        Editor.change_all_shapes: 5,
        Editor.redraw_attributes: 3,
        Editor.change_dtype: 4,
        Editor.swap_operands: 2,
        Editor.return_intermediate: 1,
        Editor.toggle_lets: 1,
    }
)


def _edited(
    graph: Graph, vocabulary: Vocabulary, edits: Sequence[_Edit], donor: Donor | None = None
) -> Graph:
    """The graph after one edit that can be fitted, or the graph itself if none was found."""
    for _ in range(_ATTEMPTS):
        vocabulary.choices.begin_group()
        copy = graph.copy()
        fits = vocabulary.choices.pick(edits)(Editor(copy, vocabulary, donor)) and fit(copy, vocabulary)
        vocabulary.choices.end_group()
        if fits:
            return copy
    return graph


def new_graph(
    choices: Choices, options: Options, interests: Interests, first: Sequence[str] = ()
) -> Graph | None:
    """A graph of about two to five calls, grown around one of `first`. None if the options allow none."""
    vocabulary = Vocabulary(choices, options, interests)
    for _ in range(_ATTEMPTS if options.weighted_operators else 0):
        graph = Graph([], uses_lets=choices.chance(25))
        operator = options.usable_operators[choices.pick(first)] if first else vocabulary.operator()
        graph.outputs.append(Editor(graph, vocabulary).new_call(operator))
        if fit(graph, vocabulary):
            for _ in range(choices.pick((1, 1, 2, 2, 3, 4))):
                graph = _edited(graph, vocabulary, _GROWTH)
            return graph
    return None


def varied(
    graph: Graph,
    choices: Choices,
    options: Options,
    interests: Interests,
    *,
    pattern_share: int,
    donor: Donor | None = None,
) -> Graph | None:
    """The graph after a few edits, of which `pattern_share` percent change its calls or their wiring."""
    vocabulary, graph = Vocabulary(choices, options, interests), graph.copy()
    if not fit(graph, vocabulary):
        return None
    for _ in range(choices.pick((1, 1, 1, 2, 2, 3, 4))):
        graph = _edited(graph, vocabulary, _PATTERN if choices.chance(pattern_share) else _DETAILS, donor)
    return graph
