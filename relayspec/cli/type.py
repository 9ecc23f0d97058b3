"""`relayspec type`"""

from __future__ import annotations

import json

import click

from ..spec.module import MAIN
from ..spec.operators import OperatorTable
from .common import json_option, operators_option, read_module


@click.command()
@click.argument("file")
@click.option("--all", "every", is_flag=True, help="Print the type of every global.")
@json_option
@operators_option
def command(file: str, every: bool, as_json: bool, operators: OperatorTable) -> None:
    """Check a program, and print the type of @main."""
    module = read_module(file, operators)
    signatures = module.typing.signatures
    if as_json:
        click.echo(json.dumps({"types": {name: str(each) for name, each in signatures.items()}}))
    elif every or MAIN not in signatures:
        for name, signature in signatures.items():
            parameters = ", ".join(module.functions[name].type_params)
            click.echo(f"@{name}{f'[{parameters}]' if parameters else ''}: {signature}")
    else:
        click.echo(signatures[MAIN])
