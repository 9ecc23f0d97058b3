"""The definitional interpreter."""
