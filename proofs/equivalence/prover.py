"""Translation validation: run both programs on the same symbolic inputs, and ask z3 for a difference."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Final, TypeAlias

import z3

from ...interp.values import Value
from ...spec.errors import InputError, LimitError, OutOfFuel
from ...spec.module import Module
from ...spec.typecheck import typecheck
from ...spec.types import FunctionType, TupleType
from .evaluator import Shared, run_with_exceptions
from .input_sizes import assuming, required, size_terms, typical_values
from .logic import NOTHING, TRUE, VALUE, GaveUp, Model, Term, Theory, both, either, equal, negation
from .operators import Operators
from .recursion import RecursiveEvaluator, Strategy
from .sizes import SAMPLE_SIZE, Sizes
from .tensors.graph import TensorGraph
from .tensors.operators import OperatorsWithFormulas
from .witness import Witnesses

Confirm: TypeAlias = Callable[[tuple[Value, ...]], bool]

_OVER_THE_REALS: Final = "equivalent over the reals on all finite inputs, ignoring rounding and overflow"
_FIRST_ROUNDS: Final = (5, 16)
# Failing a proof for every size, one is tried with the `?` sizes at each of these.
_TRIED_SIZES: Final = (3, 2, 1)
_MODELS: Final = 3
_HINTS: Final = 16
_SHARE_FOR_FORMULAS: Final = 0.8


@dataclass(frozen=True)
class Proof:
    """What the prover found. `reason` says how it was proved, or why it was not.

    `witness` holds arguments of @main on which `confirm` saw the programs differ. A proof that is
    `over_the_reals` holds for finite inputs, and ignores rounding.
    """

    proved: bool
    reason: str
    witness: tuple[Value, ...] | None = None
    over_the_reals: bool = False


def prove_equivalent(
    before: Module,
    after: Module,
    *,
    exact: bool = True,
    seconds: float = 20.0,
    rounds: int = 64,
    confirm: Confirm | None = None,
) -> Proof:
    """Whether on all inputs where `before` returns, `after` returns what no caller can tell apart.

    Both must be well-typed, with the same type of @main. A model is only a candidate: it becomes the
    witness when `confirm`, which runs both programs on @main's arguments, says that they differ.
    Recursion that induction does not settle is unrolled for at most `rounds` rounds.

    Operators on tensors are unknown functions at first. If the programs may then differ, their formulas are
    used. Unless `exact`, a formula on floats may be read over the reals.
    """
    prover, theory = _Prover(before, after, exact, rounds, confirm), Theory(seconds)
    proof = prover.prove(theory)
    if proof.proved or proof.witness is not None or not prover.input_sizes:
        return proof
    proved: dict[tuple[int, ...], bool] = {}
    for size in _TRIED_SIZES:
        at_size = prover.prove(Theory(theory.deadline - time.monotonic()), size)
        if at_size.witness is not None:
            return at_size
        if not at_size.proved or not prover.input_sizes:
            break
        proved[tuple(prover.input_sizes)] = at_size.over_the_reals
        how = " over the reals" if any(proved.values()) else ""
        listed = " or ".join(f"({', '.join(map(str, each))})" for each in sorted(proved))
        reason = (
            f"there is a proof{how} where the ? sizes of the inputs are {listed}, but none for every size"
        )
        proof = Proof(False, reason)
    return proof


class _Prover:
    """After `prove`, `input_sizes` has the values that it assumed for the `?` sizes, or took as typical."""

    def __init__(
        self, before: Module, after: Module, exact: bool, rounds: int, confirm: Confirm | None
    ) -> None:
        self.before, self.after, self.exact, self.confirm = before, after, exact, confirm
        self.limits = [*(each for each in _FIRST_ROUNDS if each < rounds), rounds]
        self.input_sizes: list[int] | None = None

    def prove(self, theory: Theory, size: int | None = None) -> Proof:
        """For all inputs or, with a `size`, for those whose `?` sizes are about that."""
        is_dynamic = self.before.typing.dynamic or self.after.typing.dynamic
        shared = Shared(theory, Operators(theory), sized=not is_dynamic)
        strategies: list[Callable[[], Strategy]] = [lambda: Strategy(self.limits[0], bodies=[])]
        strategies += [partial(Strategy, each) for each in self.limits]
        reasons: list[str] = []
        graph, self.input_sizes = None, None
        try:
            for strategy in strategies:
                attempt = _Attempt(self.before, self.after, shared, strategy(), self.confirm, graph)
                if graph is None and attempt.first_model is not None:
                    sizes = self._sizes(shared, size) if size_terms(attempt.source.args) else Sizes()
                    graph = TensorGraph(
                        _SHARE_FOR_FORMULAS * theory.seconds_left(), sizes, reals=not self.exact
                    )
                    shared = replace(shared, operators=OperatorsWithFormulas(theory, sizes, graph))
                    attempt = _Attempt(self.before, self.after, shared, strategy(), self.confirm, graph)
                proof = attempt.conclude()
                if proof.proved or proof.witness is not None or not attempt.may_be_improved:
                    return proof
                reasons[:] = [proof.reason] if not attempt.inductions else []
        except GaveUp as error:
            reasons.append(f"then {error}" if reasons else str(error))
        except OutOfFuel as error:
            reasons.append(f"recursion was cut off: {error.message}")
        except LimitError as error:
            reasons.append(error.message)
        return Proof(False, "; ".join(reasons))

    def _sizes(self, shared: Shared, size: int | None) -> Sizes:
        """Runs the source alone, to learn what it requires of its inputs' sizes."""
        theory, seen = shared.theory, Sizes()
        shared = replace(shared, operators=OperatorsWithFormulas(theory, seen, None))
        evaluator = RecursiveEvaluator(self.before, shared, Strategy(self.limits[0]), is_target=False)
        run = _Run(evaluator, typecheck(self.before))
        may_return, terms = either(run.returns, run.is_cut), size_terms(run.args)
        self.input_sizes = typical_values(theory, may_return, terms, size or SAMPLE_SIZE)
        if self.input_sizes is None:
            return Sizes()
        if size is None:
            return required(theory, may_return, terms, self.input_sizes, seen)
        return assuming(theory, terms, self.input_sizes)


class _Run:
    """One program's outcome: the condition under which it `returns`, and what its caller has `seen`."""

    def __init__(self, evaluator: RecursiveEvaluator, signature: FunctionType) -> None:
        self.evaluator = evaluator
        self.start = evaluator.store.state
        self.args = evaluator.encoding.decode(
            z3.Const("inputs", VALUE), TupleType(signature.parameters), self.start.origin
        )
        evaluator.shared.operators.note_inputs(self.args)
        ending = run_with_exceptions(
            evaluator.branch(TRUE, partial(evaluator.run_main, signature, self.args), self.start.branch())
        )
        self.returns: Term = ending.returns
        self.seen: Term = ending.value if ending.state else NOTHING
        self.is_cut: Term = either(*(cut.path for cut in evaluator.cuts))


class _Attempt:
    """A proof attempt with one strategy for recursion."""

    def __init__(
        self,
        before: Module,
        after: Module,
        shared: Shared,
        strategy: Strategy,
        confirm: Confirm | None,
        graph: TensorGraph | None,
    ) -> None:
        self.graph = graph
        self.theory = shared.theory
        self.confirm = confirm
        self.signature = typecheck(before)
        self.source = _Run(RecursiveEvaluator(before, shared, strategy, is_target=False), self.signature)
        self.target = _Run(RecursiveEvaluator(after, shared, strategy, is_target=True), self.signature)
        shared.operators.assert_constant_results()
        evaluators = self.source.evaluator, self.target.evaluator
        self.inductions = sorted({each.name_of(f) for each in evaluators for f in set(each.summarised)})
        self.unrolled = any(each.unrolled for each in evaluators)
        self.may_be_improved = bool(self.inductions) or (
            self.unrolled and any(each.cuts for each in evaluators)
        )

    @cached_property
    def _differs(self) -> Term:
        source, target = self.source, self.target
        returns = TRUE if target.returns.eq(source.returns) else target.returns
        agrees = both(returns, equal(source.seen, target.seen))
        return both(source.returns, negation(target.is_cut), negation(agrees))

    @cached_property
    def first_model(self) -> Model | None:
        """A possible difference, with float operations on scalars uninterpreted."""
        return self.theory.find_model(self._differs)

    def conclude(self) -> Proof:
        source, target = self.source, self.target
        if unproved := self._search(self._differs):
            return unproved
        # A cut counts as a trap, so a cut in the source would excuse anything.
        for run, premise in ((source, TRUE), (target, source.returns)):
            if (model := self.theory.find_model(both(premise, run.is_cut))) is not None:
                reached = [cut for cut in run.evaluator.cuts if z3.is_true(model.eval(cut.path, True))]
                return Proof(
                    False, f"{(reached or run.evaluator.cuts)[0].reason}, with no difference until then"
                )
        over_the_reals = self.graph is not None and self.graph.used_reals
        return Proof(True, self._how(over_the_reals), over_the_reals=over_the_reals)

    def _how(self, over_the_reals: bool) -> str:
        if self.theory.rules_out(self.source.returns):
            if self.theory.rules_out(TRUE):
                raise GaveUp("an operator gave different results on equal operands")
            return "the source traps on all inputs, so any target is equivalent to it"
        methods = [f"by induction over {', '.join(self.inductions)}"] if self.inductions else []
        methods += ["with recursion unrolled to its end"] if self.unrolled else []
        return ", ".join([_OVER_THE_REALS if over_the_reals else "equivalent on all inputs", *methods])

    def _search(self, differs: Term) -> Proof | None:
        """Look for a difference, first with float operations uninterpreted. None if there is none."""
        for floats in (False, True)[: 1 + bool(self.theory.definitions)]:
            if floats and self.inductions:
                break
            try:
                model = (
                    self.theory.find_model(differs, floats=True, share=0.25) if floats else self.first_model
                )
            except GaveUp as error:
                if not floats:
                    raise
                return Proof(False, f"the results depend on float arithmetic, on which {error}")
            if model is None:
                return None
            if (inputs := self._confirmed(model, differs, floats)) is not None:
                return Proof(False, "z3 found inputs on which the programs differ", inputs)
        cuts = [*self.source.evaluator.cuts, *self.target.evaluator.cuts]
        reason = "z3 found a possible difference that no run confirmed: the programs may agree by a law of"
        reason += " operators or an invariant of a closure's state, which are not modelled"
        if self.graph and self.graph.comparisons.seconds_left() <= 0:
            reason += "; the time for comparing elements ran out"
        return Proof(False, f"{cuts[0].reason}; {reason}" if cuts else reason)

    def _confirmed(self, model: Model, differs: Term, floats: bool) -> tuple[Value, ...] | None:
        if self.confirm is None:
            return None
        modules = self.source.evaluator.module, self.target.evaluator.module
        hints = [*islice(self.graph.counterexamples(), _HINTS)] if self.graph else []
        witnesses = Witnesses(self.source.evaluator, self.source.start, modules, hints)
        # Under induction a model is seldom real, and a run on it may be long.
        for _ in range(1 if self.inductions else _MODELS):
            for inputs in witnesses.candidates(
                model, floats, self.source.args, TupleType(self.signature.parameters)
            ):
                self.theory.seconds_left()
                # A passed-in function may return a reference whose contents the program has resized since.
                with suppress(InputError):
                    if self.confirm(inputs):
                        return inputs
            differs = both(differs, negation(both(*witnesses.scalars)))
            try:
                model = self.theory.find_model(differs, floats=floats, share=0.1)
            except GaveUp:
                break
            if model is None:
                break
        return None
