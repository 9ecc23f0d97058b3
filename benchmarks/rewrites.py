"""How many true rewrites are proved, and how many of their false twins are refuted.

python -m benchmarks.rewrites
"""

import argparse
import sys
import time

from relayspec.checker.compare.proving import by_proof
from tests.proofs.rewrite_pairs import REWRITES

TARGET = 0.9
FUEL = 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=REWRITES, help="by default all")
    names = parser.parse_args().names
    proved = refuted = longest = 0
    for name in names:
        rewrite = REWRITES[name]
        before, after, twin = rewrite.modules()
        start = time.process_time()
        true = by_proof(before, after, exact=rewrite.exact, fuel=FUEL).status
        seconds = time.process_time() - start
        false = by_proof(before, twin, exact=rewrite.exact, fuel=FUEL).status
        print(f"{name:36} {true:12} {seconds:5.2f} s   its twin: {false}", flush=True)
        proved, refuted = proved + (true == "proved"), refuted + (false == "differs")
        longest = max(longest, seconds)
    print(f"{proved} of {len(names)} proved, in at most {longest:.2f} CPU seconds; {refuted} twins differ")
    sys.exit(0 if proved >= TARGET * len(names) and refuted == len(names) else "below the target")


if __name__ == "__main__":
    main()
