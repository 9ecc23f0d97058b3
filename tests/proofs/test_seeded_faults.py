"""Every seeded fault in a relation or a gradient rule is refuted."""

import pytest

import relayspec as rs
from relayspec.checker.faults import FAULTS
from relayspec.proofs import prove, theorems
from relayspec.spec.module import Module
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.drawing import draw_call
from relayspec.spec.syntax import Function, OpCall, Var


def changed_operator(fault):
    table = fault.subject().table
    (op,) = (name for name, operator in table.items() if operator is not rs.OPERATORS[name])
    return op, table


def some_drawn_gradient_is_ill_typed(op, table):
    choices = SeededChoices(op)
    for _ in range(40):
        operands, attrs = draw_call(table[op], choices, dtypes=("float64", "float32", "int32", "bool"))
        params = tuple(Var("x", each) for each in operands)
        try:
            rs.gradient(
                Module({"main": Function(params, OpCall(op, params, attrs))}, operators=table), "first_order"
            )
        except rs.RelayError:
            return True
    return False


@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if fault.place == "relation"])
def test_a_wrong_relation_is_refuted(name):
    op, table = changed_operator(FAULTS[name])
    laws_first = [each for each in reversed(theorems(op, operators=table)) if each.name.startswith(op)]
    assert any(result.counterexample for result in prove(laws_first, table))


def test_a_wrong_rule_is_refuted_if_sampling_shows_a_wrong_type():
    rules = {name: changed_operator(fault) for name, fault in FAULTS.items() if fault.place == "rule"}
    ill_typed = {name: each for name, each in rules.items() if some_drawn_gradient_is_ill_typed(*each)}
    assert {"bias-keeps-exclude", "concatenate-splits-evenly"} < set(ill_typed)
    for name, (op, table) in ill_typed.items():
        (result,) = prove(theorems(f"{op}/gradient", operators=table), table)
        assert result.status == "refuted", name
        assert result.counterexample.checker_says.startswith("refused"), name


@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if fault.place == "rule"])
def test_a_wrong_rule_is_refuted_by_a_run(name):
    op, table = changed_operator(FAULTS[name])
    (result,) = prove(theorems(f"{op}/adjoint", operators=table), table)
    assert result.status == "refuted"
    assert result.counterexample.complaint.startswith(("on (", "the rule is ill-typed"))
