"""Each pass does its work, and its postcondition can tell."""

import re

import pytest

import relayspec as rs
from relayspec.passes import PASSES
from tests.values import f32, plain


def main_of(pipeline, body, params="%x: float32", prefix=""):
    """The body of @main after the pipeline, on one line. The result is checked against the source."""
    module = rs.parse(f"{prefix} def @main({params}) {{ {body} }}")
    changed = rs.transform(module, pipeline)
    assert PASSES[pipeline.split(",")[-1]].postcondition(changed) is None
    assert rs.equivalent(module, changed).status == "passed"
    text = str(changed).split("def @main")[1].split("\ndef ")[0].split("#[metadata]")[0]
    return " ".join(text[text.index("{") + 1 : text.rindex("}")].split())


CELL = "%x: float32, %r: ref(float32)"


@pytest.mark.parametrize(
    ("pipeline", "body", "expected"),
    [
        ("gnf", "let %a = %x * %x; let %b = %a; %b + %a", "%0 = multiply(%x, %x); add(%0, %0)"),
        ("dce", "let %a = tanh(%x); let %f = fn () { %a }; %x", "%x"),
        ("dce", "let %c = ref(%x); ref_write(%c, ref_read(%c) + %x); %x", "%x"),
        ("dce", "let %c = ref(%x); let %f = fn () { ref_write(%c, 1f) }; %f(); %x", "%x"),
        (
            "dce",
            "let %u = if (%x < 0f) { let %c = ref(%x); ref_write(%c, 1f); ref_read(%c) } else { %x }; %x",
            "%x",
        ),
        ("dce-inline", "let %a = tanh(%x); let %b = exp(%a); %b + %x", "add(exp(tanh(%x)), %x)"),
        ("fold", "let %a = 1f + 2f; if (%a < 4f) { %a * %x } else { %x }", "multiply(3f, %x)"),
        ("cse", "tanh(%x) + tanh(%x)", "%0 = tanh(%x); add(%0, %0)"),
        ("pe", "let %c = ref(%x); ref_write(%c, tanh(ref_read(%c))); ref_read(%c)", "tanh(%x)"),
        (
            "pe",
            "@foldl(fn (%a, %b) { %a * %b }, %x, Cons(2f, Cons(%x, Nil)))",
            "multiply(multiply(%x, 2f), %x)",
        ),
        ("pe,gnf", "let %f = fn (%a) { %a + %a }; %f(tanh(%x))", "%0 = tanh(%x); add(%0, %0)"),
        (
            "pe,gnf",
            "let %p = fn (%n: int32) -> float32 { if (%n == 0) { 1f } else { %x * %p(%n - 1) } }; %p(2)",
            "multiply(%x, multiply(%x, 1f))",
        ),
        ("inline", "let %f = fn (%a) { %a + 1f }; %f(%f(2f))", "add(add(2f, 1f), 1f)"),
    ],
)
def test_output(pipeline, body, expected):
    assert main_of(pipeline, body) == expected


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("anf", "tanh(tanh(%x))"),
        ("anf", "let %a = (let %b = tanh(%x); %b); %a"),
        ("gnf", "let %a = tanh(%x); %a"),
        ("dce", "let %a = tanh(%x); %x"),
        ("dce", "let %c = ref(%x); ref_write(%c, 1f); %x"),
        ("dce-inline", "let %a = tanh(%x); exp(%a)"),
        ("fold", "%x + exp(1f)"),
        ("cse", "tanh(%x) + tanh(%x)"),
        ("pe", "(%x, 1).0"),
        ("pe", "ref_read(ref(%x))"),
        ("inline", "(fn (%a: float32) { %a })(%x)"),
        ("gradient", "%x"),
        ("gradient-first-order", "(%x, (ref_read(ref(%x)),))"),
    ],
)
def test_a_postcondition_refuses_what_was_not_transformed(name, body):
    assert PASSES[name].postcondition(rs.parse(f"def @main(%x: float32) {{ {body} }}"))


def test_gnf_keeps_just_the_lets_that_it_must():
    body = """
        let %pure = tanh(%x); let %half = %n / 2; let %read = ref_read(%r); let %trap = 1 / %n; let %sized: Tensor[(2), int8] = %v;
        let %loop = fn (%k: int32) -> int32 { if (%k < 1) { 0 } else { %loop(%k / 8) } };
        (%pure, %half, %read, %trap, %sized, %loop(%n))"""
    text = main_of("gnf", body, f"{CELL}, %n: int32, %v: Tensor[(?), int8]")
    assert re.findall(r"let %([a-z]+)\b", text) == ["read", "trap", "sized", "loop"]


def test_dce_drops_an_overwritten_write_but_not_one_that_an_alias_reads():
    assert main_of("dce", "ref_write(%r, 1f); ref_write(%r, 2f); %x", CELL) == "ref_write(%r, 2f); %x"
    body = "ref_write(%r, 1f); let %v = ref_read(%s); ref_write(%r, 2f); %v"
    assert main_of("dce", body, f"{CELL}, %s: ref(float32)").count("ref_write") == 2


def test_dce_drops_unreachable_globals_only_if_there_is_a_main():
    library = "def @a() { 1 } def @b() { 2 }"
    assert list(rs.transform(rs.parse(library + " def @main() { @b }"), "dce").functions) == ["b", "main"]
    assert list(rs.transform(rs.parse(library), "dce").functions) == ["a", "b"]


def test_work_is_not_moved_into_a_closure():
    for pipeline in ("dce-inline", "pe"):
        assert main_of(pipeline, "let %a = exp((%x,).0); fn () { %a }").startswith("let %a = exp(")


def test_fold_leaves_traps_and_large_results():
    assert "divide(1, 0)" in main_of("fold", "if (%x < 9999f) { 1 + 1 } else { 1 / 0 }")
    assert "zeros(" in main_of("fold", 'sum(zeros(shape=[65537], dtype="float32")) + (1f + 1f)')
    assert "zeros(" not in main_of("fold", 'sum(zeros(shape=[65536], dtype="float32"))')


def test_cse_tells_zeros_apart_and_merges_pure_calls():
    assert main_of("cse", "(%x * 0f, %x * -0f)").count("multiply") == 2
    assert main_of("cse", "@f(%x) + @f(%x)", prefix="def @f(%a: float32) { exp(%a) }").count("@f") == 1


@pytest.mark.parametrize(
    "text",
    [
        "def @main(%n: int32) -> int32 { @main(%n + 1) }",
        "def @up(%k: int32) -> int32 { if (%k < 0) { 0 } else { @up(%k + 1) } } def @main() { @up(1) }",
        "def @grow[A](%a: A) -> int32 { if (True) { @grow((%a, %a)) } else { 0 } } def @main() { @grow(1) }",
        "def @main() { let %k = ref(fn () -> int32 { 0 }); ref_write(%k, fn () { ref_read(%k)() }); ref_read(%k)() }",
        "def @f0(%x: float32) { tanh(%x) }"
        + "".join(f"def @f{i + 1}(%x: float32) {{ @f{i}(@f{i}(%x)) }}" for i in range(40))
        + "def @main(%x: float32) { @f40(%x) }",
    ],
    ids=["endless", "static test", "growing type", "knot", "doubling"],
)
def test_pe_ends_with_a_small_program(text):
    module = rs.parse(text)
    residual = rs.transform(module, "pe")
    assert rs.typecheck(residual) == rs.typecheck(module)
    assert rs.size(residual) < 2500


def idle_call(condition):
    """A call that seems to write `%c`, and does so only if the condition holds."""
    write = f"fn (%r: ref(float32)) {{ if ({condition}) {{ ref_write(%r, %x) }} else {{ () }} }}"
    return f"(if (%x < 0f) {{ {write} }} else {{ fn (%s: ref(float32)) {{ () }} }})(%c)"


@pytest.mark.parametrize(
    "between",
    [
        f"let %u = ref({idle_call('False')})",
        f"let %u = ref(if (%x < 1f) {{ {idle_call('False')} }} else {{ () }})",
        f"let %u = ref({idle_call('False')}); let %test = ref_read(%c) < 0f;"
        "let %w = if (%test) { ref_write(%c, %x) } else { () }",
    ],
    ids=["call", "call in a branch", "write that depends on the read"],
)
def test_pe_reads_past_a_call_that_turns_out_not_to_write(between):
    assert main_of("pe,dce", f"let %c = ref(2f); {between}; ref_read(%c) + 1f") == "3f"


def test_pe_does_not_read_past_a_call_that_still_writes():
    assert "ref_read" in main_of("pe", f"let %c = ref(2f); let %u = {idle_call('True')}; ref_read(%c)")


def test_pe_ties_a_knot_that_escapes():
    text = """def @main() {
        let %k = ref(fn (%n: int32) { 0 });
        ref_write(%k, fn (%n: int32) { if (%n < 1) { 1 } else { %n * ref_read(%k)(%n - 1) } });
        ref_read(%k) }"""
    assert plain(rs.run(rs.transform(rs.parse(text), "pe"))(5)) == 120


def test_unfolding_keeps_a_size_check():
    text = """def @wide(%a: Tensor[(?), float32]) { %a }
        def @main(%x: Tensor[(3), float32], %y: Tensor[(2), float32]) { @wide(%x) + %y }"""
    for pipeline in ("pe,dce,gnf", "inline,dce-inline,fold"):
        with pytest.raises(rs.Trap):
            rs.run(rs.transform(rs.parse(text), pipeline), f32([1, 2, 3]), f32([1, 2]))


def test_tvm_names_and_unknown_names():
    module = rs.parse("def @main(%x: float32) { let %a = tanh(%x); exp(%a) }")
    named = rs.transform(module, "InferType, ToANormalForm(), DeadCodeElimination(inline_once=True)")
    assert str(named) == str(rs.transform(module, "anf,dce-inline"))
    with pytest.raises(rs.InputError, match="did you mean fold"):
        rs.transform(module, "anf,folt")


@pytest.mark.parametrize("name", ["gnf", "dce", "dce-inline"])
@pytest.mark.parametrize(
    "body",
    [
        "let %a: Tensor[(1), float32] = negative(%v); %a",
        "let %f: fn () -> Tensor[(1), float32] = fn () { %v }; %f()",
    ],
)
def test_a_size_check_stays_as_one_let(name, body):
    assert main_of(name, body, "%v: Tensor[(?), float32]").count("let ") == 1


def test_gnf_keeps_an_annotation_that_nothing_else_could_replace():
    body = "if (True) { %x } else { let %v: float32 = @loop(); sum(%v) }"
    assert "let %v: float32" in main_of("gnf", body, prefix="def @loop[A]() -> A { @loop() }")


def test_dce_drops_a_call_that_only_an_unreachable_global_made_suspect():
    body = "(if (%x < 0f) { fn () { 0f } } else { fn () { 1f } })(); %x"
    assert main_of("dce", body, prefix="def @unused(%f: fn () -> float32) { %f() }") == "%x"


GENERIC = """type Box[A] { Full(A), }
    def @pair[A]() -> (A, A) { @pair() }
    def @open[A](%box: Box[A]) -> A { match (%box) { Full(%a) => %a } }
    def @lazy[A](%list: List[A]) -> fn () -> A { fn () { @hd(%list) } }"""


@pytest.mark.parametrize("name", ["anf", "gnf", "dce", "dce-inline", "fold", "pe", "inline", "fuse"])
@pytest.mark.parametrize(
    "body",
    [
        "let %p: (float32, float32) = @pair(); exp(%p.0)",
        "let %f: fn (List[float32]) -> float32 = @hd; exp(%f(Nil))",
        "let %n: List[float32] = Nil; exp(@lazy(%n)())",
        "let %n: List[float32] = Nil; let %t = (@lazy(%n), 1); let %u = %t; exp(%u.0())",
        "let %v: float32 = match? (Full(1)) {}; exp(%v)",
    ],
)
def test_an_operand_keeps_a_type_that_only_an_annotation_gave_it(name, body):
    body = f"let %dead = 1f + 1f; let %y = %x; if (%y == %y) {{ %x }} else {{ {body} }}"
    module = rs.parse(f"{GENERIC} def @main(%x: float32) {{ {body} }}")
    changed = rs.parse(str(rs.transform(module, name)))
    assert rs.typecheck(changed) == rs.typecheck(module)
    assert PASSES[name].postcondition(changed) is None


@pytest.mark.parametrize(
    "body",
    ["let %b = Full(%x); exp(@open(%b))", "let %f = @id; exp(%f(%x))", "let %t = (Nil, %x); exp(%t.1)"],
)
def test_gnf_keeps_no_let_for_a_type_that_inference_finds(body):
    assert "let" not in main_of("gnf", body, prefix=GENERIC)


@pytest.mark.parametrize("name", ["fold", "pe"])
def test_an_empty_tensor_that_numpy_cannot_make_is_not_folded(name):
    module = rs.parse(f'def @main() {{ zeros(shape=[0, {2**40}, {2**40}], dtype="float32") }}')
    assert rs.transform(module, name) is module


def test_a_pipeline_must_be_text():
    with pytest.raises(rs.InputError, match="not a list"):
        rs.transform(rs.parse("1"), ["anf"])


def test_dce_keeps_a_write_at_each_level_of_a_nest():
    body = "if (%x < 9f) { ref_write(%c, ref_read(%c) + 1f); " * 3 + "()" + " } else { () }" * 3
    assert main_of("dce", f"let %c = ref(%x); let %dead = 1; {body}; ref_read(%c)").count("ref_write") == 3


@pytest.mark.parametrize("name", ["pe", "inline"])
def test_an_unused_closure_goes_even_if_nothing_else_changes(name):
    assert main_of(name, "let %u = fn () { (fn () { 0f * 0f })() }; %x") == "%x"
