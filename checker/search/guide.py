"""The summary of a subject's feedback from which further programs are drawn."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Final

from ..generate.graphs import Interests
from ..subjects.native import NativeFeedback
from .feedback import Behaviour, Feedback, Ingredient, Origin, Signal
from .pools import Pool, interests_in, pools_from

_CONTROL_CONSTRUCTS: Final = frozenset({"If", "Match", "Call", "RefNew", "RefRead", "RefWrite"})
_MAX_REWRITTEN_OPERATORS: Final = 12
_ENOUGH_PROGRAMS: Final = 8
# A pass that acts on this share of general programs is about control flow or effects.
_OFTEN: Final = 0.2
_ENOUGH_FAILURES: Final = 3
_MAX_AVOIDED: Final = 40


class Concern(Enum):
    """What a subject seems to rewrite."""

    CONTROL = "control flow and effects"
    BOTH = "those, and calls of the operators that it names"
    OPERATORS = "mostly operator calls"
    PATTERNS = "calls of the operators that it names, and nothing else"


@dataclass(frozen=True)
class Guide:
    """`avoided` are the ingredients on which the subject keeps failing."""

    interests: Interests = field(default_factory=Interests)
    mentioned: frozenset[str] = frozenset()
    concern: Concern = Concern.CONTROL
    pools: Mapping[Signal, Pool] = field(default_factory=dict)
    avoided: frozenset[Ingredient] = frozenset()
    best_sizes: Mapping[Behaviour, float] = field(default_factory=dict)
    native: NativeFeedback = field(default_factory=NativeFeedback)


def guide_from(feedback: Feedback) -> Guide:
    mentions = feedback.mentions
    rewritten = feedback.rewritten_operators
    # A pass that rewrites calls of most operators cares about none in particular.
    operators = mentions.operators.union(rewritten if len(rewritten) <= _MAX_REWRITTEN_OPERATORS else ())
    return Guide(
        interests_in(replace(mentions, operators=operators)),
        mentions.operators,
        _concern(feedback),
        pools_from(feedback),
        _avoided(feedback),
        {behaviour: example.size for behaviour, example in feedback.examples.items()},
        feedback.native.copy(),
    )


def _concern(feedback: Feedback) -> Concern:
    tried, changed, rewritten = (
        feedback.counts[Origin.GENERAL, each] for each in ("tried", "changed", "rewritten")
    )
    is_known, mentions = tried >= _ENOUGH_PROGRAMS, feedback.mentions
    names_control = not _CONTROL_CONSTRUCTS.isdisjoint(mentions.words)
    if not mentions.operators:
        is_seldom = is_known and changed < _OFTEN * tried
        return Concern.OPERATORS if is_seldom and not names_control else Concern.CONTROL
    if is_known and rewritten >= _OFTEN * tried:
        return Concern.BOTH if names_control or not mentions.lines else Concern.OPERATORS
    return Concern.OPERATORS if names_control or not mentions.lines else Concern.PATTERNS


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
