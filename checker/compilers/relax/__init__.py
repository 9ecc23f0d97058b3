"""Today's TVM, whose IR is Relax, as a subject.

This package is imported without TVM. `writer`, `reader`, `driver` and `script` import it, and only workers
import those.
"""

from __future__ import annotations

from importlib.util import find_spec
from typing import Final

from ....spec.errors import InputError
from ...subjects.subject import Description, Subject
from .stages import BUILD, FOLD, GRADIENT, REARRANGING, parse_stages
from .subjects import Compiled, ReadBack

__all__ = ["rebuild", "select"]

_DEFAULT: Final = (GRADIENT, *REARRANGING, FOLD, BUILD, f"{GRADIENT},{BUILD}")


def select(passes: str | None = None, **settings: str) -> list[Subject]:
    """The subject for a pipeline of Relax passes, or one for each default pipeline."""
    if settings:
        raise InputError(
            f"the subject relax takes no --{min(settings)}: it uses the TVM that is installed here"
        )
    if find_spec("tvm") is None or find_spec("tvm_ffi") is None:
        raise InputError('the subject relax needs TVM: pip install "relayspec[tvm]"')
    pipelines = map(parse_stages, _DEFAULT if passes is None else [passes])
    return [(Compiled if stages[-1].name == BUILD else ReadBack)(stages) for stages in pipelines]


def rebuild(description: Description) -> Subject:
    return select(description["passes"])[0]
