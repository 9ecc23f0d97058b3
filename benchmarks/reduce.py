"""How small the reducer makes a failure, and how soon.

    python benchmarks/reduce.py FILE            # a dump that a GNF blind to effects miscompiles
    python benchmarks/reduce.py --failures 50   # generated programs that it miscompiles

The test is `rs.equivalent`, as a user would write it. Times are CPU seconds.
"""

import argparse
import itertools
import statistics
import sys
import time

import relayspec as rs
from relayspec.checker.compare.equivalence import equivalent
from relayspec.checker.generate import Options, example
from relayspec.checker.reduce import minimize
from relayspec.checker.reduce.editing import substitute
from relayspec.spec.syntax import Function, Let, free_vars, walk


def effect_blind_gnf(module):
    """Inlines every let but those of recursive functions."""

    def inlined(function):
        edit = {}
        for let in (node for node in walk(function) if isinstance(node, Let)):
            if not (isinstance(let.value, Function) and let.var in free_vars(let.value)):
                edit |= {let: let.body, let.var: let.value}
        return substitute(function, edit)

    return module.with_functions({name: inlined(each) for name, each in module.functions.items()})


def is_miscompiled(module):
    return equivalent(module, effect_blind_gnf(module), runs=3, fuel=1000).status == "differs"


def reduce(module, seconds):
    start = time.process_time()
    smallest = minimize(module, is_miscompiled, seconds=seconds)
    return smallest, time.process_time() - start


def reduce_file(path, seconds):
    module = rs.load(path)
    smallest, taken = reduce(module, seconds)
    print(f"{smallest}\n{rs.size(module):,} nodes to {rs.size(smallest)} in {taken:.1f} s")
    return rs.size(smallest) <= 25 and taken <= 60


def reduce_generated(count, seconds):
    programs = (example(seed, Options()) for seed in itertools.count())
    failing = list(itertools.islice(filter(is_miscompiled, programs), count))
    results = [reduce(module, seconds) for module in failing]
    sizes, times = [rs.size(module) for module, _ in results], [taken for _, taken in results]
    print(f"{count} failures of a median of {statistics.median(map(rs.size, failing)):g} nodes")
    print(f"nodes after: median {statistics.median(sizes):g}, most {max(sizes)}")
    print(f"seconds: median {statistics.median(times):.2f}, most {max(times):.2f}")
    return statistics.median(sizes) <= 12 and max(sizes) <= 40 and statistics.median(times) <= 3


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--failures", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=60, help="the limit for each reduction")
    given = parser.parse_args()
    met = (
        reduce_file(given.file, given.seconds)
        if given.file
        else reduce_generated(given.failures, given.seconds)
    )
    sys.exit(0 if met else 1)
