"""How many programs the default run checks, against another checkout's default run.

Run: python benchmarks/throughput.py OTHER_CHECKOUT [--seconds S] [--rounds N]

The two take turns, so that a change in the machine's load affects both.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path


def default_run(checkout, seconds, seed):
    """The number of programs for each row."""
    command = [sys.executable, "-m", "relayspec", "check", "--json", "--quiet", "--no-save"]
    command += ["--seconds", str(seconds), "--seed", str(seed)]
    environment = {**os.environ, "PYTHONPATH": str(checkout)}
    done = subprocess.run(command, cwd=checkout, env=environment, stdout=subprocess.PIPE)
    return {name: row["tried"] for name, row in json.loads(done.stdout)["subjects"].items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    totals = {"other": 0, "this": 0}
    for seed in range(given.rounds):
        for name, checkout in zip(totals, (given.other.resolve(), Path(__file__).parents[1]), strict=True):
            rows = default_run(checkout, given.seconds, seed)
            totals[name] += sum(rows.values())
            fewest = min(rows, key=rows.get)
            print(f"{name:5} {sum(rows.values()):6} programs; the fewest, {rows[fewest]}, for {fewest}")
    print(f"this checkout checks {totals['this'] / totals['other']:.2f} times as many programs")
    return int(totals["this"] < totals["other"])


if __name__ == "__main__":
    sys.exit(main())
