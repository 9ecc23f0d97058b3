"""A strategy lists the reduction steps of one kind for a program. A step may give an ill-typed module."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ...spec.module import Module
from .editing import Edit
from .program import Program

# Builds a candidate only when the search tries it.
Attempt: TypeAlias = Callable[[], Module | None]


@dataclass(frozen=True)
class Strategy:
    """If `batched`, `apply` takes any run of steps at once; if not, it is given one."""

    steps: Callable[[Program], Iterable[Any]]
    apply: Callable[[Program, Sequence[Any]], Module | None]
    batched: bool


def _apply_edits(program: Program, edits: Sequence[Edit]) -> Module:
    return program.edited({old: new for edit in edits for old, new in edit.items()})


def batched_edits(steps: Callable[[Program], Iterable[Edit]]) -> Strategy:
    return Strategy(steps, _apply_edits, batched=True)


def single_edits(steps: Callable[[Program], Iterable[Edit]]) -> Strategy:
    return Strategy(steps, _apply_edits, batched=False)


def attempts(steps: Callable[[Program], Iterable[Attempt]]) -> Strategy:
    return Strategy(steps, lambda _, chosen: chosen[0](), batched=False)
