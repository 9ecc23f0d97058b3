"""What the equivalence prover assumes about operators, held against their kernels."""

import itertools
import random

import numpy as np
import pytest
import z3

from relayspec.proofs.equivalence.ranges import Ranges
from relayspec.proofs.equivalence.scalars import Scalar, exact_result, literal, scalar_sort
from relayspec.proofs.equivalence.values import Symbolic
from relayspec.spec.errors import Trap, TypeCheckError
from relayspec.spec.operators import OPERATORS
from relayspec.spec.types import DTYPES, FLOATS, TensorType

ATTRIBUTES = {
    "cast": [{"dtype": dtype} for dtype in DTYPES],
    "full": [{"shape": (), "dtype": dtype} for dtype in ("int8", "bool", "float16")],
    "clip": [{"a_min": -2.5, "a_max": 200.0}, {"a_min": 3.0, "a_max": 1.0}],
    "reshape": [{"newshape": ()}],
    "broadcast_to": [{"shape": ()}],
    "collapse_sum_to": [{"shape": ()}],
}


def edges(dtype):
    if dtype == "bool":
        values = [False, True]
    elif dtype in FLOATS:
        info = np.finfo(dtype)
        values = [0.0, -0.0, np.nan, np.inf, -np.inf, 1, -2.5, 0.1, 300.7, info.max, info.smallest_subnormal]
        values += [-1e19, 3e30] if dtype != "float16" else []
    else:
        info = np.iinfo(dtype)
        values = [0, 1, 2, 7, info.max, info.max // 3] + ([-1, -7, info.min] if info.min else [])
    return [np.array(each, dtype) for each in values]


def modelled_calls(operator):
    """Each way to call the operator on scalars for which there is an exact result."""
    for given, dtype in itertools.product(ATTRIBUTES.get(operator.name, [{}]), DTYPES):
        dtypes = [dtype] * len(operator.operands)
        if operator.name in ("where", "cast_like", "full_like"):
            dtypes[1:] = ["int16"] * len(dtypes[1:])
        try:
            attrs = operator.settings(given)
            result = operator.result_type(attrs, tuple(TensorType((), each) for each in dtypes))
        except TypeCheckError:
            continue
        if dtypes and isinstance(result, TensorType) and not result.rank:
            operands = [Scalar(z3.Const(f"x{i}", scalar_sort(each)), each) for i, each in enumerate(dtypes)]
            if (term := exact_result(operator.name, attrs, operands, result.dtype)) is not None:
                yield attrs, operands, term


def test_exact_results_and_traps_are_the_kernels():
    rng, checked = random.Random(0), set()
    for name, operator in OPERATORS.items():
        for attrs, operands, term in modelled_calls(operator):
            samples = list(itertools.product(*(edges(each.dtype) for each in operands)))
            thorough = operands[0].dtype in ("int8", "uint8", "float16") and len(operands) < 3
            for values in samples if thorough else rng.sample(samples, min(len(samples), 13)):
                if operator.traits.divides and operands[0].dtype not in FLOATS and values[1] == 0:
                    with pytest.raises(Trap):
                        operator.evaluate(attrs, values)
                    continue
                expected = literal(operator.evaluate(attrs, values))
                pairs = [(each.term, literal(value)) for each, value in zip(operands, values, strict=True)]
                agrees = z3.simplify(z3.substitute(term, *pairs) == expected)
                assert z3.is_true(agrees), (name, attrs, values)
            checked.add(name)
    assert checked >= {
        "divide",
        "mod",
        "full_like",
        "add",
        "cast",
        "where",
        "clip",
        "less",
        "logical_not",
        "sum",
        "reshape",
    }


def test_a_comparison_that_ranges_refute_never_holds():
    rng, refuted = random.Random(0), 0
    values = edges("float16")
    for _ in range(1500):
        ranges, actual = Ranges(), rng.choice(values)
        unknown = Symbolic(z3.BitVec("x0", 16), "float16", ())
        for step in range(1, 4):
            name, other = rng.choice(["add", "subtract", "minimum", "maximum"]), rng.choice(values)
            order = rng.choice([1, -1])
            result = Symbolic(z3.BitVec(f"x{step}", 16), "float16", ())
            ranges.note(name, [unknown, other][::order], result)
            unknown, actual = result, OPERATORS[name].evaluate(None, [actual, other][::order])
        name, other = rng.choice(["less", "less_equal", "greater", "greater_equal"]), rng.choice(values)
        if ranges.refutes(name, [unknown, other]):
            refuted += 1
            assert not OPERATORS[name].evaluate(None, [actual, other])
    assert refuted > 100
