"""A user's own Python code: passes, predicates and operators."""

from __future__ import annotations

import importlib
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any, Final

from ...spec.errors import InputError
from ...spec.operators import OPERATORS, Operator, OperatorTable

__all__ = ["load_function", "load_operators", "users_line"]

_PREFIX: Final = "_users_"


def load_function(address: str) -> Callable[..., Any]:
    """The function at `module:name` or `file.py:name`."""
    place, _, name = address.rpartition(":")
    found: object = _load(place, is_file=place.endswith(".py"))
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise InputError(f"{place} has no function `{name}`")
    return found


def load_operators(paths: Sequence[str], table: OperatorTable = OPERATORS) -> OperatorTable:
    """`table`, and every `Operator` at the top level of these Python files."""
    for path in paths:
        found = [each for each in vars(_load(path, is_file=True)).values() if isinstance(each, Operator)]
        if not found:
            raise InputError(f"{path} defines no Operator at its top level")
        table = table.extend(*found)
    return table


def users_line(error: BaseException) -> str | None:
    """`file.py:line` of the innermost frame in a file that was loaded here."""
    lines = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).startswith(_PREFIX)
    ]
    return lines[-1] if lines else None


def _load(place: str, *, is_file: bool) -> ModuleType:
    if is_file and not Path(place).is_file():
        raise InputError(f"there is no file {place}")
    try:
        # What it prints must not end up in a program, or in JSON.
        with redirect_stdout(sys.stderr):
            return _run_file(Path(place)) if is_file else _import(place)
    except (Exception, SystemExit) as error:
        where = users_line(error) or place
        raise InputError(f"cannot import {where}: {type(error).__name__}: {error}") from error


def _import(name: str) -> ModuleType:
    _search_in("")
    return importlib.import_module(name)


def _run_file(path: Path) -> ModuleType:
    """The module is left out of `sys.modules`, so that its functions travel to other machines by value."""
    _search_in(str(path.resolve().parent))
    name = f"{_PREFIX}{path.stem}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        # Not through the bytecode cache, which misses an edit of the same length within one second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    finally:
        del sys.modules[name]
    return module


def _search_in(folder: str) -> None:
    if folder not in sys.path:
        sys.path.append(folder)
