"""Calls on `?` sizes are hoisted, sunk, dropped and duplicated. No proof may contradict a run."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import relayspec as rs
from relayspec.interp.values import Data
from relayspec.proofs.equivalence import prove_equivalent
from relayspec.spec.module import MAIN, Module
from relayspec.spec.operators import OPERATORS
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.drawing import draw_call
from relayspec.spec.syntax import Function, Let, OpCall, Tuple, Var
from relayspec.spec.types import ANY, TensorType, TupleType

Q = "Tensor[(?), float32]"
PARAMETERS = f"%p: bool, %l: List[int32], %x: {Q}, %y: {Q}, %i: int32"
# Each has the type Q. The first two cannot trap.
CALLS = [
    "tanh(%x)",
    "%x * %x",
    "%x + %y",
    "tanh(%x) - exp(%y)",
    "where(%x > 0f, %x, %y)",
    "%x + max(%y)",
    "nn.bias_add(%x, %y, axis=0)",
    "reshape_like(%x, %y)",
    "broadcast_to_like(%x, %y)",
    "sum(stack((%x, %y)), axis=[0])",
    '%x * take(%y, %i, mode="fast")',
    '%x * cast(1 / %i, dtype="float32")',
    '%x * cast(@hd(%l), dtype="float32")',
    "(let %two: Tensor[(2), float32] = %y; %x)",
    "(fn (%two: Tensor[(2), float32]) { %x })(%y)",
    "(let %r: ref(Tensor[(2), float32]) = ref(%y); %x)",
]
# Each has the type Q, and evaluates its hole always, sometimes or never.
CONTEXTS = [
    "(if (%p) { HOLE } else { %x })",
    "(if (%i == 0) { %y } else { HOLE })",
    "(match (%l) { Nil => %x, Cons(_, _) => HOLE })",
    "(let %unused = fn () { HOLE }; %x)",
    "(let %later = fn () { HOLE }; if (%p) { %y } else { %later() })",
    f"@foldl(fn (%total: {Q}, %n: int32) {{ HOLE }}, %x, %l)",
    "(let %cell = ref(%x); if (%p) { ref_write(%cell, HOLE) } else { () }; ref_read(%cell))",
    "(%y, HOLE).0",
    "(HOLE)",
]
INPUTS = [
    (np.array(p), items, np.arange(m, dtype="float32"), np.ones(n, "float32"), np.int32(i))
    for p in (False, True)
    for items in (Data("Nil", ()), Data("Cons", (np.int32(1), Data("Nil", ()))))
    for m, n in ((2, 2), (2, 3), (3, 1), (1, 0))
    for i in (0, 1)
]


@st.composite
def moved_calls(draw):
    """Two bodies that compute one call at different depths of the same nest of contexts, or not at all."""
    call = draw(st.sampled_from(CALLS))
    contexts = draw(st.lists(st.sampled_from(CONTEXTS), min_size=1, max_size=2))
    result = draw(st.sampled_from(["%v", "%x"]))

    def body():
        depths = draw(st.sets(st.integers(0, len(contexts)), min_size=result == "%v", max_size=2))
        text = result
        for depth, context in enumerate([*contexts, "HOLE"]):
            text = context.replace("HOLE", f"(let %v = {call}; {text})" if depth in depths else text)
        return text

    return body(), body()


def a_run_refutes(before, after):
    for inputs in INPUTS:
        try:
            expected = rs.run(before, *inputs)
        except rs.Trap:
            continue
        try:
            if not np.array_equal(expected, rs.run(after, *inputs)):
                return True
        except rs.Trap:
            return True
    return False


def test_no_run_refutes_a_proof_about_a_moved_call():
    outcomes = []

    @settings(max_examples=150, deadline=None, derandomize=True, database=None)
    @given(moved_calls())
    def check(bodies):
        before, after = (rs.parse(f"def @main({PARAMETERS}) -> {Q} {{ {body} }}") for body in bodies)
        proved, refuted = prove_equivalent(before, after, rounds=3).proved, a_run_refutes(before, after)
        assert not (proved and refuted)
        if bodies[0] != bodies[1]:
            outcomes.append((proved, refuted))

    check()
    assert min(outcomes.count((True, False)), outcomes.count((False, True))) >= 15


def with_sizes(type_, size):
    if isinstance(type_, TupleType):
        return TupleType(with_sizes(field, size) for field in type_.fields)
    return TensorType([size(each) for each in type_.shape], type_.dtype)


def filled(type_, element):
    if isinstance(type_, TupleType):
        return tuple(filled(field, element) for field in type_.fields)
    return np.full(type_.shape, element, type_.dtype)


@pytest.mark.parametrize("name", OPERATORS)
def test_an_added_call_is_proved_harmless_only_if_it_never_traps(name):
    choices = SeededChoices(name)
    for _ in range(2):
        types, attrs = draw_call(OPERATORS[name], choices)
        hidden = [with_sizes(each, lambda size: ANY if choices.chance(70) else size) for each in types]
        params = tuple(Var(f"x{index}", each) for index, each in enumerate(hidden))
        added = Let(Var("unused"), OpCall(name, params, attrs), Tuple(()))
        before, after = (Module({MAIN: Function(params, body)}) for body in (Tuple(()), added))
        try:
            rs.typecheck(after)
        except rs.TypeCheckError:
            continue
        if prove_equivalent(before, after).proved:
            for element, _ in itertools.product((0, 9), range(8)):
                drawn = [
                    with_sizes(each, lambda n: choices.integer(0, 3) if n is ANY else n) for each in hidden
                ]
                assert rs.run(after, *(filled(each, element) for each in drawn)) == ()
