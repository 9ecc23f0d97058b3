"""Reading Relax's language: named sizes, open types, functions, and calls that leave the module."""

import numpy as np
import pytest

import relayspec as rs
from relayspec.frontends.loading import paired_functions
from relayspec.frontends.relax import UnreadableRelax, entry_names
from relayspec.spec.named_sizes import NamedSizes
from relayspec.spec.types import TensorType
from tests.relax_scripts import floats, ir_module, main, read, tvm

VECTOR = 'R.Tensor(("n",), "float32")'
PAIR = 'R.Tensor((2,), "float32")'
same = np.testing.assert_array_equal


def test_a_name_is_bound_at_its_first_occurrence_and_checked_at_the_others():
    module = read(
        main(f'y: R.Tensor(("n * 2",), "float32"), x: {VECTOR}, s: R.Shape(["n", 3])', "R.shape_of(y)")
    )
    same(rs.run(module, floats(4), floats(2), [2, 3]), [4])
    for arguments, complaint in [
        ((floats(5), floats(2), [2, 3]), r"axis 0 of y is not n \* 2"),
        ((floats(4), floats(2), [1, 3]), "element 0 of s is not n"),
        ((floats(4), floats(2), [2, 4]), "element 1 of s is not 3"),
    ]:
        with pytest.raises(rs.Trap, match=complaint):
            rs.run(module, *arguments)


def test_the_reading_states_its_named_sizes_and_their_bounds():
    parameters = f'x: R.Tuple({VECTOR}, R.Tensor(("n + m", 2), "int8")), s: R.Shape(["m"]), k: R.Prim("int64"), j: R.Prim("int64")'
    module = read(main(parameters, 'R.func_attr({"tir_var_upper_bound": {"m": 4}})', "R.zeros((k,), 'int8')"))
    sizes = NamedSizes.of(module.main)
    assert sizes.ranges == {"n": (0, None), "m": (0, 4), "k": (0, None)}
    first, second, shape, scalar, other = sizes.at({"n": 1, "m": 3, "k": 5})
    assert (first.shape, second.shape, shape.value.tolist(), scalar.value) == ((1,), (4, 2), [3], 5)
    assert other.value is None


def test_a_vector_that_becomes_a_shape_is_drawn_to_fit():
    module = read(
        main('x: R.Tensor((12,), "int8"), s: R.Tensor((2,), "int64")', "R.reshape(x, R.tensor_to_shape(s))")
    )
    assert rs.equivalent(module, module, runs=4).status == "passed"


def test_match_cast_binds_a_size_that_depends_on_values():
    lines = "m = T.int64()", 'y = R.match_cast(R.unique(x), R.Tensor((m,), "float32"))'
    module = read(main(f"x: {VECTOR}", *lines, '(y, R.ones((m + 1,), "int8"), R.prim_value(m * m))'))
    distinct, ones, square = rs.run(module, [3, 1, 3, 3])
    assert (distinct.tolist(), ones.tolist(), square) == ([1, 3], [1, 1, 1], 4)


@pytest.mark.parametrize("target", [PAIR, 'R.Tensor((3, 1), "float32")', 'R.Tensor((3,), "int32")'])
def test_a_match_cast_that_does_not_fit_traps(target):
    module = read(
        main("x: R.Tensor", f"y = R.match_cast(x, {target})", "x"),
        parameter_types=[TensorType([3], "float32")],
    )
    with pytest.raises(rs.Trap):
        rs.run(module, floats(3))


def test_a_name_that_a_branch_binds_ends_with_it_and_branches_may_differ_in_size():
    module = ir_module("""
        @R.function
        def main(c: R.Prim("bool"), x: R.Tensor(ndim=1, dtype="float32"), y: R.Tensor(ndim=1, dtype="float32")):
            m = T.int64()
            if c:
                a = R.match_cast(x, R.Tensor((m,), "float32"))
                r = R.zeros((2,), "int8")
            else:
                r = R.ones((3,), "int8")
            b = R.match_cast(y, R.Tensor((m,), "float32"))
            return r
    """)
    assert [rs.run(read(module), c, floats(1), floats(4)).tolist() for c in (True, False)] == [
        [0, 0],
        [1, 1, 1],
    ]


def test_branches_may_differ_in_rank_if_the_result_is_cast():
    lines = "if c:", "    r = R.sum(x)", "else:", "    r = R.negative(x)"
    parameters = f'c: R.Prim("bool"), x: {VECTOR}'
    module = read(main(parameters, *lines, f"R.match_cast(r, {PAIR})"))
    same(rs.run(module, False, [1, 2]), [-1, -2])
    with pytest.raises(rs.Trap, match="is cast to"):
        rs.run(module, True, [1, 2])
    with pytest.raises(UnreadableRelax, match="branches differ in rank"):
        read(main(parameters, *lines, "r"))


def test_a_function_with_open_parameters_is_read_for_each_type_of_argument():
    module = ir_module(f"""
        @R.function(private=True)
        def twice(v: R.Tensor) -> R.Tensor:
            return R.add(v, v)
        @R.function(private=True)
        def same(v: R.Any) -> R.Any:
            return v
        @R.function
        def main(x: {PAIR}, k: R.Tensor((), "int32")):
            @R.function
            def square(v: R.Tensor) -> R.Tensor:
                return R.multiply(v, v)
            return (Module.twice(x), Module.twice(k), square(x), square(k), Module.same((k,)))
    """)
    result = rs.run(read(module), [1, 2], 3)
    assert [each.tolist() for each in result[:4]] + [result[4][0]] == [[2, 4], 6, [1, 4], 9, 3]


def test_an_open_parameter_of_the_entry_takes_its_type_from_its_uses():
    cast = main("x: R.Any", 'y = R.match_cast(x, R.Tensor((2, 2, 2), "int32"))', "y")
    assert str(rs.typecheck(read(cast)).parameters[0]) == "Tensor[(2, 2, 2), int32]"
    assert rs.typecheck(read(main("x: R.Tensor", "R.add(x, R.const(1))"))).result.dtype == "int32"
    refined = read(
        main(
            "x: R.Tensor(ndim=2, dtype='int8')", "k = T.int64()", "R.match_cast(x, R.Tensor((15, k), 'int8'))"
        )
    )
    assert NamedSizes.of(refined.main).at({"k": 4})[0].shape == (15, 4)
    convolved = main(
        'x: R.Tensor(dtype="float32"), w: R.Tensor((1, 1, 1, 1), "float32")', "R.nn.conv2d(x, w)"
    )
    assert rs.typecheck(read(convolved)).parameters[0].rank == 4


RECURSIVE = f"""
    @R.function
    def main(x: {VECTOR}, count: R.Tensor((), "int32")):
        @R.function
        def loop(k: R.Tensor((), "int32"), total: {VECTOR}) -> {VECTOR}:
            if R.greater(k, R.const(0)):
                r = loop(R.subtract(k, R.const(1)), R.add(total, x))
            else:
                r = total
            return r
        return loop(count, x)
"""
CURRIED = f"""
    @R.function
    def main(x: {PAIR}, count: R.Tensor((), "int32")):
        @R.function
        def outer(a: {PAIR}) -> R.Callable(({PAIR},), {PAIR}):
            @R.function
            def inner(b: {PAIR}) -> {PAIR}:
                return R.add(R.multiply(a, R.astype(count, "float32")), b)
            return inner
        f = outer(x)
        return f(x)
"""


@pytest.mark.parametrize("text", [RECURSIVE, CURRIED])
def test_local_functions_recursion_and_closures_before_and_after_lambda_lift(text):
    module = ir_module(text)
    lifted = tvm.relax.transform.LambdaLift()(module)
    assert "make_closure" in lifted.script()
    for each in (module, lifted):
        same(rs.run(read(each), [1, 2], 3), [4, 8])


def packed(*lines):
    return read(main(f"x: {VECTOR}, y: {VECTOR}", "n = T.int64()", *lines, pure=False))


RESULT = 'R.Tensor((n,), "float32")'
PURE = f'R.call_pure_packed("f", x, ty_args={RESULT})'
IMPURE = f'R.call_packed("f", x, ty_args={RESULT})'


@pytest.mark.parametrize(
    ("before", "after", "differs"),
    [
        ([f"a = {PURE}", f"b = {PURE}", "(a, b)"], [f"a = {PURE}", "(a, a)"], False),
        ([PURE], [f'R.call_dps_packed("f", (x,), {RESULT})'], False),
        ([PURE], [PURE.replace("x,", "y,")], True),
        ([PURE], [PURE.replace('"f"', '"g"')], True),
        ([f"a = {IMPURE}", "x"], ["x"], True),
        ([f"a = {IMPURE}", f"b = {IMPURE}", "(a, b)"], [f"a = {IMPURE}", f"b = {IMPURE}", "(b, a)"], True),
        (["R.print(x)", "R.print(y)", "x"], ["R.print(y)", "R.print(x)", "x"], True),
        (['R.print(x, format="a")', "x"], ['R.print(x, format="b")', "x"], True),
        (["R.print(x)", "z = x", "z"], ["R.print(x)", "x"], False),
        (["R.assert_op(R.const(True))", "x"], ["x"], True),
    ],
)
def test_calls_that_leave_the_module(before, after, differs):
    status = rs.equivalent(packed(*before), packed(*after), runs=8).status
    assert status in (("differs",) if differs else ("passed", "proved"))


def test_calls_of_a_given_function_may_be_merged_only_if_it_is_pure():
    for is_pure, statuses in [(True, ("passed", "proved")), (False, ("differs",))]:
        parameters = f"x: {PAIR}, f: R.Callable(({PAIR},), {PAIR}, {is_pure})"
        twice, once = (
            main(parameters, "a = f(x)", f"b = {b}", "(a, b)", pure=is_pure) for b in ("f(x)", "a")
        )
        assert rs.equivalent(read(twice), read(once), runs=8).status in statuses
        same(rs.run(twice, [1, 2], np.negative)[1], [-1, -2])


@pytest.mark.parametrize("text", [RECURSIVE, None], ids=["closures", "packed"])
def test_lowering_to_functions_of_the_runtime_keeps_the_meaning(text):
    python = f'R.call_py_func("h", (x,), out_ty={RESULT})'
    lines = "n = T.int64()", "R.print(x)", "R.assert_op(n >= 0)", f"(R.unique(x), {PURE}, {python})"
    module = before = ir_module(text) if text else main(f"x: {VECTOR}", *lines, pure=False)
    for name in ("LambdaLift", "LegalizeOps", "RemovePurityChecking", "LowerRuntimeBuiltin"):
        module = getattr(tvm.relax.transform, name)()(module)
    assert "vm.builtin" in module.script()
    ((_, source, target),) = paired_functions(before, module)
    inputs = [floats(2), np.int32(3)][: len(source.main.params)]
    assert rs.equivalent(source, target, inputs=inputs, runs=3, fuel=100).status == "passed"


def test_a_failed_assertion_traps():
    module = read(main('k: R.Prim("int64")', "R.assert_op(k < 3)", "k", pure=False))
    assert rs.run(module, 2) == 2
    with pytest.raises(rs.Trap, match="assertion"):
        rs.run(module, 3)


def test_an_object_from_a_packed_function_has_the_type_that_it_is_cast_to():
    module = packed('a = R.call_packed("get", 0, ty_args=R.Any)', f"R.match_cast(a, {RESULT})")
    assert rs.run(module, floats(5), floats(5)).shape == (5,)


TWO_FUNCTIONS = f"""
    @R.function
    def encode(x: {PAIR}):
        return R.negative(x)
    @R.function
    def decode(x: {PAIR}):
        return R.abs(x)
"""


def test_any_function_can_be_the_entry():
    module = ir_module(TWO_FUNCTIONS)
    assert entry_names(module) == ["decode", "encode"]
    same(rs.run(read(module, "encode"), [1, -2]), [-1, 2])
    same(rs.run(read(module["decode"]), [1, -2]), [1, 2])
    with pytest.raises(rs.InputError, match="choose one of decode, encode"):
        rs.from_relax(module)
    with pytest.raises(rs.InputError, match="no Relax function other"):
        rs.from_relax(module, "other")


def test_all_that_cannot_be_read_is_named_at_once():
    lines = "a = R.ccl.allreduce(x)", 'b = R.astype(a, "float8_e4m3fn")', "c = R.ccl.allgather(b, 2)"
    with pytest.raises(UnreadableRelax) as refusal:
        rs.from_relax(main(f"x: {PAIR}", *lines, "R.ccl.allreduce(x)"))
    assert refusal.value.causes == (
        "the operator ccl.allreduce",
        "the dtype float8_e4m3fn",
        "the operator ccl.allgather",
    )
    assert "ccl.allreduce, at a in main, out in main" in str(refusal.value)


def test_an_ill_formed_module_is_refused():
    relax = tvm.relax
    x, stray = (relax.Var(name, relax.TensorType([2], "float32")) for name in ("x", "stray"))
    with pytest.raises(rs.TypeCheckError, match="stray is used where it is not bound"):
        rs.from_relax(relax.Function([x], stray, x.ty))
    wide = relax.Var("wide", relax.TensorType([2], "float64"))
    body = relax.SeqExpr([relax.BindingBlock([relax.VarBinding(wide, x)])], wide)
    with pytest.raises(rs.TypeCheckError, match=r"wide is declared as Tensor\[\(2\), float64\]"):
        rs.from_relax(relax.Function([x], body, wide.ty))


def test_references_come_back_from_relax_without_hints():
    module = rs.parse("""
        def @bump(%r: ref(int32)) -> () { ref_write(%r, ref_read(%r) + 1) }
        def @main(%x: int32) {
          let %r = ref(%x);
          let %cell = ref(fn (%s: ref(int32)) { @bump(%s); ref_read(%s) });
          (ref_read(%cell)(%r), round(2.5f), round(-0.5f))
        }""")
    assert rs.run(read(rs.to_relax(module)), 4) == (5, 3, -1)
