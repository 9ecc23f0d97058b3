"""What holds of every entry in the table: relations are tied to kernels, and constraints to tests."""

from collections import defaultdict
from contextlib import suppress
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relayspec import OPERATORS, LimitError, Trap, TypeCheckError
from relayspec.interp.kernels import bytes_needed, type_of_operand
from relayspec.spec.limits import MAX_RANK
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.definition import require_now
from relayspec.spec.operators.drawing import NoCall, draw_call
from relayspec.spec.operators.refusals import near_misses
from relayspec.spec.types import ANY, DTYPES, FLOATS, TensorType, TupleType, float_limits, subtypes

each_operator = pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)


def awkward_value(of, choices):
    """Small numbers, and now and then the dtype's extremes."""
    if isinstance(of, TupleType):
        return tuple(awkward_value(field, choices) for field in of.fields)
    if of.dtype == "bool":
        pool = [False, True]
    elif of.dtype in FLOATS:
        pool = [0, 1, 2, -1, -0.0, 0.5, np.nan, np.inf, -np.inf, float_limits(of.dtype).max]
    else:
        pool = [0, 1, 2, max(-1, np.iinfo(of.dtype).min), np.iinfo(of.dtype).min, np.iinfo(of.dtype).max]
    elements = np.array(pool[: choices.integer(1, len(pool))], of.dtype)
    value = np.array(np.random.default_rng(choices.integer(0, 1 << 30)).choice(elements, of.shape), of.dtype)
    value.flags.writeable = False
    return value


def assert_runs_as_predicted(operator, operands, attrs, choices):
    settings = operator.settings(attrs)
    related = operator.relate(require_now, settings, operands)
    if bytes_needed(related) > 1 << 20:
        return
    if isinstance(related, TensorType) and related.rank > MAX_RANK:
        with pytest.raises(LimitError, match="rank"):
            operator.result_type(settings, operands)
        return
    predicted = operator.result_type(settings, operands)
    try:
        result = operator.evaluate(settings, [awkward_value(each, choices) for each in operands])
    except Trap:
        assert operator.may_trap(settings, *operands), (operands, attrs)
    else:
        assert type_of_operand(result) == predicted, (operands, attrs)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(list(OPERATORS)), st.integers(0, 1 << 32))
def test_accepted_calls_run_and_have_the_predicted_type(op, seed):
    choices = SeededChoices(seed)
    assert_runs_as_predicted(OPERATORS[op], *draw_call(OPERATORS[op], choices, dtypes=DTYPES), choices)


@each_operator
def test_near_misses_are_refused_or_run_and_each_constraint_can_be_met(operator):
    choices, met = SeededChoices(operator.name), set()

    def require(name, condition):
        require_now(name, condition)
        met.add(name)

    for attempt, (operands, attrs) in enumerate(islice(near_misses(operator, choices), 3000)):
        with suppress(TypeCheckError):
            operator.relate(require, operator.settings(attrs), operands)
            if attempt < 40:
                assert_runs_as_predicted(operator, operands, attrs, choices)
        if attempt >= 40 and met == set(operator.constraints):
            break
    assert met == set(operator.constraints)


@each_operator
def test_draws_reach_every_attribute_and_respect_wishes(operator):
    choices, seen = SeededChoices(0), defaultdict(set)
    for _ in range(60):
        operands, attrs = draw_call(operator, choices)
        for name, value in vars(operator.settings(attrs)).items():
            seen[name].add(value)
    assert [name for name, values in seen.items() if len(values) == 1] == []
    with suppress(NoCall):
        assert draw_call(operator, choices, first=operands[0] if operands else None)[0][:1] == operands[:1]
    allowed = ("float64", "int32", "bool")
    operands, attrs = draw_call(operator, choices, dtypes=allowed)
    types = subtypes(TupleType((*operands, operator.result_type(operator.settings(attrs), operands))))
    assert {each.dtype for each in types if isinstance(each, TensorType)} <= set(allowed)


def blurred(of, choices):
    if isinstance(of, TupleType):
        return TupleType(blurred(field, choices) for field in of.fields)
    return TensorType([ANY if choices.chance(40) else size for size in of.shape], of.dtype)


@each_operator
def test_hiding_a_size_never_contradicts_the_exact_type(operator):
    choices = SeededChoices(1)
    for _ in range(12):
        operands, attrs = draw_call(operator, choices)
        exact = operator.result_type(operator.settings(attrs), operands)
        try:
            vague = operator.result_type(
                operator.settings(attrs), blurred(TupleType(operands), choices).fields
            )
        except TypeCheckError as error:
            assert "depends on a ? size" in error.message
            continue
        for guess, truth in zip(vague.parts or [vague], exact.parts or [exact], strict=True):
            assert all(a is ANY or a == b for a, b in zip(guess.shape, truth.shape, strict=True))


def test_every_entry_has_a_gradient_rule_and_prose():
    for operator in OPERATORS.values():
        assert operator.gradient is not None, operator.name
        sentences = [
            operator.summary,
            *operator.constraints.values(),
            *(x.summary for x in operator.attributes),
        ]
        assert all(each.endswith(".") for each in sentences), operator.name
