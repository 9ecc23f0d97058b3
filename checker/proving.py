"""Equivalence for all inputs. A model of z3's counts only once a run has shown the difference."""

from __future__ import annotations

from typing import Final

from ..interp.values import Value
from ..proofs.equivalence import prove_equivalent
from ..spec.module import Module
from .equivalence import Runs, Verdict, compare, differing
from .trial import Mismatch, Trial

_CALLERS_PER_MODEL: Final = 8


def by_proof(before: Module, after: Module, *, exact: bool, fuel: int, seconds: float = 20.0) -> Verdict:
    """`proved`, `differs` or `inconclusive`, for well-typed modules of one type."""
    shown: list[Verdict] = []

    def confirm(inputs: tuple[Value, ...]) -> bool:
        for seed in range(_CALLERS_PER_MODEL):
            trial = Trial(inputs, seed)
            outcome = compare(Runs(before), Runs(after), trial, exact=exact, fuel=fuel, target_fuel=fuel)
            if isinstance(outcome, Mismatch) and not outcome.out_of_fuel:
                shown.append(differing(trial, outcome))
                return True
        return False

    proof = prove_equivalent(before, after, seconds=seconds, confirm=confirm)
    return (
        shown[0]
        if shown
        else Verdict("proved" if proof.status == "proved" else "inconclusive", proof.message)
    )
