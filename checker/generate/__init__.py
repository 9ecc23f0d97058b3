"""Random well-typed programs."""

from .engine import new_test_case
from .grammar import generate
from .mutation import mutate
from .options import FEATURES, PROFILES, Options
from .strategy import example, programs

__all__ = ["FEATURES", "PROFILES", "Options", "example", "generate", "mutate", "new_test_case", "programs"]
