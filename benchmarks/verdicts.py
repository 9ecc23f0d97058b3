"""How often the default verdict finds a gross difference that one mutation made.

Run, at the top of the repository: python -m benchmarks.verdicts [--pairs N] [--seed N] [--jobs N]

Each pair is a generated program or a network, and a copy with one operator, constant or attribute changed,
for which a search in float64 found a gross difference (tests/mutated_pairs.py). `rs.equivalent` must say
`differs` for 99% of them, exact and inexact. On each that it misses, the prover must not say `proved`.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

import relayspec as rs
from tests.mutated_pairs import gross_pairs

TARGET = 0.99
# Less than the default, on which a mutant that loops takes a minute. It can only lose a difference.
FUEL = 2000


def measure(seed, pairs, searches, show):
    counts = Counter()
    for source, mutant, is_network in islice(gross_pairs(seed, searches), pairs):
        counts.update(pairs=1, networks=is_network)
        if counts["pairs"] % 1000 == 0:
            print(f"{counts['pairs']:,} pairs in job {seed}", file=sys.stderr, flush=True)
        for mode, exact in (("exact", True), ("inexact", False)):
            verdict = rs.equivalent(source, mutant, exact=exact, fuel=FUEL)
            counts[mode, verdict.status] += 1
            if verdict.status != "differs":
                counts["proved"] += (
                    rs.equivalent(source, mutant, prove=True, exact=exact, runs=0, fuel=FUEL).status
                    == "proved"
                )
                if show:
                    changes = set(str(source).splitlines()) ^ set(str(mutant).splitlines())
                    print(mode, verdict, "" if is_network else source, *changes, sep="\n", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--searches", type=int, default=100, help="inputs that the search in float64 tries")
    parser.add_argument("--show", action="store_true", help="print each pair that was missed")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.jobs) as pool:
        share = given.pairs // given.jobs, given.searches, given.show
        jobs = [pool.submit(measure, given.seed * given.jobs + job, *share) for job in range(given.jobs)]
        counts = sum((job.result() for job in jobs), Counter())
    print(f"{counts['pairs']:,} pairs, {counts['networks']:,} of them networks; {counts['proved']} proved")
    shares = {mode: counts[mode, "differs"] / counts["pairs"] for mode in ("exact", "inexact")}
    for mode, share in shares.items():
        others = f"{counts[mode, 'passed']} passed, {counts[mode, 'inconclusive']} inconclusive"
        print(f"{mode}: {share:.2%} differ, {others}")
    sys.exit(1 if counts["proved"] or min(shares.values()) < TARGET else 0)


if __name__ == "__main__":
    main()
