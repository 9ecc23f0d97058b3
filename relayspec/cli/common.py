"""What the commands share: options, and reading and writing programs."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import click

from ..checker.findings.files import write_file
from ..checker.subjects.loading import load_operators
from ..frontends.loading import RelaxInput, as_module, load_input, parse_input
from ..interp import DEFAULT_FUEL
from ..spec.errors import InputError
from ..spec.limits import MAX_FILE_BYTES
from ..spec.module import Module
from ..spec.omitted import omission_note
from ..spec.operators import OPERATORS, OperatorTable
from .outputs import require_separate

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]

_OPERATOR_FILES = "relayspec.operator_files"


def _files_of_operators(name: str, summary: str, **settings: Any) -> Decorator:
    files = click.Path(exists=True, dir_okay=False)
    return click.option(
        "--operators", name, metavar="FILE.py", multiple=True, type=files, help=summary, **settings
    )


def operator_files_option(summary: str) -> Decorator:
    """`--operators` for a command that needs the files' names."""
    return _files_of_operators("operator_files", summary)


def input_option(summary: str) -> Decorator:
    return click.option(
        "-i", "--input", "--inputs", "inputs", metavar="[NAME=]FILE", multiple=True, help=summary
    )


def operator_files() -> Sequence[str]:
    """The files that the running command's `operators_option` was given."""
    files: Sequence[str] = click.get_current_context().meta.get(_OPERATOR_FILES, ())
    return files


def _load_operators(context: click.Context, _option: click.Parameter, paths: Sequence[str]) -> OperatorTable:
    context.meta[_OPERATOR_FILES] = paths
    return load_operators(paths)


operators_option = _files_of_operators(
    "operators",
    "Add the operators that this Python file defines.",
    callback=_load_operators,
)
fuel_option = click.option(
    "--fuel",
    type=click.IntRange(min=1),
    default=DEFAULT_FUEL,
    show_default=True,
    help="The most function calls in a run.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Write JSON, for programs.")
output_option = click.option(
    "-o", "--output", metavar="FILE", type=click.Path(dir_okay=False), help="Write the program to this file."
)


def read_standard_input(most: int = -1) -> bytes:
    if not sys.stdin:
        raise InputError("standard input is closed")
    return sys.stdin.buffer.read(most)


def read_input(path: str, operators: OperatorTable = OPERATORS) -> Module | RelaxInput:
    """The program in a file, or on standard input for `-`, in its own language."""
    if path == "-":
        path = "<stdin>"
        program = parse_input(read_standard_input(MAX_FILE_BYTES + 1), path, operators)
    else:
        program = load_input(path, operators)
    if isinstance(program, Module) and (note := omission_note(program)):
        click.echo(f"{path}: {note}", err=True)
    return program


def read_module(path: str, operators: OperatorTable = OPERATORS) -> Module:
    return as_module(read_input(path, operators), operators=operators)


def output_path(output: str | None) -> Path | None:
    """The file that `-o` names, or None for standard output."""
    if output is None or output == "-":
        return None
    if not Path(output).resolve().parent.is_dir() or Path(output).is_dir():
        raise InputError(f"cannot write to {output}: it must be a file, in a folder that exists")
    return Path(output)


def write_module(module: Module, output: str | None, inputs: Sequence[str], *, as_json: bool) -> None:
    """Print a program, or write it to `output` unless that is one of the command's `inputs`."""
    text, path = str(module), output_path(output)
    require_separate({"-o": path}, [*inputs, *operator_files()])
    if path:
        write_file(path, text)
    if as_json:
        click.echo(json.dumps({"program": text}))
    elif not path:
        click.echo(text.rstrip("\n"))


def memory_option(default: int) -> Decorator:
    return click.option(
        "--memory",
        metavar="MB",
        type=click.IntRange(min=64),
        default=default,
        show_default=True,
        help="What a worker may allocate.",
    )
