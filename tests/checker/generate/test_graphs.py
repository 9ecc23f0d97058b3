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
