"""The search has not lost its power: a sample of faults is found within a number of programs.

Counts do not depend on the machine. Any change to the generator draws other programs, so the bound is on the
total, at about three times its usual value.
"""

import pytest

import relayspec as rs
from benchmarks.rewrite_faults import REWRITES
from relayspec.checker.faults import select

SEEDED = [
    *("anf-callee-first", "anf-else-before-then", "gnf-moves-reads", "gnf-skips-else", "gnf-loses-recursion"),
    *("dce-skips-initialisers", "dce-moves-shared-nodes", "pe-ignores-aliases", "cse-merges-reads"),
    *("fold-rounds-to-even", "simplify-merges-casts", "simplify-signed-zero", "layout-keeps-exclude"),
    *("gradient-overwrites-adjoints", "sum-loses-axes", "softmax-last-axis", "dense-unchecked"),
]
UNGUARDED = [
    *("first.clips_merge", "first.softmax_moves_after_concatenate", "first.reverses_cancel_around_cumsum"),
    *("first.softmax_is_recognised", "second.transposes_cancel_around_softmax", "second.clip_is_recognised"),
    "second.gather_reads_what_was_scattered",
]


def programs_until_a_failure(subject, limit):
    def stop_before_minimising(report):
        if report.total.verdicts["failed"]:
            raise KeyboardInterrupt

    report = rs.check(subject, programs=limit, jobs=0, progress=stop_before_minimising)
    assert report.total.verdicts["failed"], f"{subject.name} was not found in {limit} programs"
    return report.programs


@pytest.mark.parametrize(
    ("subjects", "limit"),
    [(map(select, SEEDED), 2500), ((REWRITES[name].as_pass(guarded=False) for name in UNGUARDED), 2500)],
    ids=["seeded faults", "rewrites"],
)
def test_faults_are_found_soon(subjects, limit):
    counts = {subject.name: programs_until_a_failure(subject, limit) for subject in subjects}
    assert sum(counts.values()) <= limit, counts
