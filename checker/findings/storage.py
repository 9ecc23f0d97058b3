"""Findings on disk: a folder for each, and lists of known ones."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

from ...spec.errors import InputError
from .finding import Finding, require_format

KNOWN_FORMAT: Final = "relayspec-known-findings"
KNOWN_VERSION: Final = 1

RECORD: Final = "finding.json"
PROGRAM: Final = "program.relay"


def folder_for(finding: Finding, directory: Path) -> Path:
    """The same failure of the same program has the same folder in every run."""
    digest = hashlib.sha256(repr((finding.pipeline, finding.text, finding.minimised)).encode()).hexdigest()
    guilty = re.sub(r"[^\w-]+", "_", finding.guilty, flags=re.ASCII).strip("_-")[:40] or "pass"
    return directory / f"{guilty}-{finding.kind}-{digest[:8]}"


def save(finding: Finding, directory: Path) -> Path:
    """The folder appears whole or not at all. One that is there already is left as it is."""
    folder = folder_for(finding, directory)
    files = {
        RECORD: json.dumps(finding.to_json(), indent=1),
        PROGRAM: finding.text,
        "before.relay": finding.before_text,
        "after.relay": finding.output_text,
        "reproduce.py": finding.reproducer,
        "report.txt": str(replace(finding, folder=folder)),
    }
    draft = _draft_of(folder)
    with _writing(directory):
        try:
            draft.mkdir(parents=True)
            for name, text in files.items():
                if text is not None:
                    _write(draft / name, text)
            if not folder.exists():
                draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder


def discard(folder: Path) -> None:
    """Hidden first, so that a kill leaves no half of a finding."""
    with _writing(folder):
        if folder.exists():
            shutil.rmtree(folder.rename(_draft_of(folder)))


def write_file(path: Path, text: str) -> None:
    """Replace a file all at once."""
    with _writing(path):
        if path.exists() and not path.is_file():
            path.write_text(text, encoding="utf-8", errors="replace")
            return
        target = path.resolve()
        draft = _draft_of(target)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            _write(draft, text)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def require_writable(path: Path, *, directory: bool) -> None:
    """Fail before a campaign, not after it."""
    if path.exists() and path.is_dir() != directory:
        raise InputError(f"cannot write to {path}: it is {'not ' if directory else ''}a directory")
    existing = next(each for each in (path.absolute(), *path.absolute().parents) if each.exists())
    if existing != path.absolute() and not existing.is_dir():
        raise InputError(f"cannot write to {path}: {existing} is not a directory")
    if not os.access(existing, os.W_OK):
        raise InputError(f"cannot write to {path}: permission denied")


def load_findings(place: str | os.PathLike[str]) -> list[Finding]:
    """The findings in a finding's folder, in a directory of such folders, or in a list of known ones."""
    path = Path(place)
    if (path / RECORD).exists():
        return [_from_folder(path)]
    if path.is_dir():
        folders = (record.parent for record in sorted(path.glob(f"*/{RECORD}")))
        return [_from_folder(folder) for folder in folders if not folder.name.startswith(".")]
    if path.name == RECORD:
        return [_from_folder(path.parent)]
    stored = _read_json(path)
    require_format(stored, KNOWN_FORMAT, KNOWN_VERSION, str(path))
    if not isinstance(stored.get("findings"), list):
        raise InputError(f'{path} has no list of "findings"')
    return [
        Finding.from_json(each, f"entry {index} of {path}") for index, each in enumerate(stored["findings"])
    ]


def save_known(findings: Sequence[Finding], path: Path) -> None:
    entries = [finding.to_json() for finding in sorted(findings, key=lambda each: str(each.cause))]
    stored = {"format": KNOWN_FORMAT, "version": KNOWN_VERSION, "findings": entries}
    write_file(path, json.dumps(stored, indent=1))


def _from_folder(folder: Path) -> Finding:
    return replace(Finding.from_json(_read_json(folder / RECORD), str(folder / RECORD)), folder=folder)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")


def _write(path: Path, text: str) -> None:
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.write(text if text.endswith("\n") else text + "\n")
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
