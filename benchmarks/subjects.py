"""Checking a Relax pass with our interpreter, against compiling and running its output with TVM.

Both ways judge the same programs on the same inputs, and are timed in CPU seconds from the
translation to the verdict. Only programs that pass both ways count: a refusal is cheap and checks nothing.

Run: python benchmarks/subjects.py [--programs N] [--passes PASSES]     (needs the extra `tvm`)
"""

import argparse
import gc
import sys
import time
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing import get_context
from typing import NamedTuple

from relayspec.checker.compare.status import Status
from relayspec.checker.compilers.relax import select
from relayspec.checker.generate import Options, example
from relayspec.checker.properties.pipeline_check import check_pipeline
from relayspec.spec.module import size
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.typecheck import typecheck

TARGET = 30
CORRECT = (Status.UNCHANGED, Status.PROVED, Status.PASSED)


class Row(NamedTuple):
    seconds: float
    changed: bool
    nodes: int


@cache
def options_for(passes):
    """Most programs with local functions do not get through TVM's build."""
    return select(passes)[0].hints.restrict(Options()).without("closures")


def judged(passes, last, seed):
    """None unless the program passed."""
    (subject,) = select(passes + last)
    module = example(seed, options_for(passes))
    typecheck(module)
    start = time.process_time()
    outcome = check_pipeline(subject, module, SeededChoices(seed))
    seconds = time.process_time() - start
    return Row(seconds, outcome.changed, size(module)) if outcome.status in CORRECT else None


def measure(passes, last, programs):
    """In a worker, which is replaced when compiled code takes it down."""
    rows, seeds = {}, list(range(programs))
    while seeds:
        with ProcessPoolExecutor(1, get_context("fork")) as worker, suppress(BrokenProcessPool):
            while seeds:
                seed = seeds.pop(0)
                rows[seed] = worker.submit(judged, passes, last, seed).result()
    return {seed: row for seed, row in rows.items() if row}


def report(label, rows):
    interpreting, compiling = (sum(row[column].seconds for row in rows) for column in (0, 1))
    print(
        f"{label}: {len(rows)} programs, interpreted {len(rows) / interpreting:.0f} a second, "
        f"compiled {len(rows) / compiling:.1f} a second, {compiling / interpreting:.1f} times"
    )
    return compiling / interpreting


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=400)
    parser.add_argument("--passes", default="EliminateCommonSubexpr")
    given = parser.parse_args()
    select(given.passes)[0].load()
    # As in a campaign's workers: the collector leaves TVM's own objects alone.
    gc.freeze()
    gc.set_threshold(20_000)
    interpreted, compiled = (measure(given.passes, last, given.programs) for last in ("", ",build"))
    rows = [(interpreted[seed], compiled[seed]) for seed in interpreted.keys() & compiled.keys()]
    changed = [row for row in rows if row[0].changed]
    if not changed:
        sys.exit("the pass changed no program that passed both ways; ask for more")
    print(f"{given.passes}, {sum(row[0].nodes for row in rows) / len(rows):.0f} nodes a program")
    ratio = report("all", rows)
    report("those that the pass changed", changed)
    print(f"target: at least {TARGET} times")
    sys.exit(ratio < TARGET)


if __name__ == "__main__":
    main()
