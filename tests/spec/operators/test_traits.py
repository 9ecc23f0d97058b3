"""Every trait is held to the kernel, so that a gradient rule and its oracle cannot share a wrong one."""

import math
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pytest

from relayspec.spec.errors import Trap
from relayspec.spec.operators import OPERATORS, Operator, Settings, Traits
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.drawing import NoCall, draw_call
from relayspec.spec.types import FLOATS, TensorType, TupleType

WIDE = ("float64", "int64", "int32", "bool")


def mapped(function, *values):
    return tuple(map(function, *values)) if isinstance(values[0], tuple) else function(*values)


def flat(*values):
    parts = [part for each in values for part in (each if isinstance(each, tuple) else (each,))]
    return np.concatenate([np.zeros(0), *(part.astype(np.float64).ravel() for part in parts)])


@dataclass
class Call:
    operator: Operator
    attrs: Settings
    types: tuple
    random: np.random.Generator

    def __post_init__(self):
        self.values = [self.fresh(at) for at in range(len(self.types))]

    def fresh(self, at):
        domain = self.operator.operands[at].domain
        return self.sample(self.types[at], *(domain(self.attrs, *self.types) if domain else (-3, 3)))

    def sample(self, type_, low, high):
        if isinstance(type_, TupleType):
            return tuple(self.sample(each, low, high) for each in type_.parts)
        if type_.dtype in FLOATS:
            return self.random.uniform(low, high, type_.shape).astype(type_.dtype)
        return np.asarray(self.random.integers(low, high + 1, type_.shape)).astype(type_.dtype)

    def run(self, changes=()):
        values = dict(enumerate(self.values)) | dict(changes)
        return self.operator.evaluate(self.attrs, [mapped(np.asarray, each) for each in values.values()])

    def is_float(self, *positions):
        result = self.operator.result_type(self.attrs, self.types)
        types = [result, *(self.types[at] for at in positions)]
        return all(each.dtype in FLOATS for type_ in types for each in type_.parts or [type_])

    @property
    def shapes(self):
        return [mapped(np.shape, each) for each in self.values]


def calls(operator, dtypes=WIDE, attempts=24):
    choices, random = SeededChoices(operator.name), np.random.default_rng(0)
    for _ in range(attempts):
        try:
            types, attrs = draw_call(operator, choices, dtypes=dtypes)
            call = Call(operator, operator.settings(attrs), types, random)
            if flat(call.run()).size:
                yield call
        except (NoCall, Trap):
            continue


def same(first, second):
    return np.array_equal(flat(first), flat(second), equal_nan=True)


def close(first, second):
    return np.allclose(flat(first), flat(second), rtol=1e-9, atol=1e-9, equal_nan=True)


# Each check yields one truth value per comparison that it could make.


def elementwise(operator):
    for call in calls(operator):
        result = call.run()
        index = tuple(call.random.integers(size) for size in result.shape)
        read = (at for at in range(len(call.types)) if at not in operator.traits.type_only)
        scalars = {at: np.broadcast_to(call.values[at], result.shape)[index] for at in read}
        yield close(call.run(scalars), result[index])


def commutative(operator):
    return (same(call.run(), call.run(enumerate(call.values[::-1]))) for call in calls(operator))


def linear_in(operator):
    for call in calls(operator):
        for group in filter(lambda group: call.is_float(*group), operator.traits.linear_in):
            other = {at: call.fresh(at) for at in group}
            mixed = {at: mapped(lambda x, y: 2 * x - 3 * y, call.values[at], other[at]) for at in group}
            yield close(call.run(mixed), 2 * flat(call.run()) - 3 * flat(call.run(other)))


def nonnegative_coefficients(operator):
    linear = [at for group in operator.traits.linear_in for at in group]
    for call in calls(operator):
        if call.is_float(*linear):
            yield flat(call.run({at: mapped(np.abs, call.values[at]) for at in linear})).min() >= 0


def moves(operator):
    moved = operator.traits.moves
    for call in calls(operator):
        if call.is_float(*moved):
            numbers = count(1)

            def numbered(tensor, numbers=numbers):
                return np.fromiter(numbers, float, tensor.size).reshape(tensor.shape)

            origins = flat(call.run({at: mapped(numbered, call.values[at]) for at in moved}))
            table = flat(np.zeros(1), *(call.values[at] for at in moved))
            yield same(call.run(), table.take(origins.astype(int), mode="clip"))


def keeps_order(operator):
    return (same(call.run(), call.values[0]) for call in calls(operator) if call.is_float(0))


def selects_maximum(operator):
    for call in calls(operator):
        if call.is_float(0) and call.values[0].size <= 64:
            (data,), result = call.values, flat(call.run())
            members = np.array(
                [flat(call.run({0: each.reshape(data.shape)})) == 1 for each in np.eye(data.size)]
            )
            maxima = (
                np.where(members, data.reshape(-1, 1), -np.inf).max(0, initial=-np.inf)
                if data.size
                else result
            )
            yield same(result[members.any(0)], maxima[members.any(0)])


def type_only(operator):
    for call in calls(operator):
        yield same(call.run(), call.run({at: call.fresh(at) for at in operator.traits.type_only}))


def piecewise_constant_in(operator):
    for call in calls(operator):
        nudged = {
            at: call.values[at] + 1e-9
            for at in operator.traits.piecewise_constant_in
            if call.types[at].dtype in FLOATS
        }
        yield same(call.run(), call.run(nudged))


def converts(operator):
    for call in calls(operator, ("float64", "float32", "int32", "int64"), 60):
        dtype = call.run().dtype
        yield same(
            call.run(), call.run({at: call.values[at].astype(dtype) for at in operator.traits.converts})
        )


def exact(operator):
    """What never rounds gives the same in float16 as on the same numbers in float64."""
    for call in calls(operator, ("float16", "int32", "int64", "bool")):
        attrs = {name: "float64" if value == "float16" else value for name, value in vars(call.attrs).items()}
        wide = [mapped(lambda x: x.astype(float) if x.dtype.kind == "f" else x, each) for each in call.values]
        # The maximum of an empty window is the dtype's lowest value.
        lowest = -65504 if operator.traits.selects_maximum and call.is_float() else -np.inf
        yield same(call.run(), np.maximum(flat(operator.evaluate(Settings(**attrs), wide)), lowest))


def averages(operator):
    for call in calls(operator):
        if call.is_float(0) and call.values[0].size:
            yield 0 <= (means := flat(call.run({0: np.ones_like(call.values[0])}))).min() <= means.max() <= 1


def divides(operator):
    attrs = operator.settings({})
    with pytest.raises(Trap):
        operator.evaluate(attrs, [np.array(1), np.array(0)])
    yield operator.may_trap(attrs, *[TensorType((), "int64")] * 2)
    yield operator.evaluate(attrs, [np.array(0), np.array(1)]) == 0


CHECKS = {
    check.__name__: check
    for check in (
        *(elementwise, commutative, linear_in, nonnegative_coefficients, moves, keeps_order, selects_maximum),
        *(type_only, piecewise_constant_in, converts, exact, averages, divides),
    )
}


def test_every_trait_has_a_check():
    assert set(vars(Traits())) - set(CHECKS) == {"terms", "wraps", "fusion"}


@pytest.mark.parametrize(
    ("name", "trait"),
    [(name, trait) for name, each in OPERATORS.items() for trait in CHECKS if getattr(each.traits, trait)],
)
def test_a_declared_trait_holds(name, trait):
    verdicts = list(CHECKS[trait](OPERATORS[name]))
    assert verdicts
    assert all(verdicts)


@pytest.mark.parametrize(
    ("name", "trait", "claim"),
    [
        ("nn.softmax", "elementwise", True),
        ("subtract", "commutative", True),
        ("multiply", "linear_in", ((0, 1),)),
        ("subtract", "nonnegative_coefficients", True),
        ("sum", "moves", (0,)),
        ("transpose", "keeps_order", True),
        ("sum", "selects_maximum", True),
        ("take", "type_only", (1,)),
        ("nn.relu", "piecewise_constant_in", (0,)),
        ("argmax", "converts", (0,)),
        ("add", "exact", True),
        ("sum", "averages", True),
    ],
)
def test_a_false_trait_is_caught(name, trait, claim):
    operator = OPERATORS[name]
    wrong = replace(operator, traits=replace(operator.traits, **{trait: claim}))
    try:
        caught = not all(CHECKS[trait](wrong))
    except (ValueError, IndexError):
        caught = True
    assert caught


@pytest.mark.parametrize("name", [name for name, each in OPERATORS.items() if each.traits.linear_in])
def test_terms_bounds_the_elements_that_are_added_into_one(name):
    traits = OPERATORS[name].traits
    for call in calls(OPERATORS[name]):
        at = traits.linear_in[0][0]
        data = call.values[at]
        if call.is_float(at) and not isinstance(data, tuple) and 0 < data.size <= 100:
            zeros = {each: np.zeros_like(call.values[each]) for each in traits.linear_in[0]}
            reached = [flat(call.run(zeros | {at: each.reshape(data.shape)})) for each in np.eye(data.size)]
            assert (np.nan_to_num(reached) != 0).sum(0).max() <= traits.terms(call.attrs, *call.shapes)


@pytest.mark.parametrize("name", OPERATORS)
def test_only_an_operator_that_wraps_or_converts_depends_on_the_width_of_integers(name):
    operator = OPERATORS[name]
    traits = operator.traits
    if traits.wraps or traits.converts:
        return
    for call in calls(operator, ("int8", "bool"), 8):
        free = [at for at, each in enumerate(operator.operands) if not each.domain]
        for at in free:
            call.values[at] = call.sample(call.types[at], -128, -120 if call.random.integers(2) else 127)
        attrs = {key: "int64" if value == "int8" else value for key, value in vars(call.attrs).items()}
        wide = [mapped(lambda x: x.astype(int) if x.dtype.kind == "i" else x, each) for each in call.values]
        expected = flat(operator.evaluate(Settings(**attrs), wide))
        assert same(call.run(), np.maximum(expected, -128) if traits.selects_maximum else expected)


@pytest.mark.parametrize("name", OPERATORS)
def test_a_result_is_nan_only_outside_the_real_domain(name):
    operator = OPERATORS[name]
    bounded = {at: each.real_domain for at, each in enumerate(operator.operands)}
    outside = {at: [] for at, ends in bounded.items() if ends != (-math.inf, math.inf)}
    for call in calls(operator, attempts=10):
        floats = [at for at, each in enumerate(call.types) if getattr(each, "dtype", None) in FLOATS]
        if any(call.values[at].size < 2 for at in floats) and not operator.traits.elementwise:
            continue
        inside = {at: call.sample(call.types[at], *np.clip(bounded[at], -5, 5)) for at in floats}
        assert not np.isnan(flat(call.run(inside))).any() or getattr(call.attrs, "unbiased", False)
        for at in set(outside) & set(floats):
            below = call.sample(call.types[at], bounded[at][0] - 3, bounded[at][0] - 2)
            outside[at].append(np.isnan(flat(call.run(inside | {at: below}))).any())
    assert all(each and all(each) for each in outside.values())


@pytest.mark.parametrize("name", OPERATORS)
def test_a_call_traps_only_if_it_says_that_it_may(name):
    for call in calls(OPERATORS[name], attempts=8):
        wild = {at: call.sample(each, -9, 9) for at, each in enumerate(call.types)}
        try:
            call.run(wild)
        except Trap:
            assert call.operator.may_trap(call.attrs, *call.types)
