import numpy as np
import pytest

import relayspec as rs
from relayspec.interp.display import show
from relayspec.interp.json_values import from_json
from tests.values import cons, evaluate, f32, plain

IDENTITY = "def @main(%x: {}) {{ %x }}"


@pytest.mark.parametrize(
    ("type_", "given", "expected"),
    [
        ("int32", 3, 3),
        ("float32", 2, 2.0),
        ("Tensor[(2), uint8]", [0, 255], [0, 255]),
        ("(bool, Tensor[(?), float64])", [True, [0.5]], (True, [0.5])),
        ("List[int8]", cons(1), ("Cons", 1, ("Nil",))),
    ],
)
def test_python_data_is_converted(type_, given, expected):
    assert evaluate(IDENTITY.format(type_), given) == expected


@pytest.mark.parametrize(
    ("type_", "given"),
    [
        ("int32", 1.5),
        ("uint8", 256),
        ("uint8", -1),
        ("bool", 2),
        ("float16", 1e9),
        ("float32", np.float64(1)),
        ("float32", "1"),
        ("float32", None),
        ("Tensor[(2), float32]", f32([1, 2, 3])),
        ("Tensor[(2, 1), float32]", [[1], [2, 3]]),
        ("(int32, int32)", (1,)),
        ("List[int32]", rs.Data("Some", (1,))),
        ("ref(int32)", 1),
        ("fn () -> int32", 1),
    ],
)
def test_an_argument_that_would_lose_something_is_refused(type_, given):
    with pytest.raises(rs.InputError, match="%x needs"):
        evaluate(IDENTITY.format(type_), given)


def test_the_number_of_arguments_is_checked():
    with pytest.raises(rs.InputError, match="takes 1 argument"):
        evaluate(IDENTITY.format("int32"))


def test_references_passed_in_alias_and_are_updated():
    text = "def @main(%a: ref(int32), %b: ref(int32)) { ref_write(%a, 5); ref_read(%b) }"
    cell = rs.Ref(1)
    assert evaluate(text, cell, rs.Ref(1)) == 1
    assert cell.value == 5
    assert evaluate(text, *[rs.Ref(1)] * 2) == 5


def test_functions_go_in_and_come_out():
    text = "def @main(%f: fn (int32) -> int32) { let %r = ref(1); fn () { ref_write(%r, %f(ref_read(%r))); ref_read(%r) } }"
    counter = rs.run(rs.parse(text), lambda n: int(n) * 3)
    assert [plain(counter()), plain(counter())] == [3, 9]


def test_fuel_counts_calls():
    module = rs.parse("def @main(%n: int32) -> int32 { if (%n < 1) { 0 } else { 1 + @main(%n - 1) } }")
    assert rs.run(module, 3000, fuel=3001) == 3000
    with pytest.raises(rs.OutOfFuel):
        rs.run(module, 3000, fuel=3000)


def test_a_huge_tensor_is_refused_before_it_is_made():
    with pytest.raises(rs.LimitError, match="limit on a tensor"):
        evaluate('def @main() { zeros(shape=[100000, 100000, 100], dtype="float32") }')


THREE = "Tensor[(3), float32]"
NARROWINGS = {
    "let": f"let %y: {THREE} = %x; 0",
    "parameter": f"(fn (%y: {THREE}) {{ 0 }})(%x)",
    "result": f"(fn () -> {THREE} {{ %x }})(); 0",
    "tuple": f"let %y: ({THREE},) = (%x,); 0",
    "data": f"let %y: List[{THREE}] = Cons(%x, Nil); 0",
    "write": 'ref_write(ref(zeros(shape=[3], dtype="float32")), %x); 0',
    "read": f"let %r: ref({THREE}) = ref(%x); ref_read(%r); 0",
    "function": f"let %f: fn () -> {THREE} = fn () {{ %x }}; %f(); 0",
}


@pytest.mark.parametrize("body", NARROWINGS.values(), ids=NARROWINGS)
def test_a_size_is_checked_wherever_any_meets_it(body):
    text = f"def @main(%x: Tensor[(?), float32]) {{ {body} }}"
    assert evaluate(text, f32([1, 2, 3])) == 0
    with pytest.raises(rs.Trap, match=r"shape \(2,\) does not fit"):
        evaluate(text, f32([1, 2]))


def test_a_type_parameter_widens_to_any():
    text = f"def @main(%a: {THREE}, %b: Tensor[(?), float32]) {{ Cons(%a, Cons(%b, Nil)) }}"
    assert evaluate(text, f32([1, 2, 3]), f32([4])) == ("Cons", [1, 2, 3], ("Cons", [4], ("Nil",)))


def test_shown_values_mark_aliases_and_cycles():
    cell, knot = rs.Ref(f32([1, 2])), rs.Ref(None)
    knot.value = rs.Data("Some", (knot,))
    assert show((cell, cell, knot)) == "(ref#0([1.0, 2.0]), ref#0, ref#1(Some(ref#1)))"


def test_the_arguments_of_a_returned_function_are_converted_and_checked():
    halve = rs.run(rs.parse("def @main() { fn (%x: float32) { %x / 2f } }"))
    assert (halve(3).dtype, halve(3)) == (np.float32, 1.5)
    for args, complaint in [((), "takes 1 argument"), (("3",), "%x needs float32")]:
        with pytest.raises(rs.InputError, match=complaint):
            halve(*args)


def test_a_reference_to_a_function_serves_any_number_of_runs():
    module = rs.parse("def @main(%r: ref(fn () -> int32)) { ref_read(%r)() }")
    cell = rs.Ref(lambda: 7)
    assert {int(rs.run(module, cell)) for _ in range(1000)} == {7}


def test_fuel_must_be_a_number():
    with pytest.raises(rs.InputError, match="fuel"):
        rs.run(rs.parse("1"), fuel=None)


@pytest.mark.parametrize(("shape", "data"), [([0, 2**62, 4], []), ([1] * 70, [1])])
def test_a_shape_in_json_is_held_to_the_limits(shape, data):
    with pytest.raises(rs.LimitError):
        from_json({"dtype": "int8", "shape": shape, "data": data})


def test_tuples_that_double_are_joined_and_checked_as_graphs():
    lets = "".join(f"let %{v}{i + 1} = (%{v}{i}, %{v}{i});" for v in "ab" for i in range(60))
    body = f"{lets} if (True) {{ %a60 }} else {{ %b60 }}; 0"
    text = f"def @main(%a0: Tensor[(?), float32], %b0: {THREE}) {{ {body} }}"
    assert evaluate(text, f32([1]), f32([1, 2, 3])) == 0
