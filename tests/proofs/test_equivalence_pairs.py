"""Pairs of programs whose relation is worked out, each aimed at one part of the prover."""

from dataclasses import replace

import pytest

from relayspec.checker.compare.equivalence import equivalent
from relayspec.checker.compare.proving import by_proof
from relayspec.interp import run
from relayspec.proofs.equivalence import prove_equivalent
from relayspec.spec.errors import InputError, Trap
from relayspec.spec.operators import OPERATORS
from relayspec.spec.text import parse

VECTOR = "Tensor[(2), float32]"
ANY_VECTOR = "Tensor[(?), float32]"
TWO_REFS = "%r: ref(int32), %s: ref(int32)"
CALLBACK = "%f: fn (int32) -> int32, %r: ref(int32)"
LIST = "%xs: List[int32]"
COUNTER = "let %c = ref(0); fn () {{ ref_write(%c, ref_read(%c) + {}); ref_read(%c) }}"
TOTAL = """let %t = ref(0);
let %go = fn (%l: List[int32]) -> () {{
  match (%l) {{ Nil => (), Cons(%h, %rest) => {{ ref_write({0}, {1}); %go(%rest) }} }}
}};
%go(%xs); ref_read({0})"""
COUNT = "let %go = fn (%i: int32) -> int32 {{ if (%i <= 0) {{ 0 }} else {{ {} }} }}; %go({})"

# Parameters, source, target.
SAME = {
    "wrap-around": ("%n: int32", "%n + 2147483647 + 2147483647 + 2", "%n"),
    "casts": ("%n: int8", 'cast(cast(%n, dtype="uint32"), dtype="int8")', "%n"),
    "where": ("%c: bool, %m: int32, %n: int32", "where(%c, %m, %n)", "if (%c) { %m } else { %n }"),
    "a float law that holds": ("%x: float16", "%x * 1f16", "%x"),
    "a default attribute": (f"%x: {VECTOR}", "sum(%x)", "sum(%x, keepdims=False)"),
    "a folded constant": (
        "%c: bool",
        "exp(if (%c) { 0f } else { 1f })",
        "if (%c) { exp(0f) } else { exp(1f) }",
    ),
    "a like operand": (f"%x: {VECTOR}", "zeros_like(%x)", 'zeros(shape=[2], dtype="float32")'),
    "a dropped division": ("%n: int32", "let %q = 1 / %n; %n", "%n"),
    "a guarded division": ("%n: int32", "%n", "if (%n == 0) { 0 } else { let %q = 1 / %n; %n }"),
    "a dropped match": (LIST, "let %h = @hd(%xs); 1", "1"),
    "a dropped size check": (f"%x: {ANY_VECTOR}", f"let %y: {VECTOR} = %x; %x", "%x"),
    "a repeated size check": (
        f"%x: {ANY_VECTOR}",
        f"let %y: {VECTOR} = %x; %y",
        f"let %y: {VECTOR} = %x; let %z: {VECTOR} = %x; %z",
    ),
    "a hoisted call that accepts every size": (
        f"%p: bool, %x: {ANY_VECTOR}",
        "if (%p) { tanh(%x + %x) } else { %x }",
        "let %s = tanh(%x + %x); if (%p) { %s } else { %x }",
    ),
    "a trap dropped in a closure": ("", "fn (%n: int32) { let %q = 1 / %n; %n }", "fn (%n: int32) { %n }"),
    "a forwarded write": (TWO_REFS, "ref_write(%r, 1); ref_read(%r)", "ref_write(%r, 1); 1"),
    "an overwritten write": (TWO_REFS, "ref_write(%r, 1); ref_write(%r, 2)", "ref_write(%r, 2)"),
    "a write of what is there": (TWO_REFS, "ref_write(%r, ref_read(%r))", "()"),
    "references of two types": (
        "%r: ref(int32), %s: ref(bool)",
        "ref_write(%r, 1); ref_write(%s, True)",
        "ref_write(%s, True); ref_write(%r, 1)",
    ),
    "the order of allocation": ("", "let %a = ref(1); let %b = ref(2); (%b, %a)", "(ref(2), ref(1))"),
    "a private cell across a callback": (CALLBACK, "let %c = ref(5); %f(0); ref_read(%c)", "%f(0); 5"),
    "a closure with state": ("", COUNTER.format("1 + 1"), COUNTER.format("2")),
    "rebuilt data": (LIST, "match (%xs) { Nil => Nil, Cons(%h, %t) => Cons(%h, %t) }", "%xs"),
    "a bounded counter": (
        "%n: int32",
        COUNT.format("%go(%i - 1) + 1", "minimum(%n, 3)"),
        "maximum(minimum(%n, 3), 0)",
    ),
    "a bounded float counter": (
        "%x: float32",
        "let %go = fn (%i: float32) -> ref(int32) { if (%i > 0f) { %go(%i - 1f) } else { ref(1) } }; %go(minimum(%x, 3f))",
        "ref(1)",
    ),
    "an unbounded counter": (
        "%n: int32",
        COUNT.format("%go(%i - 1) + %i + %i", "%n"),
        COUNT.format("2 * %i + %go(%i - 1)", "%n"),
    ),
    "a trap dropped in a loop": (
        "%n: int32",
        COUNT.format("let %q = 1 / (%i - 9); %go(%i - 1) + 1", "%n"),
        COUNT.format("%go(%i - 1) + 1", "%n"),
    ),
    "a dropped loop": ("%n: int32", "let %u = (" + COUNT.format("%go(%i)", "%n") + "); 1", "1"),
    "a map": (LIST, "@map(fn (%n: int32) { %n + %n }, %xs)", "@map(fn (%n: int32) { %n * 2 }, %xs)"),
    "a map of a callback": (f"{LIST}, {CALLBACK}", "@map(%f, %xs)", "@map(fn (%n: int32) { %f(%n) }, %xs)"),
    "a loop on a cell": (
        LIST,
        TOTAL.format("%t", "ref_read(%t) + %h"),
        TOTAL.format("%t", "%h + ref_read(%t)"),
    ),
    "a loop on the heap": (
        f"{LIST}, {TWO_REFS}",
        TOTAL.format("%r", "ref_read(%s) + %h"),
        TOTAL.format("%r", "%h + ref_read(%s)"),
    ),
}

# The solver finds each witness. No input is sampled.
DIFFERENT = {
    "one integer": ("%n: int32", "if (%n == 48271) { 1 } else { 0 }", "0"),
    "a computed integer": ("%n: uint16", 'cast(%n * %n, dtype="int32") == 48273', "False"),
    "one float": ("%x: float32", "%x + 0.5f == 48271f", "False"),
    "one vector": (f"%x: {VECTOR}", "all(%x == 48271f)", "False"),
    "overflow": ("%n: int32", "%n + 1 > %n", "True"),
    "the rounding of a quotient": ("%n: int8", "%n / 2i8", "floor_divide(%n, 2i8)"),
    "the sign of zero": ("%x: float32", "%x + 0f", "%x"),
    "the sign of zeros": (f"%x: {VECTOR}", "%x * 0f", "zeros_like(%x)"),
    "NaN": ("%x: float32", "%x == %x", "True"),
    "an attribute": (f"%x: {VECTOR}", "nn.leaky_relu(%x, alpha=0f)", "nn.leaky_relu(%x, alpha=-0f)"),
    "an added division": ("%n: int32", "%n", "let %q = 1 / (%n - 48271); %n"),
    "an added operator trap": ("%n: Tensor[(2), int32]", "%n", "let %q = 1 / %n; %n"),
    "an added match": (LIST, "1", "let %h = @hd(%xs); 1"),
    "an added size check": (f"%x: {ANY_VECTOR}", "%x", f"let %y: {VECTOR} = %x; %x"),
    "an added broadcast": (f"%x: {ANY_VECTOR}", "%x", '(%x, %x + ones(shape=[3], dtype="float32")).0'),
    "a broadcast hoisted out of a branch": (
        f"%p: bool, %x: {ANY_VECTOR}, %y: {ANY_VECTOR}",
        "if (%p) { %x + %y } else { %x }",
        "let %s = %x + %y; if (%p) { %s } else { %x }",
    ),
    "aliases of different types": (
        f"%r: ref({ANY_VECTOR}), %s: ref({VECTOR})",
        "let %v = ref_read(%s); ref_write(%r, -%v); ref_read(%s)",
        "let %v = ref_read(%s); ref_write(%r, -%v); %v",
    ),
    "aliased parameters": (
        TWO_REFS,
        "ref_write(%r, 1); ref_write(%s, 2); ref_read(%r)",
        "ref_write(%r, 1); ref_write(%s, 2); 1",
    ),
    "a dropped write": (TWO_REFS, "if (ref_read(%s) == 48271) { ref_write(%r, 0) } else { () }", "()"),
    "aliased results": ("", "let %a = ref(1); (%a, %a)", "(ref(1), ref(1))"),
    "a copied reference": (TWO_REFS, "%r", "ref(ref_read(%r))"),
    "a dropped callback": (CALLBACK, "%f(1); 0", "0"),
    "a repeated callback": (CALLBACK, "%f(1) + %f(1)", "let %v = %f(1); %v + %v"),
    "a callback's result": (CALLBACK, "%f(1) == 48271", "%f(1); False"),
    "a write that a callback sees": (
        CALLBACK,
        "ref_write(%r, 48271); %f(0); ref_write(%r, 2)",
        "%f(0); ref_write(%r, 2)",
    ),
    "a write by a callback": (
        CALLBACK,
        "ref_write(%r, 48271); %f(0); ref_read(%r)",
        "ref_write(%r, 48271); %f(0); 48271",
    ),
    "a closure's second call": ("", COUNTER.format("1"), "fn () { 1 }"),
    "a closure that is called back": (
        "%f: fn (fn () -> ()) -> ()",
        "let %c = ref(0); %f(fn () { ref_write(%c, 1) }); ref_read(%c)",
        "let %c = ref(0); %f(fn () { () }); 0",
    ),
    "an element of a list": (
        LIST,
        "match (%xs) { Cons(_, Cons(%n, _)) => %n == 48271, _ => False }",
        "False",
    ),
    "a late round": ("%n: int32", COUNT.format("%go(%i - 1) + 1", "%n") + " == 12", "False"),
    "a loop's body": (
        LIST,
        "@map(fn (%n: int32) { %n == 48271 }, %xs)",
        "@map(fn (%n: int32) { False }, %xs)",
    ),
    "a loop's cell": (LIST, TOTAL.format("%t", "ref_read(%t) + %h"), TOTAL.format("%t", "%h")),
    "a trap added in a loop": (
        LIST,
        "@map(fn (%n: int32) { %n }, %xs)",
        "@map(fn (%n: int32) { (1 / (%n - 48271), %n).1 }, %xs)",
    ),
}

# These differ, but only for a caller that a replay is unlikely to be.
NOT_PROVED = {
    "an unknown function of constants": ("", 'unknown((1f,), 0f, name="f") == 0f', "False"),
    "a closure's argument": ("", "fn (%n: int32) { %n == 48271 }", "fn (%n: int32) { False }"),
    "a trap added in a closure": ("", "fn (%n: int32) { %n }", "fn (%n: int32) { (1 / (%n - 48271), %n).1 }"),
    "beside a closure that traps": (
        "",
        "(fn (%n: int32) { 1 / 0 }, fn (%n: int32) { %n == 48271 })",
        "(fn (%n: int32) { 1 / 0 }, fn (%n: int32) { False })",
    ),
    "a closure's late call": (
        "",
        COUNTER.format("1"),
        "let %c = ref(0); fn () { ref_write(%c, ref_read(%c) + 1); minimum(ref_read(%c), 48271) }",
    ),
    "a very late round": (
        "%n: int32",
        COUNT.format("%go(%i - 1) + 1", "%n"),
        COUNT.format("minimum(%go(%i - 1) + 1, 5000)", "%n"),
    ),
    "an added loop": ("%n: int32", "1", "let %u = (" + COUNT.format("%go(%i)", "%n") + "); 1"),
    "a loop in a closure": (
        "",
        "fn (%n: int32) { " + COUNT.format("%go(%i - 1) + 1", "%n") + " == 5000 }",
        "fn (%n: int32) { False }",
    ),
}


def modules(parameters, *bodies):
    return [parse(f"def @main({parameters}) {{ {body} }}") for body in bodies]


@pytest.mark.parametrize("name", SAME)
def test_is_proved(name):
    proof = prove_equivalent(*modules(*SAME[name]), seconds=60)
    assert proof.proved, proof.reason
    assert proof.reason.startswith("equivalent on all inputs")


@pytest.mark.parametrize("name", DIFFERENT)
def test_is_refuted_by_a_replayed_model(name):
    verdict = by_proof(*modules(*DIFFERENT[name]), exact=True, fuel=300, seconds=60)
    assert verdict.status == "differs", verdict.message


@pytest.mark.parametrize("name", NOT_PROVED)
def test_is_not_proved(name):
    assert not prove_equivalent(*modules(*NOT_PROVED[name]), seconds=60, rounds=5).proved


def test_a_type_parameter_may_make_references_alias():
    text = "def @main[A](%r: ref(A), %s: ref(int32)) -> A {{ {} }}"
    early = parse(text.format("let %v = ref_read(%r); ref_write(%s, 1); %v"))
    late = parse(text.format("ref_write(%s, 1); ref_read(%r)"))
    assert not prove_equivalent(early, late).proved
    assert prove_equivalent(late, late).proved


def test_proving_finds_what_sampling_does_not():
    before, after = modules("%n: int32", "if (%n * 3 == 144813) { 1 } else { 0 }", "0")
    assert equivalent(before, after).status == "passed"
    verdict = equivalent(before, after, prove=True)
    assert (verdict.status, verdict.inputs) == ("differs", (48271,))


def test_a_model_that_is_not_confirmed_refutes_nothing():
    pair = modules(*DIFFERENT["one integer"])
    unconfirmed = prove_equivalent(*pair, confirm=lambda inputs: False)
    assert (unconfirmed.proved, unconfirmed.witness) == (False, None)
    assert prove_equivalent(*pair, confirm=lambda inputs: True).witness == (48271,)


def test_a_cut_off_names_the_function():
    proof = prove_equivalent(
        *modules(LIST, "@length(@map(fn (%n: int32) { 0 }, %xs))", "@length(%xs)"), rounds=3
    )
    assert not proof.proved
    assert proof.reason.startswith("recursion in @map was cut off after 3 rounds")


def test_induction_is_named():
    assert prove_equivalent(*modules(*SAME["a map"])).reason.endswith("by induction over @map")


def test_a_source_that_never_returns_is_pointed_out():
    assert "traps on all inputs" in prove_equivalent(*modules("%n: int32", "%n / 0", "1")).reason


def test_the_time_limit_is_reported():
    proof = prove_equivalent(*modules(*SAME["a map"]), seconds=0)
    assert (proof.proved, proof.reason) == (False, "the time limit of 0 s was reached")


def test_an_overridden_operator_is_not_the_built_in_one():
    table = OPERATORS.extend(replace(OPERATORS["add"], kernel=OPERATORS["subtract"].kernel))
    text = "def @main(%m: int32, %n: int32) { %m + %n }"
    assert not prove_equivalent(parse(text), parse(text, operators=table)).proved


def test_a_users_operator_may_trap_without_saying_so():
    def kernel(attrs, data):
        if data < 0:
            raise Trap("negative")
        return data

    table = OPERATORS.extend(replace(OPERATORS["abs"], name="checked", kernel=kernel))
    plain, checked = (
        parse(f"def @main(%n: int32) {{ {body} }}", operators=table) for body in ("%n", "(checked(%n), %n).1")
    )
    assert not prove_equivalent(plain, checked).proved
    assert prove_equivalent(checked, plain).proved


@pytest.mark.parametrize(
    "contents",
    [
        (ANY_VECTOR, VECTOR),
        (VECTOR, "Tensor[(3), float32]"),
        ("Tensor[(?, 3), float32]", "Tensor[(5, ?), float32]"),
        (f"ref({ANY_VECTOR})", "ref(Tensor[(7), float32])"),
        (f"List[{ANY_VECTOR}]", "List[Tensor[(7), float32]]"),
    ],
)
def test_a_witness_fits_the_types_of_references_that_alias(contents):
    before, after = modules("%r: ref({}), %s: ref({})".format(*contents), "1", "2")
    refusals = []

    def confirm(inputs):
        try:
            return run(before, *inputs) != run(after, *inputs)
        except InputError as error:
            refusals.append(error)

    assert prove_equivalent(before, after, confirm=confirm).witness is not None
    assert refusals == []


def test_branches_in_sequence_are_merged():
    step = "if (sum(ref_read(%r)) < {0}f) {{ ref_write(%r, tanh(ref_read(%r))) }} else {{ () }};"
    flipped = (
        "if (logical_not(sum(ref_read(%r)) < {0}f)) {{ () }} else {{ ref_write(%r, tanh(ref_read(%r))) }};"
    )
    bodies = (
        f"let %r = ref(%x); {' '.join(map(each.format, range(40)))} ref_read(%r)" for each in (step, flipped)
    )
    assert prove_equivalent(*modules(f"%x: {VECTOR}", *bodies), seconds=60).proved


def test_depth_uses_no_stack():
    chain = "".join(f"let %v{n + 1} = Cons(tanh(%x), %v{n});" for n in range(1500))
    body = f"let %v0 = Nil; {chain} if (%c) {{ %v1500 }} else {{ %v1499 }}"
    assert prove_equivalent(*modules("%x: float32, %c: bool", body, body), seconds=60).proved


def test_an_operand_too_large_to_make_stays_symbolic():
    module = parse("def @main(%x: Tensor[(100000, 100000, 100000), float32]) { cast_like(1, %x) }")
    assert prove_equivalent(module, module).proved
