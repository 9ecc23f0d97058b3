"""Proofs with z3: about operators and rewrites here, and about two programs in `equivalence`."""

from .catalogue import prove, theorems
from .theorem import Counterexample, Result, Theorem

__all__ = ["Counterexample", "Result", "Theorem", "prove", "theorems"]
