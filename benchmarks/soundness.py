"""The real passes, and random pipelines of them, on many programs: findings, and the shares that matter.

Run: python benchmarks/soundness.py [--programs N] [--jobs N] [--state FILE]

The programs are tried in slices, each with its own seed. With --state, finished slices are kept in that file
and a second run goes on where the first stopped. The exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from relayspec.checker.campaign import check
from relayspec.checker.findings.files import write_file

MOST_INCONCLUSIVE = 0.02
LEAST_CHANGED = 0.25
COUNTS = ("tried", "changed", "passed", "inconclusive", "unsupported", "failed")


def run_slices(given):
    """The reports as JSON, and whether all the slices were finished."""
    done = json.loads(given.state.read_text()) if given.state and given.state.exists() else {}
    reports = []
    for index, start in enumerate(range(0, given.programs, given.slice)):
        seed, programs = given.seed + index, min(given.slice, given.programs - start)
        key = f"{programs} programs of seed {seed}"
        if key not in done:
            report = check(programs=programs, seed=seed, jobs=given.jobs, save=given.save)
            print(report.summary, *report.findings, sep="\n\n", file=sys.stderr, flush=True)
            if report.interrupted:
                return [*reports, report.to_json()], False
            done[key] = report.to_json()
            if given.state:
                write_file(given.state, json.dumps(done))
        reports.append(done[key])
    return reports, True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=200_000)
    parser.add_argument("--slice", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first slice")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--state", type=Path)
    parser.add_argument("--save", type=Path, help="a directory for findings")
    reports, finished = run_slices(parser.parse_args())

    rows, reasons = defaultdict(Counter), Counter()
    for report in reports:
        for name, row in report["subjects"].items():
            rows[name].update({count: row[count] for count in (*COUNTS, "seconds")})
            reasons.update(
                {f"{each['verdict']}: {each['reason']}": each["programs"] for each in row["reasons"]}
            )
    total = sum(rows.values(), Counter())

    def share(row, count):
        return row[count] / max(1, row["tried"])

    print("pass                      tried  changed  inconclusive  unsupported  failed  ms each")
    for name, row in {**rows, "total": total}.items():
        shares = (
            f"{share(row, 'changed'):9.0%}{share(row, 'inconclusive'):14.2%}{share(row, 'unsupported'):13.2%}"
        )
        print(f"{name:22}{row['tried']:9,}{shares}{row['failed']:8,}{1000 * share(row, 'seconds'):9.1f}")
    for reason, count in reasons.most_common():
        print(f"{reason} ({count:,})")

    findings = sum(len(report["findings"]) for report in reports)
    targets = {
        "every slice was finished": finished,
        f"no finding ({findings})": not findings and not total["failed"],
        f"under {MOST_INCONCLUSIVE:.0%} inconclusive": share(total, "inconclusive") < MOST_INCONCLUSIVE,
        f"each pass changes {LEAST_CHANGED:.0%}": all(
            share(row, "changed") >= LEAST_CHANGED for row in rows.values()
        ),
    }
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED'}: {target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
