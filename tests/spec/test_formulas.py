"""Every kernel that has a formula is held to it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

from relayspec.checker.generate.engine import ChoicesStrategy
from relayspec.interp.leaves import leaves
from relayspec.spec.errors import Trap
from relayspec.spec.formulas import evaluate, formulas, has_formula
from relayspec.spec.operators import OPERATORS
from relayspec.spec.operators.drawing import NoCall, draw_call
from relayspec.spec.types import FLOATS, TensorType, TupleType, type_of_tensor

SPECIAL = (0.0, -0.0, 1.0, np.inf, -np.inf, np.nan)
WITH_FORMULAS = [each.name for each in OPERATORS.entries() if each.formula]


def sample(type_, random, special, domain):
    """Integers stay in the operand's domain, or most calls would trap. Ordinary floats often tie."""
    if not isinstance(type_, TensorType):
        return tuple(sample(each, random, special, domain) for each in type_.parts)
    if type_.dtype not in FLOATS:
        low, high = domain or ((-(2**62), 2**62) if special else (-4, 4))
        values = random.integers(int(low), int(high) + 1, type_.shape)
        return np.asarray(values > -3 if type_.dtype == "bool" else values).astype(type_.dtype)
    values = random.uniform(-2, 3, type_.shape).round(random.choice([0, 3]))
    rare = random.random(type_.shape) < 0.15 * special
    return np.where(rare, random.choice(SPECIAL, type_.shape), values).astype(type_.dtype)


def assert_agree(formula, actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if formula.output.dtype not in FLOATS:
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = 0 if formula.is_exact else {2: 3e-2, 4: 1e-4, 8: 1e-10}[actual.itemsize]
    with np.errstate(invalid="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    if formula.is_exact:
        assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


def assert_computes_its_formula(operator, attrs, types, operands, result):
    result_type = (
        TupleType(map(type_of_tensor, result)) if isinstance(result, tuple) else type_of_tensor(result)
    )
    for formula, tensor in zip(formulas(operator, attrs, types, result_type), leaves(result), strict=True):
        assert_agree(formula, tensor, evaluate(formula, leaves(operands)))


@pytest.mark.parametrize("name", WITH_FORMULAS)
@settings(
    max_examples=12, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(data=st.data(), seed=st.integers(0, 2**32), special=st.booleans())
def test_a_kernel_computes_its_formula(name, data, seed, special):
    operator, random = OPERATORS[name], np.random.default_rng(seed)
    try:
        types, given_attrs = data.draw(ChoicesStrategy(partial(draw_call, operator), "calls"))
        attrs = operator.settings(given_attrs)
        domains = [each.domain and each.domain(attrs, *types) for each in operator.operands]
        operands = tuple(sample(x, random, special, domain) for x, domain in zip(types, domains, strict=True))
        result = operator.evaluate(attrs, operands)
    except (NoCall, Trap):
        reject()
    assert_computes_its_formula(operator, attrs, types, operands, result)


@pytest.mark.parametrize("bounds", [(None, None, -1), (-2, -9, -2), (9, 0, -3), (-9, 9, 3), (1, None, None)])
def test_strided_set_reads_its_bounds_as_python_does(bounds):
    operator, data = OPERATORS["strided_set"], np.zeros(6, np.int32)
    vectors = (np.array([] if each is None else [each], np.int32) for each in bounds)
    operands = data, np.arange(1, 7, dtype=np.int32), *vectors
    expected = data.copy()
    expected[slice(*bounds)] = operands[1][: len(range(6)[slice(*bounds)])]
    types = tuple(map(type_of_tensor, operands))
    assert_computes_its_formula(operator, operator.settings({}), types, operands, expected)


def test_a_copy_with_another_kernel_does_not_inherit_the_formula():
    wrong = replace(OPERATORS["add"], kernel=OPERATORS["subtract"].kernel)
    assert not has_formula(wrong)
    assert has_formula(replace(wrong, formula=OPERATORS["subtract"].formula))
