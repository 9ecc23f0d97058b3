"""`relayspec grad`"""

from __future__ import annotations

import json
from collections.abc import Sequence

import click

from ..interp import run
from ..interp.display import show
from ..interp.json_values import to_json
from ..passes import transform
from ..passes.gradient import MODES, gradient
from ..passes.gradient.request import parameter_positions
from ..spec.operators import OperatorTable
from .arguments import argument_options, gather_arguments
from .common import json_option, operators_option, output_option, read_module, write_module
from .outputs import files_named_in


@click.command()
@click.argument("file")
@click.option(
    "--mode",
    type=click.Choice(MODES),
    default=MODES[0],
    show_default=True,
    help="first_order emits no references.",
)
@click.option("--wrt", metavar="NAME,...", multiple=True, help="Only these parameters.")
@click.option("--print", "only_print", is_flag=True, help="Print the gradient's program, and do not run it.")
@click.option("--then", metavar="PIPELINE", help="Passes to apply to the gradient, such as pe,dce,simplify.")
@output_option
@argument_options
@json_option
@operators_option
def command(
    file: str,
    mode: str,
    wrt: Sequence[str],
    only_print: bool,
    then: str | None,
    output: str | None,
    inputs: Sequence[str],
    seed: int | None,
    fuel: int,
    as_json: bool,
    operators: OperatorTable,
) -> None:
    """Differentiate @main, and print its value and each parameter's gradient.

    The gradient is that of the sum of all the floats in the value.
    """
    module = read_module(file, operators)
    positions = parameter_positions(module.main, [name for each in wrt for name in each.split(",")] or None)
    derived = gradient(module, mode, positions)
    derived = transform(derived, then) if then else derived
    if only_print or output:
        write_module(derived, output, [file, *files_named_in(*inputs)], as_json=as_json)
        return
    value, gradients = run(derived, *gather_arguments(module, inputs, seed), fuel=fuel)
    named = [(module.main.params[index].name, each) for index, each in zip(positions, gradients, strict=True)]
    if as_json:
        click.echo(
            json.dumps({"value": to_json(value), "gradients": {name: to_json(each) for name, each in named}})
        )
        return
    click.echo(f"value: {show(value)}")
    for name, each in named:
        click.echo(f"gradient of %{name}: {show(each)}")
