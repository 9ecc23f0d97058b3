"""`relayspec opt`"""

from __future__ import annotations

import json
from pathlib import Path

import click

from ..passes import PASSES, transform
from ..spec.operators import OperatorTable
from .common import json_option, operators_option, output_option, read_module, write_module

_PASS_LIST = "\b\nPasses:\n" + "\n".join(f"  {name:22}{each.summary}" for name, each in PASSES.items())


@click.command(epilog=_PASS_LIST)
@click.argument("file")
@click.argument("pipeline")
@output_option
@json_option
@operators_option
def command(file: str, pipeline: str, output: str | None, as_json: bool, operators: OperatorTable) -> None:
    """Apply a pipeline of passes, such as anf,pe,dce, and print the program."""
    if pipeline == "-" or (Path(pipeline).is_file() and not Path(file).exists()):
        file, pipeline = pipeline, file
    module = transform(read_module(file, operators), pipeline)
    if output or not as_json:
        write_module(module, output)
    if as_json:
        click.echo(json.dumps({"program": str(module)}))
