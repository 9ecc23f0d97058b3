"""Allocations, views, kills and writes in place."""

import functools
import pickle

import numpy as np
import pytest

import relayspec as rs
from relayspec.passes import PASSES
from relayspec.spec.errors import Trap, TypeCheckError
from tests.relax_scripts import floats, ir_module, main, read, tvm

X = floats(4)
VECTOR = 'R.Tensor((4,), "float32")'
KERNELS = """
@T.prim_func(private=True, s_tir=True)
def double(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    for i in range(4):
        B[i] = A[i] * T.float32(2)

@T.prim_func(private=True, s_tir=True)
def reverse(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    for i in range(4):
        B[i] = A[3 - i]

@T.prim_func(private=True, s_tir=True)
def increment(A: T.Buffer((4,), "float32")):
    for i in range(4):
        A[i] = A[i] + T.float32(1)

@T.prim_func(private=True, s_tir=True)
def declared(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    T.evaluate(0)
"""
STORAGE = 's = R.memory.alloc_storage(R.shape([32]), 0, "global", "float32")'


def program(*lines, parameters=f"x: {VECTOR}"):
    body = "".join(
        f"    {line}\n" for line in ["cls = Module", *lines[:-1], f"out = {lines[-1]}", "return out"]
    )
    return ir_module(f"{KERNELS}\n@R.function(pure=False)\ndef main({parameters}):\n{body}")


def at(name, offset):
    return f'{name} = R.memory.alloc_tensor(s, {offset}, R.shape([4]), "float32")'


def incremented(name):
    return f"R.call_tir_inplace(cls.increment, ({name},), [0], {VECTOR})"


@pytest.mark.parametrize(
    ("offset", "expected"),
    [(16, 2 * X), (0, X[::-1]), (8, np.concatenate([2 * X[:2], X[:1:-1]]))],
)
def test_tensors_that_overlap_in_a_storage_share_those_bytes(offset, expected):
    module = program(STORAGE, at("a", 0), at("b", offset), "cls.double(x, a)", "cls.reverse(x, b)", "a")
    np.testing.assert_array_equal(rs.run(read(module), X), expected)


def test_a_kernel_sees_its_own_writes_through_an_overlapping_argument():
    module = program(STORAGE, at("a", 0), at("b", 0), "cls.double(x, a)", "cls.reverse(a, b)", "b")
    np.testing.assert_array_equal(rs.run(read(module), X), 2 * X[[3, 2, 2, 3]])


@pytest.mark.parametrize(
    ("alias", "is_shared"),
    [
        ("a", True),
        ("(a, x)[0]", True),
        (f"R.match_cast(a, {VECTOR})", True),
        ("R.reshape(a, (2, 2))", True),
        ("R.memory.view(a, (4, 1))", True),
        ('R.astype(a, "float32")', False),
        ("R.permute_dims(a)", False),
    ],
)
def test_a_write_in_place_is_seen_through_aliases_only(alias, is_shared):
    module = program("a = R.negative(x)", f"b = {alias}", f"c = {incremented('a')}", "b")
    np.testing.assert_array_equal(rs.run(read(module), X).ravel(), -X + is_shared)


def test_a_view_may_have_another_dtype():
    module = program('R.memory.view(x, (2,), "int32", R.prim_value(4))')
    np.testing.assert_array_equal(rs.run(read(module), X), X.view("int32")[1:3])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([STORAGE, at("a", 0), "a"], "never written"),
        (
            [STORAGE, at("a", 0), at("b", 4), "cls.double(x, a)", "R.exp(b)"],
            r"element \[3\] was never written",
        ),
        ([STORAGE, at("a", 0), "cls.increment(a)", "x"], r"`A\[0\]` was never written"),
        ([STORAGE, at("a", 20), "x"], "16 bytes at offset 20 does not fit in 32"),
        (["a = R.exp(x)", "R.memory.kill_tensor(a)", "R.exp(a)"], "a is used after it was killed"),
        ([STORAGE, "R.memory.kill_storage(s)", at("a", 0), "x"], "s is used after it was killed"),
        (['a = R.const([1, 2, 3, 4], "float32")', incremented("a")], "a constant is overwritten"),
    ],
)
def test_misuse_of_memory_is_a_trap(lines, message):
    with pytest.raises(Trap, match=message):
        rs.run(read(program(*lines)), X)


def test_a_kill_ends_one_variable_on_the_path_that_it_is_on():
    lines = [
        "a = R.negative(x)",
        "pair = (a, x)",
        "if c:",
        "    R.vm.kill_object(a)",
        "    b = pair[0]",
        "else:",
        "    b = a",
    ]
    parameters = f'x: {VECTOR}, c: R.Tensor((), "bool")'
    np.testing.assert_array_equal(rs.run(read(program(*lines, "b", parameters=parameters)), X, True), -X)
    later_use = read(program(*lines, "(a, b)", parameters=parameters))
    np.testing.assert_array_equal(rs.run(later_use, X, False), (-X, -X))
    with pytest.raises(Trap, match="a is used after it was killed"):
        rs.run(later_use, X, True)


def test_overwriting_an_input_is_a_difference():
    pure, in_place = program('R.add(x, R.const(1, "float32"))'), program(incremented("x"))
    given = X.copy()
    np.testing.assert_array_equal(rs.run(read(in_place), given), X + 1)
    np.testing.assert_array_equal(given, X)
    assert rs.equivalent(read(pure), read(in_place)).status == "differs"
    on_a_copy = program('a = R.astype(x, "float32")', incremented("a"))
    assert rs.equivalent(read(pure), read(on_a_copy)).status in ("passed", "proved")


@pytest.mark.parametrize("others", ["", ', B: T.Buffer((4,), "int32")'])
def test_a_direct_call_of_a_kernel_without_a_body_must_fit_its_parameters(others):
    # TVM's parser would refuse the call, so the kernel is changed afterwards, as a pass might.
    module = program("cls.declared(x, x)", "x")
    kernel = (
        f'@T.prim_func(s_tir=True)\ndef declared(A: T.Buffer((4,), "float32"){others}):\n    T.evaluate(0)'
    )
    module["declared"] = ir_module(kernel)["declared"]
    with pytest.raises(TypeCheckError, match="the kernel declared"):
        rs.from_relax(module)


@pytest.mark.parametrize("call", ['call_dps_packed("outside"', "call_tir(cls.declared"])
def test_an_unknown_function_fills_its_destination(call):
    before = program(f"a = R.{call}, (x,), {VECTOR})", f"R.{call}, (a,), {VECTOR})")
    after = tvm.relax.transform.CallTIRRewrite()(before)
    np.testing.assert_array_equal(rs.run(read(after), X), rs.run(read(before), X))
    assert not np.array_equal(rs.run(read(after), X), rs.run(read(after), X + 1))


@pytest.mark.parametrize("rows", ["3", '"n"'])
def test_every_step_of_tvms_default_pipeline_is_read_and_keeps_the_result(rows):
    module = main(
        f'x: R.Tensor(({rows}, 4), "float32"), w: R.Tensor((4, 4), "float32")',
        "a = R.nn.softmax(R.matmul(x, w))",
        "b = R.flatten(R.matmul(R.nn.relu(a), w))",
        "(R.add(b, b), R.argmax(a, axis=1))",
    )
    inputs, target = (floats(3, 4), floats(4, 4)), tvm.target.Target("llvm")
    expected, steps = rs.run(read(module), *inputs), tvm.relax.backend.cpu_generic.pipeline
    with target:
        for step in [
            *steps.legalize_passes(target),
            *steps.dataflow_lower_passes(target),
            *steps.finalize_passes(target),
        ]:
            module = step(module)
            for actual, wanted in zip(rs.run(read(module), *inputs), expected, strict=True):
                np.testing.assert_allclose(actual, wanted, rtol=1e-5, err_msg=step.info.name)
    assert "vm.kill_object" in module.script()


def test_functions_pass_memory_on_and_a_caller_sees_plain_tensors():
    local = ["@R.function(pure=False)", f"def bump(t: {VECTOR}):", "    cls.increment(t)", "    return t"]
    module = program(*local, "a = R.negative(x)", "b = bump(a)", "(a, bump)")
    result, bump = rs.run(read(module), X)
    np.testing.assert_array_equal((result, bump(X)), (1 - X, X + 1))


@pytest.mark.parametrize("mode", ["higher_order", "first_order"])
def test_gradient_refuses_kernels_and_memory(mode):
    for lines in (["a = R.exp(x)", "R.memory.view(a)"], [f"R.call_tir(cls.double, (x,), {VECTOR})"]):
        with pytest.raises(rs.Unsupported, match="has no gradient rule"):
            rs.gradient(read(program(*lines)), mode)


@pytest.mark.parametrize("name", [name for name, each in PASSES.items() if not each.gradient_mode])
def test_our_passes_keep_the_meaning_of_kernels_and_memory(name):
    module = overlapping()
    output = pickle.loads(pickle.dumps(PASSES[name].run(module)))
    np.testing.assert_array_equal(rs.run(output, X), np.concatenate([4 * X[:2], X[:1:-1]]))


@functools.cache
def overlapping():
    doubled = f"d = R.call_tir(cls.double, (x,), {VECTOR})"
    return read(
        program(STORAGE, at("a", 0), at("b", 8), doubled, "cls.double(d, a)", "cls.reverse(x, b)", "a")
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("A = T.match_buffer(a, (4,), 'int64'); A[0] = n; A[1] = m; A[2] = 0; A[3] = 0", [2, 3, 0, 0]),
        ("T.evaluate(0)", None),
    ],
)
def test_call_tir_dyn_passes_each_size_of_its_last_argument(body, expected):
    module = ir_module(f"""
        @T.prim_func(private=True, s_tir=True)
        def fill(a: T.handle, n: T.int64, m: T.int64):
            {body}

        @R.function(pure=False)
        def main():
            out = R.builtin.alloc_tensor(R.shape([4]), "int64", 0)
            R.vm.call_tir_dyn(Module.fill, (out, R.shape([2, 3])))
            return out
    """)
    result = rs.run(rs.from_relax(module))
    assert result.shape == (4,) and expected in (None, result.tolist())
