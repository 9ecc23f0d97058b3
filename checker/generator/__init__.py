"""Random well-typed programs."""

from .grammar import generate
from .options import FEATURES, PROFILES, Options
from .strategy import HypothesisChoices, programs

__all__ = ["FEATURES", "PROFILES", "HypothesisChoices", "Options", "generate", "programs"]
