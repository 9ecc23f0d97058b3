"""Proofs that a gradient rule computes the right values: the adjoint of the derivative of the formula."""

from .theorem import adjoint_theorems, why_unproved

__all__ = ["adjoint_theorems", "why_unproved"]
