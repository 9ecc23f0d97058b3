"""Pairs of programs that may or may not be equivalent, and a search for proofs of them that a run refutes."""

import random
from collections import defaultdict
from contextlib import contextmanager
from itertools import count, product
from unittest import mock

import numpy as np

import relayspec as rs
from relayspec.checker.generate import example
from relayspec.proofs.equivalence import prove_equivalent
from relayspec.proofs.equivalence.tensors import samples
from tests.mutated_pairs import OPTIONS, Search, mutants
from tests.proofs.rewrite_pairs import REWRITES, program

SECONDS = 4
UNARY = ("negative({})", "abs({})", "nn.relu({})", "sign({})")
FLOAT_UNARY = ("exp({})", "log({})", "sqrt({})", "rsqrt({})", "sigmoid({})", "floor({})")
BINARY = ("({} + {})", "({} - {})", "({} * {})", "({} / {})", "maximum({}, {})", "minimum({}, {})")
CHOICES = ("where(less({}, {}), {}, {})", "where(greater_equal({}, {}), {}, {})")
FINITE = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -3.0)
GRIDS = {
    "float32": (*FINITE, 0.1, 1e-45, 3e38, np.inf, -np.inf, np.nan),
    "int8": (0, 1, -1, 2, -3, 64, 127, -128),
}


@contextmanager
def trying_every_candidate():
    """Samples would keep most unequal tensors from the code that is under test."""
    with (
        mock.patch.object(samples, "similar_magnitudes", lambda *_: True),
        mock.patch.object(samples, "agree", lambda *_, **__: True),
    ):
        yield


def mutated(seed):
    """Without end: a generated program or one side of a true rewrite, and a mutant of it or of the other side."""
    for number in count():
        chooser = random.Random(f"{seed}/{number}")
        if number % 4:
            source = target = rs.transform(example(f"{seed}/{number}", OPTIONS), "dce")
        else:
            source, target, _ = chooser.choice([*REWRITES.values()]).modules()
        yield from ((source, mutant) for mutant in mutants(target, chooser))


def judge_mutant(source, mutant, exact):
    """`unproved`, `proved`, or `refuted` if it was proved and a run shows a difference."""
    with trying_every_candidate():
        proof = prove_equivalent(source, mutant, exact=exact, seconds=SECONDS, rounds=5)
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


def judge_lookalikes(source, target, dtype, exact):
    """Like `judge_mutant`, by running both on every pair of special values."""
    with trying_every_candidate():
        proof = prove_equivalent(source, target, exact=exact, seconds=SECONDS)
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
