"""The options that say where a report goes, and writing it there."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, NoReturn, TypeAlias

import click

from ..checker.findings import known_list
from ..checker.findings.files import require_writable, write_file
from ..checker.reports import as_html, as_junit
from ..checker.reports.report import Report
from ..spec.errors import InputError
from .common import json_option
from .exits import Exit
from .outputs import require_separate

Render: TypeAlias = Callable[[Report], str]

_STANDARD_OUTPUT: Final = Path("-")
_FILE: Final = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_OPTIONS: Final = (
    click.option(
        "--save",
        metavar="DIR",
        type=click.Path(path_type=Path),
        default="relayspec-findings",
        show_default=True,
        help="Save each finding in a folder here.",
    ),
    click.option("--no-save", is_flag=True, help="Save no findings."),
    click.option(
        "--known",
        metavar="PATH",
        type=click.Path(exists=True, path_type=Path),
        help="Fail only on findings that are not in this list.",
    ),
    click.option(
        "--write-known", metavar="FILE", type=_FILE, help="Write the list of what fails now, for --known."
    ),
    click.option("--html", metavar="FILE", type=_FILE, help="Write the report as a page."),
    click.option("--junit", metavar="FILE", type=_FILE, help="Write the report as JUnit XML."),
    json_option,
)


def report_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that `Destinations.take` reads."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def as_json(report: Report) -> str:
    return json.dumps(report.to_json(), indent=1)


def as_known_list(report: Report) -> str:
    return known_list([*report.findings, *report.known, *report.unchecked])


@dataclass(frozen=True)
class Destinations:
    """Where each form of a report goes, if anywhere, with `-` for standard output."""

    save: Path | None = None
    known: Path | None = None
    write_known: Path | None = None
    html: Path | None = None
    junit: Path | None = None
    json: Path | None = None

    @classmethod
    def take(cls, given: dict[str, Any]) -> Destinations:
        """Those that `report_options` name. The options are removed from `given`."""
        save, no_save = given.pop("save"), given.pop("no_save")
        paths = {name: given.pop(name) for name in ("known", "write_known", "html", "junit")}
        return cls(
            None if no_save else save, json=_STANDARD_OUTPUT if given.pop("as_json") else None, **paths
        )

    @property
    def _forms(self) -> dict[str, tuple[Path, Render]]:
        forms = {
            "--write-known": (self.write_known, as_known_list),
            "--junit": (self.junit, as_junit),
            "--html": (self.html, as_html),
            "--json": (self.json, as_json),
        }
        return {option: (path, render) for option, (path, render) in forms.items() if path}

    @property
    def uses_standard_output(self) -> bool:
        return any(path == _STANDARD_OUTPUT for path, _ in self._forms.values())

    def require_usable(self, inputs: Iterable[str | Path]) -> None:
        """Raise `InputError` if a report could not be written, or would overwrite an input or another."""
        files = {option: path for option, (path, _) in self._forms.items() if path != _STANDARD_OUTPUT}
        if len(self._forms) - len(files) > 1:
            raise InputError("only one report can go to standard output")
        for path in files.values():
            require_writable(path, directory=False)
        if self.save:
            require_writable(self.save, directory=True)
        require_separate({**files, "--save": self.save}, inputs)
        if self.known:
            # A list may be updated in place, but a saved finding is no list.
            if self.known.is_file() and self.known.name != "finding.json":
                files.pop("--write-known", None)
            require_separate(files, [self.known])

    def write_files(self, report: Report) -> list[str]:
        """Write every file that can be written. Returns a message for each of the others."""
        problems = []
        for path, render in self._forms.values():
            if path == _STANDARD_OUTPUT:
                continue
            if render is as_known_list and path.is_file() and (report.interrupted or report.errors):
                problems.append(f"{path} was left as it is, since the run did not finish")
                continue
            try:
                write_file(path, render(report))
            except InputError as error:
                problems.append(str(error))
        return problems

    def finish(self, report: Report) -> NoReturn:
        """Write and print the report, and exit with its status."""
        problems: list[str] = []
        try:
            problems = self.write_files(report)
        finally:
            shown = [render for path, render in self._forms.values() if path == _STANDARD_OUTPUT]
            # A document says that it is UTF-8, whatever the terminal's encoding.
            click.echo(shown[0](report).encode(errors="replace") if shown else str(report))
        for problem in problems:
            click.echo(f"error: {problem}", err=True)
        if report.findings:
            sys.exit(Exit.FINDING)
        if report.interrupted:
            sys.exit(Exit.INTERRUPTED)
        sys.exit(report.exit_status or (Exit.BAD_INPUT if problems else Exit.OK))
