"""What a seeded fault is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from ...spec.module import Module
from ...spec.operators import OPERATORS, Operator
from ..subjects.pipeline import PythonPass
from ..subjects.subject import Description, OperatorsUnderTest, Subject

Transformation: TypeAlias = Callable[[Module], Module]


@dataclass(frozen=True)
class Fault:
    """`place` is "pass", "rule" or "relation". `report` names the bug report that it reproduces, if any."""

    name: str
    place: str
    summary: str
    subject: Callable[[], Subject]
    report: str = ""


class _FaultyPass(PythonPass):
    """Checked just as a user's function is, so the generator cannot lean towards the pass."""

    def description(self) -> Description:
        return {"kind": "fault", "name": self.name}


def in_pass(name: str, summary: str, run: Transformation, report: str = "", **settings: Any) -> Fault:
    return Fault(name, "pass", summary, lambda: _FaultyPass(run, name=name, **settings), report)


def in_operator(
    place: str, name: str, summary: str, op: str, change: Callable[[Operator], Any], report: str = ""
) -> Fault:
    """`change` makes the wrong rule or relation from the right operator."""

    def subject() -> Subject:
        right = OPERATORS[op]
        wrong = replace(right, **{"gradient" if place == "rule" else "relation": change(right)})
        return OperatorsUnderTest(name, OPERATORS.extend(wrong), {"kind": "fault", "name": name})

    return Fault(name, place, summary, subject, report)
