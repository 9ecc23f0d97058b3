"""Which kept programs are varied: plain ones, at the branches that hide a rule."""

import linecache

import pytest

import relayspec as rs
from relayspec.checker.properties.pipeline_check import check_pipeline
from relayspec.checker.search import Observer, Origin
from relayspec.checker.search.frontier import Frontier
from relayspec.checker.search.plainness import degeneracy
from relayspec.spec.operators.choices import SeededChoices
from relayspec.syntax import OpCall, walk


def program(body, shape="(2, 3)"):
    return rs.parse(f"def @main(%x: Tensor[{shape}, float32], %y: Tensor[{shape}, float32]) {{ {body} }}")


def is_square(shape):
    rows, columns = shape
    return rows == columns


def waits_for_a_square(module):
    shape = module.typing.type_of(module.main.body).shape
    sizes = list(shape) if len(shape) == 2 else [1, 1]
    if not is_square(sizes):
        return module
    return module.with_main(module.main)


def test_a_branch_that_hides_a_rule_outweighs_one_that_hides_nothing():
    subject, module = rs.PythonPass(waits_for_a_square), program("add(%x, %y)")
    observer = Observer([subject], rs.OPERATORS)
    outcome = check_pipeline(
        subject, module, SeededChoices(0), watch=lambda stage, _: observer.running(stage)
    )
    observer.finish_case(module, Origin.GRAPH, outcome)
    feedback = observer.finish_batch()
    importance = {}
    for behaviour, block in feedback.blocks.items():
        line = linecache.getline(block.file, max(block.lines)).strip()
        importance[line] = max(importance.get(line, 0), Frontier(feedback).importance(behaviour))
    assert importance["if not is_square(sizes):"] == 1
    assert 0 < importance["sizes = list(shape) if len(shape) == 2 else [1, 1]"] < 0.1
    assert importance["return rows == columns"] > 0.1


@pytest.mark.parametrize(
    ("plain", "degenerate"),
    [
        (program("add(%x, %y)"), program("add(%x, %x)")),
        (program("add(%x, %y)"), program("add(%x, %y)", "(1, 6)")),
        (program("multiply(%x, 2f)"), program("multiply(%x, 1f)")),
        (program("concatenate((%x, %y))"), program("concatenate((%x,))")),
        (
            program("strided_slice(%x, begin=[0, 1], end=[2, 3])"),
            program("strided_slice(%x, begin=[0], end=[9])"),
        ),
    ],
    ids=["shared operand", "axis of one", "neutral constant", "one field", "whole slice"],
)
def test_a_special_case_is_more_degenerate_than_the_general_one(plain, degenerate):
    low, high = (
        degeneracy(each, [node for node in walk(each.main.body) if isinstance(node, OpCall)])
        for each in (plain, degenerate)
    )
    assert low == 0 < high
