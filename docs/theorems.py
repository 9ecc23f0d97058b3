"""Proves theorems, and records how far each got for the operator reference."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections import Counter
from pathlib import Path

from relayspec.operator_reference import recorded_theorems
from relayspec.proofs.catalogue import prove, theorems

RECORD = Path(__file__).resolve().parents[1] / "spec/manual/theorems.json"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the theorems about these operators, or of these names")
    parser.add_argument("--missing", action="store_true", help="only the theorems that are not yet recorded")
    parser.add_argument("--check", action="store_true", help="compare with the record, and leave it as it is")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    options = parser.parse_args()

    everything, recorded = {each.name: each for each in theorems()}, recorded_theorems()
    # For an operator, `theorems` narrows a rewrite's theorem, but the record is of the whole one.
    wanted = (each.name for each in theorems(*options.names) if each.name in everything)
    names = [name for name in wanted if not (options.missing and name in recorded)]
    found = {
        each.name: each.extent for each in prove([everything[name] for name in names], jobs=options.jobs)
    }
    print(", ".join(f"{count} {extent}" for extent, count in sorted(Counter(found.values()).items())))
    known = {**recorded, **found}
    current = {name: known[name] for name in everything if name in known}
    changed = [name for name in sorted({*current, *recorded}) if current.get(name) != recorded.get(name)]
    for name in changed:
        print(f"{name}: {current.get(name)}, but was recorded as {recorded.get(name)}")
    if not options.check:
        RECORD.write_text(json.dumps({"version": 1, "theorems": current}, indent=0) + "\n", encoding="utf-8")
    return int((options.check and bool(changed)) or "refuted" in found.values())


if __name__ == "__main__":
    sys.exit(main())
