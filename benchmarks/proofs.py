"""The share of generated programs, among those that a pass changes, whose translation is proved.

python benchmarks/proofs.py --programs 1000 --passes anf gnf pe dce
"""

import argparse
import statistics
import sys
import time
from collections import Counter

from relayspec.checker.generate import Options, example
from relayspec.passes import PASSES, transform
from relayspec.proofs.equivalence import prove_equivalent

# For a pass that rewrites operators, the target is the lower one.
TARGET, TARGET_FOR_REWRITES = 0.9, 0.7


def measure(pipeline, seeds, options, seconds):
    """The CPU time of each attempt, and the reason for each one that is not a proof, by seed."""
    times, unproved = [], {}
    exact = all(PASSES[name].exact for name in pipeline.split(","))
    for seed in seeds:
        before = example(seed, options)
        after = transform(before, pipeline)
        if str(after) == str(before):
            continue
        start = time.process_time()
        proof = prove_equivalent(before, after, exact=exact, seconds=seconds)
        times.append(time.process_time() - start)
        if not proof.proved:
            unproved[seed] = proof.reason
    return times, unproved


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000, help="how many to generate for each pass")
    parser.add_argument("--passes", nargs="+", default=["anf", "gnf", "pe", "dce"], help="or pipelines")
    parser.add_argument("--profiles", nargs="+", help="the generator's, instead of its usual mix")
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("--seconds", type=float, default=20, help="the limit on one proof")
    args = parser.parse_args()
    options = Options(profiles=tuple(args.profiles)) if args.profiles else Options()
    met = []
    for pipeline in args.passes:
        times, unproved = measure(
            pipeline, range(args.seed, args.seed + args.programs), options, args.seconds
        )
        if not times:
            sys.exit(f"{pipeline} changed none of the programs")
        share = 1 - len(unproved) / len(times)
        met.append(share >= (TARGET_FOR_REWRITES if pipeline in ("simplify", "layout") else TARGET))
        print(
            f"{pipeline}: {len(times) - len(unproved)} of {len(times)} changed programs proved"
            f" ({share:.1%}); CPU time: median {1000 * statistics.median(times):.0f} ms,"
            f" longest {max(times):.1f} s"
        )
        for reason, count in Counter(unproved.values()).most_common():
            seeds = [seed for seed in unproved if unproved[seed] == reason][:8]
            print(f"  {count} not proved, such as seeds {seeds}: {reason}")
    sys.exit(0 if all(met) else "below the target")


if __name__ == "__main__":
    main()
