"""Runs a Relax expression on random float32 tensors whose sizes are constants or names."""

import re

import numpy as np
import pytest

import relayspec as rs
from relayspec.interp.leaves import leaves
from tests.relax_scripts import floats, main, read

SIZES = {"n": 3, "m": 5, "k": 4}


def each_case(cases):
    """A case is the shapes of a, b, ..., the expression, and a function that gives the expected result."""
    with_names = pytest.mark.parametrize("named", [False, True], ids=["constant", "named"])
    with_cases = pytest.mark.parametrize(
        ("shapes", "call", "reference"), cases, ids=[each[1] for each in cases]
    )
    return lambda test: with_names(with_cases(test))


def assert_agrees(shapes, call, reference, named):
    shapes = [[size for size in shape.split(",") if size] for shape in shapes.split()]
    names = sorted({size for shape in shapes for size in shape if named and size in SIZES})
    actual = [[int(SIZES.get(size, size)) for size in shape] for shape in shapes]
    written = [[size if size in names else int(SIZES.get(size, size)) for size in each] for each in shapes]
    parameters = (
        f'{name}: R.Tensor({shape}, "float32")' for name, shape in zip("abcde", written, strict=False)
    )
    call = re.sub(r"\b[nmk]\b", lambda name: name[0] if name[0] in names else str(SIZES[name[0]]), call)
    module = main(", ".join(parameters), *(f"{name} = T.int64()" for name in names), call)
    inputs = [floats(*shape, seed=index) for index, shape in enumerate(actual)]
    for ours, expected in zip(leaves(rs.run(read(module), *inputs)), leaves(reference(*inputs)), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-5, strict=True)
