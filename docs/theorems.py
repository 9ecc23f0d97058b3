"""Proves every theorem, and records how far each got for the operator reference. With --check, compares."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter
from pathlib import Path

from relayspec.operator_reference import recorded_theorems
from relayspec.proofs.catalogue import prove, theorems

RECORD = Path(__file__).resolve().parents[1] / "spec/manual/theorems.json"


def main() -> int:
    found = {result.name: result.extent for result in prove(theorems(), jobs=os.cpu_count() or 1)}
    print(", ".join(f"{count} {extent}" for extent, count in sorted(Counter(found.values()).items())))
    if "--check" not in sys.argv:
        RECORD.write_text(json.dumps({"version": 1, "theorems": found}, indent=0) + "\n", encoding="utf-8")
    recorded = recorded_theorems()
    changed = [name for name in sorted({*found, *recorded}) if found.get(name) != recorded.get(name)]
    for name in changed:
        print(f"{name}: {found.get(name)}, but recorded as {recorded.get(name)}")
    return int(bool(changed) or "refuted" in found.values())


if __name__ == "__main__":
    sys.exit(main())
