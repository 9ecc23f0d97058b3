"""How many true rewrites are proved, and how many of their false twins are refuted.

python -m benchmarks.rewrites [--sets tiny realistic] [WORD ...]
"""

import argparse
import sys
import time

from relayspec.checker.compare.proving import by_proof
from tests.proofs import network_rewrites
from tests.proofs.rewrite_pairs import REWRITES
from tests.proofs.scaled_rewrites import ANY_BATCH, REALISTIC, REALISTIC_ANY_BATCH, TINY, rewrites

TARGET = 0.9
FUEL = 1000
SETS = {
    "textbook": REWRITES,
    "networks": network_rewrites.REWRITES,
    "tiny": rewrites(TINY),
    "int32": rewrites(TINY, "int32"),
    "realistic": rewrites(REALISTIC),
    "any-batch": rewrites(ANY_BATCH),
    "any-batch-int8": rewrites(ANY_BATCH, "int8"),
    "realistic-any-batch": rewrites(REALISTIC_ANY_BATCH),
}


def measure(title, chosen, args):
    """Whether the set meets the target."""
    proved = refuted = longest = 0
    for name, rewrite in chosen.items():
        before, after, twin = rewrite.modules()
        start = time.process_time()
        true = by_proof(before, after, exact=rewrite.exact, fuel=FUEL, seconds=args.seconds)
        seconds = time.process_time() - start
        false = "not tried"
        if not args.no_twins:
            false = by_proof(before, twin, exact=rewrite.exact, fuel=FUEL, seconds=args.seconds).status
        if true.status != "proved" or false not in ("differs", "not tried") or seconds > 1:
            print(f"  {name:46} {seconds:5.2f} s  its twin: {false}; {true.status}: {true.message[:90]}")
        proved, refuted = proved + (true.status == "proved"), refuted + (false == "differs")
        longest = max(longest, seconds)
    print(f"{title}: {proved} of {len(chosen)} proved in at most {longest:.2f} CPU s; {refuted} twins differ")
    return proved >= TARGET * len(chosen) and (args.no_twins or refuted == len(chosen))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""], help="only rewrites with one of these in the name")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seconds", type=float, default=20, help="the limit on one proof")
    parser.add_argument("--no-twins", action="store_true")
    args = parser.parse_args()
    met = [
        measure(
            title, {name: x for name, x in SETS[title].items() if any(w in name for w in args.words)}, args
        )
        for title in args.sets
    ]
    sys.exit(0 if all(met) else "below the target")


if __name__ == "__main__":
    main()
