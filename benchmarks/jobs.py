"""How many more programs several jobs check than one, in the same time. Run it on an idle machine.

Run: python benchmarks/jobs.py [--seconds S] [--jobs N] [--rounds N]

Beside the ratio stands the machine's own: what so many separate one-job campaigns do at once, against one.
"""

import argparse
import statistics
import subprocess
import sys

from relayspec.checker.campaign import check

LEAST_PER_JOB = 0.9


def rate(seconds, seed, jobs):
    report = check(seconds=seconds, seed=seed, jobs=jobs)
    return report.programs / report.seconds


def rate_of_separate_campaigns(seconds, seed, count):
    command = [sys.executable, __file__, "--alone", str(seed), "--seconds", str(seconds)]
    campaigns = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(count)]
    return sum(float(campaign.communicate()[0]) for campaign in campaigns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.alone is not None:
        print(rate(given.seconds, given.alone, 1))
        return 0
    ratios, ceilings = [], []
    for seed in range(given.rounds):
        one, many = rate(given.seconds, seed, 1), rate(given.seconds, seed, given.jobs)
        separate = rate_of_separate_campaigns(given.seconds, seed, given.jobs)
        ratios.append(many / one)
        ceilings.append(separate / one)
        print(
            f"programs a second: one job {one:.0f}, {given.jobs} jobs {many:.0f}, separately {separate:.0f}"
        )
    ratio, ceiling = statistics.median(ratios), statistics.median(ceilings)
    print(f"{given.jobs} jobs check {ratio:.2f} times as many programs as one (separately: {ceiling:.2f})")
    return 0 if ratio >= LEAST_PER_JOB * given.jobs else 1


if __name__ == "__main__":
    sys.exit(main())
