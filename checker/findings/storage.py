"""Findings on disk: a folder for each, and lists of known ones."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

from ...spec.errors import InputError
from .encoding import Json
from .files import temporary_name, write_through, writing
from .finding import Finding, require_format
from .grouping import flatten

KNOWN_FORMAT: Final = "relayspec-known-findings"
KNOWN_VERSION: Final = 1

RECORD: Final = "finding.json"
PROGRAM: Final = "program.relay"

_CIRCUMSTANCES: Final = ("case", "original_nodes", "seconds_to_find", "seconds_to_minimise", "variants")


def folder_name(finding: Finding) -> str:
    """A name that two findings share only if they differ in nothing but when and where they were found."""
    content = json.dumps([_identity(each) for each in (finding, *finding.variants)], sort_keys=True)
    digest = hashlib.sha256(content.encode()).hexdigest()
    guilty = re.sub(r"[^\w-]+", "_", finding.guilty, flags=re.ASCII).strip("_-")[:40] or "pass"
    return f"{guilty}-{finding.kind}-{digest[:10]}"


def _identity(finding: Finding) -> Json:
    return {key: value for key, value in finding.to_json().items() if key not in _CIRCUMSTANCES}


def save(finding: Finding, directory: Path, suffix: str = "") -> Path:
    """Write a finding's folder, whole or not at all. One that is there already is left as it is."""
    folder = directory / (folder_name(finding) + suffix)
    files = {
        RECORD: json.dumps(finding.to_json(), indent=1),
        PROGRAM: finding.text or None,
        "before.relay": finding.before_text,
        "after.relay": finding.output_text,
        **{f"{role}.py": program.text for role, program in finding.native.items()},
        "reproduce.py": finding.reproducer,
        "report.md": finding.bug_report,
        "report.txt": str(replace(finding, folder=folder)),
    }
    temporary = temporary_name(folder)
    with writing(directory):
        try:
            temporary.mkdir(parents=True)
            for name, text in files.items():
                if text is not None:
                    write_through(temporary / name, text)
            temporary.rename(folder)
        except OSError:
            if not (folder / RECORD).exists():
                raise
        finally:
            shutil.rmtree(temporary, ignore_errors=True)
    return folder


class FindingsDirectory:
    """Keeps a directory up to date with the findings of one run.

    While the run lasts, its folders carry a suffix of its own. It deletes no others, so runs can share the
    directory. A failure to save is kept in `errors`, and does not end the run.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.suffix = f"-{uuid.uuid4().hex[:6]}"
        self.provisional: dict[str, Path] = {}
        self.errors: set[str] = set()

    def update(self, findings: Sequence[Finding], *, final: bool) -> list[Finding]:
        """Save these in place of the run's earlier findings. Returns them with their folders."""
        saved = [replace(each, folder=self._save(each, final=final)) for each in findings]
        if all(each.folder for each in saved):
            for name, folder in list(self.provisional.items()):
                if not any(each.folder == folder for each in saved):
                    _delete(self.provisional.pop(name))
        return saved

    def _save(self, finding: Finding, *, final: bool) -> Path | None:
        name = folder_name(finding)
        try:
            if final:
                return save(finding, self.path)
            if name not in self.provisional:
                self.provisional[name] = save(finding, self.path, self.suffix)
        except InputError as error:
            if final and name not in self.provisional:
                self.errors.add(f"a finding was not saved: {error}")
        return self.provisional.get(name)


def _delete(folder: Path) -> None:
    """The folder is hidden first, so that a kill never leaves a partial finding."""
    with suppress(OSError):
        shutil.rmtree(folder.rename(temporary_name(folder)))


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
        replace(Finding.from_json(each, f"entry {index} of {path}"), listed_in=path)
        for index, each in enumerate(stored["findings"])
    ]


def known_list(findings: Sequence[Finding]) -> str:
    """The text of a list of known findings, with an entry for each finding and each variant."""
    entries = [each.to_json() for each in sorted(flatten(findings), key=lambda each: str(each.cause))]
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
