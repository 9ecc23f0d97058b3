"""A campaign's report, for people and for CI servers."""

from .html import as_html
from .junit import as_junit
from .terminal import as_text

__all__ = ["as_html", "as_junit", "as_text"]
