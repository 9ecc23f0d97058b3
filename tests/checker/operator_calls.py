"""Programs that are one call of an operator, with inputs inside its domain."""

import numpy as np

from relayspec.spec.module import Module
from relayspec.spec.operators.drawing import draw_call
from relayspec.spec.syntax import Function, OpCall, Var
from relayspec.spec.types import NUMPY_DTYPES, TupleType


def draw_program(operator, choices, dtypes=NUMPY_DTYPES, ties=False):
    """With `ties`, floats are halves, so that equal elements and kinks are common."""
    types, attrs = draw_call(operator, choices, dtypes=dtypes)
    random = np.random.default_rng(choices.integer(0, 1 << 30))

    def value(of, low, high):
        if isinstance(of, TupleType):
            return tuple(value(field, low, high) for field in of.fields)
        if "float" not in of.dtype:
            return np.asarray(random.integers(np.ceil(low), np.floor(high) + 1, of.shape)).astype(of.dtype)
        numbers = random.uniform(low, high, of.shape)
        return np.asarray(np.clip(np.round(2 * numbers) / 2, low, high) if ties else numbers).astype(of.dtype)

    settings = operator.settings(attrs)
    domains = [each.domain(settings, *types) if each.domain else (-2, 2) for each in operator.operands]
    params = tuple(Var(each.name, of) for each, of in zip(operator.operands, types, strict=True))
    module = Module({"main": Function(params, OpCall(operator.name, params, attrs))})
    return module, [value(of, *domain) for of, domain in zip(types, domains, strict=True)]
