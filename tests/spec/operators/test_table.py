"""What holds of every entry in the table: relations are tied to kernels, and constraints to tests."""

import math
from collections import defaultdict
from contextlib import suppress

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


def mutated_type(of, choices):
    if isinstance(of, TupleType):
        fields, index = list(of.fields), choices.integer(0, len(of.fields) - 1)
        fields[index] = mutated_type(fields[index], choices)
        return TupleType(fields)
    shape, at = list(of.shape), choices.integer(0, of.rank)
    match choices.integer(0, 5):
        case 0:
            return TensorType(shape, choices.pick(DTYPES))
        case 1:
            shape.insert(at, choices.size())
        case 2:
            shape = shape[:at]
        case 3:
            shape += [1] * (MAX_RANK - of.rank)
        case _ if shape:
            shape[at - 1] = choices.integer(0, 6)
    return TensorType(shape, of.dtype)


def mutated_value(value, choices):
    if isinstance(value, tuple):
        at = choices.integer(0, len(value))
        changed = tuple(mutated_value(each, choices) if i == at - 1 else each for i, each in enumerate(value))
        return choices.pick((changed, changed, value[:at], value + value[at:], (1,) * 40))
    if isinstance(value, float):
        return choices.pick((-value, math.inf, math.nan, 1e300))
    return choices.pick((0, -1, 1, 2, 5, -7, 1 << 62, -(1 << 62))) if type(value) is int else value


def near_miss(operator, choices):
    """A well-typed call with one thing changed."""
    operands, attrs = draw_call(operator, choices)
    if operator.attributes and (not operands or choices.chance(50)):
        attribute = choices.pick(operator.attributes)
        fresh = attribute.kind.draw(choices, choices.integer(0, 4))
        value = attrs.get(attribute.name, fresh)
        return operands, {
            **attrs,
            attribute.name: fresh if choices.chance(40) else mutated_value(value, choices),
        }
    return mutated_type(TupleType(operands), choices).fields, attrs


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(list(OPERATORS)), st.integers(0, 1 << 32))
def test_accepted_calls_run_and_have_the_predicted_type(op, seed):
    choices = SeededChoices(seed)
    assert_runs_as_predicted(OPERATORS[op], *draw_call(OPERATORS[op], choices, dtypes=DTYPES), choices)


# Too far from a small well-typed call for one change to reach.
DISTANT = {
    "gather_nd": ("rank-limit", [(1,) * MAX_RANK, (1, 1, 1, 1)], {}),
    "reshape_like": ("rank-limit", [(1,) * MAX_RANK, (1, 1)], {"lhs_end": 0}),
    **{
        f"nn.conv{len(names)}d_backward_weight": (
            "full-blocks",
            [(1,) * (2 + len(names))] * 2,
            {"kernel_size": 1, "kernel_layout": f"NC{names}", "out_layout": f"OI{names}2o"},
        )
        for names in ("W", "HW", "DHW")
    },
}


@each_operator
def test_each_constraint_is_met_and_broken_and_near_misses_are_refused_or_run(operator):
    choices, outcomes = SeededChoices(operator.name), defaultdict(set)

    def require(name, condition):
        outcomes[name].add(bool(condition))
        require_now(name, condition)

    if operator.name in DISTANT:
        constraint, shapes, attrs = DISTANT[operator.name]
        with pytest.raises(TypeCheckError, match=constraint):
            operator.relate(require, operator.settings(attrs), [TensorType(each, "int32") for each in shapes])
    wanted = {name: {True, False} for name in operator.constraints}
    for attempt in range(3000):
        operands, attrs = near_miss(operator, choices)
        with suppress(TypeCheckError):
            operator.relate(require, operator.settings(attrs), operands)
            if attempt < 40:
                assert_runs_as_predicted(operator, operands, attrs, choices)
        if attempt >= 40 and outcomes == wanted:
            break
    assert outcomes == wanted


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
