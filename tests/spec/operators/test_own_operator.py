"""The example of a user's operator, through every tool that reads the table."""

from pathlib import Path

import pytest

import relayspec as rs
from relayspec.checker.subjects.loading import load_operators
from relayspec.proofs import prove, theorems
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.drawing import draw_call
from tests.values import f32, plain

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples/sum_of_squares.py"
TABLE = load_operators([str(EXAMPLE)])


def test_it_runs_and_has_a_gradient():
    module = rs.parse(
        "fn (%x: float32, %y: float32) { sum_of_squares((%x, %y), scale=0.5f) }", operators=TABLE
    )
    assert plain(rs.run(rs.gradient(module), f32(3), f32(4))) == (12.5, (3, 4))
    assert "sum_of_squares" not in rs.OPERATORS


def test_a_refusal_names_its_constraint():
    with pytest.raises(rs.TypeCheckError, match="sum_of_squares/same-dtype"):
        rs.typecheck(rs.parse("sum_of_squares((1f, 1f64))", operators=TABLE))


def test_calls_are_drawn_with_no_hook():
    choices = SeededChoices(0)
    calls = [draw_call(TABLE["sum_of_squares"], choices) for _ in range(40)]
    assert {len(operands[0].fields) for operands, _ in calls} == {1, 2, 3}
    assert len({attrs.get("scale") for _, attrs in calls}) > 3


def test_its_theorems_are_proved():
    results = prove(theorems("sum_of_squares", operators=TABLE), TABLE)
    assert [each.extent for each in results] == ["up to rank 5", "up to rank 5", "at 8 shapes"]


def test_the_manual_shows_the_file_as_it_is():
    assert EXAMPLE.read_text() in (ROOT / "docs/operators.md").read_text()
