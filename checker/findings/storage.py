"""Findings on disk: a folder for each, and lists of known ones."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

from ...spec.errors import InputError
from .files import draft_of, write_through, writing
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
    draft = draft_of(folder)
    with writing(directory):
        try:
            draft.mkdir(parents=True)
            for name, text in files.items():
                if text is not None:
                    write_through(draft / name, text)
            if not folder.exists():
                draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder


def discard(folder: Path) -> None:
    """Hidden first, so that a kill leaves no half of a finding."""
    with writing(folder):
        if folder.exists():
            shutil.rmtree(folder.rename(draft_of(folder)))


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


def known_list(findings: Sequence[Finding]) -> str:
    entries = [finding.to_json() for finding in sorted(findings, key=lambda each: str(each.cause))]
    return json.dumps({"format": KNOWN_FORMAT, "version": KNOWN_VERSION, "findings": entries}, indent=1)


def _from_folder(folder: Path) -> Finding:
    return replace(Finding.from_json(_read_json(folder / RECORD), str(folder / RECORD)), folder=folder)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None
