"""Pairs of programs that may or may not be equivalent, and a search for proofs of them that a run refutes."""

import random
from collections import defaultdict
from contextlib import contextmanager
from itertools import count, product
from unittest import mock

import numpy as np

import relayspec as rs
from relayspec.checker.generate import example
from relayspec.proofs.equivalence import prove_equivalent, prover
from relayspec.proofs.equivalence.tensors import elements, reductions, samples
from tests.mutated_pairs import OPTIONS, Search, mutants
from tests.proofs.rewrite_pairs import REWRITES, cut, join, program
from tests.proofs.scaled_rewrites import ANY_BATCH, rewrites

SECONDS = 4
UNARY = ("negative({})", "abs({})", "nn.relu({})", "sign({})")
FLOAT_UNARY = ("exp({})", "log({})", "sqrt({})", "rsqrt({})", "sigmoid({})", "floor({})")
BINARY = ("({} + {})", "({} - {})", "({} * {})", "({} / {})", "maximum({}, {})", "minimum({}, {})")
CHOICES = ("where(less({}, {}), {}, {})", "where(greater_equal({}, {}), {}, {})")
FINITE = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -3.0)
TRUE_REWRITES = [*REWRITES.values(), *rewrites(ANY_BATCH).values(), *rewrites(ANY_BATCH, "int8").values()]
ON_MATRICES = (
    *("transpose({})", "({} + {})", "({} * {})", "({} / {})", "maximum({}, {})", "nn.dense({}, {})"),
    *("reshape({}, newshape=[-1, 1])", "reshape({}, newshape=[-1, 2])", "tile({}, reps=[1, 2])"),
    *("reshape_like({}, {})", "broadcast_to_like({}, {})", "collapse_sum_like({}, {})"),
    "nn.pad({}, 0, pad_width=[[1, 0], [0, 0]])",
    *(
        form
        for axis in (0, 1)
        for form in (
            *(f"{name}({{}}, axis=[{axis}], keepdims=True)" for name in ("sum", "sum", "max")),
            *(f"{name}({{}}, axis={axis})" for name in ("reverse", "cumsum")),
            f"repeat({{}}, repeats=2, axis={axis})",
            join(axis, "{}", "{}"),
            cut("{}", axis, 1, 99),
            cut("{}", axis, 0, 2),
        )
    ),
)
GRIDS = {
    "float32": (*FINITE, 0.1, 1e-45, 3e38, np.inf, -np.inf, np.nan),
    "int8": (0, 1, -1, 2, -3, 64, 127, -128),
}


@contextmanager
def trying_every_candidate():
    """Samples would keep most unequal tensors from the code that is under test, and short sums the rest."""
    with (
        mock.patch.object(elements, "SHORT", 2),
        mock.patch.object(reductions, "SHORT", 2),
        mock.patch.object(prover, "_TRIED_SIZES", ()),
        mock.patch.object(samples, "similar_magnitudes", lambda *_: True),
        mock.patch.object(samples, "agree", lambda *_, **__: True),
    ):
        yield


def mutated(seed):
    """Without end: a generated program or one side of a true rewrite, and a mutant of it or of the other side."""
    for number in count():
        chooser = random.Random(f"{seed}/{number}")
        if number % 8:
            source = target = rs.transform(example(f"{seed}/{number}", OPTIONS), "dce")
        else:
            source, target, _ = chooser.choice(TRUE_REWRITES).modules()
        yield from ((source, mutant) for mutant in mutants(target, chooser))


def judge_mutant(source, mutant, exact, seconds=SECONDS):
    """`unproved`, `proved`, or `refuted` if it was proved and a run shows a difference."""
    proof = prove_equivalent(source, mutant, exact=exact, seconds=seconds, rounds=5)
    if not proof.proved:
        return "unproved"
    if proof.over_the_reals:
        differs = Search(source, np.random.default_rng(0), 10).finds_gross_difference(mutant)
    else:
        differs = rs.equivalent(source, mutant, runs=10).status == "differs"
    return "refuted" if differs else "proved"


def expression(chooser, dtype, depth):
    if not depth or chooser.random() < 0.2:
        return chooser.choice(["%x", "%x", "%y", f'cast({chooser.choice((0, 1, 2))}, dtype="{dtype}")'])
    form = chooser.choice(UNARY + BINARY * 2 + CHOICES + (FLOAT_UNARY if dtype == "float32" else ()))
    return form.format(*(expression(chooser, dtype, depth - 1) for _ in range(form.count("{}"))))


def lookalikes(seed, dtype):
    """Without end: two elementwise programs that agree on some small positive numbers."""
    chooser, groups = random.Random(seed), defaultdict(list)
    x, y = (np.array(each, dtype) for each in ([2.3, 5.1, 3.7], [3.2, 1.9, 3.7]))
    while True:
        body = expression(chooser, dtype, chooser.choice((2, 3)))
        module = program("x:3 y:3", f"broadcast_to({body}, shape=[3])", dtype)
        result = outcome(module, x, y)
        if result is not None and np.isfinite(result).all():
            group = groups[tuple(result.astype(np.float64).round(3))]
            if group:
                yield chooser.choice(group), module
            group.append(module)


def outcome(module, *inputs):
    try:
        return rs.run(module, *inputs)
    except rs.Trap:
        return None


def judge_lookalikes(source, target, dtype, exact, seconds=SECONDS):
    """Like `judge_mutant`, by running both on every pair of special values."""
    proof = prove_equivalent(source, target, exact=exact, seconds=seconds)
    if not proof.proved:
        return "unproved"
    for pair in product(FINITE if proof.over_the_reals else GRIDS[dtype], repeat=2):
        inputs = [np.full(3, each, dtype) for each in pair]
        expected, actual = outcome(source, *inputs), outcome(target, *inputs)
        if expected is not None and (
            actual is None or not alike(expected[0], actual[0], proof.over_the_reals)
        ):
            return "refuted"
    return "proved"


def alike(expected, actual, over_the_reals):
    if not over_the_reals:
        return repr(expected) == repr(actual)
    return np.isclose(expected, actual, 1e-4, 1e-4) or not (np.isfinite(expected) or np.isfinite(actual))


def on_matrices(chooser, depth):
    if not depth or chooser.random() < 0.15:
        return chooser.choice(["%x", "%x", "%y"])
    form = chooser.choice(ON_MATRICES)
    return form.format(*(on_matrices(chooser, depth - 1) for _ in range(form.count("{}"))))


def alike_at_one_size(seed):
    """Without end: two programs on int8 matrices of any size, which agree on one pair of 2 by 2 matrices."""
    chooser, groups = random.Random(seed), defaultdict(dict)
    x, y = np.array([[[3, 50], [-7, 11]], [[13, -2], [90, 5]]], "int8")
    while True:
        body = on_matrices(chooser, chooser.choice((2, 2, 3)))
        try:
            module = program("x:?x? y:?x?", f"let %r: Tensor[(?, ?), int8] = {body}; %r", "int8")
            result = outcome(module, x, y)
        except rs.TypeCheckError:
            continue
        if result is not None and body not in (group := groups[result.shape, result.tobytes()]):
            if group:
                pair = [chooser.choice([*group.values()]), module]
                yield chooser.sample(pair, 2)
            group[body] = module


def judge_at_many_sizes(source, target, seconds=SECONDS):
    """Like `judge_mutant`, by running both on matrices of many sizes, some empty and some broadcast."""
    if not prove_equivalent(source, target, seconds=seconds).proved:
        return "unproved"
    draws = np.random.default_rng(0)
    for _ in range(30):
        sizes = draws.choice([1, *draws.choice([0, 2, 3, 4, 5, 101], 2)], (2, 2))
        inputs = [draws.integers(-128, 128, each, "int8") for each in sizes]
        expected, actual = outcome(source, *inputs), outcome(target, *inputs)
        if expected is not None and not np.array_equal(expected, actual):
            return "refuted"
    return "proved"
