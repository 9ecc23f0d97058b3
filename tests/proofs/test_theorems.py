"""What is true is proved, and nothing is called proved that was not."""

import operator
from dataclasses import replace
from itertools import product

import pytest
import z3

import relayspec as rs
from relayspec.operators import TensorType
from relayspec.passes import layout, simplify
from relayspec.proofs import Theorem, prove, solver, theorems


def result_of(name, **fields):
    table = rs.OPERATORS.extend(replace(rs.OPERATORS[name.split("/")[0]], **fields))
    return next(prove(theorems(name, operators=table), table))


def proof_of(check):
    return next(prove([Theorem("test", "", (), check)]))


@pytest.mark.parametrize(
    ("name", "extent"),
    [
        ("add/gradient", "every rank"),
        ("nn.bias_add/accepts", "every rank"),
        ("concatenate/associative", "every rank"),
        ("sum/exclude", "every rank"),
        ("tile/gradient", "up to rank 5"),
        ("nn.max_pool2d/windows", "up to rank 5"),
        ("layout_transform/inverts", "up to rank 5"),
        ("simplify/idle-transpose", "up to rank 5"),
    ],
)
def test_a_true_theorem_is_proved(name, extent):
    (result,) = prove(theorems(name))
    assert (result.extent, result.cases > 0) == (extent, True)


def test_every_operator_and_rewrite_has_its_theorems():
    names = [each.name for each in theorems()]
    assert len(names) == len(set(names))
    assert set(names) >= {f"{op}/{kind}" for op in rs.OPERATORS for kind in ("valid", "gradient")}
    assert set(names) >= {f"simplify/{rule.name}" for rule in simplify.RULES}
    assert set(names) >= {f"layout/{rule.name}" for rule in layout.RULES}
    assert {each.operators for each in theorems("sum")} == {("sum",)}


def test_a_relation_that_mixes_axes_is_not_proved_for_every_rank():
    result = result_of("copy/valid", relation=lambda _, attrs, x: TensorType([sum(x.shape)], x.dtype))
    assert result.extent == "up to rank 5"


def test_premises_that_contradict_each_other_prove_nothing():
    def relation(require, attrs, data):
        require("impossible", data.rank == 1 and data.shape[0] * 2 == 7)
        return data

    result = result_of("copy/valid", relation=relation)
    assert (result.status, result.reason) == ("refuted", "its premises cannot be satisfied")


def test_a_size_that_is_needed_as_a_number_gives_unknown():
    result = result_of("copy/valid", relation=lambda _, attrs, x: TensorType(map(int, x.shape), x.dtype))
    assert result.status == "unknown"


def test_what_z3_cannot_decide_is_unknown(monkeypatch):
    monkeypatch.setattr(solver, "_ATTEMPTS", [(z3.SimpleSolver, 6, 2000)])

    def fermat(case):
        a, b, c = (case.unknowns.integer(1) for _ in range(3))
        case.claim(a * a * a + b * b * b != c * c * c, "a sum of cubes is a cube")

    assert proof_of(fermat).status == "unknown"


@pytest.mark.parametrize("divide", [operator.floordiv, operator.mod])
def test_symbolic_division_rounds_as_python_does(divide):
    def agrees(case):
        x, y = case.each(list(product((-7, 6, 7), (-2, 1, 2))))
        a, b = case.unknowns.integer(None), case.unknowns.integer(None)
        case.assume((a == x) & (b == y))
        for pair in ((a, b), (a, y), (x, b)):
            case.claim(divide(*pair) == divide(x, y), "it differs")

    assert proof_of(agrees).status == "proved"


def test_the_written_queries_have_the_answers_that_they_state():
    (result,) = prove(theorems("concatenate/one-source"), smtlib=True)
    queries = result.smtlib.split("(reset)")[:-1]
    assert len(queries) == result.queries
    assert ":status unsat" in result.smtlib
    for query in queries:
        fresh = z3.Solver()
        fresh.from_string(query)
        assert f":status {fresh.check()})" in query
