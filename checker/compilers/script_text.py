"""The Python that the scripts of both TVMs share, and how to tell that a script showed its failure."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Final

import numpy as np

from ...interp.leaves import leaves
from ...interp.values import Value
from ...spec.types import Tensor
from ..subjects.compiler import SCRIPT_SHOWS, SCRIPT_STARTS
from ..subjects.failure import Failure

_EXIT_STATUS: Final = (
    "# Exits with 1 (or dies) if the failure shows, 0 if it does not, and 2 on other errors.\n"
)

_OPENING: Final = f"""\
import os, runpy, sys, traceback

sys.excepthook = lambda *error: (traceback.print_exception(*error), os._exit(2))
os.environ["TOPHUB_LOCATION"] = "NONE"

def start():
    print({SCRIPT_STARTS!r}, flush=True)

def finish(shows):
    print({SCRIPT_SHOWS!r} if shows else "the failure does not show")
    sys.exit(int(shows))
"""

_AGREE: Final = """\
def agree(right, found):
    if [(each.shape, each.dtype) for each in right] != [(each.shape, each.dtype) for each in found]:
        return False
    return all({test} for a, b, bound in zip(right, found, {bounds}))
"""
_SAME_BITS: Final = "np.all((a == b) & (np.signbit(a * 1.0) == np.signbit(b * 1.0)) | (a != a) & (b != b))"
_WITHIN: Final = "np.all((a == b) | (a != a) & (b != b) | (bound > 0) & (abs(a * 1.0 - b) <= bound))"


def opening(title: str) -> str:
    """The first lines of a script. The title is a comment, so it stays text whatever it holds."""
    printable = "".join(char if char.isprintable() else " " for char in title[:300])
    return f"{_EXIT_STATUS}#\n# {printable}\n{_OPENING}"


def agree_function(failure: Failure, tolerances: Iterable[Tensor] | None = None) -> str:
    """Defines `agree(right, found)` on lists of tensors, with the tolerance that the failure exceeded."""
    if failure.tolerance is None:
        return _AGREE.format(test=_SAME_BITS, bounds="right")
    bounds = array_list(leaves(failure.tolerance) if tolerances is None else tolerances)
    return f"tolerances = {bounds}\n\n{_AGREE.format(test=_WITHIN, bounds='tolerances')}"


def users_function(address: str) -> tuple[list[str], str]:
    """The statements that load `FILE.py:NAME` or `MODULE:NAME`, and an expression for what it names."""
    place, _, name = address.rpartition(":")
    first, *attributes = name.split(".")
    if place.endswith(".py"):
        path = Path(place).resolve()
        folder, found = path.parent, f"runpy.run_path({str(path)!r})[{first!r}]"
    else:
        folder, found = Path.cwd(), f"getattr(__import__({place!r}, fromlist=['_']), {first!r})"
    for attribute in attributes:
        found = f"getattr({found}, {attribute!r})"
    return [f"sys.path.append({str(folder)!r})"], found


def array(tensor: Tensor) -> str:
    """A Python expression for a tensor."""
    tensor = np.asarray(tensor)
    if not tensor.size:
        return f'np.zeros({tensor.shape}, "{tensor.dtype}")'
    shortest = np.array([float(str(each)) for each in tensor.flat]) if tensor.dtype.kind == "f" else tensor
    numbers = re.sub(r"\b(nan|inf)\b", r"np.\1", str(shortest.reshape(tensor.shape).tolist()))
    return f'np.array({numbers}, "{tensor.dtype}")'


def array_list(tensors: Iterable[Value]) -> str:
    return f"[{', '.join(map(array, tensors))}]"


def python_tuple(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({', '.join(listed)}{',' * (len(listed) == 1)})"
