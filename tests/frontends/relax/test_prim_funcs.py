"""PrimFuncs mean in our interpreter what they mean in numpy."""

import textwrap

import numpy as np
import pytest

import relayspec as rs
from relayspec.spec.errors import Trap, Unsupported
from tests.relax_scripts import floats, ir_module, main, read, tvm

X = floats(4, 6)


def calling(body, result=(4, 6)):
    """A module that calls a kernel with this body, which reads `X` and writes `Y`."""
    return ir_module(f"""
@T.prim_func(private=True, s_tir=True)
def kernel(X: T.Buffer((4, 6), "float32"), Y: T.Buffer({result}, "float32")):
{textwrap.indent(textwrap.dedent(body), "    ")}

@R.function
def main(x: R.Tensor((4, 6), "float32")):
    y = R.call_tir(Module.kernel, (x,), R.Tensor({result}, "float32"))
    return y
""")


KERNELS = {
    "a split reduction with a predicate": (
        """
        for k0, i, k1 in T.grid(2, 4, 4):
            with T.sblock("sum"):
                vi = T.axis.spatial(4, i)
                vk = T.axis.reduce(6, k0 * 4 + k1)
                T.where(k0 * 4 + k1 < 6)
                with T.init():
                    Y[vi] = T.float32(1)
                Y[vi] = Y[vi] + X[vi, vk]
        """,
        sum(X.T, np.float32(1)),
    ),
    "a matched buffer": (
        """
        for i in T.parallel(2):
            with T.sblock("tile"):
                v = T.axis.spatial(2, i)
                tile = T.match_buffer(X[v * 2 + 1, 2:5], (3,), "float32", offset_factor=1)
                for j in T.vectorized(3):
                    Y[v, j] = tile[j]
        """,
        X[1::2, 2:5],
    ),
    "a flat alias": (
        """
        flat = T.decl_buffer((24,), "float32", data=X.data)
        for i in range(3, 11):
            Y[i - 3] = flat[i * 2]
        """,
        X.ravel()[6:22:2],
    ),
    "a loop with a step": ("for i in range(1, 6, 2):\n    Y[i // 2] = X[0, i]", X[0, 1::2]),
    "a while loop over a local buffer": (
        """
        at = T.alloc_buffer((1,), "int32")
        at[0] = 0
        while at[0] < 4:
            value: T.let[T.float32] = X[at[0], 0]
            if value > 0:
                Y[at[0]] = T.sqrt(value)
            else:
                Y[at[0]] = T.Cast("float32", T.shift_left(1, at[0]))
            at[0] = at[0] + 1
        """,
        np.where(X[:, 0] > 0, np.sqrt(abs(X[:, 0])), [1, 2, 4, 8]),
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_gives_numpys_result(name):
    body, expected = KERNELS[name]
    np.testing.assert_allclose(rs.run(read(calling(body, expected.shape)), X), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("Y[i, j] = X[i, j + 1]", "index 6 is out of bounds for a size of 6 in `X`"),
        ("Y[i, j] = Y[i, j] + X[i, j]", r"`Y\[0, 0\]` was never written"),
        ("Y[i, j // 2] = X[i, j]", r"`Y\[0, 3\]` was never written"),
        ("X[i, j] = T.float32(0)", "`X` is written, but it is an input"),
    ],
)
def test_a_wrong_access_is_a_trap_that_names_the_kernel_and_the_element(statement, message):
    with pytest.raises(Trap, match=f"in the kernel @kernel, {message}"):
        rs.run(read(calling(f"for i, j in T.grid(4, 6):\n    {statement}")), X)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ('T.call_packed("mine", 1)', "a call of the packed function mine"),
        ('Y[0, 0] = T.call_extern("float32", "mine")', "the intrinsic tirx.call_extern"),
    ],
)
def test_what_cannot_be_read_is_named(statement, cause):
    with pytest.raises(Unsupported, match=f"the kernel kernel: {cause}"):
        rs.from_relax(calling(statement))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.sort(x, axis=0, descending=True)", -np.sort(-X, 0)),
        ("R.argsort(x)", np.argsort(X)),
        ('R.topk(x, 2, ret_type="indices")', np.argsort(-X)[:, :2]),
        ("R.cumsum(x, axis=1)", np.cumsum(X, 1)),
        ("R.argmax(x, axis=0)", X.argmax(0)),
        ("R.nn.softmax(x)", np.exp(X) / np.exp(X).sum(1, keepdims=True)),
        ("R.exp(R.flatten(x))", np.exp(X.ravel())),
    ],
)
def test_legalised_operators_with_a_named_size(call, expected):
    module = main('x: R.Tensor(("n", 6), "float32")', call)
    with tvm.target.Target("llvm"):
        module = tvm.relax.transform.LegalizeOps()(tvm.relax.backend.DispatchSortScan()(module))
    reading = read(module)
    assert "call_tir" in str(reading)
    np.testing.assert_allclose(rs.run(reading, X), expected, rtol=1e-5)
