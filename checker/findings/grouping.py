"""Listing findings that are probably one bug as one finding with variants, so that reports stay short."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Final

from ...spec.operators import OPERATORS
from ..subjects.failure import Kind
from .cause import WRONG_RESULTS
from .finding import Finding

_MOST_PER_KEY: Final = 5


def group(findings: Iterable[Finding]) -> list[Finding]:
    """The findings, the clearest first, each with those that resemble it as its `variants`."""
    groups: list[list[Finding]] = []
    for finding in sorted(flatten(findings), key=lambda each: (each.complexity, str(each.cause))):
        key = finding.cause.key, finding.origin
        same_key = [each for each in groups if (each[0].cause.key, each[0].origin) == key]
        similar = [each for each in same_key if _resembles(finding, each[0])]
        if similar or len(same_key) >= _MOST_PER_KEY:
            (similar or same_key)[0].append(finding)
        else:
            groups.append([finding])
    return [replace(first, variants=tuple(rest)) for first, *rest in groups]


def flatten(findings: Iterable[Finding]) -> list[Finding]:
    """The findings and their variants, as equals."""
    return [each for first in findings for each in (replace(first, variants=()), *first.variants)]


def _resembles(finding: Finding, clearer: Finding) -> bool:
    if finding.kind not in WRONG_RESULTS or not finding.minimised or clearer.cause.is_part_of(finding.cause):
        return True
    if finding.kind in (Kind.GRADIENT, Kind.RELATION):
        # Each operator has a gradient rule and a type relation of its own.
        return False
    same_edit = finding.cause.makes == clearer.cause.makes
    return same_edit and _classes(finding.cause.needs) == _classes(clearer.cause.needs)


def _classes(needs: Sequence[str]) -> set[object]:
    """A rewrite tends to treat a class of operators alike, such as all reductions."""
    return {OPERATORS[name].traits.fusion if name in OPERATORS else name for name in needs}
