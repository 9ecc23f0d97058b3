"""Graphs stay well-typed and within the options, whatever is done to them."""

import pytest

import relayspec as rs
from relayspec.checker.generate import Options, example, new_test_case
from relayspec.checker.generate.graphs import Aim, Interests, extract, new_graph, placed, to_module, varied

TUPLES = Interests(
    ("split", "concatenate", "stack", "nn.batch_norm", "nn.dropout", "where", "take", "divide")
)


@pytest.mark.parametrize(
    "options",
    [
        Options(),
        Options(dtypes=["int8", "bool"]).without("tuples", "sharing"),
        Options().without("let", "sharing"),
    ],
    ids=["all", "no tuples", "no lets"],
)
def test_edits_keep_a_graph_valid(options, count=40):
    texts = set()
    for seed in range(count):
        choices, interests = new_test_case(seed), TUPLES if seed % 2 else Interests()
        other = example(seed % 5)
        graph = new_graph(choices, options, interests)
        for _ in range(3 if graph else 0):
            module = placed(to_module(graph, options), choices, options)
            assert options.allows(module), str(module)
            texts.add(str(module))
            cut = extract(rs.parse(str(module)), choices, options)
            donor = lambda: extract(other, choices, options)  # noqa: B023, E731
            graph = (
                varied(cut, choices, options, interests, aim=list(Aim)[seed % len(Aim)], donor=donor) or graph
            )
    assert len(texts) > 2 * count


def variants(text, count):
    """Variants of a program that keep its calls, each with the call that gives its result."""
    module, options = rs.parse(text), Options()
    for seed in range(count):
        choices = new_test_case(seed)
        graph = varied(extract(module, choices, options), choices, options, Interests(), aim=Aim.DETAILS)
        if [each.op for each in graph.calls()] == [
            each.op for each in extract(module, choices, options).calls()
        ]:
            yield graph.calls()


def test_a_kernel_grows_while_padding_keeps_the_shape():
    text = """def @main(%x: Tensor[(2, 2, 5), float32], %w: Tensor[(2, 2, 1), float32]) {
      add(nn.conv1d(%x, %w), %x)
    }"""
    kept = [conv for conv, _ in variants(text, 200) if conv.type == conv.operands[0].type]
    assert sum(conv.operands[1].type.shape[-1] > 1 for conv in kept) >= 3


def test_permutations_that_undo_each_other_change_together():
    text = """def @main(%x: Tensor[(2, 3, 4), float32]) {
      transpose(transpose(%x, axes=[1, 2, 0]), axes=[2, 0, 1])
    }"""
    undone = {inner.type.shape for inner, outer in variants(text, 200) if outer.type.shape == (2, 3, 4)}
    assert len(undone) >= 4


def test_an_axis_of_one_grows_in_all_the_leaves_that_share_it():
    text = """def @main(%x: Tensor[(2, 1, 4, 4), float32], %scale: Tensor[(1, 1, 1), float32]) {
      multiply(%x, %scale)
    }"""
    shapes = [[each.type.shape for each in call.operands] for [call] in variants(text, 200)]
    assert sum(len(data) == 4 and data[1] > 1 and scale == (data[1], 1, 1) for data, scale in shapes) >= 3
