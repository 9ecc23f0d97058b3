"""What the prelude's functions compute, and how a text's own definitions take their place."""

import pytest

from relayspec.interp import run
from relayspec.interp.display import show
from relayspec.spec.errors import ParseError, Trap
from relayspec.spec.syntax import Global, walk
from relayspec.spec.text import parse, prelude


def listed(*items):
    return "".join(f"Cons({item}, " for item in items) + "Nil" + ")" * len(items)


def value(text):
    return show(run(parse(text)))


DIGITS = listed(1, 2, 3)
APPEND = "fn (%a, %b) { %a * 10 + %b }"
COUNT_DOWN = "fn (%n) { if (%n == 0) { None } else { Some((%n - 1, %n)) } }"
TREE = f"Rose(1, {listed('Rose(2, Nil)', 'Rose(3, Nil)')})"
CASES = {
    "id": ("@id(1)", "1"),
    "compose": ("@compose(fn (%a) { %a * 2 }, fn (%a) { %a + 1 })(3)", "8"),
    "flip": (f"@flip({APPEND})(1, 2)", "21"),
    "iterate": ("@iterate(fn (%a) { %a * 2 }, 3)(1)", "8"),
    "hd": (f"@hd({DIGITS})", "1"),
    "tl": (f"@tl({DIGITS})", listed(2, 3)),
    "nth": (f"@nth({DIGITS}, 2)", "3"),
    "update": (f"@update({DIGITS}, 1, 9)", listed(1, 9, 3)),
    "length": (f"@length({DIGITS})", "3"),
    "sum": (f"@sum({DIGITS})", "6"),
    "map": (f"@map(negative, {DIGITS})", listed(-1, -2, -3)),
    "filter": (f"@filter(fn (%a) {{ %a != 2 }}, {DIGITS})", listed(1, 3)),
    "foldl": (f"@foldl({APPEND}, 4, {DIGITS})", "4123"),
    "foldr": (f"@foldr(@flip({APPEND}), 4, {DIGITS})", "4321"),
    "foldr1": (f"@foldr1(subtract, {DIGITS})", "2"),
    "concat": (f"@concat({DIGITS}, {listed(4)})", listed(1, 2, 3, 4)),
    "rev": (f"@rev({DIGITS})", listed(3, 2, 1)),
    "zip": (f"@zip({DIGITS}, {listed(True, False)})", listed("(1, True)", "(2, False)")),
    "map_accumr": (f"@map_accumr(fn (%s, %a) {{ (%s + %a, %s) }}, 0, {DIGITS})", f"(6, {listed(5, 3, 0)})"),
    "map_accuml": (f"@map_accuml(fn (%s, %a) {{ (%s + %a, %s) }}, 0, {DIGITS})", f"(6, {listed(3, 1, 0)})"),
    "unfoldr": (f"@unfoldr({COUNT_DOWN}, 3)", listed(3, 2, 1)),
    "unfoldl": (f"@unfoldl({COUNT_DOWN}, 3)", DIGITS),
    "tmap": (f"@tmap(negative, {TREE})", f"Rose(-1, {listed('Rose(-2, Nil)', 'Rose(-3, Nil)')})"),
    "size": (f"@size({TREE})", "3"),
}


@pytest.mark.parametrize("name", prelude().functions)
def test_each_function(name):
    call, expected = CASES[name]
    assert value(call) == value(expected)
    assert set(parse(str(parse(call))).functions) == set(parse(call).functions)


def test_a_list_that_is_too_short_traps():
    with pytest.raises(Trap):
        value(f"@nth({DIGITS}, 3)")


def test_no_function_calls_another():
    for name, function in prelude().functions.items():
        assert {node.name for node in walk(function) if isinstance(node, Global)} <= {name}


@pytest.mark.parametrize(
    ("text", "functions", "types"),
    [("1", [], []), ("None", [], ["Option"]), ("fn (%t: Tree[int32]) { @id(%t) }", ["id"], ["List", "Tree"])],
)
def test_only_what_is_used_is_linked(text, functions, types):
    module = parse(text)
    assert (list(module.functions), sorted(module.data_types)) == ([*functions, "main"], types)


def test_own_definitions_win():
    own = "type List[T] { Nil, Cons(T, List[T]) } def @foldl() { 7 } def @length(%x: int32) { %x }"
    assert value(f"{own} (@sum({DIGITS}), @foldl(), @length(9))") == value("(6, 7, 9)")
    assert value("type List { Cons(int32) } match (Cons(1)) { Cons(%a) => %a }") == value("1")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("type List { One } @length(One)", "@length, which needs `List` .* a different `List`"),
        ("type Seq { Cons, Stop } @rev(Stop)", "`Cons` in a type of its own"),
        ("type Maybe { None } Some(1)", "`None` in a type of its own"),
        ("type List { One } Rose(1, One)", "a different `List`"),
    ],
)
def test_a_clash_is_named(text, complaint):
    with pytest.raises(ParseError, match=complaint):
        parse(text)
