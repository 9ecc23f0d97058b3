import json

import pytest
from click.testing import CliRunner

from relayspec.cli import main

OVERRIDE = """
from dataclasses import replace
from relayspec.operators import OPERATORS, TensorType
MINE = replace(OPERATORS["tanh"], name="mine", {})
"""


def prove(*args):
    return CliRunner().invoke(main, ["prove", *map(str, args)])


def test_each_line_has_its_status():
    result = prove("tanh/valid", "reverse", "--jobs", 1)
    assert result.exit_code == 0
    assert result.stdout.endswith("\n4 theorems: 2 up to rank 5, 1 every size up to rank 2, 1 every rank\n")


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_json_and_queries_from_two_jobs(tmp_path):
    result = prove("repeat", "--json", "--jobs", 2, "--smtlib", tmp_path / "queries")
    records = json.loads(result.stdout)["theorems"]
    assert [(each["name"], each["rank"], each["at_drawn_shapes"]) for each in records] == [
        ("repeat/valid", 5, False),
        ("repeat/gradient", 5, False),
        ("repeat/adjoint", None, True),
    ]
    assert "(check-sat)" in (tmp_path / "queries/repeat--gradient.smt2").read_text()


@pytest.mark.parametrize(
    ("change", "status", "shown"),
    [
        ("gradient=lambda call, x: [x.apply('sum')]", 1, "type checker: refused"),
        ("relation=lambda _, attrs, x: TensorType(map(int, x.shape), x.dtype)", 3, "mine/valid is unknown"),
    ],
)
def test_a_users_operator(tmp_path, change, status, shown):
    (tmp_path / "mine.py").write_text(OVERRIDE.format(change))
    result = prove("mine", "--jobs", 1, "--operators", tmp_path / "mine.py")
    assert result.exit_code == status
    assert shown in result.stdout


def test_a_misspelt_name_gets_a_hint():
    result = prove("concatenat")
    assert result.exit_code == 2
    assert "did you mean concatenate" in result.stderr


def test_list_states_the_theorems():
    assert "`exclude` is the complement" in prove("sum", "--list").stdout
