"""Module-to-module transformations."""
