"""The forms in which a program is written back: that of the file that it came from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..frontends.loading import RelaxInput
from ..frontends.relax import to_relax
from ..spec.module import MAIN, Module
from ..spec.syntax import Function, Tuple

_EMPTY = Module({MAIN: Function((), Tuple(()))})


class Format(NamedTuple):
    """`write` gives the text of a module or an IRModule. `comment` starts a comment, if there are any."""

    suffix: str
    comment: str | None
    write: Callable[[Any], str]

    def empty_program(self) -> str:
        return self.write(_EMPTY if self is RELAY else to_relax(_EMPTY))


RELAY = Format(".relay", "//", str)


def format_of(given: Module | RelaxInput) -> Format:
    if isinstance(given, Module):
        return RELAY
    import tvm

    from ..checker.compilers.relax.listing import file_text

    return Format(".py", "#", file_text) if given.source else Format(".json", None, tvm.ir.save_json)
