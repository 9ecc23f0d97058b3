"""Equivalence for all inputs. A model of z3's counts only once a run has shown the difference."""

from __future__ import annotations

from typing import Final

from ...interp.observation import has_plain_interface
from ...interp.values import Value
from ...proofs.equivalence import prove_equivalent
from ...spec.module import Module
from .mismatch import Mismatch
from .run_both import run_both
from .status import Skip, Status
from .trial import Runs, Trial
from .verdict import Verdict, witnessed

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
            result = run_both(Runs(before), Runs(after), trial, fuel, exact=exact, target_fuel=fuel)
            if isinstance(result, Mismatch) and not result.unfinished:
                shown.append(witnessed(trial, result))
                return True
            if isinstance(result, Mismatch) or result is Skip.SOURCE_OUT_OF_FUEL:
                break
        return False

    proof = prove_equivalent(before, after, exact=exact, seconds=seconds, confirm=confirm)
    status = Status.PROVED if proof.proved else Status.INCONCLUSIVE
    return shown[0] if shown else Verdict(status, proof.reason, over_the_reals=proof.over_the_reals)
