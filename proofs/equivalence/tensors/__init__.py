"""Proofs that two tensors of known shape are equal, from the formulas of the operators that compute them."""
