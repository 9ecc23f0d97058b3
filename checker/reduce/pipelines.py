"""Dropping the passes that a failure does not need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import TypeVar

T = TypeVar("T")


def minimize_pipeline(passes: Sequence[T], still_fails: Callable[[list[T]], bool]) -> list[T]:
    """A non-empty part of `passes`, in order, from which no run of neighbours can be dropped."""
    kept = list(passes)
    while True:
        runs = sorted(combinations(range(len(kept) + 1), 2), key=lambda run: (run[0] - run[1], -run[0]))
        shorter = (kept[:start] + kept[end:] for start, end in runs)
        better = next((each for each in shorter if each and still_fails(each)), None)
        if better is None:
            return kept
        kept = better
