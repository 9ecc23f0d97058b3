"""Takes very long chains through every stage, at Python's default recursion limit."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from shapes import SHAPES

import relayspec as rs
from relayspec.passes import PASSES

INPUTS = (np.array([0.5, -1], "float32"), np.array([0.25, 0.5], "float32"))


def timed(name: str, stage: Callable[[], Any]) -> Any:
    start = time.process_time()
    result = stage()
    print(f"  {name:32}{time.process_time() - start:6.1f} s", flush=True)
    return result


def take_through(text: str) -> None:
    module = timed("parse", partial(rs.parse, text))
    timed("type", partial(rs.typecheck, module))
    expected = timed("run", partial(rs.run, module, *INPUTS))
    timed("print", partial(str, module))
    for name, each in PASSES.items():
        output = timed(name, partial(rs.transform, module, name))
        if output is not module:
            value = timed("  type and run its output", partial(rs.run, output, *INPUTS))
            np.testing.assert_allclose(value[0] if each.gradient_mode else value, expected, rtol=1e-5)
            timed("  print it", partial(str, output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=100_000)
    parser.add_argument("--shape", action="append", choices=SHAPES)
    options = parser.parse_args()
    for shape in options.shape or ("let chain", "graph chain"):
        print(f"{shape} of {options.length:,}:")
        take_through(SHAPES[shape](options.length))


if __name__ == "__main__":
    main()
