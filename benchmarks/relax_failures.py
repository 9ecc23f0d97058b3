"""Whether the search finds known failures of TVM's Relax passes when it is given only their pipelines.

Each file of the folder is a TVMScript module whose header has a line `# Pipeline: ...`. `validate` minimises
its failure. The search never sees the module. A finding is the same failure if it has the same pass, kind and
error, and if its minimal program has all the constructs of that one, and mixes dtypes if that does. A wrong
result, which has no error to go by, must also need the same operators, apart from elementwise ones. This only
screens the findings: `--show` prints them, to be read.

Files with one pipeline share a search. It ends when all of them are found, or after so many CPU seconds,
which include minimising and confirming.

Run: python benchmarks/relax_failures.py FOLDER [--seconds S] [--seed N] [--show]     (needs `tvm` and psutil)
"""

import argparse
import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

import relayspec as rs
from relayspec.checker.compilers.relax.contents import constructs_in, oddities_in, operators_in
from relayspec.checker.compilers.relax.program import restore
from relayspec.checker.findings.grouping import flatten
from relayspec.checker.subjects.failure import Kind

SECONDS_BETWEEN_LOOKS = 1.0


def identity(finding):
    """What two findings of one failure share, and the constructs that one of them needs."""
    module = restore((finding.native.get("program") or finding.native["before"]).stored).ir
    is_elementwise = {name for name, operator in rs.OPERATORS.items() if operator.traits.elementwise}
    operators = set(operators_in(module)) - is_elementwise if finding.kind is Kind.DIFFERS else set()
    needs = constructs_in(module) | (oddities_in(module) & {"mixed dtypes"})
    return (finding.signature, finding.cause.key, operators), needs


def is_same(found, wanted):
    return found[0] == wanted[0] and found[1] >= wanted[1]


def cpu_seconds():
    """Of this process and all that it has started."""
    total, this = 0.0, psutil.Process()
    for process in (this, *this.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def hunt(pipeline, wanted, seconds, seed):
    """For each wanted failure that is found, the CPU seconds, the number of programs and the finding."""
    found, seen, start, last_look = {}, set(), cpu_seconds(), 0.0

    def progress(report):
        nonlocal last_look
        if time.monotonic() - last_look < SECONDS_BETWEEN_LOOKS:
            return
        spent, last_look = cpu_seconds() - start, time.monotonic()
        if spent > seconds:
            raise KeyboardInterrupt
        for finding in flatten(report.findings):
            if (
                finding.minimised
                and not finding.unconfirmed
                and (key := (finding.case, finding.nodes)) not in seen
            ):
                seen.add(key)
                for name in wanted.keys() - found.keys():
                    if is_same(identity(finding), wanted[name]):
                        found[name] = spent, report.total.tried, finding
        if len(found) == len(wanted):
            raise KeyboardInterrupt

    rs.check(pipeline, subject="relax", seconds=100 * seconds, seed=seed, jobs=1, progress=progress)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each finding that counts")
    args = parser.parse_args()
    files = defaultdict(list)
    for path in sorted(args.folder.glob("*.py")):
        files[re.search(r"(?m)^# Pipeline: (.*)", path.read_text(encoding="utf-8"))[1]].append(path)
    hits = 0
    for pipeline, paths in files.items():
        wanted = {path.stem: identity(rs.validate(path, pipeline).findings[0]) for path in paths}
        found = hunt(pipeline, wanted, args.seconds, args.seed)
        hits += len(found)
        for name in wanted:
            if name not in found:
                print(f"{name:32} not found", flush=True)
                continue
            spent, programs, finding = found[name]
            print(f"{name:32} {spent:5.1f} s  {programs:6,} programs", flush=True)
            if args.show:
                print(finding, end="\n\n")
    print(f"{hits} of {sum(map(len, files.values()))} found within {args.seconds:g} CPU seconds each")


if __name__ == "__main__":
    main()
