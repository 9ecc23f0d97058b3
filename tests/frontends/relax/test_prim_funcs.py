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


def test_calls_of_other_prim_funcs_are_inlined():
    module = ir_module("""
@T.prim_func(private=True, s_tir=True)
def square(x: T.float32) -> T.float32:
    return x * x

@T.prim_func(private=True, s_tir=True)
def fill_row(a: T.handle("float32"), b: T.handle("float32"), row: T.int32):
    A = T.decl_buffer((4, 6), "float32", data=a)
    B = T.decl_buffer((4, 6), "float32", data=b)
    for j in range(6):
        B[row, j] = Module.square(A[3 - row, j])

@T.prim_func(private=True, s_tir=True)
def kernel(X: T.Buffer((4, 6), "float32"), Y: T.Buffer((4, 6), "float32")):
    for i in range(4):
        Module.fill_row(X.data, Y.data, i)

@R.function
def main(x: R.Tensor((4, 6), "float32")):
    y = R.call_tir(Module.kernel, (x,), R.Tensor((4, 6), "float32"))
    return y
""")
    np.testing.assert_array_equal(rs.run(read(module), X), X[::-1] ** 2)


def calls_of(names, operands):
    return [f"T.{name}({operands})" for name in names.split()]


PRIMITIVES = {
    "float32": [
        *calls_of("exp exp2 exp10 log log2 log10 log1p sqrt rsqrt sigmoid erf floor ceil trunc round", "a"),
        *calls_of("nearbyint abs sin cos tan atan sinh cosh tanh asinh isnan isinf isfinite", "a"),
        *calls_of("atan2 hypot copysign nextafter min max", "a, b"),
        *calls_of("asin acos atanh", "a / 8"),
        *calls_of("Cast reinterpret", '"int32", a'),
        *("T.pow(T.abs(a), b)", "T.acosh(T.abs(a) + 1)", 'T.Cast("bool", a)', 'T.Cast("float16", a / 7)'),
    ],
    "int32": [
        *calls_of("truncdiv truncmod floordiv floormod bitwise_and bitwise_or bitwise_xor", "a, b"),
        *calls_of("shift_left shift_right", "a, 2"),
        *calls_of("popcount bitwise_not abs", "a"),
        'T.Cast("uint8", a)',
    ],
}


@pytest.mark.parametrize("dtype", PRIMITIVES)
def test_each_primitive_computes_what_tvms_compiled_code_does(dtype):
    calls, vector = PRIMITIVES[dtype], f'((8,), "{dtype}")'
    stores = "".join(f'        Y[{row}, i] = T.Cast("float64", {call})\n' for row, call in enumerate(calls))
    module = ir_module(f"""
@T.prim_func(s_tir=True)
def kernel(A: T.Buffer{vector}, B: T.Buffer{vector}, Y: T.Buffer(({len(calls)}, 8), "float64")):
    for i in range(8):
        a: T.let[T.{dtype}] = A[i]
        b: T.let[T.{dtype}] = B[i]
{stores}
@R.function
def main(a: R.Tensor{vector}, b: R.Tensor{vector}):
    y = R.call_tir(Module.kernel, (a, b), R.Tensor(({len(calls)}, 8), "float64"))
    return y
""")
    inputs = np.array([[2.5, -2.5, 0.5, 3.5, -7, 7, 0, 1.25], [2, 2, -3, -2, 2, -2, 1, 4]]).astype(dtype)
    compiled = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())["main"]
    theirs = compiled(*map(tvm.runtime.tensor, inputs)).numpy()
    for call, actual, expected in zip(calls, rs.run(read(module), *inputs), theirs, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, err_msg=call)
