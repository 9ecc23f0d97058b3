"""What ten times the program costs each stage, in CPU time and in peak memory. The target is 13 times."""

from __future__ import annotations

import argparse
import gc
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from shapes import SHAPES

import relayspec as rs
from relayspec.passes import PASSES

TARGET = 13.0
DOUBLING_LEVELS = 6
INPUTS = (np.array([0.5, -1], "float32"), np.array([0.25, 0.5], "float32"))


def stages(text: str) -> dict[str, Callable[[], object]]:
    module = rs.parse(text)
    rs.typecheck(module)
    return {
        "parse": partial(rs.parse, text),
        "type": lambda: rs.typecheck(module.with_main(module.main)),
        "run": partial(rs.run, module, *INPUTS),
        "print": partial(str, module),
        **{name: partial(rs.transform, module, name) for name in PASSES},
    }


def seconds(stage: Callable[[], object], calls: int) -> float:
    gc.collect()
    start = time.process_time()
    results = [stage() for _ in range(calls)]
    return (time.process_time() - start) / len(results)


def time_ratio(small: Callable[[], object], large: Callable[[], object], rounds: int, calls: int) -> float:
    """The best of several rounds, taken in turn. Ten small results are held, as one large one is."""
    times = [(seconds(small, 10 * calls), seconds(large, calls)) for _ in range(rounds)]
    return min(each for _, each in times) / min(each for each, _ in times)


def peak_bytes(stage: Callable[[], object]) -> int:
    gc.collect()
    tracemalloc.start()
    stage()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200, help="of the smaller program")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shape", action="append", choices=SHAPES)
    options = parser.parse_args()
    worst = [0.0, 0.0]
    for shape in options.shape or SHAPES:
        size = DOUBLING_LEVELS if shape == "doubling graph" else options.size
        small, large = stages(SHAPES[shape](size)), stages(SHAPES[shape](10 * size))
        print(f"{shape}, {size} to {10 * size}:")
        for name in small:
            slower = time_ratio(small[name], large[name], options.rounds, max(1, 100 // size))
            ratios = slower, peak_bytes(large[name]) / peak_bytes(small[name])
            worst = [max(pair) for pair in zip(worst, ratios, strict=True)]
            mark = "  OVER" if max(ratios) > TARGET else ""
            print(f"  {name:22} time {ratios[0]:5.1f}  memory {ratios[1]:5.1f}{mark}")
    print(f"worst: time {worst[0]:.1f}, memory {worst[1]:.1f}")
    return int(max(worst) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
