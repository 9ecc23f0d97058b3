"""The blocks of a Python pass at which programs are turned away, and how much each is in the way."""

from __future__ import annotations

from typing import Final

from .coverage import Block
from .feedback import Behaviour, Feedback, Signal

# The importance of a test that has always failed but hides no code, and of any other untaken branch.
_FAILING_TEST: Final = 0.25
_SIDE_BRANCH: Final = 0.04
_MORE_DEGENERATE: Final = 0.25
_MAX_CALLERS: Final = 8


class Frontier:
    def __init__(self, feedback: Feedback) -> None:
        self._feedback = feedback
        self._reached = feedback.reached_lines()

    def importance(self, behaviour: Behaviour) -> float:
        """From 1 for a block that keeps programs from a rule, to 0 for one without an untaken branch."""
        block = self._feedback.blocks.get(behaviour)
        if block is None or not (untaken := self._untaken(block)):
            return 0
        if self._is_in_the_way(block):
            return 1 if block.mentions.words else _FAILING_TEST
        stops_all = len(untaken) == len(block.successors) and not self._feedback.examples[behaviour].rule
        return _FAILING_TEST if stops_all and block.mentions.words else _SIDE_BRANCH

    def is_passed_only_when_degenerate(self, behaviour: Behaviour) -> bool:
        """Whether it is a test that only more degenerate programs than its own example have passed."""
        block, own = self._feedback.blocks.get(behaviour), self._feedback.examples[behaviour]
        if block is None or own.rule or len(block.successors) != 1 or not block.mentions.words:
            return False
        passed = self._feedback.examples.get((Signal.BRANCH, block.successors[0]), own)
        is_as_small = passed.size - passed.degeneracy < own.size - own.degeneracy + 1
        return is_as_small and passed.degeneracy > own.degeneracy + _MORE_DEGENERATE

    def _untaken(self, block: Block) -> list[frozenset[int]]:
        """The lines behind each successor that no program has reached."""
        pairs = zip(block.successors, block.lines_behind, strict=True)
        return [lines for each, lines in pairs if (Signal.BRANCH, each) not in self._feedback.hits]

    def _is_in_the_way(self, block: Block | None, depth: int = 0) -> bool:
        """Whether it hides lines or waits for an operator, or is part of a helper whose caller does."""
        if block is None or depth > _MAX_CALLERS or not any(untaken := self._untaken(block)):
            return False
        if block.mentions.operators or any(
            (block.file, line) not in self._reached for lines in untaken for line in lines
        ):
            return True
        return self._is_in_the_way(self._feedback.blocks.get((Signal.BRANCH, block.caller or 0)), depth + 1)
