"""`relayspec watch`"""

from __future__ import annotations

import os
import runpy
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ..checker.watch import watch_tvm
from ..checker.watch.judging import WatchSettings
from .reporting import Destinations, report_options


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
@click.option("--prove", is_flag=True, help="Also validate each application for all inputs, with z3.")
@click.option(
    "--patience",
    type=click.FloatRange(min=0, min_open=True, max=1e8),
    default=WatchSettings.patience,
    show_default=True,
    help="Seconds that checking one application may take.",
)
@click.option(
    "--save-corpus",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Save the modules that passes changed here, for `check --corpus`.",
)
@report_options
def command(script: str, args: Sequence[str], **given: Any) -> None:
    """Run a Python script, and check every Relax pass that TVM applies in it.

    Options come before SCRIPT. What follows it goes to the script.
    """
    destinations, folder = Destinations.take(given), os.getcwd()
    destinations.require_usable([script, *filter(os.path.isfile, args)])
    problem = ""
    with (
        suppress(KeyboardInterrupt),
        watch_tvm(known=destinations.known, save=destinations.save, **given) as report,
        _output_to_stderr() if destinations.uses_standard_output else nullcontext(),
    ):
        try:
            problem = _run_script(script, args)
        finally:
            os.chdir(folder)
    destinations.finish(replace(report, errors=[problem] if problem else []))


def _run_script(script: str, args: Sequence[str]) -> str:
    """Run it as `python` would. Returns how it failed, or an empty text."""
    argv, path = sys.argv, list(sys.path)
    sys.argv, sys.path[:] = [script, *args], [str(Path(script).resolve().parent), *path]
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        return f"the script exited with {stop.code!r}" if stop.code not in (None, 0) else ""
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != script:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return f"the script raised {type(error).__name__}"
    finally:
        sys.argv = argv
    return ""


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """What the script, TVM's C++ and child processes print must not end up in a report."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
