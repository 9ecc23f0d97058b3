import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.compare.equivalence import equivalent
from relayspec.checker.generate import Options, generate
from relayspec.checker.generate.inputs import draw_inputs
from relayspec.checker.reduce import Reduction, minimize, minimize_inputs, minimize_pipeline
from relayspec.interp.values import copy_values
from relayspec.spec.errors import InputError, OutOfFuel
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.syntax import Call, Let, OpCall, RefWrite, rewrite, walk

COUNTER = """
def @twice(%f: fn () -> ()) -> () { let %first = %f(); %f() }
def @unused(%x: int32) { %x * 2 }
def @main(%start: Tensor[(8, 5), float64], %step: Tensor[(8, 5), float64], %flag: bool) {
  let %cell = (ref(exp(%start)), 3);
  let %bump = fn () { let %u = ref_write(%cell.0, ref_read(%cell.0) + %step); () };
  let %done = if (%flag) { @twice(%bump) } else { %bump() };
  (sum(ref_read(%cell.0)), %cell.1)
}"""


def nodes(module):
    return [node for function in module.functions.values() for node in walk(function)]


def calls(name):
    return lambda module: any(isinstance(node, OpCall) and node.op == name for node in nodes(module))


def text(module):
    return " ".join(str(module).split("\n", 1)[1].split())


def without_writes(module):
    def rule(node):
        return node.body if isinstance(node, Let) and isinstance(node.value, RefWrite) else node

    return module.with_functions({name: rewrite(each, rule) for name, each in module.functions.items()})


def needs_its_writes(module):
    return equivalent(module, without_writes(module), runs=4, fuel=200).status == "differs"


def test_a_lost_write_is_reduced_to_the_write():
    module = rs.parse(COUNTER)
    before = str(module)
    smallest = minimize(module, needs_its_writes)
    assert needs_its_writes(rs.parse(str(smallest)))
    assert rs.size(smallest) <= 7
    assert list(smallest.functions) == ["main"]
    assert "Tensor" not in text(smallest) and "float64" not in text(smallest)
    assert str(module) == before


@pytest.mark.parametrize(
    "program",
    [
        "def @f(%a: float32, %b: int32) { (tanh(%a), %b) } def @main(%v: float32) { @f(%v, 1).1 }",
        "def @main(%v: List[float16]) { match (%v) { Nil => 0, Cons(%h, _) => { let %t = tanh(%h); 1 } } }",
        "def @main(%v: Tensor[(?, 4), float64]) { fn (%k: int32) { ref(tanh(%v + %v)) } }",
        "def @main(%v: List[float32]) { @map(fn (%e: float32) { tanh(%e) * %e }, %v) }",
        "def @other(%v: float32) { exp(tanh(%v)) }",
    ],
)
def test_one_call_is_found_wherever_it_stands(program):
    assert text(minimize(rs.parse(program), calls("tanh"))).endswith("(%x: float32) { tanh(%x) }")


def test_shapes_and_attributes_shrink_together():
    module = rs.parse("""
        def @main(%image: Tensor[(2, 6, 16, 16), float32], %weight: Tensor[(8, 6, 3, 3), float32]) {
          nn.relu(nn.conv2d(%image, %weight, padding=[1, 1], strides=[2, 2], channels=8, kernel_size=[3, 3]))
        }""")
    smallest = minimize(module, lambda each: calls("nn.conv2d")(each) and "strides" in str(each))
    assert {size for param in smallest.main.params for size in param.annotation.shape} == {1}
    assert list(smallest.main.body.attrs) == ["strides"]


def test_parameters_and_fields_go_from_what_must_stay():
    module = rs.parse("""
        type Shape { Dot, Box(float32, int32, bool), Line(float32) }
        def @area(%a: int32, %s: Shape, %c: float32) -> float32 {
          match (%s) { Dot => %c, Box(%w, _, _) => %w, Line(%l) => %l * %c }
        }
        def @main(%v: float32) { @area(1, Box(%v, 2, True), %v) }""")

    def keeps_a_call_with_a_box(each):
        args = [arg for node in nodes(each) if isinstance(node, Call) for arg in node.args]
        return len(each.functions) == 2 and any(getattr(arg, "constructor", "") == "Box" for arg in args)

    smallest = minimize(module, keeps_a_call_with_a_box)
    assert dict(smallest.data_types["Shape"].constructors) == {"Box": ()}
    assert [len(function.params) for function in smallest.functions.values()] == [1, 0]


def test_inputs_follow_the_program_and_shrink():
    module = rs.parse("""
        def @main(%noise: float32, %v: Tensor[(6), int32]) { (exp(%noise), abs(%v * %v - %v * 2 + 1)) }""")

    def still_fails(candidate, inputs):
        if not calls("abs")(candidate):
            return False
        result = rs.run(candidate, *inputs)
        return bool(np.any((result[-1] if isinstance(result, tuple) else result) == 1600))

    reduction = Reduction(module, still_fails, [np.float32(1), np.array([41, 7, 5, 9, 3, 8], np.int32)]).run()
    assert reduction.finished
    assert text(reduction.module) == "def @main(%x: float32) { abs(%x) }"
    assert reduction.inputs == (1600,)


@pytest.mark.parametrize("seed", range(15))
def test_every_candidate_is_well_typed_and_its_inputs_fit(seed):
    choices = SeededChoices(seed)
    module = generate(choices, Options())
    kinds = sorted({type(node).__name__ for node in nodes(module)})
    wanted, offered = {choices.pick(kinds) for _ in range(3)}, []

    def still_fails(candidate, inputs):
        offered.append((candidate, inputs))
        return wanted <= {type(node).__name__ for node in nodes(candidate)}

    reduction = Reduction(module, still_fails, draw_inputs(module, choices)).run()
    assert rs.size(reduction.module) <= 12
    for candidate, inputs in offered:
        try:
            rs.run(rs.parse(str(candidate)), *copy_values(inputs), fuel=50)
        except (rs.Trap, OutOfFuel):
            continue


def test_a_long_dump_takes_few_tests():
    lines = [f"let %v{i + 1} = {'tanh' if i == 700 else 'exp'}(%v{i});" for i in range(1500)]
    module = rs.parse(f"def @main(%v0: float32) {{ {' '.join(lines)} %v1500 }}")
    reduction = Reduction(module, lambda candidate, _: calls("tanh")(candidate)).run()
    assert rs.size(reduction.module) == 3
    assert reduction.tests < 100


def test_a_program_that_does_not_fail_is_refused():
    with pytest.raises(InputError, match="does not fail"):
        minimize(rs.parse(COUNTER), calls("tanh"))


def test_an_error_in_the_test_shows_on_the_original_and_means_no_on_a_candidate():
    module = rs.parse(COUNTER)
    with pytest.raises(ZeroDivisionError):
        minimize(module, lambda _: 1 / 0)
    assert calls("exp")(minimize(module, lambda each: 1 / calls("exp")(each)))


def test_ctrl_c_leaves_the_best_so_far():
    better = []

    def still_fails(candidate):
        if len(better) == 3:
            raise KeyboardInterrupt
        return calls("sum")(candidate)

    assert minimize(rs.parse(COUNTER), still_fails, on_improvement=better.append) is better[-1]
    assert rs.size(better[-1]) < rs.size(rs.parse(COUNTER))


def test_no_time_leaves_the_original():
    module = rs.parse(COUNTER)
    reduction = Reduction(module, lambda *_: True, seconds=0).run()
    assert (reduction.module, reduction.tests, reduction.finished) == (module, 1, False)


def test_names_stay_if_the_failure_needs_them():
    module = rs.parse("def @main(%special: float32) { exp(%special) }")
    assert "%special" in str(minimize(module, lambda each: "%special" in str(each)))


def test_values_shrink_within_their_types():
    module = rs.parse("def @main(%xs: List[Option[int32]], %v: Tensor[(3), float32]) { () }")
    xs = rs.Data("Nil")
    for number in (5, 77, 9):
        xs = rs.Data("Cons", (rs.Data("Some", (np.array(number, np.int32),)), xs))

    def still_fails(inputs):
        rs.run(module, *inputs)
        return "77" in repr(inputs[0]) and inputs[1][1] < 0

    shorter, simpler = minimize_inputs(module, [xs, np.array([0.37, -8.21, 4.4], np.float32)], still_fails)
    assert repr(shorter) == "Cons(Some(77), Nil)"
    assert simpler.tolist() == [0, -1, 0]


def test_passes_are_dropped_alone_and_in_runs():
    def still_fails(passes):
        return "pe" in passes and "dce" in passes and ("do" in passes) == ("undo" in passes)

    assert minimize_pipeline(["anf", "pe", "do", "undo", "dce", "cse"], still_fails) == ["pe", "dce"]
    assert minimize_pipeline(["anf", "pe"], lambda _: True) == ["anf"]


def test_few_candidates_of_a_long_dump_are_large():
    lets = [f"let %v{n + 1} = {'exp' if n == 700 else 'tanh'}(%v{n});" for n in range(1400)]
    module, sizes = rs.parse(f"def @main(%v0: float32) {{ {' '.join(lets)} sqrt(%v1400) }}"), []

    def still_fails(candidate):
        sizes.append(rs.size(candidate))
        return all(name in str(candidate) for name in ("exp(", "sqrt("))

    assert rs.size(rs.minimize(module, still_fails)) <= 5
    assert sum(sizes) < 9 * sizes[0]
