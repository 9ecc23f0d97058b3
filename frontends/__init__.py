"""Readers of other formats. Each turns an outside program into a module, and judges nothing."""
