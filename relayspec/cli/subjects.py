"""The options that say what is under test, for `check`, `reduce` and `replay`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from ..checker.campaign.targets import OUTSIDE_KINDS, outside_subjects, rebuild, resolve
from ..checker.subjects.subject import Subject
from .outputs import files_named_in

_OPTIONS = (
    click.option("--fault", metavar="NAME", help="A seeded fault; `relayspec faults` lists them."),
    click.option(
        "--subject",
        type=click.Choice([kind for kind in OUTSIDE_KINDS if kind != "command"]),
        help="Today's TVM, or TVM up to 0.19. PIPELINE then names its passes.",
    ),
    click.option("--python", metavar="PATH", help="The Python that has TVM, for --subject relay."),
    click.option(
        "--command", "shell_command", metavar="CMD", help="A shell command from Relay text to Relay text."
    ),
    click.option("--inexact", is_flag=True, help="Your pass may change float rounding and the sign of zero."),
    click.option("--exact", is_flag=True, help="Hold Relax passes to every bit, as other passes are."),
)


def subject_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def subject_files(given: dict[str, Any]) -> list[str]:
    """The files that PIPELINE and `subject_options` name."""
    return files_named_in(given["pipeline"], given["shell_command"], given["python"])


def take_exactness(given: dict[str, Any]) -> bool | None:
    """True for `--exact`, False for `--inexact`, and None for neither. Both are removed from `given`."""
    exact, inexact = given.pop("exact"), given.pop("inexact")
    if exact and inexact:
        raise click.UsageError("give only one of --exact and --inexact")
    return True if exact else False if inexact else None


def take_subjects(given: dict[str, Any]) -> list[Subject]:
    """What PIPELINE and `subject_options` name. Those are removed from `given`."""
    names = ("pipeline", "fault", "subject", "python", "shell_command")
    pipeline, fault, subject, python, shell_command = map(given.pop, names)
    exact = take_exactness(given)
    if sum(each is not None for each in (fault, subject, shell_command)) > 1:
        raise click.UsageError("give only one of --fault, --subject and --command")
    if python is not None and subject != "relay":
        raise click.UsageError("--python goes with --subject relay")
    if fault is not None and pipeline is not None:
        raise click.UsageError("--fault takes no PIPELINE")
    if fault is not None:
        return [rebuild({"kind": "fault", "name": fault})]
    if shell_command is not None:
        return outside_subjects("command", pipeline, exact=exact, command=shell_command)
    if subject is not None:
        return outside_subjects(subject, pipeline, exact=exact, **({"python": python} if python else {}))
    return [] if pipeline is None else [resolve(pipeline, exact=exact)]
