"""The grammar: what each spelling means."""

import numpy as np
import pytest

from relayspec.spec.errors import InputError, LimitError, ParseError
from relayspec.spec.limits import MAX_RANK, MAX_TYPE_DEPTH
from relayspec.spec.syntax import Call, Constant, Function, Let, OpCall, Projection, Var, walk
from relayspec.spec.text import load, parse

CLEAN = '#[version = "0.0.5"]\ndef @main(%x: int32) {\n  let %y = add(%x, 1); // one more\n  %y\n}\n'


def body(text):
    """@main's body as printed, on one line."""
    lines = str(parse(text)).split("def @main")[1].split("\n#[metadata]")[0].strip().splitlines()
    return " ".join(line.strip() for line in lines[1:-1])


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("1 + 2 * 3 - 4", "subtract(add(1, multiply(2, 3)), 4)"),
        ("1 - 2 - 3 < 4 == True", "equal(less(subtract(subtract(1, 2), 3), 4), True)"),
        ("1 - -2", "subtract(1, -2)"),
        ("fn (%x) { -%x.0 * 2 }", "multiply(negative(%x.0), 2)"),
        ("fn (%x) { %x-1e+3f/%x }", "subtract(%x, divide(1000f, %x))"),
        ("fn (%x) { (%x/2, %x-%x) }", "(divide(%x, 2), subtract(%x, %x))"),
        ("((1,), (1), (), (1, 2,))", "((1,), 1, (), (1, 2))"),
        ("1; 2; 3", "1; 2; 3"),
        ("let %a = let %b = 1; %b; %a", "let %a = ( let %b = 1; %b ); %a"),
        ("let %a = { 1; 2 }; %a", "let %a = ( 1; 2 ); %a"),
        (
            "if (True) { 1 } else if (False) { 2 } else { 3 }",
            "if (True) { 1 } else { if (False) { 2 } else { 3 } }",
        ),
        ("match (1) { (%a) => { %a } _ => 2 }", "match (1) { (%a,) => %a, _ => 2, }"),
        ("match? (Nil()) { Nil() => 1 }", "match? (Nil) { Nil => 1, }"),
        ("(add, Some)", "(fn (%a, %b) { add(%a, %b) }, fn (%field0) { Some(%field0) })"),
        ("let %x:int32 = 1; %x", "let %x: int32 = 1; %x"),
        ("let %r: Ref[Tensor[(2i64,?),uint1]] = 1; %r", "let %r: ref(Tensor[(2, ?), bool]) = 1; %r"),
        ("let %x: (int32, meta[IncompleteType][0]) = 1; %x", "let %x = 1; %x"),
        ("let %x: _ = 1; %x", "let %x = 1; %x"),
        ("/* a /* b */ // c */ 1 // /* d", "1"),
        (
            'sum(1, axis=[[0], []], s="//\\n", x=None, y=-inff)',
            'sum(1, axis=[[0], []], s="//\\x0A", x=None, y=-inff)',
        ),
    ],
)
def test_meaning(text, meaning):
    names = [operand.name for operand in parse("1").operators["add"].operands]
    if text.startswith("(add"):
        meaning = meaning.replace("%a", f"%{names[0]}").replace("%b", f"%{names[1]}")
    assert body(text) == meaning


@pytest.mark.parametrize(
    ("literal", "dtype", "value"),
    [
        ("-2147483648", "int32", -(2**31)),
        ("2147483648", "int64", 2**31),
        ("3i16", "int16", 3),
        ("18446744073709551615u64", "uint64", 2**64 - 1),
        ("1.5", "float32", 1.5),
        ("2.f", "float32", 2),
        ("1e-05f64", "float64", 1e-5),
        ("-inff16", "float16", -np.inf),
        ("False", "bool", False),
    ],
)
def test_literals(literal, dtype, value):
    tensor = parse(literal).main.body.value
    assert (tensor.dtype, tensor.shape, tensor.item(), tensor.flags.writeable) == (dtype, (), value, False)


@pytest.mark.parametrize(
    "name", ["x.1", "a.weight", "in:captures:0", "aten::conv_0.bias", "dense/kernel:0", "in-1"]
)
def test_odd_names_are_kept_and_the_longest_wins(name):
    main = parse(f"fn (%{name[0]}, %{name}: (int32,)) {{ (%{name}, %{name}.0) }}").main
    whole, projected = main.body.fields
    assert main.params[1].name == name
    assert whole is main.params[1]
    assert isinstance(projected, Projection)
    assert (projected.operand, projected.index) == (whole, 0)


def test_a_let_is_recursive_only_if_it_binds_a_function():
    main = parse("fn (%f) { let %f = (fn () { %f }); let %f = fn () { %f }(); let %f = (%f,); %f }").main
    first, second, third = main.body, main.body.body, main.body.body.body
    assert first.value.body is first.var
    assert isinstance(second.value, Call)
    assert second.value.callee.body is first.var
    assert third.value.fields == (second.var,)


def test_a_graph_name_holds_for_the_whole_function():
    main = parse("fn (%x) { %1 = (%0, 1); let %f = fn () { %0 = exp(%x); %0 }; (%1, %0) }").main
    shared = main.body.value.body
    assert isinstance(shared, OpCall)
    assert main.body.body.fields[1] is shared
    assert main.body.body.fields[0].fields[0] is shared


def test_a_graph_binding_may_name_the_recursive_variable_below_it():
    let = parse("%0 = fn () { %f() }; let %f = %0; (%f, %0)").main.body
    assert let.value.body.callee is let.var


def test_a_closed_node_may_be_printed_in_an_earlier_function():
    module = parse("def @a() { %0 = exp(1f); (%0,) } def @main() { %0 }")
    assert module.main.body is module.functions["a"].body.fields[0]


def test_free_variables_become_parameters():
    main = parse("free_var %a: int32; %0 = negative(%a); free_var %b; add(%0, %b)").main
    assert [(each.name, str(each.annotation)) for each in main.params] == [("a", "int32"), ("b", "None")]


def test_function_attributes_and_devices():
    device = "virtual_device=VirtualDevice(device_type=1, target=Target(kind='llvm', keys={'cpu'}))"
    main = parse(f'fn (%x {{{device}}}: int32, Primitive=1, hash="ab", relay.only=1, {device}) {{ %x }}').main
    assert dict(main.attrs) == {"Primitive": 1, "hash": "ab", "relay.only": 1}
    assert str(main.params[0].annotation) == "int32"


def test_types_may_follow_their_uses():
    module = parse(
        "def @main(%t: Odd) { Zero } type Odd { Next(Even[]) } type Even { Zero, More(Odd) } extern type E"
    )
    assert {name: list(each.constructors) for name, each in module.data_types.items()} == {
        "Odd": ["Next"],
        "Even": ["Zero", "More"],
        "E": [],
    }


def test_every_node_has_a_position():
    main = parse("def @main(%x) {\n  let %y = (%x + 1).0;\n  Some(-%y); @main(fn () { ref(2) })\n}").main
    assert all(node.span for node in walk(main))
    places = {type(node): (node.span.line, node.span.column) for node in reversed(walk(main))}
    assert (places[Var], places[Constant], places[OpCall], places[Projection]) == (
        (1, 11),
        (2, 18),
        (2, 16),
        (2, 20),
    )
    assert (places[Let], places[Function]) == ((3, 3), (3, 20))


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("  ", "\xa0"),
        CLEAN.split("\n", 1)[1],
        "v0.0.4\n" + CLEAN.split("\n", 1)[1],
        "// first\n" + CLEAN,
        CLEAN.replace("def @main", "fn "),
    ],
)
def test_files_as_people_have_them(variant):
    assert str(parse(variant)) == str(parse(CLEAN))


@pytest.mark.parametrize(
    ("text", "place", "complaint"),
    [
        ("fn (%weight) {\n %wieght\n}", "2:2", "unbound variable `%wieght`; did you mean `%weight`?"),
        ("fn (%a.weight, %a) {\n %a.wieght\n}", "2:2", "did you mean `%a.weight`?"),
        ("(let %a = 1; %a, %a)", "1:18", "outside its scope"),
        ("let %f = fn () { %f }(); 1", "1:5", "only a function can be recursive"),
        ("%0 = exp(%nowhere); 1", "1:10", "unbound variable `%nowhere`"),
        ("mulitply(1, 2)", "1:1", "unknown operator `mulitply`; did you mean `multiply`?"),
        ("Conss(1, Nil)", "1:1", "unknown constructor `Conss`; did you mean `Cons`?"),
        ("match (1) { Nill => 1 }", "1:13", "did you mean `Nil`?"),
        ("@lenght(Nil)", "1:1", "unknown global `@lenght`; did you mean `@length`?"),
        ("fn (%x: flaot32) { 1 }", "1:9", "did you mean `float32`?"),
        ("fn (%x: Tensor[(2), float128]) { 1 }", "1:21", "unknown dtype `float128`"),
        ("fn (%x: Tensor[(-1), int32]) { 1 }", "1:17", "expected a size"),
        ("fn (%x, %x) { 1 }", "1:9", "bound twice"),
        ("%0 = (%1,); %1 = (%0,); %1", "1:7", "in terms of itself"),
        ("%0 = %0; 1", "1:6", "in terms of itself"),
        ("%0 = 1; %0 = 2; %0", "1:9", "defined twice"),
        ("%7", "1:1", "never defined"),
        ("def @f(%x) { %0 = exp(%x); %0 } def @main() { %0 }", "1:47", "never defined"),
        ("%x = 1; %x", "1:1", "needs `let`"),
        ("def @f() { 1 } def @f() { 2 }", "1:20", "defined twice"),
        ("type A { X(_) }", "1:10", "need whole types"),
        ("type A { X } type B { X }", "1:23", "defined twice"),
        ("type A { X } type A { Y }", "1:19", "defined twice"),
        ("def @f() { free_var %x; %x }", "1:21", "free variable"),
        ("sum(1, axis=0, axis=1)", "1:16", "given twice"),
        ("@id(1, axis=0)", "1:1", "only the call of an operator"),
        ("ref_write(1)", "1:1", "takes 2 operand(s)"),
        ("128i8", "1:1", "does not fit in int8"),
        ("1e39f", "1:1", "does not fit in float32"),
        ("1.5i32", "1:1", "not an integer"),
        ("0x10", "1:1", "not a number"),
        ("def @main() { 1 2 }", "1:17", "expected `;` or `}`, but found `2`"),
        ('#[version = "1.0.0"]\n1', "1:1", "unknown version"),
    ],
)
def test_errors_point_at_the_cause(text, place, complaint):
    with pytest.raises(ParseError) as caught:
        parse(text, name="a.relay")
    assert complaint in caught.value.message
    assert str(caught.value).startswith(f"a.relay:{place}: ")


def test_text_cut_off_anywhere_says_so():
    text = "type T { Leaf(int32) }\ndef @main(%in: Tensor[(2), float32]) /* ty */ {\n  let %y = exp(%in);\n"
    text += '  (cast(%y, dtype="int32"), Leaf(-1), @main, 1.5e-3f)\n}'
    for end in range(text.index("def") + 3, len(text)):
        with pytest.raises(ParseError, match="cut off"):
            parse(text[:end])


@pytest.mark.parametrize(
    ("text", "complaint"), [(b"\x80\x04pickle", "not Relay text"), (" // nothing\n", "holds no program")]
)
def test_what_is_no_program(text, complaint):
    with pytest.raises(ParseError, match=complaint):
        parse(text)


DEEP = MAX_TYPE_DEPTH + 5


@pytest.mark.parametrize(
    "text",
    [
        f"fn (%x: {'ref(' * DEEP}int32{')' * DEEP}) {{ 1 }}",
        f"match (1) {{ {'(' * DEEP}_{')' * DEEP} => 1 }}",
        f"sum(1, axis={'[' * DEEP}{']' * DEEP})",
        f"fn (%x: Tensor[({'1, ' * MAX_RANK}1), int32]) {{ 1 }}",
    ],
    ids=["type", "pattern", "attribute", "rank"],
)
def test_limits(text):
    with pytest.raises(LimitError):
        parse(text)


@pytest.mark.parametrize("opener", ["(", "exp(", "{", "fn () {", "let %a = "])
def test_nesting_limit(opener, monkeypatch):
    monkeypatch.setattr("relayspec.spec.text.expression_parser.MAX_NESTING", 50)
    with pytest.raises(LimitError, match="nested more than 50"):
        parse(opener * 60)


def test_load(tmp_path, monkeypatch):
    path = tmp_path / "a.relay"
    path.write_text(CLEAN)
    assert str(load(path).main.span) == f"{path}:2:1"
    for unreadable in (tmp_path, tmp_path / "missing"):
        with pytest.raises(InputError, match="cannot read"):
            load(unreadable)
    monkeypatch.setattr("relayspec.spec.text.parser.MAX_FILE_BYTES", 10)
    with pytest.raises(LimitError):
        load(path)


def test_parse_and_load_each_point_at_the_other():
    with pytest.raises(ParseError, match="load reads a file"):
        parse("models/a.relay")
    with pytest.raises(InputError, match="parse reads text"):
        load("def @main() { 1 }")
