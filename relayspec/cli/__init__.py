"""The command line. Each command is a module here that defines `command`, imported when it is used."""

from __future__ import annotations

import importlib
import io
import sys
from typing import Any

import click

from ..checker.sandbox.signals import interrupt_on_termination
from .exits import exit_on_error

__all__ = ["main"]

_COMMANDS = (
    "check",
    "validate",
    "watch",
    "equiv",
    "reduce",
    "replay",
    "faults",
    "prove",
    "run",
    "type",
    "opt",
    "grad",
    "spec",
    "suite",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f".{cmd_name}", __package__).command
        command.name = cmd_name
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with exit_on_error():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
            sys.stdout.reconfigure(errors="backslashreplace")
        with interrupt_on_termination(then_terminate=False), exit_on_error():
            return super().invoke(ctx)


@click.group("relayspec", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="relayspec")
def main() -> None:
    """An executable specification of Relay, and a checker for compiler passes.

    Exit status: 0 nothing found, 1 a finding, 2 bad input or usage, 3 too little could be decided.
    """
