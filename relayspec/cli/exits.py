"""How a command ends: its exit status, and what becomes of an exception. Quick to import."""

from __future__ import annotations

import enum
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import click

from ..spec.errors import OutOfFuel, RelayError, Trap


class Exit(enum.IntEnum):
    OK = 0
    FINDING = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except (click.ClickException, click.exceptions.Exit):
        raise
    except BrokenPipeError:
        # Python flushes both streams once more as it exits.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        sys.exit(Exit.BROKEN_PIPE)
    except KeyboardInterrupt:
        _fail("interrupted", Exit.INTERRUPTED)
    except Trap as trap:
        _fail(f"trap: {trap}", Exit.FINDING)
    except OutOfFuel as error:
        _fail(f"{error}; --fuel allows more", Exit.UNDECIDED)
    except RelayError as error:
        _fail(f"error: {error}", Exit.BAD_INPUT)
    except OSError as error:
        _fail(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}",
            Exit.BAD_INPUT,
        )
    except Exception as error:
        _fail_unexpectedly(error)


def _fail_unexpectedly(error: Exception) -> NoReturn:
    """Report an unexpected exception. Python would exit with 1, which here means a finding."""
    from ..checker.subjects.loading import users_line

    what = f"{type(error).__name__}: {error}"
    if place := users_line(error):
        _fail(f"error: {place}: {what}", Exit.BAD_INPUT)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    _fail(
        f"internal error in {frame.name} ({Path(frame.filename).name}:{frame.lineno}): {what}", Exit.UNDECIDED
    )


def _fail(message: str, status: Exit) -> NoReturn:
    with suppress(OSError):
        click.echo(message, err=True)
    sys.exit(status)
