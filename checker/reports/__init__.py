"""A campaign's report, for people and for CI servers."""

from .html import as_html
from .junit import as_junit

__all__ = ["as_html", "as_junit"]
