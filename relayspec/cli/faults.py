"""`relayspec faults`"""

from __future__ import annotations

import json

import click

from ..checker.faults import FAULTS
from .common import json_option


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the seeded faults.

    `relayspec check --fault NAME` shows one being caught.
    """
    if as_json:
        fields = ("name", "place", "summary", "report")
        listed = [{field: getattr(each, field) for field in fields} for each in FAULTS.values()]
        click.echo(json.dumps({"faults": listed}))
        return
    width = max(map(len, FAULTS))
    for each in FAULTS.values():
        report = f" (report: {each.report})" if each.report else ""
        click.echo(f"{each.name:{width}}  {each.place:8}  {each.summary}{report}")
