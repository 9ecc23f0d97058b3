"""Judging legalised programs with our interpreter of kernels, against compiling and running them with TVM.

Each generated program is written as Relax and legalised beforehand. One way reads the legalised module, and
the other compiles it. Both then run it on the same inputs and compare its results with those of the program.
Times are CPU seconds, and only programs that pass both ways count.

Run: python benchmarks/legalised.py [--programs N]     (needs the extra `tvm`)
"""

import argparse
import gc
import sys
import time
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context

from relayspec.checker.compare.status import Status
from relayspec.checker.compilers.relax import select
from relayspec.checker.generate import Options, generate
from relayspec.checker.properties.results import CheckSettings, ResultCheck
from relayspec.checker.properties.samples import Samples
from relayspec.checker.subjects.program import as_program
from relayspec.spec.operators.choices import SeededChoices

TARGET = 5


def seconds_both_ways(seed):
    """None unless the program passes both ways."""
    (stage,) = select("LegalizeOps")
    module = generate(SeededChoices(seed), stage.hints.restrict(Options()).without("closures"))
    program = stage.compiler.translate(as_program(module))
    legalised, source = stage.apply(program), program.module
    if legalised.same_ir(program):
        return None
    seconds = []
    for is_compiled in (False, True):
        samples, start = Samples(SeededChoices(seed), (), finite=True), time.process_time()
        check = ResultCheck(samples.of(source), CheckSettings(), exact=False)
        if is_compiled:
            outcome = check.compiled(stage.compiler.compile(legalised))
        else:
            outcome = check.equivalence(samples.of(legalised.module))
        if outcome.status is not Status.PASSED:
            return None
        seconds.append(time.process_time() - start)
    return seconds


def unless_refused(seed):
    with suppress(Exception):
        return seconds_both_ways(seed)


def measure(programs):
    """In a worker, which is replaced when compiled code takes it down."""
    rows, seeds = [], list(range(programs))
    while seeds:
        with ProcessPoolExecutor(1, get_context("fork")) as worker, suppress(BrokenProcessPool):
            while seeds:
                rows.append(worker.submit(unless_refused, seeds.pop(0)).result())
    return [row for row in rows if row]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=200)
    programs = parser.parse_args().programs
    select("LegalizeOps")[0].load()
    # As in a campaign's workers: the collector leaves TVM's own objects alone.
    gc.freeze()
    gc.set_threshold(20_000)
    if not (rows := measure(programs)):
        sys.exit("no program passed both ways; ask for more")
    interpreting, compiling = map(sum, zip(*rows, strict=True))
    print(
        f"{len(rows)} of {programs} programs: interpreted {len(rows) / interpreting:.0f} a second, "
        f"compiled {len(rows) / compiling:.1f} a second, {compiling / interpreting:.1f} times"
    )
    print(f"target: at least {TARGET} times")
    sys.exit(compiling / interpreting < TARGET)


if __name__ == "__main__":
    main()
