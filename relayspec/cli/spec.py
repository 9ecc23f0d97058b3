"""`relayspec spec`"""

from __future__ import annotations

import difflib
import sys
import textwrap
from collections import defaultdict

import click
from rich.console import Console
from rich.markdown import Markdown

from ..operator_reference import operator_page
from ..spec.errors import InputError
from ..spec.operators import OperatorTable
from ..spec.reference import rules
from ..suite import FORMAT, header, written_tests
from .common import operators_option


@click.command()
@click.argument("name", required=False)
@operators_option
def command(name: str | None, operators: OperatorTable) -> None:
    """Show a rule (T-Let), an operator (nn.dense) or a constraint (nn.dense/inner-sizes).

    Without NAME, list them.
    """
    if name is None:
        _list_all(operators)
        return
    constraints = {f"{op}/{key}": op for op, each in operators.items() for key in each.constraints}
    found = _find(name.strip("[]"), [*rules(), *operators, *constraints])
    if found in rules():
        _show_rule(found)
    elif found in constraints:
        op, _, key = found.rpartition("/")
        click.echo(f"{found}: {operators[op].constraints[key]}\n\n{op}: {operators[op].summary}")
    elif sys.stdout.isatty():
        Console().print(Markdown(operator_page(found, operators)))
    else:
        click.echo(operator_page(found, operators), nl=False)


def _find(name: str, known: list[str]) -> str:
    for each in known:
        if each.lower() == name.lower():
            return each
    close = difflib.get_close_matches(name, known, n=3)
    hint = f"did you mean {' or '.join(close)}?" if close else "`relayspec spec` lists them"
    raise InputError(f"there is no rule, operator or constraint {name!r}; {hint}")


def _show_rule(name: str) -> None:
    click.echo(rules()[name])
    for text in written_tests().values():
        if header(text)["rule"] == name:
            lines = (line for line in text.splitlines() if not line.startswith((f"// {FORMAT}", "// rule")))
            click.echo("\n" + textwrap.indent("\n".join(lines), "    "))


def _list_all(operators: OperatorTable) -> None:
    chapters = defaultdict(list)
    for rule in rules().values():
        chapters[rule.chapter].append(rule.name)
    for title, names in {**chapters, "Operators": sorted(operators)}.items():
        listed = textwrap.fill(
            " ".join(names), 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
        )
        click.echo(f"{title}\n{listed}")
