"""`relayspec prove`"""

from __future__ import annotations

import json
import os
import re
import sys
import textwrap
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any, Final

import click

from ..proofs import Result, prove, theorems
from ..proofs.adjoints import why_unproved
from ..spec.operators import OperatorTable
from .common import json_option, operators_option
from .exits import Exit

_JSON_VERSION: Final = 1
# A run of more theorems than this numbers its lines.
_FEW_THEOREMS: Final = 20
_COLOURS: Final = {"proved": "green", "refuted": "red", "unknown": "yellow"}


@click.command(short_help="Prove the theorems about operators and rewrites.")
@click.argument("names", metavar="[OP]...", nargs=-1)
@click.option("--list", "only_list", is_flag=True, help="State the theorems, and prove nothing.")
@click.option(
    "--smtlib",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the queries to z3 here, in a file per theorem.",
)
@click.option("--jobs", "-j", type=click.IntRange(min=1), help="Processes to use. [default: one per core]")
@operators_option
@json_option
def command(
    names: tuple[str, ...],
    only_list: bool,
    smtlib: Path | None,
    jobs: int | None,
    operators: OperatorTable,
    as_json: bool,
) -> None:
    """Prove type relations, and the types and the values of gradient rules and rewrites.

    OP is an operator (`sum`), a theorem (`sum/exclude`), or `simplify` or `layout`. With none, prove all.
    Each line ends in what it covers: `every rank`, `up to rank N`, `every size up to rank N` or
    `at N shapes`; or else in `refuted` or `unknown`.

    Exit status: 0 all proved, 1 one refuted, 3 one unknown.
    """
    selected = theorems(*names, operators=operators)
    width = max(len(each.name) for each in selected)
    if only_list:
        listed = [{"name": each.name, "statement": each.statement} for each in selected]
        lines = (f"{each.name:{width}}  {each.statement}" for each in selected)
        click.echo(_as_json(listed) if as_json else "\n".join(lines))
        return
    if smtlib:
        smtlib.mkdir(parents=True, exist_ok=True)
    results = []
    jobs = min(jobs or os.cpu_count() or 1, len(selected))
    for result in prove(selected, operators, jobs=jobs, smtlib=bool(smtlib)):
        results.append(result)
        progress = f"[{len(results):{len(str(len(selected)))}}/{len(selected)}] "
        click.echo(progress * (len(selected) > _FEW_THEOREMS) + _line(result, width), err=as_json)
        if smtlib:
            _write_queries(smtlib, result)
    if as_json:
        click.echo(_as_json([_record(each) for each in results]))
    else:
        _list_unproved_rules([each for each in names or operators if each in operators], operators)
        _summarise(results)
    statuses = {each.status for each in results}
    if statuses != {"proved"}:
        sys.exit(Exit.FINDING if "refuted" in statuses else Exit.UNDECIDED)


def _line(result: Result, width: int) -> str:
    counts = f"{result.cases:>6,} cases {result.queries:>5,} queries"
    return f"{result.name:{width}} {counts}  {click.style(result.extent, fg=_COLOURS[result.status])}"


def _list_unproved_rules(ops: list[str], operators: OperatorTable) -> None:
    lines = [f"  {op}: {reason}" for op in ops if (reason := why_unproved(op, operators))]
    if lines:
        click.echo("\n".join(["", "Gradient rules with no proof of their values:", *lines]))


def _summarise(results: list[Result]) -> None:
    for result in results:
        if result.status != "proved":
            click.echo(f"\n{result.name} is {result.status}: {result.reason}\n  claim: {result.statement}")
        if example := result.counterexample:
            click.echo(f"\n{textwrap.indent(example.program.rstrip(), '    ')}\n")
            click.echo(f"  type checker: {example.checker_says}")
    counts = Counter(each.extent for each in results)
    totals = ", ".join(f"{count} {extent}" for extent, count in counts.most_common())
    click.echo(f"\n{len(results)} theorem{'s' * (len(results) != 1)}: {totals}")


def _write_queries(folder: Path, result: Result) -> None:
    header = textwrap.indent(f"{result.name}: {result.extent}\n{result.statement}\n", "; ")
    name = re.sub(r"[^\w.-]", "--", result.name)
    (folder / f"{name}.smt2").write_text(f"{header}\n{result.smtlib}", encoding="utf-8")


def _record(result: Result) -> dict[str, Any]:
    return {name: value for name, value in asdict(result).items() if name != "smtlib"} | {
        "extent": result.extent
    }


def _as_json(records: list[dict[str, Any]]) -> str:
    return json.dumps({"version": _JSON_VERSION, "theorems": records}, indent=2)
