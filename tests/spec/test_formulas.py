"""Every kernel that has a formula is held to it."""

from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

import relayspec as rs
from relayspec.checker.generate.engine import ChoicesStrategy
from relayspec.interp.leaves import leaves
from relayspec.operator_reference import operator_page
from relayspec.spec.errors import Trap
from relayspec.spec.formulas import FORMULAS, evaluate, formulas, notation
from relayspec.spec.operators import OPERATORS
from relayspec.spec.operators.drawing import NoCall, draw_call
from relayspec.spec.types import FLOATS, TensorType

SPECIAL = (0.0, -0.0, 1.0, np.inf, -np.inf, np.nan)


def sample(type_, random, special):
    if not isinstance(type_, TensorType):
        return tuple(sample(each, random, special) for each in type_.parts)
    if type_.dtype not in FLOATS:
        bound = 2**62 if special else 4
        values = random.integers(-bound, bound, type_.shape)
        return np.asarray(values > 0 if type_.dtype == "bool" else values).astype(type_.dtype)
    values = random.uniform(-2, 3, type_.shape)
    rare = random.random(type_.shape) < 0.15 * special
    return np.where(rare, random.choice(SPECIAL, type_.shape), values).astype(type_.dtype)


def assert_agree(formula, actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if formula.output.dtype not in FLOATS:
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = 0 if formula.is_exact else {2: 3e-2, 4: 1e-4, 8: 1e-10}[actual.itemsize]
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    if formula.is_exact:
        assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("name", FORMULAS)
@settings(
    max_examples=12, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(data=st.data(), seed=st.integers(0, 2**32), special=st.booleans())
def test_a_kernel_computes_its_formula(name, data, seed, special):
    operator, random = OPERATORS[name], np.random.default_rng(seed)
    try:
        types, given_attrs = data.draw(ChoicesStrategy(partial(draw_call, operator), "calls"))
        attrs = operator.settings(given_attrs)
        operands = tuple(sample(each, random, special) for each in types)
        results = leaves(operator.evaluate(attrs, operands))
    except (NoCall, Trap):
        reject()
    for formula, result in zip(formulas(operator, attrs, types), results, strict=True):
        assert_agree(formula, result, evaluate(formula, leaves(operands)))


def test_the_notation_of_a_padded_convolution():
    operator = rs.OPERATORS["nn.conv1d"]
    types = TensorType((1, 3, 8), "float32"), TensorType((4, 3, 2), "float32")
    (formula,) = formulas(operator, operator.settings({"strides": (2,), "padding": (1,)}), types)
    assert notation(formula) == (
        "result[i₀, i₁, i₂] = Σ{c < 3, w < 2} "
        "(data[i₀, c, i₂ · 2 + w − 1] if 0 ≤ i₂ · 2 + w − 1 < 8, else 0) · weight[i₁, c, w]"
    )


@pytest.mark.parametrize(("name", "shown"), [("nn.dense", "Σ{k < "), ("nn.silu", "sigmoid(%data)")])
def test_a_page_shows_a_formula_or_a_decomposition(name, shown):
    assert shown in operator_page(name).partition("## Gradient")[0]
