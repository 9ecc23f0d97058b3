from dataclasses import replace

import numpy as np
import pytest

import relayspec as rs
from relayspec.spec.operators import OPERATORS
from tests.values import cons, f32, plain

both_modes = pytest.mark.parametrize("mode", ["higher_order", "first_order"])


def gradients(text, mode, *args, wrt=None):
    derived = rs.gradient(rs.parse(text), mode, wrt)
    assert mode == "higher_order" or "ref" not in str(derived)
    return plain(rs.run(rs.parse(str(derived)), *args)[1])


PROGRAMS = {
    "recursive main": (
        "def @main(%x: float32, %n: int32) -> float32 { if (%n < 1) { 1f } else { %x * @main(%x, %n - 1) } }",
        (2, 3),
        (12, 0),
    ),
    "local recursion": (
        """def @main(%x: float32, %n: int32) {
            let %p = fn (%k: int32) -> float32 { if (%k < 1) { 1f } else { %x * %p(%k - 1) } }; %p(%n) }""",
        (2, 4),
        (32, 0),
    ),
    "closure chosen at run time": (
        """def @main(%w: float32, %c: bool, %xs: List[float32]) {
            let %f = if (%c) { fn (%a: float32, %x: float32) { %a * %w + %x } } else { fn (%a, %x) { %a } };
            @foldl(%f, 1f, %xs) }""",
        (3, True, cons(5, 7)),
        (11, False, ("Cons", 3, ("Cons", 1, ("Nil",)))),
    ),
    "data out": (
        "def @main(%w: float32, %xs: List[float32]) { @map(fn (%x) { (%x * %w, 1) }, %xs) }",
        (3, cons(5, 7)),
        (12, ("Cons", 3, ("Cons", 3, ("Nil",)))),
    ),
    "function in data": (
        """type Step[A] { Do(fn (A) -> A, float32), }
        def @main(%x: float32, %c: bool) {
            let %s = if (%c) { Do(fn (%a) { %a * %x }, %x) } else { Do(@id, 0f) };
            match (%s) { Do(%f, %v) => %f(%v), } }""",
        (3, True),
        (6, False),
    ),
    "wildcard": (
        "def @main(%xs: List[float32]) { match (%xs) { Cons(_, Cons(%b, _)) => %b * %b, _ => 0f } }",
        (cons(1, 2, 3),),
        (("Cons", 0, ("Cons", 4, ("Cons", 0, ("Nil",)))),),
    ),
    "reference that pe removes": (
        "def @main(%x: float32) { let %c = ref(%x); ref_write(%c, ref_read(%c) * %x); ref_read(%c) }",
        (3,),
        (6,),
    ),
    "any size": (
        "def @main(%a: Tensor[(?), float32], %b: float32) { let %c: Tensor[(2), float32] = %a * %b; sum(%c) }",
        ([1, 2], 3),
        ([3, 3], 3),
    ),
}


@both_modes
@pytest.mark.parametrize(("text", "args", "expected"), PROGRAMS.values(), ids=PROGRAMS)
def test_gradient(mode, text, args, expected):
    assert gradients(text, mode, *args) == expected


def test_only_first_order_refuses_a_reference_that_must_stay():
    text = """def @main(%x: float32) {
        let %c = ref(%x); if (0f < %x) { ref_write(%c, %x * %x) } else { () }; ref_read(%c) }"""
    assert gradients(text, "higher_order", 3) == (6,)
    with pytest.raises(rs.Unsupported, match=r"reference.*use higher_order"):
        gradients(text, "first_order", 3)
    forward, backward = rs.split(rs.parse(text))
    _, saved = rs.run(forward, 3)
    assert [plain(rs.run(backward, saved, seed)) for seed in (1, 2)] == [(6,), (12,)]


@both_modes
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def @main(%f: fn () -> float32) { %f() }", "%f: .* holds a function"),
        ("def @main(%r: List[ref(float32)]) { 1f }", "%r: .* holds a reference"),
        ("def @main(%x: float32) { fn () { %x } }", "result of @main: .* holds a function"),
    ],
)
def test_refusals_name_the_cause(mode, text, message):
    with pytest.raises(rs.Unsupported, match=message):
        rs.gradient(rs.parse(text), mode)


@both_modes
def test_wrt_emits_nothing_for_the_other_parameters(mode):
    text = """def @other(%b: float32) { sin(%b) }
        def @main(%a: float32, %b: float32, %f: fn (float32) -> float32) { %a * @other(%b) * %f(%b) }"""
    assert "cos(" not in str(rs.gradient(rs.parse(text), mode, wrt=["a"]))
    assert gradients(text, mode, 1, np.pi / 2, lambda _: 5, wrt="%a") == (5,)


@both_modes
def test_wrt_gives_gradients_in_its_own_order(mode):
    assert gradients("def @main(%a: float32, %b: float32) { %a * %b }", mode, 2, 3, wrt=["b", 0]) == (2, 3)


@pytest.mark.parametrize("wrt", [["z"], [2], ["a", "a"]])
def test_a_bad_wrt_is_refused(wrt):
    with pytest.raises(rs.InputError, match="wrt"):
        rs.gradient(rs.parse("def @main(%a: float32) { %a }"), wrt=wrt)


@both_modes
def test_vjp_ignores_the_integers_of_its_upstream(mode):
    derived = rs.vjp(rs.parse("def @main(%xs: List[(float32, int32)]) { %xs }"), mode)
    assert plain(rs.run(derived, cons((1, 2)), cons((5, 9)))[1]) == (("Cons", (5, 0), ("Nil",)),)


def layers(checkpoint_every=0):
    body = "%x"
    for layer in range(1, 17):
        body = f"tan({body} * %w + %w)"
        if checkpoint_every and layer % checkpoint_every == 0:
            body = f"annotation.checkpoint({body})"
    return rs.parse(f"def @main(%x: Tensor[(4), float32], %w: Tensor[(4), float32]) {{ {body} }}")


def test_split_saves_less_than_everything_and_a_checkpoint_less_again():
    args, upstream = (f32([1, 2, 3, 4]), f32([0.5, -1, 0.25, 0.125])), f32([1, -2, 3, 0.5])
    counts = []
    for module in (layers(), layers(checkpoint_every=4)):
        forward, backward = (rs.transform(half, "cse,pe,dce") for half in rs.split(module))
        result, saved = rs.run(forward, *args)
        assert plain((result, rs.run(backward, saved, upstream))) == plain(
            rs.run(rs.vjp(layers()), *args, upstream)
        )
        counts.append(len(saved))
    # Of 48 intermediate values: each tan, whose rule reads only its result, and the two inputs; then each fourth.
    assert counts[0] == 18
    assert counts[1] <= 6


@both_modes
def test_recomputation_survives_the_clean_up_passes(mode):
    assert str(rs.transform(rs.gradient(layers(4), mode), "pe,cse,dce")).count("tan(") == 32


def test_straight_line_code_cleans_up_to_a_graph():
    cleaned = rs.transform(layers(), "gradient,pe,dce")
    assert "ref" not in str(cleaned)
    assert "fn (" not in str(cleaned)


@both_modes
def test_second_derivative(mode):
    once = rs.gradient(rs.parse("def @main(%x: float32) { if (0f < %x) { %x * %x * %x } else { %x } }"), mode)
    # The sum of x^3 and 3x^2 has the derivative 3x^2 + 6x.
    assert plain(rs.run(rs.gradient(once, mode), 2)[1]) == (24,)


@both_modes
def test_a_reference_that_is_only_in_a_type_is_no_obstacle(mode):
    text = "def @main(%x: float32) { let %none: List[ref(float32)] = Nil; match ((%none, %x)) { (_, %y) => %y * %y } }"
    assert plain(rs.run(rs.gradient(rs.parse(text), mode), 3)[1]) == (6,)


def test_a_data_type_that_grows_is_taken_inside_and_refused_at_the_boundary():
    text = """type Nest[A] { Flat, Deeper(A, Nest[(A, A)]), }
        def @depth[A](%n: Nest[A]) -> float32 { match (%n) { Flat => 0f, Deeper(_, %rest) => 1f + @depth(%rest) } }"""
    inside = "def @main(%x: float32) { @depth(Deeper(%x, Deeper((%x, %x), Flat))) * %x }"
    assert gradients(text + inside, "higher_order", 3) == (2,)
    with pytest.raises(rs.Unsupported, match="Nest: it holds ever larger types"):
        rs.gradient(rs.parse(text + "def @main(%n: Nest[float32]) { @depth(%n) }"))


@pytest.mark.parametrize("wrt", [1.5, False, [None]])
def test_wrt_takes_only_names_and_positions(wrt):
    with pytest.raises(rs.InputError, match="wrt"):
        rs.gradient(rs.parse("def @main(%x: float32) { %x }"), wrt=wrt)


def test_a_rule_that_calls_an_unknown_operator_is_blamed():
    faulty = replace(OPERATORS["exp"], gradient=lambda call, data: [data.apply("expp")])
    module = rs.parse("def @main(%x: float32) { exp(%x) }", operators=OPERATORS.extend(faulty))
    with pytest.raises(rs.TypeCheckError, match="rule of exp is ill-typed: there is no operator expp"):
        rs.gradient(module)


def test_minus_infinity_wins_over_the_padding_in_a_second_derivative_of_max_pooling():
    text = """def @main(%g: Tensor[(1, 1, 1, 1), float32], %x: Tensor[(1, 1, 1, 1), float32]) {
        nn.max_pool2d_grad(%g, %x, pool_size=[2, 2], padding=[1, 1, 0, 0]) }"""
    assert gradients(text, "first_order", [[[[5]]]], [[[[-np.inf]]]], wrt="g") == ([[[[1]]]],)
