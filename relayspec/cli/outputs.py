"""Refusing, before any work starts, to write over an input or to write two outputs to one file."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..frontends.loading import program_files
from ..spec.errors import InputError


def require_separate(outputs: Mapping[str, Path | None], inputs: Iterable[str | Path]) -> None:
    """`outputs` are by option. An input is a file, a folder of files, or `-` for standard input.

    Every Python file that has been imported is an input too, so call this once the user's code is loaded.
    """
    written: dict[Hashable, str] = {}
    for option, path in outputs.items():
        if path is not None and not _is_device(path):
            other = written.setdefault(_identity(path), option)
            if other != option:
                raise InputError(f"{other} and {option} both write to {path}; name two files")
    if not any(path and path.is_file() for path in outputs.values()):
        return
    for identity in _identities([*inputs, *_imported_files()]):
        if option := written.get(identity, ""):
            raise InputError(f"{option} {outputs[option]} is an input, which is never overwritten")


def files_named_in(*texts: str | None) -> list[str]:
    """The files that pipelines, addresses, `--input` options and shell commands mention."""
    words = []
    for text in filter(None, texts):
        words += [text, *re.split(r"[,:=]", text)]
        with suppress(ValueError):
            words += [part for word in shlex.split(text) for part in (word, word.rpartition("=")[2])]
    return [word.strip() for word in words if os.path.isfile(word.strip())]


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def _identity(path: Path) -> Hashable:
    """The same for every name of a file, links included, whether or not it exists yet."""
    try:
        status = path.stat()
    except OSError:
        return path.resolve()
    return status.st_dev, status.st_ino


def _identities(inputs: Iterable[str | Path]) -> Iterator[Hashable]:
    for each in inputs:
        if each == "-":
            with suppress(OSError):
                yield os.fstat(0).st_dev, os.fstat(0).st_ino
        elif (path := Path(each)).is_dir():
            yield from map(_identity, (*program_files(path), *path.rglob("finding.json")))
        else:
            # A program may be named as FILE:NAME.
            yield _identity(path if path.exists() else Path(str(path).rpartition(":")[0]))


def _imported_files() -> list[str]:
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return [file for file in files if isinstance(file, str)]
