"""An executable specification of Relay, and a checker for compiler passes."""

from .interp import Data, Ref, run
from .passes import transform
from .passes.gradient import gradient, split, vjp
from .spec.errors import ParseError, RelayError, Trap, TypeCheckError
from .spec.module import Module, size
from .spec.text import load, parse
from .spec.typecheck import typecheck

__all__ = [
    "Data",
    "Module",
    "ParseError",
    "Ref",
    "RelayError",
    "Trap",
    "TypeCheckError",
    "gradient",
    "load",
    "parse",
    "run",
    "size",
    "split",
    "transform",
    "typecheck",
    "vjp",
]
