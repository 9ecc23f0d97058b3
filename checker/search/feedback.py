"""What checking programs teaches about a subject. Feedback merges to the same result in any order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum
from typing import NamedTuple

from ...spec.module import Module
from ...spec.syntax import ATOMS, OpCall, walk
from ...spec.types import TensorType
from ..generate.options import FEATURE_OF_NODE
from ..subjects.native import NativeFeedback
from .coverage import Block
from .mentions import Mentions


class Signal(IntEnum):
    """The kinds of thing that a program can be kept for."""

    REWRITE = 0
    BRANCH = 1
    OTHER_CHANGE = 2
    # A block with a branch that no program has taken. Programs show it as a `BRANCH`.
    FRONTIER = 3


class Origin(StrEnum):
    """Where a program came from."""

    GENERAL = "general"
    GRAPH = "graph"
    VARIANT = "variant"
    CORPUS = "corpus"
    STORED = "stored"


class Example(NamedTuple):
    """A kept program, as a key that is lowest for the best. `rule` is 0 if the pass did not change it.

    Of two programs of one size the later is better, so that the search moves on from where it is stuck.
    """

    size: float
    negated_number: int
    text: str
    rule: int
    degeneracy: float


# Something that a program made the subject do: a signal, and a number that stands for the details.
Behaviour = tuple[int, int]
# An operator, a dtype or a feature of the generator, such as ("dtype", "int8").
Ingredient = tuple[str, str]


@dataclass
class Feedback:
    """`examples` has the best program for each behaviour, and `hits` counts the programs that showed it."""

    examples: dict[Behaviour, Example] = field(default_factory=dict)
    hits: Counter[Behaviour] = field(default_factory=Counter)
    # About how many variants of a behaviour's example have been drawn, whether or not they showed it.
    variants: Counter[Behaviour] = field(default_factory=Counter)
    blocks: dict[Behaviour, Block] = field(default_factory=dict)
    mentions: Mentions = field(default_factory=Mentions)
    # Programs by their origin and by "tried", "changed", "rewritten", "lets only" or "failed".
    counts: Counter[tuple[Origin, str]] = field(default_factory=Counter)
    rewritten_operators: Counter[str] = field(default_factory=Counter)
    uses: Counter[Ingredient] = field(default_factory=Counter)
    failed_uses: Counter[Ingredient] = field(default_factory=Counter)
    failed_rules: Counter[int] = field(default_factory=Counter)
    failed_examples: dict[int, Example] = field(default_factory=dict)
    # From the programs that were drawn in the compiler's own IR.
    native: NativeFeedback = field(default_factory=NativeFeedback)

    def merge(self, other: Feedback) -> None:
        for behaviour, example in other.examples.items():
            self.examples[behaviour] = min(example, self.examples.get(behaviour, example))
        for rule, example in other.failed_examples.items():
            self.failed_examples[rule] = min(example, self.failed_examples.get(rule, example))
        for behaviour, block in other.blocks.items():
            self.add_block(behaviour, block)
        self.mentions |= other.mentions
        self.native.merge(other.native)
        for name, counter in vars(self).items():
            if isinstance(counter, Counter):
                counter.update(getattr(other, name))

    def add_block(self, behaviour: Behaviour, block: Block) -> None:
        if old := self.blocks.get(behaviour):
            block = replace(block, mentions=block.mentions | old.mentions)
        self.blocks[behaviour] = block

    def count(self, program: Module, origin: Origin, *, failed: bool) -> int:
        """Count a program and its ingredients. Returns its size: the nodes that are not leaves."""
        nodes = [node for function in program.functions.values() for node in walk(function.body)]
        ingredients = _ingredients(program, nodes)
        self.counts[origin, "tried"] += 1
        self.counts[origin, "failed"] += failed
        self.uses.update(ingredients)
        self.failed_uses.update(ingredients if failed else ())
        return sum(not isinstance(each, ATOMS) for each in nodes)

    def total(self, what: str) -> int:
        return sum(count for (_, counted), count in self.counts.items() if counted == what)

    def reached_lines(self) -> set[tuple[str, int]]:
        return {(block.file, line) for block in self.blocks.values() for line in block.lines}

    def unreached_lines(self) -> list[tuple[str, int]]:
        """The lines of a Python pass that were not seen to run."""
        reached = self.reached_lines()
        return sorted(self.mentions.lines - reached) if reached else []


def _ingredients(program: Module, nodes: Sequence[object]) -> set[Ingredient]:
    found = {("operator", node.op) for node in nodes if isinstance(node, OpCall)}
    found.update(
        ("feature", FEATURE_OF_NODE[kind]) for kind in set(map(type, nodes)) if kind in FEATURE_OF_NODE
    )
    types = (each.annotation for each in program.main.params)
    return found | {("dtype", each.dtype) for each in types if isinstance(each, TensorType)}
