"""The public helpers for writing a pass."""

import numpy as np
import pytest
from hypothesis import given, settings

import relayspec as rs
from relayspec.syntax import (
    Call,
    Constant,
    Construct,
    Effect,
    Function,
    Global,
    Let,
    OpCall,
    RefRead,
    TensorType,
    Tuple,
    Var,
    count_uses,
    effects_of,
    fresh_copy,
    map_nodes,
    substitute,
    walk,
)

quickly = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@quickly
@given(rs.programs())
def test_a_rule_sees_the_types_and_effects_of_the_nodes_that_were_copied(module):
    def facts(change):
        seen = []

        def rule(node):
            if not isinstance(node, Global):
                seen.append((module.typing.type_of(node), bool(Effect.WRITE & effects_of(module, node))))
            return change(node)

        map_nodes(module, rule)
        return seen

    before = facts(lambda node: node)
    after = facts(lambda node: Constant(node.value) if isinstance(node, Constant) else node)
    assert [type_ for type_, _ in after] == [type_ for type_, _ in before]
    assert all(new >= old for (_, new), (_, old) in zip(after, before, strict=True))


def test_a_copy_keeps_the_type_argument_that_only_its_context_gives():
    module = rs.parse("""
        type Either[A, B] { Left(A), Right(B) }
        def @main() -> Either[int32, bool] { Left(1) }
    """)
    seen = []

    def rule(node):
        seen.append(str(module.typing.type_of(node)))
        return Constant(np.int32(2)) if isinstance(node, Constant) else node

    map_nodes(module, rule)
    assert seen == ["int32", "Either[int32, bool]"]


def test_types_of_new_nodes():
    module = rs.parse("def @main(%x: Tensor[(2), float32]) { @length(Cons(%x, Nil)) }")
    type_of, x, half, nil = module.typing.type_of, module.main.params[0], Var("half"), Construct("Nil")
    cast = OpCall("cast", (x,), {"dtype": "float16"})
    assert type_of(Let(half, cast, OpCall("add", (half, half)))) == TensorType((2,), "float16")
    assert str(type_of(nil)) == "List[()]"
    assert str(type_of(Call(Global("length"), (Construct("Cons", (cast, nil)),)))) == "int32"
    with pytest.raises(rs.TypeCheckError, match="dtype"):
        type_of(OpCall("add", (x, cast)))
    with pytest.raises(rs.TypeCheckError, match="%new has no type yet"):
        type_of(OpCall("exp", (Var("new"),)))


def test_a_body_can_be_inlined_twice():
    module = rs.parse("""
        def @next(%n: int32) { let %r = ref(%n); ref_write(%r, ref_read(%r) + 1); match (Some(ref_read(%r))) { Some(%m) => %m, _ => 0 } }
        def @main(%x: int32) { @next(%x) * @next(5) }
    """)

    def inline(node):
        if not isinstance(node, Call):
            return node
        callee = fresh_copy(module.functions[node.callee.name])
        return substitute(callee.body, dict(zip(callee.params, node.args, strict=True)))

    inlined = map_nodes(module, inline)
    assert not any(isinstance(node, Call) for node in walk(inlined.main))
    assert rs.run(inlined, 2) == 18


def test_a_fresh_copy_is_evaluated_on_its_own():
    module = rs.parse("def @main(%r: ref(int32)) { ref_write(%r, ref_read(%r) + 1) }")
    twice, counter = Tuple((module.main.body, fresh_copy(module.main.body))), rs.Ref(0)
    rs.run(module.with_main(module.main.with_children([twice])), counter)
    assert counter.value == 2


def test_uses_are_counted_once_per_parent():
    main = rs.parse("def @main(%x: int32, %y: int32) { %0 = %x + %x; %0 * %0 }").main
    uses = count_uses(main)
    assert [uses[each] for each in (*main.params, main.body, main.body.args[0])] == [2, 0, 1, 2]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%n + 1", Effect(0)),
        ("%n / 2", Effect(0)),
        ("2 / %n", Effect.TRAP),
        ("ref(%n)", Effect.ALLOCATE),
        ("ref_read(%r) + 1", Effect.READ),
        ("if (%n > 0) { @set(%r) } else { () }", Effect.WRITE),
        ("fn () { @set(%r) }", Effect(0)),
        ("let %get = fn () { ref_read(%r) }; %get()", Effect.READ),
        ("%f()", ~Effect(0)),
        ("let %fixed: Tensor[(2), int32] = %any; %fixed", Effect.TRAP),
    ],
)
def test_effects(body, expected):
    module = rs.parse(f"""
        def @set(%r: ref(int32)) {{ ref_write(%r, 0) }}
        def @main(%n: int32, %r: ref(int32), %f: fn () -> (), %any: Tensor[(?), int32]) {{ {body} }}
    """)
    assert effects_of(module, module.main.body) == expected
    assert (
        effects_of(module, Tuple((module.main.body, RefRead(module.main.params[1]))))
        == expected | Effect.READ
    )


def test_rebuilding_a_global_keeps_it_polymorphic():
    module = rs.parse("""
        def @first[A, B](%a: A, %b: B) -> A { %a }
        def @inside[A]() -> int32 { let %none: List[A] = Nil; 1 }
        def @main() { (@first(@inside(), 2f), @first(3f, 4)) }
    """)
    rebuilt = {name: Function(f.params, f.body, f.result_type) for name, f in module.functions.items()}
    assert str(module.with_functions(rebuilt)) == str(module)
    assert rs.Module(rebuilt).functions["first"].type_params == ("A", "B")


def test_the_repr_of_a_large_node_is_short():
    chain = Tuple((Constant(np.zeros((2, 3), "int8")),) * 1000)
    assert repr(chain).endswith("Constant(<Tensor[(2, 3), int8]>), ...))")
    for _ in range(5000):
        chain = OpCall("exp", (chain,))
    assert repr(chain) == "OpCall('exp', (OpCall('exp', (OpCall('exp', (OpCall(...),)),)),))"
