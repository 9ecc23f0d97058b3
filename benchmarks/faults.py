"""How soon `check` finds each seeded fault on one core, and how small it makes the counterexample."""

from __future__ import annotations

import argparse
import sys
from fnmatch import fnmatch
from statistics import median

from relayspec.checker.campaign import check
from relayspec.checker.faults import FAULTS, select
from relayspec.checker.findings import Finding


def hunt(name: str, seeds: range, limits: dict[str, float]) -> list[Finding]:
    reports = (check(select(name), max_findings=1, seed=seed, **limits) for seed in seeds)
    return [report.findings[0] for report in reports if report.findings]


def describe(groups: list[list[Finding]], runs: int) -> str:
    """Each group is one fault's findings. A median is over the groups, of their own medians."""
    found = [each for group in groups for each in group]
    if not found:
        return f"found 0/{runs}"

    def typical(field: str) -> float:
        return median(median(getattr(each, field) for each in group) for group in groups if group)

    return (
        f"found {len(found)}/{runs}  seconds to find: median {typical('seconds_to_find'):5.2f} "
        f"max {max(each.seconds_to_find for each in found):5.1f}  "
        f"nodes: median {typical('nodes'):4.1f} max {max(each.nodes for each in found):3}  "
        f"seconds to minimise: median {typical('seconds_to_minimise'):4.1f}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the faults' names, as in a shell")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument(
        "--programs", type=int, help="a limit in place of --seconds, which no load can affect"
    )
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    limit = {"programs": options.programs} if options.programs else {"seconds": options.seconds}
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    names = [name for name in FAULTS if any(fnmatch(name, pattern) for pattern in options.patterns)]
    everything: list[list[Finding]] = []
    for name in names:
        found = hunt(name, seeds, {**limit, "jobs": options.jobs})
        everything.append(found)
        kinds = ",".join(sorted({each.kind for each in found}))
        print(f"{name:30} {describe([found], len(seeds))}  {kinds}", flush=True)
    print(f"{len(names)} faults: {describe(everything, len(names) * len(seeds))}")
    return int(any(len(found) < len(seeds) for found in everything))


if __name__ == "__main__":
    sys.exit(main())
