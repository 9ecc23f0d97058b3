"""`relayspec validate`"""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from ..checker.campaign import validate
from ..checker.subjects.loading import load_operators
from ..checker.subjects.pipeline import Pipeline
from .check import Progress
from .common import memory_option, operator_files_option, read_input
from .outputs import files_named_in
from .reporting import Destinations, report_options
from .subjects import subject_files, subject_options, take_exactness, take_subjects


@click.command()
@click.argument("file")
@click.argument("pipeline", required=False)
@subject_options
@click.option(
    "--seconds",
    type=click.FloatRange(min=0),
    help="Compare each step on 100 inputs, or as many as fit in this time.  [default: 5]",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Another seed gives other inputs.")
@click.option("--prove", is_flag=True, help="Also validate each exact step for all inputs, with z3.")
@click.option("--max-findings", type=click.IntRange(min=1), help="Stop after this many findings.")
@click.option(
    "--min-changed",
    metavar="N",
    type=click.IntRange(min=0),
    default=0,
    help="Exit with status 3 if a pass changed fewer functions than this.",
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=0),
    help="Worker processes; 0 for none, to use a debugger.  [default: one per core]",
)
@operator_files_option("Add the operators that this Python file defines.")
@click.option(
    "--patience",
    type=click.FloatRange(min=0, min_open=True),
    help="Seconds in one pass that make a hang.  [default: 5, and 30 for Relax]",
)
@memory_option(default=8192)
@report_options
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def command(file: str, memory: int, quiet: bool, **settings: Any) -> None:
    """Apply passes to the program in FILE, check each step, and minimise what fails.

    For TVMScript or TVM's JSON, PIPELINE names Relax passes, and each public function is checked, or the one
    in FILE:NAME. Your own pass is FILE.py:NAME or MODULE:NAME.

    \b
      relayspec validate model.py LegalizeOps,FuseOps
      relayspec validate model.py 'ConvertLayout({"relax.nn.conv2d": ["NHWC", "OHWI"]})'
      relayspec validate program.relay anf,my_pass.py:simplify,dce
    """
    destinations, progress = Destinations.take(settings), Progress()
    if not any(settings[name] for name in ("pipeline", "fault", "shell_command")):
        raise click.UsageError("give the passes to apply, as in: relayspec validate model.py LegalizeOps")
    destinations.require_usable(
        [file, *files_named_in(file), *settings["operator_files"], *subject_files(settings)]
    )
    program = read_input(file, load_operators(settings["operator_files"]))
    if any(settings[name] for name in ("subject", "fault", "python", "shell_command")):
        pipeline = Pipeline(take_subjects(settings))
    else:
        settings["exact"] = take_exactness(settings)
        pipeline = settings.pop("pipeline")
        settings = {
            name: value
            for name, value in settings.items()
            if name not in ("fault", "python", "shell_command")
        }
    try:
        # With no jobs a pass runs in this process, and may print.
        with redirect_stdout(sys.stderr if destinations.uses_standard_output else sys.stdout):
            report = validate(
                program,
                pipeline,
                memory=memory << 20,
                save=destinations.save,
                known=destinations.known,
                minimise_all=destinations.write_known is not None,
                progress=None if quiet else progress,
                **settings,
            )
    finally:
        progress.clear()
    destinations.finish(report)
