"""Draw the next program: a new one, or a variant of one that is kept or that the user gave."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Final

from ...spec.module import Module, size
from ...spec.operators.choices import Choices
from ...spec.text import parse
from ..generate import Options, generate, mutate
from ..generate.graphs import Aim, Graph, Interests, extract, is_graph, new_graph, placed, to_module, varied
from .feedback import Ingredient, Origin, Signal
from .guide import Concern, Guide
from .pools import Parent

# The shares of the programs, in twentieths. A general program costs several times what a graph does.
_ORIGINS: Final = {
    concern: (*[Origin.GENERAL] * general, *[Origin.GRAPH] * graphs, *[Origin.VARIANT] * variants)
    for concern, (general, graphs, variants) in {
        Concern.CONTROL: (12, 2, 6),
        Concern.BOTH: (8, 3, 9),
        Concern.OPERATORS: (3, 5, 12),
        Concern.PATTERNS: (1, 2, 17),
    }.items()
}
# The percentage of variants of a program with control flow that are a graph cut out of it.
_CUT_OUT: Final = {Concern.CONTROL: 10, Concern.BOTH: 40, Concern.OPERATORS: 70, Concern.PATTERNS: 90}
_FROM_THE_CORPUS: Final = 40
# The other programs can still show a second fault in an avoided operator.
_AVOIDING: Final = 75
_MAX_MUTATED_NODES: Final = 2000


def propose(
    choices: Choices, options: Options, guide: Guide, corpus: Sequence[Module] = ()
) -> tuple[Module, Origin]:
    """A well-typed program, and its origin."""
    if guide.avoided and choices.chance(_AVOIDING):
        options = _avoiding(options, guide.avoided)
    proposer = _Proposer(choices, options, guide, corpus)
    origin = (
        Origin.CORPUS
        if corpus and choices.chance(_FROM_THE_CORPUS)
        else choices.pick(_ORIGINS[guide.concern])
    )
    if origin == Origin.VARIANT and not guide.pools:
        origin = Origin.GENERAL if guide.concern is Concern.CONTROL else Origin.GRAPH
    make = {
        Origin.CORPUS: proposer.from_corpus,
        Origin.VARIANT: proposer.variant,
        Origin.GRAPH: proposer.graph,
    }.get(origin)
    program = make() if make else None
    return (program, origin) if program else (proposer.general(), Origin.GENERAL)


@lru_cache(maxsize=256)
def _avoiding(options: Options, avoided: frozenset[Ingredient]) -> Options:
    def kept(kind: str, names: Sequence[str]) -> list[str]:
        return [each for each in names if (kind, each) not in avoided] or list(names)

    dtypes = list(options.dtypes) if options.differentiable else kept("dtype", list(options.dtypes))
    narrowed = options.within(operators=kept("operator", list(options.usable_operators)), dtypes=dtypes)
    return replace(narrowed, features=kept("feature", list(options.features)))


@lru_cache(maxsize=256)
def _focused(options: Options, operators: tuple[str, ...]) -> Options:
    return replace(options, focus={*options.focus, *(each for each in operators if each in options.table)})


@lru_cache(maxsize=2048)
def _parsed(text: str, options: Options) -> Module:
    return parse(text, operators=options.table)


class _Proposer:
    """Draws a program of each origin. It is None if the options rule that origin out."""

    def __init__(self, choices: Choices, options: Options, guide: Guide, corpus: Sequence[Module]) -> None:
        self.choices = choices
        self.options = options
        self.guide = guide
        self.corpus = corpus
        self.allows_graphs = "compositions" in options.features

    def general(self) -> Module:
        operators = self.guide.interests.operators
        is_focused = operators and self.choices.chance(50)
        return generate(self.choices, _focused(self.options, operators) if is_focused else self.options)

    def graph(self) -> Module | None:
        # Some graphs ignore the interests, since a pass may match operators that it does not name.
        interests = Interests() if self.choices.chance(15) else self.guide.interests
        return self._finished(
            new_graph(self.choices, self.options, interests) if self.allows_graphs else None
        )

    def _parent(self) -> tuple[Signal, Parent]:
        pools = self.guide.pools
        signal = self.choices.pick([each for each, pool in pools.items() for _ in range(pool.share)])
        return signal, pools[signal].pick(self.choices)

    def variant(self) -> Module | None:
        signal, parent = self._parent()
        module, interests = _parsed(parent.text, self.options), self.guide.interests
        aim = Aim.DETAILS if signal is Signal.REWRITE else Aim.CALLS
        if parent.interests and not self.choices.chance(15):
            aim, interests = Aim.TESTED, parent.interests
        is_cut = self.choices.chance(97 if is_graph(module) else _CUT_OUT[self.guide.concern])
        return (self._varied_graph(module, interests, aim) if is_cut else None) or self._mutated(module)

    def from_corpus(self) -> Module | None:
        """A mutation of one of the user's programs, or a few of its calls in another context."""
        module = self.choices.pick(self.corpus)
        is_cut = self.choices.chance(60) or _size(module) > _MAX_MUTATED_NODES
        return (
            self._varied_graph(module, self.guide.interests, Aim.OPERANDS) if is_cut else None
        ) or self._mutated(module)

    def _mutated(self, module: Module) -> Module | None:
        mutant = mutate(module, self.choices, self.options) if _size(module) <= _MAX_MUTATED_NODES else module
        return None if mutant is module else mutant

    def _varied_graph(self, module: Module, interests: Interests, aim: Aim) -> Module | None:
        graph = (
            extract(module, self.choices, self.options, interests.operators) if self.allows_graphs else None
        )
        if graph is None:
            return None
        return self._finished(
            varied(graph, self.choices, self.options, interests, aim=aim, donor=self._donor)
        )

    def _donor(self) -> Graph | None:
        """Calls to splice into a graph, from the corpus or from a kept program."""
        if self.corpus and self.choices.chance(60):
            module = self.choices.pick(self.corpus)
        elif self.guide.pools:
            module = _parsed(self._parent()[1].text, self.options)
        else:
            return None
        return extract(module, self.choices, self.options, self.guide.interests.operators)

    def _finished(self, graph: Graph | None) -> Module | None:
        if graph is None or (self.options.differentiable and not graph.has_gradient()):
            return None
        if self.choices.chance(2):
            return generate(self.choices, self.options, graph)
        module = to_module(graph, self.options)
        return placed(module, self.choices, self.options) if self.choices.chance(7) else module


_size = lru_cache(maxsize=2048)(size)
