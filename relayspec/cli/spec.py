"""`relayspec spec`"""

from __future__ import annotations

import difflib
import json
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
from .common import json_option, operators_option


@click.command()
@click.argument("name", required=False)
@json_option
@operators_option
def command(name: str | None, as_json: bool, operators: OperatorTable) -> None:
    """Show a rule (T-Let), an operator (nn.dense) or a constraint (nn.dense/inner-sizes).

    Without NAME, list them.
    """
    if name is None:
        chapters = _chapters(operators)
        click.echo(json.dumps({"chapters": chapters}) if as_json else _contents(chapters))
        return
    constraints = [f"{op}/{key}" for op, each in operators.items() for key in each.constraints]
    name = name.strip("[]")
    # The table finds by name some operators that it does not list.
    op, slash, key = name.partition("/")
    is_entry = op in operators and (not slash or key in operators[op].constraints)
    found = name if is_entry else _find(name, [*rules(), *operators, *constraints])
    text = _page(found, operators)
    if as_json:
        click.echo(json.dumps({"name": found, "text": text}))
    elif found in operators and sys.stdout.isatty():
        Console().print(Markdown(text))
    else:
        click.echo(text)


def _find(name: str, known: list[str]) -> str:
    for each in known:
        if each.lower() == name.lower():
            return each
    close = difflib.get_close_matches(name, known, n=3)
    hint = f"did you mean {' or '.join(close)}?" if close else "`relayspec spec` lists them"
    raise InputError(f"there is no rule, operator or constraint {name!r}; {hint}")


def _page(name: str, operators: OperatorTable) -> str:
    if name in rules():
        examples = (_example(text) for text in written_tests().values() if header(text)["rule"] == name)
        return "\n\n".join([str(rules()[name]), *examples])
    if name in operators:
        return operator_page(name, operators).rstrip("\n")
    op, _, key = name.rpartition("/")
    return f"{name}: {operators[op].constraints[key]}\n\n{op}: {operators[op].summary}"


def _example(test: str) -> str:
    lines = (line for line in test.splitlines() if not line.startswith((f"// {FORMAT}", "// rule")))
    return textwrap.indent("\n".join(lines), "    ")


def _chapters(operators: OperatorTable) -> dict[str, list[str]]:
    chapters = defaultdict(list)
    for rule in rules().values():
        chapters[rule.chapter].append(rule.name)
    return {**chapters, "Operators": sorted(operators)}


def _contents(chapters: dict[str, list[str]]) -> str:
    wrapper = textwrap.TextWrapper(100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(f"{title}\n{wrapper.fill(' '.join(names))}" for title, names in chapters.items())
