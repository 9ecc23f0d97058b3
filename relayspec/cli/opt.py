"""`relayspec opt`"""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from ..passes import PASSES, transform
from ..spec.module import Module
from ..spec.operators import OperatorTable
from .common import json_option, operators_option, output_option, read_module, write_module
from .outputs import files_named_in

_PASS_LIST = "\b\nPasses:\n" + "\n".join(f"  {name:22}{each.summary}" for name, each in PASSES.items())


@click.command(epilog=_PASS_LIST)
@click.argument("file")
@click.argument("pipeline")
@output_option
@json_option
@operators_option
def command(file: str, pipeline: str, output: str | None, as_json: bool, operators: OperatorTable) -> None:
    """Apply a pipeline of passes, such as anf,pe,dce or anf,my.py:my_pass, and print the program."""
    if pipeline == "-" or (Path(pipeline).is_file() and not Path(file).exists()):
        file, pipeline = pipeline, file
    module = read_module(file, operators)
    # A Relay file may be rewritten in place. Any other input would be replaced by text of another kind.
    protected = [*files_named_in(pipeline), *([] if file.endswith(".relay") else [file])]
    write_module(_apply(pipeline, module), output, protected, as_json=as_json)


def _apply(pipeline: str, module: Module) -> Module:
    if ":" not in pipeline and ".py" not in pipeline:
        return transform(module, pipeline)
    # Slow to import, and only a user's own pass needs it.
    from ..checker.campaign.targets import apply

    with redirect_stdout(sys.stderr):
        return apply(pipeline, module)
