"""Start here: no caller can tell a program from what a pass makes of it.

Hypothesis draws well-typed programs that read and write references. The definitional interpreter runs each
before and after the pass, and compares the results, the traps, and the references that a caller can reach.
"""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

import relayspec as rs
from relayspec.checker.generate.inputs import Style, draw_inputs
from relayspec.checker.gradcheck import check_gradient
from relayspec.spec.operators.choices import SeededChoices

# `make run` checks the same properties on thousands of programs.
quick = settings(max_examples=40, deadline=None, derandomize=True)

WITH_REFERENCES = ["effects", "stores", "order"]
programs = rs.programs(profiles=WITH_REFERENCES)
pipelines = st.lists(
    st.sampled_from(["anf", "gnf", "pe", "dce", "cse", "inline", "fold"]), min_size=2, max_size=5
)


def assert_equivalent(before, after):
    verdict = rs.equivalent(before, after, runs=3)
    # A program that traps on every input decides nothing. Hypothesis fails a test that discards too many.
    assume(verdict.status != "inconclusive")
    assert verdict.status == "passed", verdict


@quick
@given(programs)
def test_a_normal_form(program):
    assert_equivalent(program, rs.transform(program, "anf"))


@quick
@given(programs)
def test_graph_normal_form(program):
    assert_equivalent(program, rs.transform(program, "gnf"))


@quick
@given(programs)
def test_partial_evaluation(program):
    assert_equivalent(program, rs.transform(program, "pe"))


@quick
@given(programs)
def test_dead_code_elimination(program):
    assert_equivalent(program, rs.transform(program, "dce"))


@quick
@given(programs, pipelines)
def test_any_pipeline(program, pipeline):
    assert_equivalent(program, rs.transform(program, ",".join(pipeline)))


@quick
@given(rs.programs(profiles=WITH_REFERENCES, differentiable=True), st.integers(0, 1000))
def test_the_gradient(program, seed):
    """It returns the program's own result, with the derivatives that forward mode finds independently."""
    inputs = draw_inputs(program, SeededChoices(seed), Style.ORDINARY)
    verdict = check_gradient(program, rs.gradient(program), inputs, SeededChoices(seed))
    assume(verdict.status != "inconclusive")
    assert verdict.status == "passed", verdict.message
