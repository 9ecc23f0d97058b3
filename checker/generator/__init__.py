"""Random well-typed programs."""

from .grammar import generate
from .mutation import mutate
from .options import FEATURES, PROFILES, Options
from .reach import Reach
from .strategy import programs

__all__ = ["FEATURES", "PROFILES", "Options", "Reach", "generate", "mutate", "programs"]
