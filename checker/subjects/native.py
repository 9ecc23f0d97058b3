"""Programs that are drawn in a compiler's own IR, and what checking them teaches about a subject."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final, NamedTuple

from ...spec.operators.choices import Choices
from ..generate.options import Options
from .program import Program

_ALL: Final = ""
_MOST_EXAMPLES: Final = 40
_MOST_FAVOURED: Final = 6
_ENOUGH_REWRITES: Final = 3
_LEAST_WEIGHT: Final = 0.05


class Drawn(NamedTuple):
    """A program, and its traits: the names of the operators and constructs in it."""

    program: Program
    traits: frozenset[str]


class Kept(NamedTuple):
    """A program that the subject rewrote, in its stored form. Smaller ones are better."""

    size: int
    case: str
    stored: str


@dataclass
class NativeFeedback:
    """Counts of programs by trait, and the best program for each rewrite. It merges alike in any order.

    A rewrite is a text that is equal for changes that probably come from one rule of the subject.
    """

    tried: Counter[str] = field(default_factory=Counter)
    rewritten: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Kept] = field(default_factory=dict)

    def count(self, traits: Collection[str], *, rewritten: bool, failed: bool) -> None:
        for counter, applies in ((self.tried, True), (self.rewritten, rewritten), (self.failed, failed)):
            counter.update([_ALL, *traits] if applies else [])

    def keep(self, rewrite: str, example: Kept) -> None:
        self.examples[rewrite] = min(example, self.examples.get(rewrite, example))
        if len(self.examples) > _MOST_EXAMPLES:
            del self.examples[max(self.examples, key=lambda each: (self.examples[each], each))]

    def merge(self, other: NativeFeedback) -> None:
        self.tried += other.tried
        self.rewritten += other.rewritten
        self.failed += other.failed
        for rewrite, example in other.examples.items():
            self.keep(rewrite, example)

    def copy(self) -> NativeFeedback:
        copied = NativeFeedback()
        copied.merge(self)
        return copied

    @property
    def programs(self) -> int:
        return self.tried[_ALL]

    @property
    def share_rewritten(self) -> float:
        return self.rewritten[_ALL] / max(1, self.tried[_ALL])

    @cached_property
    def fired(self) -> Counter[str]:
        return self.rewritten + self.failed

    @cached_property
    def favoured(self) -> Sequence[str]:
        """The traits with which the subject fires at least twice as often as without."""
        ratios = {
            trait: _rate(self.fired, self.tried, trait) / _rate_without(self.fired, self.tried, trait)
            for trait, times in self.rewritten.items()
            if trait != _ALL and times >= _ENOUGH_REWRITES
        }
        best = sorted(ratios, key=lambda trait: (-ratios[trait], trait))[:_MOST_FAVOURED]
        return [trait for trait in best if ratios[trait] >= 2]

    def weight(self, trait: str) -> float:
        """From 0 to 1: lower the more often programs fail because they have this trait.

        Only programs on which the subject fired count, or what makes it fire would be avoided too.
        """
        excess = _rate(self.failed, self.fired, trait) - _rate_without(self.failed, self.fired, trait)
        return max(_LEAST_WEIGHT, 1 - max(0.0, excess)) ** 3

    def parent(self, choices: Choices) -> str | None:
        """The stored form of a program to vary."""
        return self.examples[choices.pick(sorted(self.examples))].stored if self.examples else None


def _rate(part: Counter[str], whole: Counter[str], trait: str) -> float:
    return part[trait] / (whole[trait] + 2)


def _rate_without(part: Counter[str], whole: Counter[str], trait: str) -> float:
    """With few programs that lack the trait, it is near the rate of all."""
    return (part[_ALL] - part[trait] + 2 * _rate(part, whole, _ALL)) / (whole[_ALL] - whole[trait] + 2)


class Sources(NamedTuple):
    """What a program may be drawn from.

    `corpus` has the user's programs in the compiler's IR. `operators` are those that the user allows, as the
    user named them, or None for all. `mentioned` are those that the search found in the subject's code.
    """

    learnt: NativeFeedback
    corpus: Sequence[Program] = ()
    operators: tuple[str, ...] | None = None
    mentioned: tuple[str, ...] = ()


class NativeGenerator(ABC):
    """Draws programs for one subject in its compiler's own IR."""

    @abstractmethod
    def draw(self, choices: Choices, options: Options, sources: Sources) -> Drawn | None:
        """A program, or None if this one is to be drawn in our own language and translated."""

    @abstractmethod
    def rewrite(self, before: Program, after: Program) -> str:
        """The rewrite that made `after` of `before`. It is empty if the subject only tidied the program."""
