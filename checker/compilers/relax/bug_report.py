"""A failure of a Relax pass as a Markdown report, ready to file."""

from __future__ import annotations

import platform
import re

import numpy as np

from ....interp.display import show
from ...subjects.failure import Failure, Kind
from .installation import tvm_versions
from .listing import imports
from .program import RelaxProgram

_HEADLINES = {
    Kind.DIFFERS: "changes a function's result",
    Kind.GRADIENT: "gives a wrong gradient",
    Kind.INVALID: "gives an ill-formed module",
    Kind.CRASH: "crashes on a valid module",
    Kind.HANG: "does not finish",
    Kind.MEMORY: "runs out of memory",
    Kind.EXPLOSION: "makes a module far larger",
}


def bug_report(stage: str, failure: Failure) -> str:
    before = failure.before
    assert isinstance(before, RelaxProgram)
    sections = [
        f"# [Bug][Relax] {_code(stage)} {_HEADLINES.get(failure.kind, 'fails')}",
        _block(failure.message),
        "## Before",
        _block(f"{imports(before.ir)}\n{before.text}", "python"),
    ]
    if failure.after:
        sections += ["## After", _block(failure.after.text, "python")]
    if failure.inputs is not None:
        names = (param.name for param in failure.program.main.params)
        values = [
            *zip(names, failure.inputs, strict=False),
            ("expected", failure.expected),
            ("actual", failure.actual),
        ]
        lines = (f"{label} = {show(value)}" for label, value in values if value is not None)
        sections += [f"## A run of {_code(before.entry)}", _block("\n".join(lines))]
    versions = {**tvm_versions(), "numpy": np.__version__, "Python": platform.python_version()}
    sections += [
        "## Steps to reproduce",
        "Run the attached `reproduce.py`. It needs only TVM, and exits with 1 while the bug is there.",
        "## Environment",
        "\n".join(
            [
                *(f"- {name} {version}" for name, version in versions.items()),
                f"- {platform.system()} {platform.machine()}",
            ]
        ),
    ]
    return "\n\n".join(sections) + "\n"


def _block(text: str, language: str = "text") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _code(text: str) -> str:
    fence = _fence(text, 1)
    padding = " " * (len(fence) > 1)
    return f"{fence}{padding}{' '.join(text.split())}{padding}{fence}"


def _fence(text: str, shortest: int) -> str:
    """More backticks than the text has in a row, so that it stays text."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
