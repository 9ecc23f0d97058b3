"""What the commands share: exit statuses, options, and reading and writing programs."""

from __future__ import annotations

import enum
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from ..spec.errors import InputError
from ..spec.limits import MAX_FILE_BYTES
from ..spec.module import Module
from ..spec.operators import OPERATORS, Operator, OperatorTable
from ..spec.text import load, parse


class Status(enum.IntEnum):
    OK = 0
    FINDING = 1
    BAD_INPUT = 2
    UNDECIDED = 3


def load_operators(paths: Sequence[str]) -> OperatorTable:
    """The built-in operators, and every `Operator` at the top level of these Python files."""
    table = OPERATORS
    for path in paths:
        try:
            defined = runpy.run_path(path)
        except Exception as error:
            raise InputError(f"cannot load {path}: {type(error).__name__}: {error}") from error
        found = [each for each in defined.values() if isinstance(each, Operator)]
        if not found:
            raise InputError(f"{path} defines no Operator at its top level")
        table = table.extend(*found)
    return table


operators_option = click.option(
    "--operators",
    metavar="FILE.py",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    callback=lambda _context, _option, paths: load_operators(paths),
    help="Add the operators that this Python file defines.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Write JSON, for programs.")
output_option = click.option(
    "-o", "--output", metavar="FILE", type=click.Path(dir_okay=False), help="Write the program to this file."
)


def read_module(path: str, operators: OperatorTable = OPERATORS) -> Module:
    """The program in a file, or on standard input for `-`."""
    if path == "-":
        return parse(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), name="<stdin>", operators=operators)
    return load(path, operators=operators)


def write_module(module: Module, path: str | None) -> None:
    text = str(module).rstrip("\n") + "\n"
    if path is None or path == "-":
        click.echo(text, nl=False)
    else:
        Path(path).write_text(text, encoding="utf-8")
