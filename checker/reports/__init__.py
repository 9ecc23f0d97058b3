"""A campaign's report, for people and for CI servers."""

from .junit import as_junit
from .terminal import as_text

__all__ = ["as_junit", "as_text"]
