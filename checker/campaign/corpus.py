"""The user's own programs, for a campaign to try and to mutate."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from ...frontends.loading import RelaxInput, as_module, is_program, load_input, program_files
from ...spec.errors import InputError
from ...spec.module import MAIN, Module
from ...spec.operators import OperatorTable
from ...spec.typecheck import typecheck
from ..compilers import relax
from ..subjects.program import Program

PathLike: TypeAlias = str | os.PathLike[str]
# Files, folders, our modules and TVM's, alone or in a list.
Corpus: TypeAlias = Any


def read_corpus(
    corpus: Corpus, table: OperatorTable, *, keep_relax: bool
) -> tuple[tuple[Module, ...], tuple[Program, ...]]:
    """The corpus as modules of ours and, with `keep_relax`, its Relax functions as they are instead.

    Relax passes must run on those, since a translation drops attributes and blocks that may trigger them.
    """
    modules: list[Module] = []
    originals: list[Program] = []
    for each in _programs(corpus, table):
        if keep_relax and isinstance(each, RelaxInput):
            originals += relax.programs_of(each.ir_module, each.entry, table)
        else:
            modules.append(as_module(each, operators=table))
            typecheck(modules[-1])
    return tuple(modules), tuple(originals)


def _programs(corpus: Corpus, table: OperatorTable) -> Iterator[Module | RelaxInput]:
    if is_program(corpus):
        yield corpus if isinstance(corpus, Module | RelaxInput) else RelaxInput(corpus)
    elif isinstance(corpus, str | os.PathLike):
        path = Path(corpus)
        files = program_files(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"there is no program in {path}")
        for file in files:
            program = load_input(file, table)
            if isinstance(program, Module) and MAIN not in program.functions:
                raise InputError(f"{file} has no @main, so it cannot be run")
            yield program
    elif isinstance(corpus, Iterable):
        for each in corpus:
            yield from _programs(each, table)
    else:
        raise InputError(f"a corpus holds modules, files and folders, not {corpus!r}")
