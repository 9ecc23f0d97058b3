"""Judging a differentiated program against the oracle, on one input."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Final, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from ...interp.comparison import first_difference
from ...interp.display import show
from ...interp.entry import run as run_module
from ...interp.values import Value, copy_values
from ...spec.errors import OutOfFuel, Trap
from ...spec.module import Module
from ...spec.operators.choices import Choices
from ...spec.types import Tensor
from ..subjects.subject import CotangentMode
from .calls import Undecidable
from .leaves import leaves, structure_mismatch, with_leaves
from .probe import Probe, Run, checked_upstream, ones_like
from .shaking import MARGIN, rounding_explains, shaken_runs

Derived: TypeAlias = Module | Callable[[Sequence[Value]], Value]
Status: TypeAlias = Literal["passed", "differs", "inconclusive"]

_WEIGHTS: Final = np.outer([1, -1], [0.5, 0.75, 1.25, 1.5, 1.75, 2, 2.5, 3]).ravel()
_DIRECTIONS: Final = 8
_SHOWN_ELEMENTS: Final = 2048

# How many undecided blocks are cut again, in case only a few of their elements are to blame.
_SPARE_CUTS: Final = 4

_UNDEFINED: Final = "the derivative is not finite"
_OVERFLOWS: Final = "the gradient is not finite, perhaps only through an overflow"
_SENSITIVE: Final = "the gradient is too sensitive to rounding"

# A tolerance beyond this share of the gradient, or of 1, would let anything through.
_HOPELESS: Final = 0.25


@dataclass(frozen=True, eq=False)
class GradientCheck:
    """`expected` and `actual` are `(result, gradients)`, or None where there is none to show."""

    status: Status
    message: str = ""
    actual: Value = None
    upstream: Value = None
    work_out_expected: Callable[[], Value] = field(default=lambda: None, repr=False)

    @cached_property
    def expected(self) -> Value:
        """Worked out on demand. Of large inputs only the elements near the wrong one are; the rest is NaN."""
        return self.work_out_expected()


class _Differs(Exception):
    def __init__(self, message: str, element: int = 0) -> None:
        self.message = message
        self.element = element


def check_gradient(
    source: Module,
    derived: Derived,
    inputs: Sequence[Value],
    choices: Choices,
    *,
    cotangent_mode: CotangentMode = CotangentMode.ONES,
    upstream: Value = None,
    wrt: Sequence[str | int] | None = None,
    exact: bool | None = None,
    strict_kinks: bool = True,
    fuel: int = 10_000,
) -> GradientCheck:
    """Does `derived` give the result of `source` on `inputs`, and its gradients in the parameters `wrt`?

    With `CotangentMode.PARAMETER` it is also passed `upstream`, which is drawn if it is not given.
    `exact` says that it rounds the result as the source does: by default a module does, and a callable may
    not. Without `strict_kinks`, another choice of derivative at a kink is inconclusive rather than wrong.
    """
    probe = Probe(source, inputs, wrt, fuel)
    random = np.random.default_rng(choices.integer(0, 1 << 30))
    exact = isinstance(derived, Module) if exact is None else exact
    try:
        comparison = _Comparison(probe, random, exact, strict_kinks)
    except (Trap, OutOfFuel) as stop:
        what = "trapped" if isinstance(stop, Trap) else "ran out of fuel"
        return GradientCheck("inconclusive", f"the source {what}")
    except Undecidable as reason:
        return GradientCheck("inconclusive", str(reason))
    result = comparison.first.result
    upstream = (
        _seed(result, cotangent_mode, random) if upstream is None else checked_upstream(result, upstream)
    )
    args = copy_values(probe.inputs) + ((upstream,) if cotangent_mode is CotangentMode.PARAMETER else ())
    actual = None
    try:
        # Each call of an operator may have become a few calls of functions.
        enough = 100 * (fuel + comparison.first.operator_calls)
        actual = run_module(derived, *args, fuel=enough) if isinstance(derived, Module) else derived(args)
        comparison.judge(actual, upstream)
    except Trap as trap:
        failure = _Differs(f"the gradient traps where the source returns: {trap.message}")
    except _Differs as differs:
        failure = differs
    except OutOfFuel:
        return GradientCheck("inconclusive", "the gradient ran out of fuel", None, upstream)
    except Undecidable as reason:
        return GradientCheck("inconclusive", str(reason), actual, upstream)
    else:
        return GradientCheck("passed", "", actual, upstream, partial(_expected, probe, result, upstream, 0))
    expected = partial(_expected, probe, result, upstream, failure.element)
    return GradientCheck("differs", failure.message, actual, upstream, expected)


def _seed(result: Value, cotangent_mode: CotangentMode, random: np.random.Generator) -> Value:
    if cotangent_mode is CotangentMode.PARAMETER:
        return with_leaves(result, (_weights(each, random) for each in leaves(result)))
    if cotangent_mode is CotangentMode.FIRST_FIELD and isinstance(result, tuple) and result:
        return (ones_like(result[0]), *with_leaves(result[1:], map(np.zeros_like, leaves(result[1:]))))
    return ones_like(result)


def _weights(like: Tensor, random: np.random.Generator) -> Tensor:
    """Short numbers of either sign, none of them 0 or 1."""
    numbers = np.asarray(_WEIGHTS[random.integers(len(_WEIGHTS), size=like.shape)])
    return np.asarray(numbers if like.dtype.kind == "f" else 4 * np.abs(numbers), like.dtype)


def _expected(probe: Probe, result: Value, upstream: Value, near: int) -> Value:
    start = 0 if probe.size <= _SHOWN_ELEMENTS else near
    count = _SHOWN_ELEMENTS if probe.size <= _SHOWN_ELEMENTS else _DIRECTIONS
    wide = probe.gradients(upstream, range(start, min(probe.size, start + count)))
    with np.errstate(all="ignore"):
        narrow = [each.astype(like.dtype) for each, like in zip(leaves(wide), probe.leaves, strict=True)]
    return result, with_leaves(wide, narrow)


class _Outcome(NamedTuple):
    """Per direction. `gaps` is by how much the tolerance is passed, and `wrong` the first where it is."""

    found: Tensor
    slopes: Tensor
    gaps: Tensor
    decided: Tensor
    wrong: int | None


def _compare(claimed: Tensor, directions: Tensor, run: Run, upstream: Value) -> _Outcome:
    slopes, tolerance = run.read(upstream)
    terms = np.where(directions == 0, 0.0, directions * claimed[:, None])
    found = terms.sum(0)
    scale = np.fmax(1, np.fmax(np.abs(slopes), np.linalg.norm(terms, axis=0)))
    decided = np.isfinite(slopes) & np.isfinite(tolerance) & (tolerance <= _HOPELESS * scale)
    if not np.isfinite(found).all() and run.may_overflow(upstream):
        decided &= np.isfinite(found)
    gaps = np.abs(found - slopes) - tolerance
    return _Outcome(
        found, slopes, gaps, decided, next(map(int, np.flatnonzero(decided & ~(gaps <= 0))), None)
    )


class _Comparison:
    """The elements are cut into a few blocks, with a random direction in each. A wrong block is cut again."""

    def __init__(self, probe: Probe, random: np.random.Generator, exact: bool, strict_kinks: bool) -> None:
        self.probe = probe
        self.random = random
        self.exact = exact
        self.strict_kinks = strict_kinks
        self.blocks, self.directions = self._cut(range(probe.size))
        self.first = probe.run(self.directions)

    def _cut(self, elements: range) -> tuple[list[range], Tensor]:
        count = max(1, min(_DIRECTIONS, len(elements)))
        blocks = [
            elements[len(elements) * i // count : len(elements) * (i + 1) // count] for i in range(count)
        ]
        directions = np.zeros((self.probe.size, count))
        weights = self.random.uniform(-1, 1, len(elements))
        weights = weights / 2 + np.copysign(0.5, weights) if count < len(elements) else np.ones(len(elements))
        for column, block in enumerate(blocks):
            directions[block.start : block.stop, column] = weights[block.start - elements.start :][
                : len(block)
            ]
        return blocks, directions

    def judge(self, actual: Value, upstream: Value) -> None:
        """Raises `_Differs` or `Undecidable`."""
        if not isinstance(actual, tuple) or len(actual) != 2:
            raise _Differs("the gradient does not return a pair of the result and the gradients")
        self._judge_result(actual[0])
        if mismatch := structure_mismatch(self.probe.chosen, actual[1]):
            raise _Differs(f"the gradients are not shaped like the parameters: {mismatch}")
        for index, leaf in enumerate(leaves(actual[1])):
            if leaf.dtype.kind != "f" and leaf.any():
                name = self.probe.name_of_leaf(index)
                raise _Differs(
                    f"the gradient of {name} is {show(leaf)}, but it holds no floats and should be 0"
                )
        with np.errstate(all="ignore"):
            self._judge_gradients(self.probe.flatten(actual[1]), upstream)

    def _judge_result(self, actual: Value) -> None:
        difference = first_difference(self.first.result, actual, exact=self.exact)
        if difference is None:
            return
        if not self.exact and rounding_explains(self.probe, self.first.result, actual):
            raise Undecidable("the result is too sensitive to rounding")
        found, wanted = show(difference.actual), show(difference.expected)
        raise _Differs(f"the result that comes with the gradient has {found} in place of {wanted}")

    def _judge_gradients(self, claimed: Tensor, upstream: Value) -> None:
        """Where there is no derivative nothing is owed. Every other element must be decided, for a pass."""
        pending, spare_cuts = [(self.blocks, self.directions, self.first)], _SPARE_CUTS
        reasons, saw_a_slope = set(), False
        while pending:
            blocks, directions, run = pending.pop()
            found, slopes, _, decided, wrong = _compare(claimed, directions, run, upstream)
            if wrong is not None:
                self._locate(blocks[wrong], claimed, upstream)
            saw_a_slope |= bool(slopes[decided].any())
            for column in np.flatnonzero(~decided):
                if len(blocks[column]) > 1 and spare_cuts:
                    spare_cuts -= 1
                    finer = self._cut(blocks[column])
                    pending.append((*finer, self.probe.run(finer[1])))
                elif not np.isfinite(slopes[column]):
                    reasons.add(_UNDEFINED)
                else:
                    reasons.add(_SENSITIVE if np.isfinite(found[column]) else _OVERFLOWS)
        if reasons - {_UNDEFINED} or (reasons and not saw_a_slope):
            raise Undecidable(min(reasons))

    def _locate(self, block: range, claimed: Tensor, upstream: Value) -> NoReturn:
        while True:
            blocks, directions = self._cut(block)
            found, slopes, gaps, _, wrong = _compare(
                claimed, directions, self.probe.run(directions), upstream
            )
            if wrong is None:
                raise Undecidable(_SENSITIVE)
            if len(block := blocks[wrong]) == 1:
                self._blame(block[0], found[wrong], slopes[wrong], gaps[wrong], upstream)

    def _blame(self, element: int, found: float, wanted: float, gap: float, upstream: Value) -> NoReturn:
        if not (self.exact and self.strict_kinks):
            direction = np.eye(self.probe.size, 1, -element)
            for run in shaken_runs(self.probe, direction, at_kinks=not self.strict_kinks):
                if run is None or structure_mismatch(upstream, run.result):
                    raise Undecidable("the path through the program is sensitive to rounding")
                moved = abs(run.read(upstream).slopes[0] - wanted)
                if not math.isfinite(moved) or MARGIN * moved >= gap:
                    raise Undecidable("the gradient is at a kink, or too sensitive to rounding")
        name = self.probe.name_of_element(element)
        raise _Differs(f"the gradient of {name} is {found:.7g}, and should be {wanted:.7g}", element)
