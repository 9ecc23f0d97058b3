"""The reducer: it minimises a failing program, its inputs and its pipeline, by well-typed steps."""

from .pipelines import minimize_pipeline
from .search import Reduction, minimize
from .values import minimize_inputs

__all__ = ["Reduction", "minimize", "minimize_inputs", "minimize_pipeline"]
