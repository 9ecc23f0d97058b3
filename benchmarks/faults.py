"""How soon `check` finds each seeded fault on one core, and how small it makes the counterexample."""

from __future__ import annotations

import argparse
import sys
from fnmatch import fnmatch
from statistics import median

from relayspec.checker.campaign import check
from relayspec.checker.faults import FAULTS, select
from relayspec.checker.findings import Finding


def hunt(name: str, seeds: range, seconds: float) -> list[Finding]:
    reports = (check(select(name), seconds=seconds, max_findings=1, seed=seed) for seed in seeds)
    return [report.findings[0] for report in reports if report.findings]


def describe(found: list[Finding], runs: int) -> str:
    if not found:
        return f"found 0/{runs}"
    times, nodes = [each.seconds_to_find for each in found], [each.nodes for each in found]
    return (
        f"found {len(found)}/{runs}  seconds to find: median {median(times):5.2f} max {max(times):5.1f}  "
        f"nodes: median {median(nodes):4.1f} max {max(nodes):3}  "
        f"seconds to minimise: median {median(each.seconds_to_minimise for each in found):4.1f}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the faults' names, as in a shell")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    names = [name for name in FAULTS if any(fnmatch(name, pattern) for pattern in options.patterns)]
    everything: list[Finding] = []
    for name in names:
        found = hunt(name, seeds, options.seconds)
        everything += found
        kinds = ",".join(sorted({each.kind for each in found}))
        print(f"{name:30} {describe(found, len(seeds))}  {kinds}", flush=True)
    print(f"{len(names)} faults: {describe(everything, len(names) * len(seeds))}")
    return int(len(everything) < len(names) * len(seeds))


if __name__ == "__main__":
    sys.exit(main())
