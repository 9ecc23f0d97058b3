"""A search for proofs that a run refutes. There must be none.

python -m benchmarks.false_proofs --pairs 20000 --hard-pairs 1000

The pairs are mutants of generated programs and of true rewrites. For the hard pairs the prover's filter by
random samples is off, so that far more unequal tensors reach its algebra. Those also include small
expressions that agree on ordinary numbers, or at one size. See tests/proofs/doubtful_pairs.py.
"""

import argparse
import sys
import time
from collections import Counter, defaultdict
from contextlib import nullcontext
from functools import partial
from itertools import islice

from tests.proofs import doubtful_pairs
from tests.proofs.doubtful_pairs import judge_lookalikes, judge_mutant, lookalikes, mutated

ROUNDS = 20


def mutant_searches(seed):
    """A source of pairs and their judge."""
    for exact in (True, False):
        yield mutated(f"{seed}/{exact}"), partial(judge_mutant, exact=exact)


def hard_searches(seed):
    yield from mutant_searches(f"hard {seed}")
    yield doubtful_pairs.alike_at_one_size(seed), doubtful_pairs.judge_at_many_sizes
    for dtype, exact in (("float32", False), ("int8", True)):
        yield lookalikes(seed, dtype), partial(judge_lookalikes, dtype=dtype, exact=exact)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=int, default=20_000)
    parser.add_argument("--hard-pairs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--seconds", type=float, default=doubtful_pairs.SECONDS, help="the limit on one proof"
    )
    args, found = parser.parse_args(), defaultdict(Counter)
    groups = (
        ("plain", args.pairs, [*mutant_searches(args.seed)], nullcontext),
        ("hard", args.hard_pairs, [*hard_searches(args.seed)], doubtful_pairs.trying_every_candidate),
    )
    for _ in range(ROUNDS):
        for group, total, searches, setting in groups:
            for pairs, judge in searches:
                for source, target in islice(pairs, total // len(searches) // ROUNDS):
                    with setting():
                        result = judge(source, target, seconds=args.seconds)
                    found[group].update(["pairs", result, *["with ?"] * source.typing.dynamic])
                    if result == "refuted":
                        print(f"proved, but a run differs:\n{source}\n{target}", flush=True)
        print(*(f"{x}: {dict(y)}" for x, y in found.items()), f"{time.process_time():.0f} CPU s", flush=True)
    refuted = sum(each["refuted"] for each in found.values())
    sys.exit(f"{refuted} false proofs" if refuted else 0)


if __name__ == "__main__":
    main()
