"""The kept programs that are worth varying, and how often to vary each."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Final

from ...spec.operators.choices import Choices
from ..generate.graphs import Interests
from .feedback import Behaviour, Feedback, Signal
from .frontier import Frontier
from .mentions import Mentions

_MAX_PARENTS: Final = 200
_SHARES: Final = {Signal.REWRITE: 14, Signal.FRONTIER: 14, Signal.BRANCH: 1, Signal.OTHER_CHANGE: 1}
# Behaviours that about so few programs showed are equally rare.
_RARE: Final = 3
# A node that a rule does not need to fire only draws edits away from those that it needs.
_EXTRA_NODE: Final = 0.5
_MOST_EXTRA_NODES: Final = 4
# A branch of less weight has turned away many programs. Perhaps none can take it, so its share falls.
_FRESH: Final = 1 / 600
_STALE_SHARE: Final = 2


@dataclass(frozen=True)
class Parent:
    """A program to vary, the behaviour that it is kept for, and what the pass looked for next in it."""

    text: str
    behaviour: Behaviour
    interests: Interests | None


@dataclass(frozen=True)
class Pool:
    """Parents with their whole weights, and their `share` of the variants."""

    parents: tuple[Parent, ...]
    weights: tuple[int, ...]
    share: int

    def pick(self, choices: Choices) -> Parent:
        totals = list(accumulate(self.weights))
        return self.parents[bisect_right(totals, choices.integer(0, totals[-1] - 1))]


@lru_cache(maxsize=4096)
def interests_in(mentions: Mentions, *, are_tested: bool = False) -> Interests:
    words = tuple(sorted(mentions.words, key=repr))
    return Interests(tuple(sorted(mentions.operators)), tuple(sorted(mentions.numbers)), words, are_tested)


def pools_from(feedback: Feedback) -> dict[Signal, Pool]:
    """A program is in a pool for its heaviest behaviour, and in the frontier for each untaken branch."""
    pools: dict[int, dict[object, tuple[float, Behaviour]]] = {}
    smallest: dict[int, float] = {}
    frontier = Frontier(feedback)
    for example in feedback.examples.values():
        smallest[example.rule] = min(example.size, smallest.get(example.rule, example.size))
    for behaviour, example in feedback.examples.items():
        weight, frontier_weight = (
            _weight(behaviour, feedback),
            _frontier_weight(behaviour, feedback, frontier),
        )
        if behaviour[0] == Signal.REWRITE:
            weight *= _EXTRA_NODE ** min(example.size - smallest[example.rule], _MOST_EXTRA_NODES)
        pool = pools.setdefault(Signal.FRONTIER if frontier_weight else behaviour[0], {})
        key = example.text, feedback.blocks[behaviour].mentions if frontier_weight else None
        entry = frontier_weight or weight, behaviour
        pool[key] = max(entry, pool.get(key, entry))
    return {
        signal: _pool(signal, heapq.nlargest(_MAX_PARENTS, pools[signal].values()), feedback)
        for signal in Signal
        if signal in pools
    }


def _weight(behaviour: Behaviour, feedback: Feedback) -> float:
    """More for a rare behaviour and a small program. Less once it has been varied, or its rule has failed."""
    example = feedback.examples[behaviour]
    failures = feedback.failed_rules[example.rule] if example.rule else 0
    tries = feedback.hits[behaviour] + feedback.variants[behaviour] + _RARE
    return 1 / (tries * (1 + example.size) * (1 + failures) ** 2)


def _frontier_weight(behaviour: Behaviour, feedback: Feedback, frontier: Frontier) -> float:
    """0 unless it is a block that no program has got past, or only degenerate ones."""
    if importance := frontier.importance(behaviour):
        return _weight(behaviour, feedback) * importance
    if frontier.is_passed_only_when_degenerate(behaviour):
        tries = 4 * feedback.variants[behaviour] + feedback.hits[behaviour] + _RARE
        return 1 / (tries * (1 + feedback.examples[behaviour].size))
    return 0


def _pool(signal: Signal, best: list[tuple[float, Behaviour]], feedback: Feedback) -> Pool:
    is_frontier, heaviest = signal is Signal.FRONTIER, best[0][0]
    parents = (
        Parent(
            feedback.examples[each].text,
            each,
            interests_in(feedback.blocks[each].mentions, are_tested=True) if is_frontier else None,
        )
        for _, each in best
    )
    share = _SHARES[signal]
    if is_frontier:
        share = max(_STALE_SHARE, round(share * min(1, heaviest / _FRESH)))
    return Pool(tuple(parents), tuple(math.ceil(200 * weight / heaviest) for weight, _ in best), share)


def expected_variants(pools: Mapping[Signal, Pool], count: int) -> Counter[Behaviour]:
    """About how many of `count` variants come from each behaviour's program."""
    expected: Counter[Behaviour] = Counter()
    shares = sum(pool.share for pool in pools.values())
    for pool in pools.values():
        for_each_weight = count * pool.share / shares / sum(pool.weights)
        for parent, weight in zip(pool.parents, pool.weights, strict=True):
            expected[parent.behaviour] = round(weight * for_each_weight)
    return +expected
