"""Writing files atomically, so that an error or a kill never leaves a partial file."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...spec.errors import InputError

__all__ = ["require_writable", "temporary_name", "write_file", "write_through", "writing"]


def write_file(path: Path, text: str) -> None:
    """Replace a file atomically."""
    with writing(path):
        if path.exists() and not path.is_file():
            path.write_text(text, encoding="utf-8", errors="replace")
            return
        target = path.resolve()
        temporary = temporary_name(target)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            write_through(temporary, text)
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def require_writable(path: Path, *, directory: bool) -> None:
    """Raise `InputError` now if writing to `path` is sure to fail later."""
    if path.exists() and path.is_dir() != directory:
        raise InputError(f"cannot write to {path}: it is {'not ' if directory else ''}a directory")
    existing = next(each for each in (path.absolute(), *path.absolute().parents) if each.exists())
    if existing != path.absolute() and not existing.is_dir():
        raise InputError(f"cannot write to {path}: {existing} is not a directory")
    if not os.access(existing, os.W_OK):
        raise InputError(f"cannot write to {path}: permission denied")


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")


def write_through(path: Path, text: str) -> None:
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.write(text if text.endswith("\n") else text + "\n")
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
