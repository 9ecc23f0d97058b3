"""Draw a new graph, or a variant of one, as a sequence of edits."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from itertools import accumulate
from typing import Final, TypeAlias

from ....spec.operators.choices import Choices
from ..options import Options
from .details import Editor
from .edits import Donor
from .fitting import fitted
from .graph import Graph, Interests
from .vocabulary import Vocabulary

_ATTEMPTS: Final = 6

_Edit: TypeAlias = Callable[[Editor], bool]


def _weighted(weights: dict[_Edit, int]) -> tuple[_Edit, ...]:
    return tuple(edit for edit, weight in weights.items() for _ in range(weight))


_GROWTH: Final = _weighted(
    {Editor.add_consumer: 5, Editor.add_producer: 5, Editor.add_sibling: 1, Editor.share_operand: 1}
)
_CALLS: Final = _weighted(
    {
        Editor.add_producer: 12,
        Editor.replace_operator: 4,
        Editor.add_sibling: 3,
        Editor.add_consumer: 2,
        Editor.remove_call: 3,
        Editor.splice: 1,
    }
)
_OPERANDS: Final = _weighted(
    {
        Editor.share_operand: 6,
        Editor.new_leaf: 5,
        Editor.unshare: 4,
        Editor.swap_operands: 3,
        Editor.add_sibling: 1,
        Editor.remove_call: 2,
        Editor.resize_tuple: 2,
        Editor.to_constants: 1,
        Editor.repeat_operand: 1,
    }
)
_DETAILS: Final = _weighted(
    {
        Editor.change_attribute: 16,
        Editor.change_within_type: 6,
        Editor.borrow_attributes: 4,
        Editor.redraw_all_attributes: 5,
        Editor.change_constant: 8,
        Editor.change_one_shape: 6,
        Editor.change_one_axis: 6,
        Editor.change_all_shapes: 4,
        Editor.redraw_attributes: 4,
        Editor.reset_attributes: 1,
        Editor.redraw_details: 4,
        Editor.change_dtype: 4,
        Editor.to_usual_dtypes: 3,
        Editor.to_inputs: 4,
        Editor.enlarge: 3,
        Editor.replace_operator: 5,
        Editor.return_intermediate: 1,
        Editor.toggle_lets: 1,
    }
)
_TRIMS: Final = _weighted(
    {
        Editor.drop_consumers: 4,
        Editor.drop_producers: 5,
        Editor.remove_call: 2,
        Editor.reset_attributes: 2,
        Editor.to_usual_dtypes: 2,
    }
)
# The percentage of variants that only trim the graph, by its number of calls. A kept graph has whatever
# else the program happened to hold, and each call that a rule does not need draws edits away from the rest.
_TRIMMED: Final = (0, 0, 3, 8, 16, 25, 35)

_TESTED_CALLS: Final = _weighted(
    {Editor.add_producer: 14, Editor.replace_operator: 3, Editor.add_consumer: 2, Editor.add_sibling: 1}
)
_SHAPES: Final = (
    Editor.change_one_shape,
    Editor.change_one_shape,
    Editor.change_one_axis,
    Editor.change_all_shapes,
    Editor.change_attribute,
)
# The edits that bear on a test in a pass's code, by the words of that test.
_CLUES: Final[Mapping[tuple[str, ...], tuple[_Edit, ...]]] = {
    ("Constant",): (Editor.to_constants, Editor.to_scalar) * 3,
    ("value",): (Editor.change_constant, Editor.to_scalar) * 2,
    ("is", "id", "get", "setdefault"): (Editor.share_operand,) * 6 + (Editor.repeat_operand,),
    ("shape", "rank", "ndim", "size"): _SHAPES,
    ("dtype",): (Editor.change_dtype,) * 3,
    ("attrs", "attrs_of"): (Editor.change_attribute, Editor.reset_attributes, Editor.change_within_type),
    ("fields", "all", "any", "len"): (Editor.resize_tuple, Editor.add_sibling, Editor.repeat_operand) * 2,
}


class Aim(Enum):
    """What a variant mostly changes, as the twentieths of its edits that go to calls, operands and details.

    The rest go to what the pass tests for.
    """

    CALLS = 12, 4, 4
    OPERANDS = 2, 6, 12
    DETAILS = 1, 2, 17
    TESTED = 0, 2, 2

    def edits(self, graph: Graph, vocabulary: Vocabulary) -> Sequence[_Edit]:
        drawn = vocabulary.choices.integer(0, 19)
        for edits, bound in zip((_CALLS, _OPERANDS, _DETAILS), accumulate(self.value), strict=True):
            if drawn < bound:
                return edits
        return _tested_edits(graph, vocabulary) or _OPERANDS + _DETAILS


_EDIT_COUNTS: Final = {Aim.DETAILS: (1, 1, 2, 2, 3, 3, 4), Aim.TESTED: (1, 1, 1, 1, 2)}


def _tested_edits(graph: Graph, vocabulary: Vocabulary) -> tuple[_Edit, ...]:
    interests, operators = vocabulary.interests, vocabulary.options.usable_operators
    words = set(interests.words)
    edits = _TESTED_CALLS if interests.operators else ()
    if any(each.name in words for call in graph.calls() for each in operators[call.op].attributes):
        edits += (Editor.change_attribute, Editor.set_named_attributes) * 5
    return sum((each for clues, each in _CLUES.items() if not words.isdisjoint(clues)), edits)


def _edited(
    graph: Graph, vocabulary: Vocabulary, edits: Sequence[_Edit], donor: Donor | None = None
) -> Graph:
    """The graph after one edit that can be fitted, or the graph itself if none was found."""
    for _ in range(_ATTEMPTS):
        vocabulary.choices.begin_group()
        copy = graph.copy()
        is_edited = vocabulary.choices.pick(edits)(Editor(copy, vocabulary, donor))
        result = fitted(copy, vocabulary) if is_edited else None
        vocabulary.choices.end_group()
        if result:
            return result
    return graph


def new_graph(
    choices: Choices, options: Options, interests: Interests, first: Sequence[str] = ()
) -> Graph | None:
    """A graph of about two to five calls, grown around one of `first`. None if the options allow none."""
    vocabulary = Vocabulary(choices, options, interests)
    for _ in range(_ATTEMPTS if options.weighted_operators else 0):
        graph = Graph([], uses_lets=choices.chance(20))
        operator = options.usable_operators[choices.pick(first)] if first else vocabulary.operator()
        graph.outputs.append(Editor(graph, vocabulary).new_call(operator))
        if grown := fitted(graph, vocabulary):
            for _ in range(choices.pick((1, 1, 2, 2, 3, 4))):
                grown = _edited(grown, vocabulary, _GROWTH)
            return grown
    return None


def varied(
    graph: Graph,
    choices: Choices,
    options: Options,
    interests: Interests,
    *,
    aim: Aim,
    donor: Donor | None = None,
) -> Graph | None:
    """The graph after a few edits. None if it cannot be fitted to the options."""
    vocabulary = Vocabulary(choices, options, interests)
    variant = fitted(graph, vocabulary)
    if variant is None:
        return None
    is_trimmed = choices.chance(_TRIMMED[min(len(variant.calls()), len(_TRIMMED) - 1)])
    for _ in range(choices.pick(_EDIT_COUNTS.get(Aim.TESTED if is_trimmed else aim, (1, 1, 1, 2, 3)))):
        variant = _edited(
            variant, vocabulary, _TRIMS if is_trimmed else aim.edits(variant, vocabulary), donor
        )
    return variant
