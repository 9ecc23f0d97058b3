"""Random well-typed programs."""

from .grammar import generate
from .mutation import mutate
from .options import FEATURES, PROFILES, Options
from .strategy import programs

__all__ = ["FEATURES", "PROFILES", "Options", "generate", "mutate", "programs"]
