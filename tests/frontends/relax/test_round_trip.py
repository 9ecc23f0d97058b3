"""A program that is written as Relax and read again means what it did."""

from dataclasses import replace

import pytest

import relayspec as rs
from relayspec.checker.generate import Options, example
from relayspec.frontends.relax.mappings import DIFFERENTIATED, OURS
from relayspec.frontends.relax.writer_rules import REARRANGED, shared_operators
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.drawing import draw_call
from relayspec.spec.syntax import Function, OpCall, Var

pytest.importorskip("tvm")


def survives(module, exact):
    """False if Relax cannot express it."""
    try:
        written = rs.to_relax(module)
    except rs.Unsupported:
        return False
    verdict = rs.equivalent(module, rs.from_relax(written), exact=exact, runs=2)
    assert verdict.status not in ("differs", "invalid"), f"{verdict}\n{module}"
    return True


def test_the_table_names_only_operators_and_attributes_of_ours():
    assert DIFFERENTIATED <= shared_operators() <= set(rs.OPERATORS)
    for name, mapping in OURS.items():
        assert set(mapping.attrs) <= {each.name for each in rs.OPERATORS[name].attributes}


def test_every_shared_operator():
    for name in sorted(shared_operators()):
        operator, choices, survived = rs.OPERATORS[name], SeededChoices(name), 0
        for _ in range(14 if operator.attributes else 2):
            types, attrs = draw_call(operator, choices)
            params = tuple(Var("x", each) for each in types)
            survived += survives(
                rs.Module({"main": Function(params, OpCall(name, params, attrs))}), name not in REARRANGED
            )
        assert survived, name


def test_generated_programs():
    from relayspec.checker.compilers.relax.hints import RelaxHints

    options = replace(RelaxHints(None).restrict(Options()), size=40)
    assert sum(survives(example(seed, options), exact=False) for seed in range(25)) > 18
