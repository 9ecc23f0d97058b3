"""Wrong rewrites of two nodes together, which no single call can betray."""

import pytest

import relayspec as rs
from relayspec.syntax import Call, Function, If, Let, OpCall, Projection, Tuple, map_nodes, walk


def is_call(node, op):
    return isinstance(node, OpCall) and node.op == op


def log_is_undone(node, value_of):
    if is_call(node, "exp") and is_call(inner := value_of(node.args[0]), "log"):
        return inner.args[0]
    return None


def division_is_undone(node, value_of):
    if is_call(node, "multiply") and is_call(inner := value_of(node.args[0]), "divide"):
        return inner.args[0] if inner.args[1] is node.args[1] else None
    return None


def a_factor_is_taken_out(node, value_of):
    products = [value_of(each) for each in node.args] if is_call(node, "add") else []
    if products and all(is_call(each, "multiply") for each in products):
        (a, b), (c, d) = (each.args for each in products)
        return OpCall("multiply", (a, OpCall("add", (b, d)))) if a is c else None
    return None


def transposes_commute(node, value_of):
    if is_call(node, "transpose") and is_call(inner := value_of(node.args[0]), "transpose"):
        return inner.with_children([node.with_children(inner.args)])
    return None


def negation_is_dropped(node, value_of):
    if isinstance(node, If) and is_call(inner := value_of(node.condition), "logical_not"):
        return If(inner.args[0], node.then, node.otherwise)
    return None


def two_fields_are_the_tuple(node, value_of):
    fields = [value_of(each) for each in node.fields] if isinstance(node, Tuple) else []
    if all(isinstance(each, Projection) for each in fields) and [each.index for each in fields] == [0, 1]:
        return fields[0].operand if fields[0].operand is fields[1].operand else None
    return None


def a_let_sinks_into_one_branch(node, value_of):
    if isinstance(node, Let) and isinstance(test := node.body, If):
        is_used_there = node.var not in (*walk(test.condition), *walk(test.otherwise))
        return (
            If(test.condition, Let(node.var, node.value, test.then), test.otherwise)
            if is_used_there
            else None
        )
    return None


def a_wrapper_is_its_callee(node, value_of):
    if isinstance(node, Function) and isinstance(node.body, Call) and node.body.args == node.params:
        return None if set(node.params) & set(walk(node.body.callee)) else node.body.callee
    return None


@pytest.mark.parametrize(
    "rule",
    [
        log_is_undone,
        division_is_undone,
        a_factor_is_taken_out,
        transposes_commute,
        negation_is_dropped,
        two_fields_are_the_tuple,
        a_wrapper_is_its_callee,
        a_let_sinks_into_one_branch,
    ],
)
def test_a_wrong_peephole_rule_is_caught(rule):
    def peephole(module):
        lets = [node for each in module.functions.values() for node in walk(each) if isinstance(node, Let)]
        values = {let.var: let.value for let in lets}
        return map_nodes(module, lambda node: rule(node, lambda atom: values.get(atom, atom)) or node)

    # Among all features, these two take thousands of programs.
    features = {
        two_fields_are_the_tuple: ["let", "tuples"],
        a_wrapper_is_its_callee: ["let", "tuples", "references", "closures", "higher_order"],
    }
    (finding,) = rs.check(
        peephole, programs=10_000, max_findings=1, jobs=0, features=features.get(rule)
    ).findings
    assert finding.kind in ("differs", "invalid")
    assert rs.size(finding.program) <= 20
