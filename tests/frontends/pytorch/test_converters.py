"""Every converter against PyTorch's values, dtypes and gradients: at zero, at ties and at large values.

RELAYSPEC_TORCH_EXAMPLES sets the number of inputs for each case, and RELAYSPEC_TORCH_DTYPES the dtypes.
"""

import os
from functools import cache
from itertools import islice
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import relayspec as rs
from relayspec.frontends.pytorch import exporting, graph
from relayspec.frontends.pytorch.tensors import from_numpy, to_numpy
from relayspec.interp.leaves import leaves
from relayspec.spec.syntax import Function, Tuple
from relayspec.spec.types import float_limits, is_float_dtype

torch = pytest.importorskip("torch", reason="needs the extra `torch`")

from tests.frontends.pytorch.converter_cases import CASES, PARAMETERS, UNDECOMPOSED, function_of  # noqa: E402

torch.set_num_threads(1)
pytestmark = pytest.mark.filterwarnings("ignore")

EXAMPLES = int(os.environ.get("RELAYSPEC_TORCH_EXAMPLES", "6"))
DTYPES = os.environ.get("RELAYSPEC_TORCH_DTYPES", "float32,float16,bfloat16").split(",")
UNITS = 8

# Few values make ties, and these are where the activations and losses have their kinks.
KINKS = (0, 1, -1, 0.5, -0.5, 2, 3, -3, 6, 0.1, -0.0, 2.5)
FLOAT_POOLS = (
    KINKS,
    (0,),
    (0.1,),
    (0, 1e-8, -1e-8, 1e-4, -1e-3, 0.3, -0.7),
    (0, 1, 10, -10, 20, -20, 100, -100, 300, -400, 1e4, -3e4),
    (0, 1, -2, np.inf, -np.inf, np.nan),
)
POOLS = {
    "probability": (0, 1, 0.5, 0.125, 0.9, 1e-3, 1e-14),
    "float64": (0.1, 0, 1, 1e5, -0.5),
    "int32": (0, 1, -1, 2, -7, 100, 2**24 + 1),
    "int64": (0, 1, -7, 2**32 + 1),
    "uint8": (0, 1, 2, 255),
    "bool": (False, True),
    "index": (0, 1, 2),
}
REACHED = set()


def dtype_of(kind, dtype):
    return {"float": dtype, "probability": dtype, "index": "int64"}.get(kind, kind)


def parameters(dtype, floats):
    return st.fixed_dictionaries(
        {
            name: arrays(
                dtype_of(kind, dtype),
                shape,
                elements=st.sampled_from(list(np.array(POOLS.get(kind, floats), dtype_of(kind, dtype)))),
                fill=st.nothing(),
            )
            for name, (shape, kind) in PARAMETERS.items()
        }
    )


def recorded(name, function):
    def call(*args, **keywords):
        REACHED.add(name)
        return function(*args, **keywords)

    return call


def recording_decompositions(make=exporting.decompositions):
    return {op: recorded(graph.operator_name(op), each) for op, each in make().items()}


@cache
def imported(dtype):
    others = [text for text in CASES if text not in UNDECOMPOSED]
    return import_together(UNDECOMPOSED, dtype) | import_together(others, dtype)


def import_together(texts, dtype):
    """For each case, its module and that of its gradient. One export of many cases is much quicker."""
    examples = {name: np.zeros(shape, dtype_of(kind, dtype)) for name, (shape, kind) in PARAMETERS.items()}
    counts = {}

    def all_cases(*tensors):
        by_name = dict(zip(PARAMETERS, tensors, strict=True))
        for text in texts:
            names, function = function_of(text)
            results = torch.utils._pytree.tree_leaves(function(*map(by_name.get, names)))
            counts[text] = len(results)
            yield from results

    converters = {name: recorded(name, each) for name, each in graph.CONVERTERS.items()}
    with (
        mock.patch.dict(graph.CONVERTERS, converters),
        mock.patch.object(exporting, "decompositions", recording_decompositions),
    ):
        main = rs.from_torch(lambda *tensors: list(all_cases(*tensors)), list(examples.values())).module.main
    params, results, modules = dict(zip(PARAMETERS, main.params, strict=True)), iter(main.body.fields), {}
    for text in texts:
        names = function_of(text)[0]
        body = Tuple(tuple(islice(results, counts[text])))
        module = rs.Module({"main": Function(tuple(map(params.get, names)), body)})
        floats = [at for at, name in enumerate(names) if is_float_dtype(examples[name].dtype)]
        modules[text] = module, rs.vjp(module, wrt=floats) if floats else None
    return modules


def upstream_for(result):
    return np.resize([1, -0.5, 2, 0.75, -1.5], result.shape).astype(result.dtype)


def autograd(function, inputs):
    """The results, and the gradients of the float inputs if there are any."""
    tensors = [from_numpy(each).requires_grad_(is_float_dtype(each.dtype)) for each in inputs]
    results = torch.utils._pytree.tree_leaves(function(*tensors))
    floats = [each for each in tensors if each.requires_grad]
    tracked = [each for each in results if each.requires_grad]
    seeds = [from_numpy(upstream_for(to_numpy(each))) for each in tracked]
    gradients = torch.autograd.grad(tracked, floats, seeds, materialize_grads=True) if tracked else []
    return list(map(to_numpy, results)), list(map(to_numpy, gradients))


def disagreement(ours, theirs, precise, dtype, scale):
    """Where ours is further from PyTorch's than rounding explains. `precise` is PyTorch's in float64."""
    if not is_float_dtype(theirs.dtype):
        return ours != theirs
    limits = max(float_limits(dtype), float_limits(theirs.dtype), key=lambda each: each.eps)
    ours, theirs = ours.astype(float), theirs.astype(float)

    def is_near(target):
        allowed = float(limits.eps) * (np.abs(target) + scale) + float(limits.smallest_subnormal)
        return np.isfinite(target) & (np.abs(ours - target) <= UNITS * allowed)

    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    if scale:
        # The order of a sum decides whether its infinite terms make it infinite or NaN.
        same |= np.isnan(ours + theirs) & ~np.isfinite(ours) & ~np.isfinite(theirs)
    # Where PyTorch's own intermediate values overflow or lose digits, the better answer is right too.
    return ~(same | is_near(theirs) | is_near(precise))


def complaints(text, dtype, values):
    names, function = function_of(text)
    inputs, (module, derived) = [values[name] for name in names], imported(dtype)[text]
    results, gradients = autograd(function, inputs)
    ours = leaves(rs.run(module, *inputs))
    if [(each.dtype, each.shape) for each in ours] != [(each.dtype, each.shape) for each in results]:
        yield f"{text} has the wrong type"
        return
    precise = autograd(function, [x.astype(float) if is_float_dtype(x.dtype) else x for x in inputs])
    floats = [each for each in inputs if is_float_dtype(each.dtype)]
    scale = 0
    if CASES[text] is not None:
        scale = max([1, *(float(np.abs(x[np.isfinite(x)]).max(initial=0)) for x in floats)]) ** CASES[text]
    # PyTorch's `erf` in bfloat16 gives 0 for a tiny operand.
    better = precise[0] if scale or (text, dtype) == ("x.erf()", "bfloat16") else results
    checks = [("value", *each) for each in zip(ours, results, better, strict=True)]
    if gradients and all(np.isfinite(each).all() for each in floats):
        upstream = tuple(map(upstream_for, results))
        found = rs.run(derived, *inputs, upstream)[1]
        for mine, theirs, exact in zip(found, gradients, precise[1], strict=True):
            # Where PyTorch's result or gradient is not finite, there is no choice to match.
            defined = np.isfinite(theirs) & (results[0].shape != theirs.shape or np.isfinite(results[0]))
            checks.append(("gradient", np.where(defined, mine, theirs), theirs, exact))
    for label, mine, theirs, exact in checks:
        if (wrong := disagreement(mine, theirs, exact, dtype, scale)).any():
            at = [each[wrong][:3] if each.shape == wrong.shape else "..." for each in inputs]
            yield f"{text}: the {label} at {at} is {mine[wrong][:3]}, and PyTorch's is {theirs[wrong][:3]}"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("floats", FLOAT_POOLS, ids=["kinks", "zero", "ties", "small", "large", "not finite"])
def test_values_and_gradients_are_pytorchs(floats, dtype):
    # Hypothesis starts with the simplest input, in which all elements are the same.
    @settings(
        max_examples=max(2, EXAMPLES * len(floats) // len(KINKS)),
        deadline=None,
        derandomize=True,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(parameters(dtype, floats))
    def check(values):
        with np.errstate(all="ignore"):
            found = [each for text in CASES for each in complaints(text, dtype, values)]
        assert not found, "\n".join(found)

    check()


def test_every_converter_and_tested_decomposition_has_a_case():
    imported(DTYPES[0])
    assert {*graph.CONVERTERS, *exporting.TESTED_DECOMPOSITIONS} - REACHED == set()
