"""Programs with one operator, constant or attribute changed, and a search in float64 for gross differences.

The search shares nothing with `checker/compare`, whose verdicts are held to it: it has its own inputs, and no
tolerance to speak of.
"""

import math
import random
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np

import relayspec as rs
from relayspec.checker.generate import Options, example
from relayspec.interp.entry import run_main
from relayspec.interp.evaluator import Evaluator
from relayspec.interp.leaves import leaves, map_leaves
from relayspec.spec.operators import Settings
from relayspec.spec.types import FLOATS
from relayspec.syntax import ANY, Constant, OpCall, TensorType, map_nodes, walk
from tests import networks

OPTIONS = Options(size=14).without("main_references", "main_functions", "main_data", "ladders", "dead_code")
NETWORKS = (
    lambda: networks.resnet(width=4, size=16),
    networks.mobilenet,
    networks.transformer,
    networks.perceptron,
)
MUTANTS_PER_PROGRAM = 8
PROGRAMS_PER_NETWORK = 100
# A difference is gross if it is this share of the larger value, and at least so large.
GROSS_SHARE, GROSS_SIZE = 0.05, 1e-3


def gross_pairs(seed, searches):
    """Without end: a source, a mutant, and whether the source is a network."""
    for number in count():
        is_network = number % PROGRAMS_PER_NETWORK == 0
        chooser = random.Random(f"{seed}/{number}")
        source = network(chooser.choice(NETWORKS)) if is_network else example(f"{seed}/{number}", OPTIONS)
        # A mutation of dead code would take the whole search, and show nothing.
        source = source if is_network else rs.transform(source, "dce")
        search = Search(source, np.random.default_rng([seed, number]), searches // (8 if is_network else 1))
        for mutant in mutants(source, chooser):
            if search.finds_gross_difference(mutant):
                yield source, mutant, is_network


@cache
def network(text):
    return rs.parse(text())


def mutants(module, chooser):
    nodes = [node for each in module.functions.values() for node in walk(each)]
    nodes = [node for node in nodes if isinstance(node, OpCall | Constant)]
    for node in chooser.sample(nodes, min(len(nodes), MUTANTS_PER_PROGRAM)):
        if new := changed(module, node, chooser):
            mutant = with_node(module, nodes.index(node), new)
            try:
                if rs.typecheck(mutant) == rs.typecheck(module):
                    yield mutant
            except rs.RelayError:
                pass


def with_node(module, position, new):
    positions = count()

    def rule(node):
        is_chosen = isinstance(node, OpCall | Constant) and next(positions) == position
        return new.with_children(node.children()) if is_chosen else node

    return map_nodes(module, rule)


def changed(module, node, chooser):
    if isinstance(node, Constant):
        value = node.value
        with np.errstate(all="ignore"):
            options = (
                [~value] if value.dtype == bool else [value + 1, value * 2, -value, value * 0, value - 1]
            )
        return Constant(np.asarray(chooser.choice(options), value.dtype))
    operator, types = module.operators[node.op], tuple(map(module.typing.type_of, node.args))
    settings = vars(operator.settings(node.attrs))
    calls = [
        replace(node, attrs={**node.attrs, name: new}) for name, old in settings.items() for new in near(old)
    ]
    if not calls or chooser.random() < 0.5:
        calls = [
            replace(node, op=name, attrs=attrs)
            for name in rs.OPERATORS
            if name != node.op
            for attrs in (node.attrs, {})
        ]
    chooser.shuffle(calls)
    return next((call for call in calls if result_type(call, types) == module.typing.type_of(node)), None)


def near(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value + 1, value - 1]
    if isinstance(value, float):
        return [value * 2, value + 1, value * 100, 0.0]
    if isinstance(value, tuple):
        return [
            value[::-1],
            *((*value[:at], new, *value[at + 1 :]) for at, old in enumerate(value) for new in near(old)),
        ]
    return []


def result_type(call, types):
    operator = rs.OPERATORS[call.op]
    try:
        return (
            operator.result_type(operator.settings(call.attrs), types)
            if len(types) == len(operator.operands)
            else None
        )
    except rs.RelayError:
        return None


class InFloat64(Evaluator):
    def apply_operator(self, node, operands):
        operator = self.module.operators[node.op]
        attrs = {
            name: "float64" if value in FLOATS else value
            for name, value in vars(operator.settings(node.attrs)).items()
        }
        wide = map_leaves(
            lambda each: each.astype(np.float64) if each.dtype.kind == "f" else each, tuple(operands)
        )
        if self.typing.dynamic:
            super().apply_operator(replace(node, attrs=attrs), wide)
        return operator.evaluate(Settings(**attrs), wide)


class Search:
    def __init__(self, source, random, runs):
        self.source, self.random, self.runs = source, random, runs
        self.results = []

    def finds_gross_difference(self, mutant):
        """It gives up on a program that loops, as each further input would use up all the fuel too."""
        self.loops = False
        for number in range(self.runs if self.source.main.params else 1):
            if number == len(self.results):
                inputs = self.draw_inputs()
                self.results.append((inputs, self.result(self.source, inputs)))
            inputs, expected = self.results[number]
            actual = None if expected is None else self.result(mutant, inputs)
            if actual is not None and (len(expected) != len(actual) or any(map(is_gross, expected, actual))):
                return True
            if self.loops:
                break
        return False

    def result(self, module, inputs):
        try:
            return leaves(run_main(InFloat64(module, 500), inputs))
        except rs.RelayError as error:
            self.loops |= isinstance(error, rs.OutOfFuel)
            return None

    def draw_inputs(self):
        size, scale = self.random.choice([1, 2, 3, 7]), self.random.choice([0.1, 1, 1, 1, 10, 100])
        is_positive, types = self.random.random() < 0.3, rs.typecheck(self.source).parameters
        is_network = len(types) > 8

        def draw(of, scale):
            if not isinstance(of, TensorType):
                return tuple(draw(each, scale) for each in of.parts)
            shape = [size if each is ANY else each for each in of.shape]
            values = self.random.normal(size=shape) * (scale if of.dtype in FLOATS else max(3, scale))
            if is_network and len(shape) == 1:
                values = self.random.uniform(0.1, 1.5, shape)
            values = abs(values) if of.dtype.startswith("u") or (is_positive and not is_network) else values
            return (
                np.asarray(values > 0 if of.dtype == "bool" else values)
                .astype(np.int64 if "int" in of.dtype else of.dtype)
                .astype(of.dtype)
            )

        scales = [
            math.prod(each.shape[1:]) ** -0.5
            if is_network
            and at
            and isinstance(each, TensorType)
            and ANY not in each.shape
            and all(each.shape)
            else scale
            for at, each in enumerate(types)
        ]
        return [draw(*pair) for pair in zip(types, scales, strict=True)]


def is_gross(expected, actual):
    if expected.shape != actual.shape:
        return True
    expected, actual = expected.astype(np.float64), actual.astype(np.float64)
    with np.errstate(all="ignore"):
        gap = abs(expected - actual)
        return (
            np.isfinite(gap)
            & (gap > GROSS_SIZE)
            & (gap > GROSS_SHARE * np.maximum(abs(expected), abs(actual)))
        ).any()
