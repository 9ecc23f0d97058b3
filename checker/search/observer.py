"""Watch a subject while a program is checked, and turn what it did into feedback."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import reduce
from operator import le, lt, or_
from typing import Final

from ...spec.module import Module
from ...spec.operators import OperatorTable
from ...spec.syntax import OpCall, walk
from ..compare.status import Status
from ..properties.outcome import Outcome
from ..subjects.subject import Stage
from .changes import Change, change_between
from .coverage import BranchTracer
from .feedback import Behaviour, Example, Feedback, Origin, Signal
from .mentions import CodeReader, Mentions, operators_in_text
from .plainness import degeneracy, oddities

_MAX_KEPT_SIZE: Final = 100
# A program that could not be compared is kept only until one nearly as small can be.
_SIZE_OF_NO_VERDICT: Final = 2
# One program in so many takes the place of a kept one of the same size.
_REPLACING: Final = 4
# What an unusual attribute, dtype or rank adds to a size, in which a call counts 1.
_SIZE_OF_AN_ODDITY: Final = 0.25
_TRACED_STEPS: Final = 6000
# One program in so many is traced for that many times as long, to see the later parts of a long pass.
_LONG_TRACE: Final = 16


def _operator_names(stage: Stage, table: OperatorTable) -> dict[str, str]:
    """The table's name for each spelling of an operator that the stage's code may use."""
    spellings = {name: name for name in table.documented} | dict(stage.hints.operator_names)
    return {spelling: name for spelling, name in spellings.items() if name in table}


def mentions_of(stages: Sequence[Stage], table: OperatorTable) -> Mentions:
    """What can be learnt from the stages' descriptions and code before they run."""
    mentions = Mentions()
    for stage in stages:
        names, code = _operator_names(stage, table), stage.hints.implementation
        mentions |= Mentions(operators_in_text(stage.hints.description, names))
        mentions |= Mentions() if code is None else CodeReader(code, names).mentions
    return mentions


class Observer:
    """Watches the first stages of a subject while programs are checked, and gathers their feedback."""

    def __init__(self, stages: Sequence[Stage], table: OperatorTable) -> None:
        self._stages = len(stages)
        self._tracers = {
            index: BranchTracer(CodeReader(stage.hints.implementation, _operator_names(stage, table)))
            for index, stage in enumerate(stages)
            if stage.hints.implementation is not None
        }
        self.start_batch({}, frozenset())

    def start_batch(self, best_sizes: Mapping[Behaviour, float], mentioned: frozenset[str]) -> None:
        """`best_sizes` has the size of the example that the campaign holds for each behaviour."""
        self.feedback = Feedback()
        self._best_sizes, self._mentioned = best_sizes, mentioned
        # Examples get their text at the end of the batch, since most are replaced before that.
        self._kept: dict[Example, Module] = {}
        for tracer in self._tracers.values():
            tracer.mentions.clear()
        self.start_case(0)

    def start_case(self, number: int) -> None:
        self._number = number
        self._changes: list[tuple[int, Module, Module]] = []
        self._untraced = set(self._tracers)
        for tracer in self._tracers.values():
            tracer.reached.clear()

    @contextmanager
    def running(self, stage: int) -> Iterator[None]:
        """Encloses a stage's own code. Only its first turn, in which it transforms, is traced."""
        steps = _TRACED_STEPS * (1 if self._number % _LONG_TRACE else _LONG_TRACE)
        is_traced = stage in self._untraced
        self._untraced.discard(stage)
        with self._tracers[stage].tracing(steps) if is_traced else nullcontext():
            yield

    def on_output(self, stage: int, before: Module, after: Module) -> None:
        if after is not before and stage < self._stages:
            self._changes.append((stage, before, after))

    def finish_case(self, program: Module, origin: Origin, outcome: Outcome) -> None:
        feedback = self.feedback
        changes = [
            (stage, change_between(before, after, self._mentioned))
            for stage, before, after in self._changes
            if outcome.steps[stage].changed
        ]
        rewrites = [change for _, change in changes if change.is_rewrite]
        size = feedback.count(program, origin, failed=outcome.failure is not None)
        feedback.counts[origin, "changed"] += outcome.changed
        feedback.counts[origin, "rewritten"] += bool(rewrites)
        feedback.counts[origin, "lets only"] += bool(changes) and not rewrites
        feedback.rewritten_operators.update({name for each in rewrites for name in each.operators})
        behaviours = self._behaviours(changes)
        feedback.hits.update(behaviours)
        rule = _number_for([each.rule for each in rewrites]) if rewrites else 0
        feedback.failed_rules[rule] += outcome.failure is not None
        size += _SIZE_OF_NO_VERDICT * (outcome.status in (Status.INCONCLUSIVE, Status.UNSUPPORTED))
        if size <= _MAX_KEPT_SIZE:
            self._keep(program, size, rule, behaviours, failed=outcome.failure is not None)

    def _keep(
        self, program: Module, size: float, rule: int, behaviours: set[Behaviour], *, failed: bool
    ) -> None:
        """Make the program the example of those behaviours for which none so small and plain is known."""
        feedback = self.feedback
        calls = [each for each in walk(program.main.body) if isinstance(each, OpCall)]
        size += _SIZE_OF_AN_ODDITY * sum(oddities(program, each) for each in calls)
        is_better = lt if self._number % _REPLACING else le
        improved = [each for each in behaviours if is_better(size, self._best_sizes.get(each, math.inf))]
        if not (improved or failed):
            return
        special = degeneracy(program, calls)
        example = Example(size + special, -self._number, "", rule, special)
        if failed:
            example = example._replace(text=str(program))
            feedback.failed_examples[rule] = min(example, feedback.failed_examples.get(rule, example))
            return
        for each in improved:
            if is_better(example.size, self._best_sizes.get(each, math.inf)):
                feedback.examples[each] = min(example, feedback.examples.get(each, example))
                self._kept[example] = program

    def note_branches(self) -> None:
        """Note the code that ran on a program in a compiler's own IR, which `finish_case` cannot keep."""
        self._behaviours([])

    def finish_batch(self) -> Feedback:
        feedback = self.feedback
        for tracer in self._tracers.values():
            feedback.mentions = reduce(or_, tracer.mentions.values(), feedback.mentions)
        whole = {each: each._replace(text=str(self._kept[each])) for each in set(feedback.examples.values())}
        feedback.examples = {behaviour: whole[each] for behaviour, each in feedback.examples.items()}
        return feedback

    def _behaviours(self, changes: list[tuple[int, Change]]) -> set[Behaviour]:
        behaviours: set[Behaviour] = set()
        for stage, change in changes:
            # A pass that names operators may also clean up around them, which says little about its rules.
            is_named = not self._mentioned or not self._mentioned.isdisjoint(change.operators)
            signal = int(Signal.REWRITE if change.is_rewrite and is_named else Signal.OTHER_CHANGE)
            behaviours.update((signal, _number_for((stage, fact))) for fact in change.facts)
        for tracer in self._tracers.values():
            for number, visit in tracer.reached.items():
                behaviour = int(Signal.BRANCH), number
                behaviours.add(behaviour)
                if behaviour not in self._best_sizes:
                    self.feedback.add_block(behaviour, visit.block())
        return behaviours


def _number_for(value: object) -> int:
    """Unlike `hash`, the same in every process."""
    return zlib.crc32(repr(value).encode())
