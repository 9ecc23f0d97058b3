"""What `pytest --relayspec` decides on a test suite, and what it costs.

    python benchmarks/watch.py PATH... [pytest options]

The suite runs twice, unwatched and watched. CPU time includes child processes. For the figures in the docs,
PATH is tests/python/relax/test_transform*.py in a clone of apache/tvm.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def run(results: Path, *options: str) -> tuple[float, dict[str, list[str]]]:
    """The CPU seconds of one run, and each test's outcome."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "--continue-on-collection-errors"]
    start = sum(os.times()[2:4])
    subprocess.run([*command, f"--junitxml={results}", *options, *sys.argv[1:]], stdout=subprocess.DEVNULL)
    cases = ElementTree.parse(results).iter("testcase")
    outcomes = {f"{case.get('classname')}::{case.get('name')}": [each.tag for each in case] for case in cases}
    return sum(os.times()[2:4]) - start, outcomes


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        results, stored = Path(folder, "results.xml"), Path(folder, "report.json")
        plain_seconds, plain = run(results)
        watching = ("-p", "relayspec.pytest_plugin", "--relayspec-no-save", f"--relayspec-json={stored}")
        watched_seconds, watched = run(results, *watching)
        report = json.loads(stored.read_text())
    rows = report["subjects"].values()
    changed = sum(row["changed"] for row in rows)
    decided = changed - sum(row["changed_undecided"] for row in rows)
    different = [name for name in plain if plain[name] != watched.get(name)]
    ratio, share = watched_seconds / plain_seconds, decided / max(1, changed)
    print(f"{len(plain)} tests; outcomes that changed: {different}")
    print(f"CPU: {plain_seconds:.0f} s unwatched, {watched_seconds:.0f} s watched, ratio {ratio:.2f}")
    print(f"{changed} applications changed their module; {decided} ({share:.1%}) were decided")
    reasons: Counter[str] = Counter()
    for row in rows:
        reasons.update({each["reason"]: each["programs"] for each in row["reasons"]})
    for reason, count in reasons.most_common():
        print(f"{count:5}  {reason}")
    for finding in report["findings"]:
        print(f"{finding['origin']}: {finding['kind']} in {finding['guilty']}: {finding['message']}")


if __name__ == "__main__":
    main()
