"""The options of `pytest --relayspec`. pytest always imports this file, so it stays small."""

from __future__ import annotations

from pathlib import Path
from typing import Final

import pytest

MARKER: Final = "relayspec_exempt"

_PATH_OPTIONS: Final = {
    "json": "write the report as JSON",
    "junit": "write the report as JUnit XML",
    "html": "write the report as a page",
    "known": "fail only on findings that are not in this list",
    "write-known": "write the list of what fails now",
    "save": "save each finding in a folder here (default: relayspec-findings)",
    "save-corpus": "save the modules that passes changed here, for `relayspec check --corpus`",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("relayspec", "checking TVM's Relax passes")
    group.addoption("--relayspec", action="store_true", help="check every Relax pass that the tests apply")
    for name, summary in _PATH_OPTIONS.items():
        group.addoption(f"--relayspec-{name}", metavar="PATH", type=Path, help=summary)
    group.addoption("--relayspec-no-save", action="store_true", help="save no findings")
    group.addoption("--relayspec-prove", action="store_true", help="also validate for all inputs, with z3")
    group.addoption(
        "--relayspec-patience",
        metavar="SECONDS",
        type=float,
        help="how long checking one application of a pass may take (default: 60)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}(reason): --relayspec does not check this test's passes")
    if any(value for name, value in vars(config.option).items() if name.startswith("relayspec")):
        from .cli.pytest_run import register

        register(config, MARKER)
