"""The language: syntax, text format, typing, operators and the prelude."""
