import numpy as np

import relayspec as rs
from relayspec.interp.leaves import leaves, map_leaves, with_leaves
from relayspec.interp.recorder import record


def test_a_record_holds_calls_accesses_and_recursion():
    module = rs.parse("""
        def @down(%n: int32) -> int32 { if (%n > 0) { @down(%n - 1) } else { %n } }
        def @main(%n: int32) { let %r = ref(0); ref_write(%r, @down(%n)); ref_read(%r) }
    """)
    run = record(module, [1])
    assert run.returned
    assert [(each.node.op, each.result) for each in run.calls] == [
        ("greater", True),
        ("subtract", 0),
        ("greater", False),
    ]
    assert [each.is_write for each in run.accesses] == [True, False]
    assert run.recursive == {module.functions["down"]}
    assert run.called == {module.functions["down"], module.main}
    assert run.values[module.functions["down"].params[0]] == 1


def test_a_record_keeps_the_call_that_trapped():
    module = rs.parse("def @main(%n: int32) { 1 / %n }")
    run = record(module, [0])
    [call] = run.calls
    assert (run.returned, call.operands, call.result) == (False, (1, 0), None)
    assert call.node in run.reached
    assert call.node not in run.values


def test_leaves_of_tuples_and_deep_data():
    chain = rs.Data("Nil")
    for number in range(5000):
        chain = rs.Data("Cons", (np.int32(number), chain))
    assert leaves(map_leaves(lambda leaf: leaf + 1, chain)) == list(range(5000, 0, -1))
    assert with_leaves((1, ((), 2), 3), "abc") == ("a", ((), "b"), "c")
