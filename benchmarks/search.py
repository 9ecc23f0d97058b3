"""How soon `check` finds rewrites that lack a side condition, and whether it leaves their sound twins alone.

Run: python -m benchmarks.search [NAME...] [--seconds S] [--seeds N] [--twins PROGRAMS]

`third.*` names one set. With `--seconds 0`, only the twins are checked. `--seeded` hunts the
seeded faults in their place. Unlike `faults.py` it counts CPU time, so the machine may be busy.
"""

import argparse
import sys
import time
from fnmatch import fnmatch
from statistics import median

import relayspec as rs
from relayspec.checker.faults import FAULTS, select

from .rewrite_faults import REWRITES


def hunt(subject, seed, seconds=float("inf"), programs=10**9):
    """The report, and the CPU seconds until the first failure. The search runs in this process."""
    start, found = time.process_time(), []

    def watch(report):
        if report.total.verdicts["failed"]:
            found.append(time.process_time() - start)
        if found or time.process_time() - start > seconds:
            raise KeyboardInterrupt

    report = rs.check(subject, programs=programs, seed=seed, jobs=0, progress=watch)
    return report, (found[0] if found else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", default=["*"], help="of names such as first.clips_merge, as in a shell"
    )
    parser.add_argument("--seconds", type=float, default=30, help="of CPU time, for each fault and seed")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--twins", type=int, default=0, help="also check each twin on so many programs")
    parser.add_argument("--seeded", action="store_true")
    given = parser.parse_args()
    names = FAULTS if given.seeded else REWRITES
    chosen = [name for name in names if any(fnmatch(name, each) for each in given.patterns)]
    times, alarms = [], 0
    for name in chosen:
        subject = select(name) if given.seeded else REWRITES[name].as_pass(guarded=False)
        for seed in range(given.first_seed, given.first_seed + given.seeds * bool(given.seconds)):
            report, seconds = hunt(subject, seed, given.seconds)
            times.append(seconds)
            outcome = "missed" if seconds is None else f"{seconds:4.1f} s"
            kinds = " ".join(each.kind for each in report.findings)
            print(
                f"{name:46} {outcome} {report.programs:6} programs {report.total.changed:5} changed  {kinds}",
                flush=True,
            )
        if given.twins and not given.seeded:
            report = rs.check(
                REWRITES[name].as_pass(guarded=True), programs=given.twins, max_findings=1, jobs=0
            )
            alarms += len(report.findings)
            print(
                f"{'  its twin':46} {report.total.changed} changed",
                *report.findings,
                sep="\n" if report.findings else "",
            )
    found = [each for each in times if each is not None]
    print(f"found {len(found)} of {len(times)}, median {median(found or [0]):.1f} s; {alarms} false alarms")
    return int(len(found) < len(times) or alarms > 0)


if __name__ == "__main__":
    sys.exit(main())
