"""What each part of the search contributes, and what a program costs if the pass leaves it alone.

Run: python -m benchmarks.search_parts [NAME...] [--programs N]

A part is switched off by patching it out. Each line counts the rewrite faults that are then still found.
"""

import argparse
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from fnmatch import fnmatch
from unittest.mock import patch

import relayspec as rs
from relayspec.checker.campaign import batch, schedule
from relayspec.checker.generate import Options, example, new_test_case
from relayspec.checker.generate.graphs import Interests, drawing, new_graph, to_module
from relayspec.checker.properties.pipeline_check import check_pipeline
from relayspec.checker.search import Guide, frontier, guide, mentions, observer, pools, proposal
from relayspec.checker.search.feedback import Signal
from relayspec.spec.operators.choices import SeededChoices
from relayspec.syntax import Let, Tuple, Var, map_nodes

from .rewrite_faults import REWRITES
from .search import hunt


def without_pool(signal):
    def others(feedback):
        return {each: pool for each, pool in pools.pools_from(feedback).items() if each is not signal}

    return patch.object(guide, "pools_from", others)


PARTS = {
    "nothing": nullcontext,
    "the names in the code": lambda: patch.object(
        mentions.CodeReader, "read", lambda *_: mentions.Mentions()
    ),
    "edits aimed at untaken branches": lambda: without_pool(Signal.FRONTIER),
    "the ranking of those branches": lambda: patch.multiple(frontier, _FAILING_TEST=1, _SIDE_BRANCH=1),
    "variants of rewritten programs": lambda: without_pool(Signal.REWRITE),
    "the preference for plain programs": lambda: patch.multiple(
        observer, degeneracy=lambda *_: 0, oddities=lambda *_: 0
    ),
    "trimming": lambda: patch.object(drawing, "_TRIMMED", (0,)),
    "more inputs for rewritten graphs": lambda: patch.object(batch, "_PATTERN_INPUTS", 0),
    "graphs": lambda: patch.multiple(proposal, new_graph=lambda *_: None, extract=lambda *_: None),
    "all feedback": lambda: patch.object(schedule, "guide_from", lambda _: Guide()),
}


def seconds_to_check(function, modules):
    subject, start = rs.PythonPass(function), time.process_time()
    for seed, module in enumerate(modules):
        check_pipeline(subject, module, SeededChoices(seed))
    return time.process_time() - start


def small_graph(seed):
    return to_module(new_graph(new_test_case(seed), Options(), Interests()), Options())


def cost_ratio(name, draw, count=300):
    """The checker's time on programs that a pass leaves alone, as a share of that on ones that it changes."""
    start = time.process_time()
    modules = [draw(seed) for seed in range(count)]
    for module in modules:
        rs.typecheck(module)
    drawn = time.process_time() - start
    changed = {module: with_dead_binding(module) for module in modules}
    same = {module: map_nodes(module, lambda node: node) for module in modules}
    alone, compared = (seconds_to_check(outputs.get, modules) for outputs in (same, changed))
    print(
        f"{name}: one left alone takes {alone / compared:.1%} of the time to check one that is compared; "
        f"{(alone + drawn) / (compared + drawn):.0%} if drawing is added to both"
    )
    return alone / compared


def with_dead_binding(module):
    """The least change that makes the checker compare two programs."""
    return module.with_main(replace(module.main, body=Let(Var("unused"), Tuple(()), module.main.body)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of names such as first.clips_merge")
    parser.add_argument("--programs", type=int, default=1000, help="for each fault")
    given = parser.parse_args()
    ratio = max(cost_ratio("general programs", example), cost_ratio("graphs", small_graph))
    chosen = [each for name, each in REWRITES.items() if any(fnmatch(name, one) for one in given.patterns)]
    for part, switched_off in PARTS.items():
        with switched_off():
            hunts = [hunt(each.as_pass(guarded=False), 0, programs=given.programs) for each in chosen]
        found = sum(seconds is not None for _, seconds in hunts)
        programs = sum(report.programs for report, _ in hunts)
        print(f"without {part}: found {found} of {len(chosen)} in {programs} programs", flush=True)
    return int(ratio > 0.1)


if __name__ == "__main__":
    sys.exit(main())
