"""The command line. Each command is a module here that defines `command`, imported when it is used."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

import click

from ..spec.errors import OutOfFuel, RelayError, Trap
from .common import Status

__all__ = ["main"]

_COMMANDS = (
    "check",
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
_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f".{cmd_name}", __package__).command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes standard output once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_BROKEN_PIPE)
        except KeyboardInterrupt:
            _fail(ctx, "interrupted", _INTERRUPTED)
        except Trap as trap:
            _fail(ctx, f"trap: {trap}", Status.FINDING)
        except OutOfFuel as error:
            _fail(ctx, f"{error}; --fuel allows more", Status.UNDECIDED)
        except RelayError as error:
            _fail(ctx, f"error: {error}", Status.BAD_INPUT)
        except OSError as error:
            _fail(
                ctx,
                f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}",
                Status.BAD_INPUT,
            )


def _fail(ctx: click.Context, message: str, status: int) -> None:
    click.echo(message, err=True)
    ctx.exit(status)


@click.group("relayspec", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="relayspec")
def main() -> None:
    """An executable specification of Relay, and a checker for compiler passes.

    Exit status: 0 nothing found, 1 a finding, 2 bad input or usage, 3 nothing could be decided.
    """
