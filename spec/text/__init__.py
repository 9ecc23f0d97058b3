"""Relay's text format."""

from .parser import load, parse, prelude
from .printer import Printer, print_module

__all__ = ["Printer", "load", "parse", "prelude", "print_module"]
