import numpy as np
import pytest

from relayspec import Data, Ref, RelayError, parse, run
from relayspec.checker.compare.equivalence import equivalent
from relayspec.interp.comparison import first_difference

COUNTER = """
def @main(%x: int32) {{
  let %r = ref(%x);
  let %f = fn () {{ let %u = ref_write(%r, add(ref_read(%r), 1)); ref_read(%r) }};
  {}
}}"""
CELL = "type Cell { Link(ref(Cell[])), End }\n"


def main(parameters, body):
    return f"def @main({parameters}) {{ {body} }}"


def verdict(before, after, **settings):
    return equivalent(parse(before), parse(after), **{"runs": 12, **settings})


X, REFS, CALLBACK = "%x: float32", "%a: ref(int32), %b: ref(int32)", "%f: fn (int32) -> int32"

DIFFERENT = {
    "the sign of a zero": (main("", "0f"), main("", "negative(0f)")),
    "one bit": (main("", "1f"), main("", "1.0000001f")),
    "a new trap": (main("", "1"), main("", "let %u = divide(1, 0); 1")),
    "a constructor": (main("", "Some(1)"), main("", "let %n: Option[int32] = None; %n")),
    "a second call": (COUNTER.format("%f"), COUNTER.format("fn () { add(%x, 1) }")),
    "state shared by two functions": (
        COUNTER.format("(%f, fn () { ref_read(%r) })"),
        COUNTER.format("(%f, fn () { %x })"),
    ),
    "a caller's write": (
        main("", "let %r = ref(1); (%r, fn () { ref_read(%r) })"),
        main("", "(ref(1), fn () { 1 })"),
    ),
    "a function in a reference": (main("", "ref(fn () { 1 })"), main("", "ref(fn () { 2 })")),
    "a function three calls deep": (
        main("", "fn () { fn () { fn () { 1 } } }"),
        main("", "fn () { fn () { fn () { 2 } } }"),
    ),
    "aliases handed back": (main("", "let %r = ref(1); (%r, %r)"), main("", "(ref(1), ref(1))")),
    "an alias of an argument": (main("%a: ref(int32)", "%a"), main("%a: ref(int32)", "ref(ref_read(%a))")),
    "a new reference per call": (main("", "fn () { ref(1) }"), main("", "let %r = ref(1); fn () { %r }")),
    "a write to an argument": (main(REFS, "ref_write(%a, 1)"), main(REFS, "()")),
    "arguments that alias": (
        main(REFS, "let %u = ref_write(%a, 1); let %v = ref_write(%b, 2); ref_read(%a)"),
        main(REFS, "let %u = ref_write(%a, 1); let %v = ref_write(%b, 2); 1"),
    ),
    "a dropped callback": (main(CALLBACK, "let %u = %f(1); 0"), main(CALLBACK, "0")),
    "a callback's argument": (main(CALLBACK, "%f(1)"), main(CALLBACK, "%f(2)")),
    "a write that a callback sees": (
        main(f"{CALLBACK}, {REFS}", "let %u = ref_write(%a, 77); let %v = %f(1); ref_write(%a, 2)"),
        main(f"{CALLBACK}, {REFS}", "let %v = %f(1); ref_write(%a, 2)"),
    ),
    "a callback's call": (
        main("%f: fn (fn () -> ()) -> ()", "let %c = ref(0); %f(fn () { ref_write(%c, 1) }); ref_read(%c)"),
        main("%f: fn (fn () -> ()) -> ()", "let %c = ref(0); %f(fn () { ref_write(%c, 1) }); 0"),
    ),
    "the length of a cycle": (
        CELL + main("", "let %r = ref(End); let %u = ref_write(%r, Link(%r)); %r"),
        CELL + main("", "let %r = ref(End); let %u = ref_write(%r, Link(ref(Link(%r)))); %r"),
    ),
}

SAME = {
    "two NaNs": (main("", "divide(0f, 0f)"), main("", "negative(divide(0f, 0f))")),
    "a dropped trap": (main("%n: int32", "let %u = divide(1, %n); 1"), main("%n: int32", "1")),
    "a private reference": (main(X, "ref_read(ref(%x))"), main(X, "%x")),
    "one function or two": (
        main("", "let %f = fn () { 1 }; (%f, %f)"),
        main("", "(fn () { 1 }, fn () { 1 })"),
    ),
    "the order of allocation": (
        main("", "let %a = ref(1); let %b = ref(2); (%a, %b)"),
        main("", "let %b = ref(2); let %a = ref(1); (%a, %b)"),
    ),
    "a wrapped callback": (main(CALLBACK, "%f"), main(CALLBACK, "fn (%n: int32) { %f(%n) }")),
    "a cycle": (CELL + main("", "let %r = ref(End); let %u = ref_write(%r, Link(%r)); %r"),) * 2,
    "type parameters' names": ("def @main[A](%x: A) -> A { %x }", "def @main[B](%x: B) -> B { %x }"),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_caller_tells_these_apart(name):
    assert verdict(*DIFFERENT[name]).status == "differs"


@pytest.mark.parametrize("name", SAME)
def test_no_caller_tells_these_apart(name):
    result = verdict(*SAME[name])
    assert result.status == "passed"
    assert result.runs > 0


def test_the_witness_can_be_run_again_and_again():
    before, after = map(parse, DIFFERENT["arguments that alias"])
    result = equivalent(before, after)
    assert (run(before, *result.inputs), run(after, *result.inputs)) == (2, 1)
    first, second = result.inputs
    assert isinstance(first, Ref)
    assert first is second
    assert first is not result.inputs[0]


def test_a_plain_difference_is_preferred_to_a_trap():
    before, after = (
        parse(main("%b: bool", "1")),
        parse(main("%b: bool", "if (%b) { divide(1, 0) } else { 2 }")),
    )
    for seed in range(4):
        assert run(after, *equivalent(before, after, seed=seed).inputs) == 2


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (main(X, "%x"), main(X, "(%x,)")),
        (main(X, "%x"), main(X, "add(%x, 1)")),
        ("type T { A, B }" + main("", "A"), "type T { A }" + main("", "A")),
    ],
)
def test_another_type_or_no_type_is_invalid(before, after):
    assert verdict(before, after).status == "invalid"


LOOP = "def @loop(%x: int32) -> int32 { @loop(%x) }\n"


def test_fuel_and_traps_are_never_a_pass():
    endless, returns, traps = LOOP + main(X, "@loop(1)"), main(X, "1"), main(X, "divide(1, 0)")
    for before, after in [(returns, endless), (endless, returns), (traps, returns)]:
        result = verdict(before, after, fuel=50, runs=2)
        assert result.status == "inconclusive"
        assert not result
        assert result.runs == 0 < sum(result.skipped.values())


def test_a_target_that_loops_on_some_inputs_is_not_a_pass():
    after = LOOP + main("%b: bool", "if (%b) { 1 } else { @loop(1) }")
    result = verdict(main("%b: bool", "1"), after, fuel=50, runs=6)
    assert (result.status, result.inputs) == ("inconclusive", (False,))


def test_long_lists_use_no_python_stack():
    def program(last):
        return f"""
        def @build(%n: int32, %list: List[ref(int32)]) -> List[ref(int32)] {{
          if (equal(%n, 0)) {{ %list }} else {{ @build(subtract(%n, 1), Cons(ref(%n), %list)) }}
        }}
        def @main() {{ @build(1500, Cons(ref({last}), Nil)) }}"""

    assert verdict(program(0), program(1), runs=1).status == "differs"


def test_shared_parts_are_compared_once():
    def doubled(leaf):
        value = np.float32(leaf)
        for _ in range(80):
            value = Data("Node", (value, value))
        return value

    assert first_difference(doubled(1), doubled(1)) is None
    assert first_difference(doubled(1), doubled(2)).path == (0,) * 80


THREE = "%a: Tensor[(8), float32], %b: Tensor[(8), float32], %c: Tensor[(8), float32]"
LEFT, RIGHT = "add(add(%a, %b), %c)", "add(%a, add(%b, %c))"


def test_reassociation_must_be_declared():
    assert verdict(main(THREE, LEFT), main(THREE, RIGHT), runs=40).status == "differs"
    assert verdict(main(THREE, LEFT), main(THREE, RIGHT), runs=40, exact=False).status == "passed"


@pytest.mark.parametrize(
    "use", ["less({}, {})", "floor(subtract({}, {}))", "multiply(subtract({}, {}), 1e9f)"]
)
def test_a_magnified_rounding_difference_is_no_alarm(use):
    before, after = main(THREE, use.format(LEFT, LEFT)), main(THREE, use.format(RIGHT, LEFT))
    assert verdict(before, after, runs=40).status == "differs"
    assert verdict(before, after, runs=40, exact=False).status == "passed"


def test_a_tolerance_does_not_hide_a_wrong_value():
    assert (
        verdict(main(THREE, LEFT), main(THREE, f"multiply({LEFT}, 1.001f)"), exact=False).status == "differs"
    )


def test_a_proof_covers_what_sampling_cannot():
    before, after = main("%n: int32", "0"), main("%n: int32", "if (%n * 3 == 144813) { 1 } else { 0 }")
    assert verdict(before, after).status == "passed"
    assert verdict(before, after, prove=True).inputs == (48271,)
    assert verdict(*SAME["a private reference"], prove=True).status == "proved"


def test_text_is_not_a_module():
    with pytest.raises(RelayError, match="two modules"):
        equivalent("1", "1")
