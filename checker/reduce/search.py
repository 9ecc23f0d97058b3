"""The search: which steps to try, in what order, and how many at once."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from ...interp.values import Value
from ...spec.errors import InputError, LimitError, RelayError
from ...spec.module import Module
from . import bindings, definitions, expressions, retyping
from .cost import measure
from .naming import renamed
from .program import Program
from .strategy import Strategy
from .values import minimize_inputs

# Each stage is run until it is stuck before the next one is tried: cheap steps that remove much come first.
_STAGES: Sequence[Sequence[Strategy]] = (
    (
        definitions.drop_globals,
        bindings.drop_annotations,
        expressions.promote_to_result,
        expressions.cut_off_subgraphs,
        bindings.drop_dead_bindings,
        bindings.drop_bindings,
        expressions.extract_as_result,
        expressions.replace_by_parameters,
        definitions.drop_inputs,
        expressions.bypass_nodes,
        bindings.inline_bindings,
        expressions.project_tuples,
        bindings.inline_calls,
        definitions.drop_data_types,
    ),
    (
        bindings.drop_unused_bindings,
        retyping.shrink_shapes,
        expressions.replace_by_sampled_values,
        expressions.collapse_matches,
        expressions.replace_by_descendants,
        retyping.drop_tuple_fields,
        definitions.drop_parameters,
        bindings.float_bindings,
        expressions.keep_one_operand,
        expressions.replace_by_variables,
        expressions.replace_by_simple_values,
        expressions.simplify_clauses,
        definitions.drop_constructors,
    ),
    (
        retyping.shrink_leaves,
        retyping.shrink_dtypes,
        expressions.simplify_attributes,
        expressions.simplify_operators,
        expressions.simplify_constants,
    ),
)

# At first a strategy tries about this many places in a program, however many it has.
_FIRST_RESOLUTION = 8

# Past this many nodes each test is slow, so the steps that go in batches come before all others.
_LARGE = 3000

# A round that leaves more than this share of the nodes has stalled.
_STALLED = 0.8

# The part of the time that is kept for names and inputs.
_FINISHING_SHARE = 0.1


class _OutOfTime(Exception):
    pass


class Reduction:
    """The reduction of one failure. `module` and `inputs` are at all times the best that still fail.

    `still_fails(module, inputs)` is given only well-typed modules. If `inputs` are given, they are carried
    along as parameters come and go, and are shrunk too; if not, it gets None. An exception that it raises
    on a candidate means "no". `on_improvement(reduction)` is called after each step that was kept.
    """

    def __init__(
        self,
        module: Module,
        still_fails: Callable[[Module, tuple[Value, ...] | None], bool],
        inputs: Sequence[Value] | None = None,
        *,
        seconds: float | None = None,
        on_improvement: Callable[[Reduction], None] | None = None,
    ) -> None:
        if not isinstance(module, Module):
            raise InputError("only a module can be reduced; rs.parse(text) and rs.load(path) make one")
        if seconds is not None and not seconds >= 0:
            raise InputError(f"the time for a reduction must be 0 seconds or more, not {seconds}")
        self.tests = 0
        self.finished = False
        self._still_fails = still_fails
        self._on_improvement = on_improvement
        self._seconds = math.inf if seconds is None else seconds
        self._deadline = math.inf
        self._program = Program(module, None if inputs is None else tuple(inputs))
        self._cost, digest = measure(module)
        self._tried = {digest}
        self._skipped = False

    @property
    def module(self) -> Module:
        return self._program.module

    @property
    def inputs(self) -> tuple[Value, ...] | None:
        return self._program.inputs

    def run(self) -> Reduction:
        """Reduce until no step helps, which sets `finished`, or until the time is up."""
        start = time.monotonic()
        self.tests += 1
        if not self._still_fails(self.module, self.inputs):
            raise InputError("the program does not fail the test, so there is nothing to reduce")
        with suppress(_OutOfTime):
            self._deadline = start + self._seconds * (1 - _FINISHING_SHARE)
            self._drop_bindings_in_bulk()
            self._shrink_program()
            self.finished = True
        with suppress(_OutOfTime):
            self._deadline = start + self._seconds
            self._finish()
        return self

    def _drop_bindings_in_bulk(self) -> None:
        before = math.inf
        while _LARGE < self._cost.nodes < _STALLED * before:
            before = self._cost.nodes
            for strategy in (definitions.drop_globals, bindings.drop_dead_bindings, bindings.drop_bindings):
                self._sweep(strategy, _FIRST_RESOLUTION)

    def _shrink_program(self) -> None:
        """Coarse to fine: all the stages are tried at a few places before any is tried everywhere."""
        resolution = _FIRST_RESOLUTION
        while True:
            self._skipped = False
            start = self._cost
            for stage in _STAGES:
                for strategy in stage:
                    self._sweep(strategy, resolution)
                if self._cost.nodes < _STALLED * start.nodes:
                    break
            else:
                if self._cost == start and not self._skipped:
                    return
                resolution *= 4

    def _sweep(self, strategy: Strategy, resolution: int) -> None:
        """Go once through the steps. A batch doubles after a success, and halves after a failure."""
        self._check_time()
        steps = list(strategy.steps(self._program))
        position, batch = 0, len(steps) if strategy.batched else 1
        while position < len(steps):
            stride = max(1, len(steps) // resolution)
            if self._try(strategy.apply(self._program, steps[position : position + batch])):
                steps = list(strategy.steps(self._program))
                batch *= 2 if strategy.batched else 1
            elif batch > stride:
                batch = max(stride, min(batch, len(steps) - position) // 2)
            else:
                self._skipped |= stride > 1
                position += batch if strategy.batched else stride

    def _try(self, candidate: Module | None) -> bool:
        self._check_time()
        if candidate is None:
            return False
        try:
            cost, digest = measure(candidate)
        except LimitError:
            return False  # It has an annotation that is too large to print.
        if cost >= self._cost or digest in self._tried:
            return False
        self._tried.add(digest)
        if not self._keep_if_failing(candidate):
            return False
        self._cost = cost
        return True

    def _keep_if_failing(self, candidate: Module) -> bool:
        try:
            candidate.typing  # noqa: B018
            inputs = self._program.inputs_for(candidate)
        except RelayError:
            return False
        return self._test(candidate, inputs)

    def _test(self, module: Module, inputs: tuple[Value, ...] | None) -> bool:
        self._check_time()
        self.tests += 1
        try:
            if not self._still_fails(module, inputs):
                return False
        except Exception:
            # A test written for one program may well break on another. That is not the failure.
            return False
        self._program = Program(module, inputs)
        if self._on_improvement:
            self._on_improvement(self)
        return True

    def _finish(self) -> None:
        self._test(renamed(self._program), self.inputs)
        if self.inputs:
            minimize_inputs(self.module, self.inputs, lambda inputs: self._test(self.module, inputs))

    def _check_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise _OutOfTime


def minimize(
    module: Module,
    still_fails: Callable[[Module], bool],
    *,
    seconds: float | None = None,
    on_improvement: Callable[[Module], None] | None = None,
) -> Module:
    """A small, well-typed module for which `still_fails` holds, as it must for `module`.

    After `seconds`, or on Ctrl-C, the result is the best so far. `on_improvement` sees each better one.
    """
    if not callable(still_fails):
        raise InputError("the test of a reduction is a function from a module to a bool")
    reduction = Reduction(
        module,
        lambda candidate, _: still_fails(candidate),
        seconds=seconds,
        on_improvement=(lambda better: on_improvement(better.module)) if on_improvement else None,
    )
    with suppress(KeyboardInterrupt):
        reduction.run()
    return reduction.module
