"""`relayspec suite`"""

from __future__ import annotations

from pathlib import Path

import click

from ..spec.errors import InputError
from ..suite import failure, generated_tests, written_tests
from .common import Status


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--generated", type=click.IntRange(min=0), default=0, help="Add this many generated tests.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--run", "only_run", is_flag=True, help="Write nothing: run the folder's tests on the interpreter."
)
def command(folder: Path, generated: int, seed: int, only_run: bool) -> None:
    """Write the conformance suite to a folder, for another implementation to run."""
    if only_run:
        raise click.exceptions.Exit(_run(folder))
    tests = written_tests() | generated_tests(generated, seed)
    for name, text in tests.items():
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
            raise InputError(f"{folder / name} exists, with other contents; choose an empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in tests.items():
        (folder / name).write_bytes(text.encode())
    click.echo(f"wrote {len(tests)} tests to {folder}")


def _run(folder: Path) -> Status:
    paths = sorted(folder.glob("*.relay"))
    if not paths:
        raise InputError(f"there is no .relay file in {folder}")
    failed = 0
    for path in paths:
        if complaint := failure(path.read_text(encoding="utf-8-sig", errors="replace"), str(path)):
            failed += 1
            click.echo(f"{path}: {complaint}")
    click.echo(f"{len(paths) - failed} passed, {failed} failed")
    return Status.FINDING if failed else Status.OK
