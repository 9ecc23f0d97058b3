"""`relayspec run`"""

from __future__ import annotations

import json
from collections.abc import Sequence

import click

from ..frontends.loading import as_module
from ..interp.display import show
from ..interp.entry import run_main
from ..interp.evaluator import Evaluator
from ..interp.json_values import to_json
from ..interp.trace import Tracer
from ..spec.errors import Trap
from ..spec.operators import OperatorTable
from .arguments import argument_options, gather_arguments
from .common import json_option, operators_option, read_module


@click.command()
@click.argument("file")
@argument_options
@click.option("--trace", is_flag=True, help="Print the derivation, rule by rule, with the store.")
@json_option
@operators_option
def command(
    file: str,
    inputs: Sequence[str],
    seed: int | None,
    fuel: int,
    trace: bool,
    as_json: bool,
    operators: OperatorTable,
) -> None:
    """Run @main, and print its value.

    A trap has exit status 1, and running out of fuel 3.
    """
    module = read_module(file, operators)
    arguments = gather_arguments(module, inputs, seed)
    module = as_module(module, arguments)
    evaluator = (
        Tracer(module, fuel, lambda line: click.echo(line, err=as_json)) if trace else Evaluator(module, fuel)
    )
    evaluator.on_event = lambda name, values: click.echo(f"event: {name!r} with {show(values)}", err=True)
    try:
        value = run_main(evaluator, arguments)
    except Trap as trap:
        if as_json:
            click.echo(json.dumps({"trap": trap.message, "rule": trap.rule}))
        raise
    click.echo(json.dumps({"value": to_json(value)}) if as_json else show(value))
