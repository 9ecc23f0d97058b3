"""The typed reducer: a failing program, its inputs and its pipeline, made as small as they will go."""

from .pipelines import minimize_pipeline
from .search import Reduction, minimize
from .values import minimize_inputs

__all__ = ["Reduction", "minimize", "minimize_inputs", "minimize_pipeline"]
