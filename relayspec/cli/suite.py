"""`relayspec suite`"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import click

from ..spec.errors import InputError
from ..suite import failure, generated_tests, operator_tests, written_tests
from .common import json_option
from .exits import Exit


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--generated", type=click.IntRange(min=0), default=0, help="Add this many generated tests.")
@click.option(
    "--seed", type=int, default=0, show_default=True, help="Another seed gives other generated tests."
)
@click.option(
    "--run", "only_run", is_flag=True, help="Write nothing: run the folder's tests on the interpreter."
)
@json_option
def command(folder: Path, generated: int, seed: int, only_run: bool, as_json: bool) -> None:
    """Write the conformance suite to a folder, for another implementation to run."""
    if only_run:
        sys.exit(_run(folder, as_json))
    tests = written_tests() | operator_tests() | generated_tests(generated, seed)
    for name, text in tests.items():
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
            raise InputError(f"{folder / name} exists, with other contents; choose an empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in tests.items():
        (folder / name).write_bytes(text.encode())
    click.echo(json.dumps({"written": list(tests)}) if as_json else f"wrote {len(tests)} tests to {folder}")


def _run(folder: Path, as_json: bool) -> Exit:
    paths = sorted(folder.glob("*.relay"))
    if not paths:
        raise InputError(f"there is no .relay file in {folder}")
    failed = {}
    for path in paths:
        if complaint := failure(path.read_text(encoding="utf-8-sig", errors="replace"), str(path)):
            failed[str(path)] = complaint
            click.echo(f"{path}: {complaint}", err=as_json)
    passed = len(paths) - len(failed)
    click.echo(
        json.dumps({"passed": passed, "failed": failed})
        if as_json
        else f"{passed} passed, {len(failed)} failed"
    )
    return Exit.FINDING if failed else Exit.OK
