"""Module-to-module transformations."""

from .definition import Pass
from .pipeline import PASSES, parse_pipeline, transform

__all__ = ["PASSES", "Pass", "parse_pipeline", "transform"]
