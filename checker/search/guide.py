"""The summary of a subject's feedback from which further programs are drawn."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from itertools import accumulate
from typing import Final

from ...spec.operators.choices import Choices
from ..generate.graphs import Interests
from ..subjects.native import NativeFeedback
from .feedback import Behaviour, Example, Feedback, Ingredient, Origin, Signal

_MAX_PARENTS: Final = 150
_MAX_REWRITTEN_OPERATORS: Final = 12
_ENOUGH_PROGRAMS: Final = 8
# A pass that acts on this share of general programs is about control flow or effects.
_OFTEN: Final = 0.2
_ENOUGH_FAILURES: Final = 3
_MAX_AVOIDED: Final = 40


class Concern(Enum):
    """What a subject seems to rewrite."""

    CONTROL = "control flow and effects"
    OPERATORS = "tensor operators"
    BOTH = "both"


@dataclass(frozen=True)
class Parent:
    """A program to vary, with the operators that the pass looked for next when it ran on it."""

    text: str
    operators: tuple[str, ...]


@dataclass(frozen=True)
class Pool:
    """Parents, with the running total of their whole weights."""

    parents: tuple[Parent, ...]
    totals: tuple[int, ...]

    def pick(self, choices: Choices) -> Parent:
        return self.parents[bisect_right(self.totals, choices.integer(0, self.totals[-1] - 1))]


@dataclass(frozen=True)
class Guide:
    """`avoided` are the ingredients on which the subject keeps failing."""

    interests: Interests = field(default_factory=Interests)
    mentioned: frozenset[str] = frozenset()
    concern: Concern = Concern.CONTROL
    pools: Mapping[Signal, Pool] = field(default_factory=dict)
    avoided: frozenset[Ingredient] = frozenset()
    best_sizes: Mapping[Behaviour, int] = field(default_factory=dict)
    native: NativeFeedback = field(default_factory=NativeFeedback)


def guide_from(feedback: Feedback) -> Guide:
    mentions = feedback.mentions
    rewritten = sorted(feedback.rewritten_operators)
    # A pass that rewrites calls of most operators cares about none in particular.
    operators = sorted(
        mentions.operators.union(rewritten if len(rewritten) <= _MAX_REWRITTEN_OPERATORS else ())
    )
    return Guide(
        Interests(tuple(operators), tuple(sorted(mentions.numbers)), tuple(sorted(mentions.words))),
        mentions.operators,
        _concern(feedback),
        _pools(feedback),
        _avoided(feedback),
        {behaviour: example.nodes for behaviour, example in feedback.examples.items()},
        feedback.native.copy(),
    )


def _concern(feedback: Feedback) -> Concern:
    tried, changed, rewritten = (
        feedback.counts[Origin.GENERAL, each] for each in ("tried", "changed", "rewritten")
    )
    is_known = tried >= _ENOUGH_PROGRAMS
    if feedback.mentions.operators:
        return Concern.BOTH if is_known and rewritten >= _OFTEN * tried else Concern.OPERATORS
    return Concern.OPERATORS if is_known and changed < _OFTEN * tried else Concern.CONTROL


def _pools(feedback: Feedback) -> dict[Signal, Pool]:
    """A program weighs more the rarer its rarest behaviour is, and less once its rule has failed."""
    rarest: dict[tuple[int, Example], tuple[int, Behaviour]] = {}
    for behaviour, example in feedback.examples.items():
        key, rarity = (behaviour[0], example), (feedback.hits[behaviour], behaviour)
        rarest[key] = min(rarity, rarest.get(key, rarity))
    weighted: dict[Signal, list[tuple[float, Example, Behaviour]]] = {}
    for (signal, example), (hits, behaviour) in rarest.items():
        failures = feedback.failed_rules[example.rule] if example.rule else 0
        weight = 1 / (hits * math.sqrt(example.nodes) * (1 + failures) ** 2)
        weighted.setdefault(Signal(signal), []).append((weight, example, behaviour))
    return {
        signal: _pool(sorted(weighted[signal], reverse=True)[:_MAX_PARENTS], feedback)
        for signal in sorted(weighted)
    }


def _pool(weighted: list[tuple[float, Example, Behaviour]], feedback: Feedback) -> Pool:
    parents = []
    for _, example, behaviour in weighted:
        block = feedback.blocks.get(behaviour)
        parents.append(Parent(example.text, block.operators if block else ()))
    heaviest = weighted[0][0]
    return Pool(tuple(parents), tuple(accumulate(math.ceil(200 * each[0] / heaviest) for each in weighted)))


def _avoided(feedback: Feedback) -> frozenset[Ingredient]:
    """The ingredients with which programs fail often, and far more often than without."""
    tried, failed = feedback.total("tried"), feedback.total("failed")
    suspects = []
    for ingredient, failures in feedback.failed_uses.items():
        uses = feedback.uses[ingredient]
        rate, rate_without = failures / uses, (failed - failures + 1) / (tried - uses + 1)
        if failures >= _ENOUGH_FAILURES and rate > max(_OFTEN, 2 * rate_without):
            suspects.append((rate, ingredient))
    return frozenset(ingredient for _, ingredient in sorted(suspects, reverse=True)[:_MAX_AVOIDED])
