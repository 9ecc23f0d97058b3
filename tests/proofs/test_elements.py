"""The term for an element, with its sums in normal form, has the value that the kernels compute."""

import math
import random
from contextlib import suppress
from functools import reduce
from itertools import product

import numpy as np
import pytest

import relayspec as rs
from relayspec.proofs.adjoints.unfolding import Unfolder, unknown
from relayspec.proofs.equivalence.tensors import elements, reductions
from relayspec.proofs.equivalence.tensors.integers import named, substituted, terms_of
from relayspec.proofs.equivalence.tensors.scope import Scope, Split
from relayspec.proofs.equivalence.tensors.terms import INDEX, NUMBER, READ, REDUCTION, Budget, TooCostly
from relayspec.spec.formulas.evaluation import apply_function
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.decomposition import graph_of
from relayspec.spec.operators.drawing import NoCall, draw_call
from relayspec.spec.operators.terms import Builder
from relayspec.syntax import TensorType, Var

MOVES = (
    *("reshape", "transpose", "strided_slice", "reverse", "tile", "repeat", "nn.pad", "concatenate"),
    *("broadcast_to", "multiply", "subtract", "maximum"),
)
REDUCES = ("sum", "sum", "max", "cumsum", "nn.dense", "nn.conv1d", "nn.conv1d_transpose", "collapse_sum_like")


def chain(seed):
    """A few drawn calls on int64 tensors, of which the last is a reduction."""
    chooser, choices, builder = random.Random(seed), SeededChoices(seed), Builder(rs.OPERATORS)
    params = []

    def parameter(type_):
        params.append(Var(f"x{len(params)}", type_))
        return builder.term(params[-1], type_)

    term = parameter(TensorType(chooser.choices((2, 3, 4, 6), k=chooser.choice((2, 3))), "int64"))
    for op in (*chooser.choices(MOVES + REDUCES[:4], k=chooser.choice((1, 2, 3))), chooser.choice(REDUCES)):
        first = builder.pack([term, term]) if op == "concatenate" else term
        types, attrs = draw_call(rs.OPERATORS[op], choices, dtypes=("int64",), first=first.type)
        term = builder.call(op, first, *map(parameter, types[1:]), **attrs)
        if not 0 < math.prod(term.shape) <= 100:
            raise NoCall(op)
    return graph_of(params, term), builder


def value_of(element, tensors, at):
    if element.function == NUMBER:
        return element.source
    if element.function == INDEX:
        return np.int64(substituted(element.source, at))
    if element.function == READ:
        index = [substituted(each, at) for each in element.source.at]
        tensor = tensors[element.source.node]
        return tensor[tuple(index)] if tensor.size and np.less(index, tensor.shape).all() else np.int64(99)
    function, args = element.function, []
    if function == REDUCTION:
        function, domain = element.source
        args = [value_of(element.args[0], tensors, each) for each in points(domain, at)]
        args = args or [np.int64(0 if function == "add" else -(2**63))]
    args = args or [value_of(each, tensors, at) for each in element.args]
    if len(element.args) == 1 and element.function != REDUCTION:
        return apply_function(function, args, element.dtype)
    return reduce(lambda x, y: apply_function(function, [x, y], element.dtype), args)


def on_grid(value, at):
    def of(name):
        return at[name] if name in at else on_grid(name.dividend, at) // on_grid(name.divisor, at)

    return sum(math.prod(map(of, names)) * factor for names, factor in terms_of(value))


def points(domain, at):
    """A variable with no plain limits of its own is tried over a range that is wide enough here."""
    ranges = []
    for name in domain.variables:
        lows, highs = ([substituted(x, at) for x in side] for side in domain.limits(name))
        low = max((x for x in lows if isinstance(x, int)), default=-20)
        ranges.append(np.arange(low, 1 + min((x for x in highs if isinstance(x, int)), default=60)))
    if math.prod(map(len, ranges)) > 10**6:
        raise NoCall
    grid = dict(zip(domain.variables, np.meshgrid(*ranges), strict=True))
    inside = reduce(np.logical_and, (on_grid(each, at | grid) >= 0 for each in domain.bounds))
    for values in zip(*(each[inside].tolist() for each in grid.values()), strict=True):
        yield at | dict(zip(grid, values, strict=True))


def unfolded(node, calls, at):
    """The term in the case that holds this index."""
    scope = Scope(
        x for name, size in zip(at, node.shape, strict=True) for x in (named(name), size - 1 - named(name))
    )
    while True:
        try:
            made = elements.Elements(elements.Method(calls, False), Budget(3000, math.inf), scope)
            return made.at(node, tuple(map(scope.variable, at)))
        except Split as split:
            scope = split.cases(scope)[substituted(split.bound, at) < 0]


def check(seed):
    """Whether the chain of this seed could be drawn, and was small enough."""
    with suppress(NoCall, TooCostly):
        compare(seed)
        return True
    return False


def compare(seed):
    graph, builder = chain(seed)
    draws, unfolder = np.random.default_rng(seed), Unfolder(builder)
    tensors = {
        unknown(x.annotation): np.asarray(draws.integers(-9, 9, x.annotation.shape)) for x in graph.params
    }
    expected = rs.run(rs.Module({"main": graph.function}), *tensors.values())
    node = unfolder.value(graph, [*tensors])
    for index in random.Random(seed).choices([*product(*map(range, node.shape))], k=2):
        at = {f"i{axis}": each for axis, each in enumerate(index)}
        assert value_of(unfolded(node, unfolder.calls, at), tensors, at) == expected[index], seed


@pytest.mark.parametrize("short", [1, 3])
def test_a_normal_form_keeps_the_value(short, monkeypatch):
    for module in (elements, reductions):
        monkeypatch.setattr(module, "SHORT", short)
    assert sum(map(check, range(100 * short, 100 * short + 25))) >= 8
