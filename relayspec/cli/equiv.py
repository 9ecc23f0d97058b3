"""`relayspec equiv`"""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Final

import click

from ..checker.compare.equivalence import Verdict, equivalent
from ..checker.compare.status import Status
from ..checker.findings.encoding import encode
from ..checker.findings.finding import aligned, label_inputs
from ..checker.reports.text import printable
from ..frontends.loading import paired_functions
from ..interp.display import show
from ..spec.errors import InputError, ParseError
from ..spec.module import Module
from ..spec.operators import OperatorTable
from ..spec.typecheck import typecheck
from .arguments import gather_arguments
from .common import fuel_option, input_option, json_option, operators_option, read_input
from .exits import Exit

_EXIT_STATUS: Final = {
    Status.PROVED: Exit.OK,
    Status.PASSED: Exit.OK,
    Status.DIFFERS: Exit.FINDING,
    Status.INVALID: Exit.FINDING,
    Status.INCONCLUSIVE: Exit.UNDECIDED,
}


@click.command()
@click.argument("before")
@click.argument("after")
@click.option("--prove", is_flag=True, help="Cover all inputs, with z3.")
@click.option("--inexact", is_flag=True, help="Allow changed float rounding and signs of zero.")
@input_option("Arguments to try first, as for `relayspec run`.")
@click.option(
    "--runs", type=click.IntRange(min=0), default=100, show_default=True, help="The most inputs to draw."
)
@click.option(
    "--seconds",
    type=click.FloatRange(min=0),
    default=5.0,
    show_default=True,
    help="Stop drawing after this long.",
)
@click.option("--seed", type=int, help="Draw inputs from this seed.  [default: 0]")
@fuel_option
@json_option
@operators_option
def command(
    before: str,
    after: str,
    inexact: bool,
    inputs: Sequence[str],
    seed: int | None,
    as_json: bool,
    operators: OperatorTable,
    **settings: Any,
) -> None:
    """Is AFTER equivalent to BEFORE?

    Wherever BEFORE returns, AFTER must return a value that no caller can tell apart. The verdict is proved
    or passed (exit status 0), differs or invalid (1), or inconclusive (3). With --prove, passed is not
    what was asked for, and has status 3.
    """
    if before == after == "-":
        raise click.UsageError("only one of the programs can come from standard input")
    first = read_input(before, operators)
    if isinstance(first, Module):
        typecheck(first)
    try:
        pairs = paired_functions(first, read_input(after, operators), operators)
    except ParseError as error:
        # The parser resolves names, so it is the first to see an ill-scoped program.
        if not error.message.startswith("unbound variable"):
            raise
        verdict, source = Verdict(Status.INVALID, f"the target is not a valid program: {error}"), Module({})
    else:
        verdict, source = _worst(pairs, inputs, seed, exact=not inexact, **settings)
    click.echo(json.dumps(_as_json(verdict)) if as_json else _as_text(verdict, source))
    unproved = settings["prove"] and verdict.status is Status.PASSED
    sys.exit(Exit.UNDECIDED if unproved else _EXIT_STATUS[verdict.status])


def _worst(
    pairs: Sequence[tuple[str, Module, Module]], inputs: Sequence[str], seed: int | None, **settings: Any
) -> tuple[Verdict, Module]:
    """The worst verdict on any of the pairs, and the source of that pair."""
    if inputs and len(pairs) > 1:
        raise InputError("--input needs one function: choose it, as in FILE:NAME")
    found = []
    for name, source, target in pairs:
        given = gather_arguments(source, inputs, seed) if inputs else None
        verdict = equivalent(source, target, inputs=given, seed=seed or 0, **settings)
        found.append((replace(verdict, message=f"in {name}: {verdict.message}") if name else verdict, source))
    return max(found, key=lambda each: list(Status).index(each[0].status))


def _as_text(verdict: Verdict, source: Module) -> str:
    if verdict.witness is None:
        return printable(str(verdict))
    results = [("expected", show(verdict.expected)), ("actual", show(verdict.actual))]
    return printable(f"{verdict}\n\n{aligned(label_inputs(source, verdict.inputs) + results)}")


def _as_json(verdict: Verdict) -> dict[str, Any]:
    values = {name: encode(getattr(verdict, name)) for name in ("inputs", "expected", "actual")}
    facts = {name: getattr(verdict, name) for name in ("status", "message", "runs", "skipped")}
    return {"format": "relayspec-verdict", "version": 1, **facts, **values}
