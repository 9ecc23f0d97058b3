"""`rs.equivalent`: is one program observationally equivalent to another?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Final, NamedTuple

from ...frontends.loading import paired_functions
from ...frontends.relax import is_relax
from ...interp.evaluator import DEFAULT_FUEL
from ...interp.values import Value
from ...spec.errors import InputError, TypeCheckError
from ...spec.module import Module
from ...spec.omitted import omission_note, omitted_constants
from ...spec.operators.choices import SeededChoices
from ...spec.typecheck import typecheck
from ..generate.inputs import Style
from .folding import why_constants_may_differ
from .interface import interface_change
from .mismatch import Mismatch
from .printed_scales import with_other_scales
from .run_both import RunResult, run_both
from .status import Skip, Status
from .trial import Runs, Trial, Trials, draw_trial
from .verdict import Budget, Verdict, decide

__all__ = ["Verdict", "equivalent"]

_FIRST_FUEL: Final = 10_000
_ORDINARY_RUNS: Final = 2
_SPARE_RUNS: Final = 12
_RUNS_FOR_A_PLAINER_WITNESS: Final = 20
_SCALES_NOTE: Final = "some elements differ, by no more than the digits that TVM leaves off a scale explain"


def equivalent(
    before: object,
    after: object,
    prove: bool = False,
    *,
    exact: bool = True,
    inputs: Sequence[Value] | None = None,
    runs: int = 100,
    seconds: float = 5.0,
    seed: int = 0,
    fuel: int = DEFAULT_FUEL,
) -> Verdict:
    """Whether, wherever `before` returns, `after` returns something that no caller can tell apart.

    Tries `inputs`, if given, and then drawn ones until `runs` or `seconds` are used up. With `exact=False`,
    floats are compared with a tolerance. With `prove`, z3 then tries to cover all inputs. Of two Relax
    modules, each public function is compared.
    """
    if not all(isinstance(each, Module) or is_relax(each) for each in (before, after)):
        raise InputError("equivalent compares two modules; rs.parse(text) and rs.load(path) make one")
    settings = _Settings(prove, exact, inputs, runs, seconds, seed, fuel)
    verdicts = []
    for name, source, target in paired_functions(before, after):
        verdict = _allowing_for_omitted(_verdict(source, target, settings), source, target)
        verdicts.append(replace(verdict, message=f"in {name}: {verdict.message}") if name else verdict)
    return max(verdicts, key=lambda each: list(Status).index(each.status))


class _Settings(NamedTuple):
    prove: bool
    exact: bool
    inputs: Sequence[Value] | None
    runs: int
    seconds: float
    seed: int
    fuel: int


def _verdict(before: Module, after: Module, settings: _Settings) -> Verdict:
    prove, exact, inputs, runs, seconds, seed, fuel = settings
    if complaint := _why_invalid(before, after):
        return Verdict(Status.INVALID, complaint)
    choices = SeededChoices(seed)
    own = [] if inputs is None else [Trial(_with_drawn_constants(before, inputs, seed), seed)]
    # Ordinary numbers come first, as they make the clearest witness.
    ordinary = [draw_trial(before, choices, Style.ORDINARY) for _ in range(min(runs, _ORDINARY_RUNS))]
    budget = Budget(
        runs=len(own) + runs,
        spare_runs=min(runs, _SPARE_RUNS),
        first_fuel=min(fuel, _FIRST_FUEL),
        fuel=fuel,
        seconds=seconds,
        plainer_runs=_RUNS_FOR_A_PLAINER_WITNESS,
    )
    trials = Trials(before, choices, own + ordinary, finite=not exact)
    compare = _Comparison(before, after, exact, fuel, own)
    verdict = decide(compare, before, after, trials, budget)
    if verdict.reason is Skip.TARGET_OUT_OF_FUEL:
        # A loop takes long to use up all the fuel, so the target gets it only if nothing else differs.
        compare.target_fuel = fuel
        verdict = decide(compare, before, after, trials, budget)
    if verdict.status is Status.DIFFERS and (alternatives := [*with_other_scales(before)]):
        compare.alternatives = alternatives
        verdict = decide(compare, before, after, trials, budget)
        return verdict if verdict.mismatch else replace(verdict, message=f"{verdict.message}; {_SCALES_NOTE}")
    return _with_proof(verdict, before, after, exact, fuel) if prove and not verdict.mismatch else verdict


def _with_drawn_constants(module: Module, inputs: Sequence[Value], seed: int) -> tuple[Value, ...]:
    if not 0 < len(module.main.params) - len(inputs) <= len(omitted_constants(module)):
        return tuple(inputs)
    return (*inputs, *draw_trial(module, SeededChoices(seed), Style.ORDINARY).inputs[len(inputs) :])


def _allowing_for_omitted(verdict: Verdict, before: Module, after: Module) -> Verdict:
    if verdict.status is Status.INVALID or not (note := omission_note(before)):
        return verdict
    if verdict.status is Status.DIFFERS and (reason := why_constants_may_differ(before, after)):
        message = (
            f"the results differ if constants are shared by index, but a pass may have folded or renumbered "
            f"them: {reason}; print both programs with their metadata, by `astext(show_meta_data=True)`"
        )
        return Verdict(Status.INCONCLUSIVE, message, verdict.runs, verdict.skipped)
    return replace(verdict, message=f"{verdict.message}; {note}, shared by index")


class _Comparison:
    """The user's own input gets all the fuel. The target gets `target_fuel` until it uses that up."""

    def __init__(self, before: Module, after: Module, exact: bool, fuel: int, own: Sequence[Trial]) -> None:
        self.sides = Runs(before), Runs(after)
        self.exact = exact
        self.fuel = fuel
        self.target_fuel = 0
        self.own = own
        self.alternatives: Sequence[Module] = ()

    def __call__(self, trial: Trial, fuel: int) -> RunResult:
        fuel = self.fuel if trial in self.own else fuel
        result = run_both(
            *self.sides,
            trial,
            fuel,
            exact=self.exact,
            target_fuel=self.target_fuel,
            alternatives=self.alternatives,
        )
        if isinstance(result, Mismatch) and result.unfinished:
            self.target_fuel = 0
        return result


def _with_proof(sampled: Verdict, before: Module, after: Module, exact: bool, fuel: int) -> Verdict:
    # z3 is slow to import.
    from .proving import by_proof

    proof = by_proof(before, after, exact=exact, fuel=fuel)
    if proof.status is Status.INCONCLUSIVE:
        return replace(sampled, message=f"{sampled.message}; not proved: {proof.message}")
    return replace(proof, runs=sampled.runs, skipped=sampled.skipped)


def _why_invalid(before: Module, after: Module) -> str | None:
    for role, module in (("source", before), ("target", after)):
        try:
            typecheck(module)
        except TypeCheckError as error:
            return f"the {role} is not a valid program: {error}"
    return interface_change(before, after)
