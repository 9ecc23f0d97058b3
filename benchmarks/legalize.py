"""Compares random calls of each Relax operator with what `LegalizeOps` makes of them.

The call runs as relayspec reads it, and the kernels run in relayspec's own interpreter of TIR. An operator
counts as compared if some call gave a verdict. Each call that did not agree is listed, with the reason.
"""

import argparse
import sys
from collections import Counter

import tvm
from relax_calls import DRAWERS, draw_module
from tvm import relax

import relayspec as rs

TARGET = 0.95


def legalized_operators():
    names = (name for name in tvm.ir.Op.list_op_names() if name.startswith("relax."))
    return sorted(name[6:] for name in names if tvm.ir.Op.get(name).get_attr("FLegalize") is not None)


def outcome(name, seed):
    """A status, and the reason for it."""
    if name not in DRAWERS and not name.startswith("inspect."):
        return "not drawn", "it needs several devices"
    before, inputs = draw_module(name, seed)
    try:
        after = relax.transform.LegalizeOps()(before.clone())
    except Exception as error:
        return "LegalizeOps fails", str(error)
    if f"R.{name}(" in after.script():
        return "not legalized", "LegalizeOps leaves the call as it is"
    try:
        source, target = rs.from_relax(before), rs.from_relax(after)
    except rs.RelayError as error:
        return "not read", str(error)
    verdict = rs.equivalent(source, target, exact=False, inputs=inputs, runs=1)
    return str(verdict.status), verdict.message


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="by default, all that have a legalization")
    parser.add_argument("--calls", type=int, default=8, help="for each operator")
    parser.add_argument("--show", action="store_true", help="print the module of each call that is listed")
    options = parser.parse_args()
    names, totals, missed = options.operators or legalized_operators(), Counter(), []
    for name in names:
        outcomes = [outcome(name, seed) for seed in range(options.calls)]
        counts = Counter(status for status, _ in outcomes)
        totals += counts
        if not counts.keys() & {"passed", "differs", "invalid"}:
            missed.append(name)
        for status in counts.keys() - {"passed"}:
            seeds = [seed for seed, (each, _) in enumerate(outcomes) if each == status]
            print(
                f"{name}: {status} in calls {seeds}: {' '.join(outcomes[seeds[0]][1].split())[:160]}",
                flush=True,
            )
            for seed in seeds if options.show else ():
                print(draw_module(name, seed)[0]["main"].script())
    share = 1 - len(missed) / len(names)
    print("calls:", ", ".join(f"{count} {status}" for status, count in totals.most_common()))
    print(
        f"compared {len(names) - len(missed)} of {len(names)} operators, {share:.1%}; not {', '.join(missed)}"
    )
    print(f"target: at least {TARGET:.0%}; {'met' if share >= TARGET else 'MISSED'}")
    return int(share < TARGET)


if __name__ == "__main__":
    sys.exit(main())
