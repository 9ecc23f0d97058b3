"""Equivalence for all inputs. A model of z3's counts only once a run has shown the difference."""

from __future__ import annotations

from typing import Final

from ...interp.observation import has_plain_interface
from ...interp.values import Value
from ...proofs.equivalence import prove_equivalent
from ...spec.module import Module
from .equivalence import Runs, Verdict, compare, differing
from .trial import SOURCE_OUT_OF_FUEL, Mismatch, Trial

_CALLERS_PER_MODEL: Final = 8
# A model may well start a loop of 2**31 rounds.
_FUEL_PER_MODEL: Final = 100_000


def by_proof(before: Module, after: Module, *, exact: bool, fuel: int, seconds: float = 20.0) -> Verdict:
    """`proved`, `differs` or `inconclusive`, for well-typed modules of one type."""
    shown: list[Verdict] = []
    callers = 1 if has_plain_interface(before) else _CALLERS_PER_MODEL
    fuel = min(fuel, _FUEL_PER_MODEL)

    def confirm(inputs: tuple[Value, ...]) -> bool:
        for seed in range(callers):
            trial = Trial(inputs, seed)
            outcome = compare(Runs(before), Runs(after), trial, exact=exact, fuel=fuel, target_fuel=fuel)
            if isinstance(outcome, Mismatch) and not outcome.out_of_fuel:
                shown.append(differing(trial, outcome))
                return True
            if isinstance(outcome, Mismatch) or outcome == SOURCE_OUT_OF_FUEL:
                break
        return False

    proof = prove_equivalent(before, after, seconds=seconds, confirm=confirm)
    return shown[0] if shown else Verdict("proved" if proof.proved else "inconclusive", proof.reason)
