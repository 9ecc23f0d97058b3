"""A search for proofs that a run refutes. There must be none.

python -m benchmarks.false_proofs --pairs 20000

Half the pairs are mutants of generated programs and of true rewrites. The others are small expressions that
agree on ordinary numbers, and may differ on special ones. See tests/proofs/doubtful_pairs.py.
"""

import argparse
import sys
from collections import Counter
from functools import partial
from itertools import islice

from tests.proofs.doubtful_pairs import judge_lookalikes, judge_mutant, lookalikes, mutated


def searches(seed):
    """A name, a share of the pairs, their source and their judge."""
    for exact in (True, False):
        yield f"mutants, {exact=}", 1 / 4, mutated(f"{seed}/{exact}"), partial(judge_mutant, exact=exact)
    for dtype, exact, share in (
        ("float32", False, 3 / 10),
        ("float32", True, 1 / 10),
        ("int8", True, 1 / 10),
    ):
        judge = partial(judge_lookalikes, dtype=dtype, exact=exact)
        yield f"{dtype} expressions, {exact=}", share, lookalikes(f"{seed}/{exact}", dtype), judge


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    args, refuted = parser.parse_args(), 0
    for name, share, pairs, judge in searches(args.seed):
        found = Counter()
        for source, target in islice(pairs, round(share * args.pairs)):
            found[result := judge(source, target)] += 1
            if result == "refuted":
                print(f"proved, but a run differs:\n{source}\n{target}", flush=True)
        print(f"{name}: {dict(found)}", flush=True)
        refuted += found["refuted"]
    sys.exit(f"{refuted} false proofs" if refuted else 0)


if __name__ == "__main__":
    main()
