"""Equivalence of two programs on all inputs."""

from .prover import Proof, prove_equivalent

__all__ = ["Proof", "prove_equivalent"]
