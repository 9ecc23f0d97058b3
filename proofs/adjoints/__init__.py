"""Proofs that a gradient rule computes the right values: the adjoint of the derivative of the formula."""

from .theorem import AdjointTheorem, adjoint_theorems, prove_adjoint

__all__ = ["AdjointTheorem", "adjoint_theorems", "prove_adjoint"]
