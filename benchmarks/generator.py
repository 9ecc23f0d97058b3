"""The generator's cost, beside that of type-checking its programs, and its reach.

Run: python benchmarks/generator.py [--programs N] [--profile NAME]
"""

import argparse
import statistics
import time

from relayspec.checker.generate import PROFILES, Options, example
from relayspec.checker.generate.inputs import draw_inputs
from relayspec.checker.reports.reach import Reach
from relayspec.passes import PASSES
from relayspec.spec.module import size
from relayspec.spec.operators.choices import SeededChoices


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def share(part, whole):
    return f"{part / max(whole, 1):.0%} of {whole}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--profile", choices=PROFILES, action="append")
    given = parser.parse_args()
    options = Options(profiles=given.profile) if given.profile else Options()
    seeds = range(given.programs)

    modules, generating = timed(lambda: [example(seed, options) for seed in seeds])
    _, typing = timed(lambda: [module.typing for module in modules])
    deciles = statistics.quantiles(map(size, modules), n=10)
    each_ms = generating / len(seeds) * 1e3
    print(f"generating: {each_ms:.2f} ms a program, {generating / typing:.1f} times typing")
    print(f"nodes: median {deciles[4]:.0f}, eight in ten from {deciles[0]:.0f} to {deciles[8]:.0f}")

    reach = Reach()
    for seed, module in zip(seeds, modules, strict=True):
        reach.add(module, draw_inputs(module, SeededChoices(seed)))
    found = reach.summary()
    print(f"distinct: {share(found['distinct_programs'], found['programs'])}")
    print(f"returned: {share(found['returned'], found['programs'])}")
    for kind in ("parameters", "bindings"):
        print(f"{kind} that influence the result: {share(found[f'{kind}_influencing'], found[kind])}")
    print(f"writes that the program later reads: {share(found['writes_read'], found['writes'])}")
    print(f"operators not executed: {', '.join(found['operators_not_reached']) or 'none'}")
    print(
        "programs that execute:", ", ".join(f"{name} {count}" for name, count in found["constructs"].items())
    )

    some = [(module, str(module)) for module in modules[:300]]
    for name, each in PASSES.items():
        if each.gradient_mode is None:
            changed = sum(str(each.run(module)) != text for module, text in some)
            print(f"{name} changes {share(changed, len(some))}")


if __name__ == "__main__":
    main()
