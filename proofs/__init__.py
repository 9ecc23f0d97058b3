"""Proofs with z3."""
