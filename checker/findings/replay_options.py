"""The user's code that a finding refers to, and the options of `relayspec replay` that name it.

A finding may come from a stranger. Nothing that it refers to is run unless the caller names it too.
"""

from __future__ import annotations

import shlex
from pathlib import Path

from ...passes.pipeline_text import parse_calls
from ..compilers.relax.names import WITH_OUTSIDE_EFFECTS
from ..subjects.subject import Description
from .finding import Finding


def is_built_in(stage: Description) -> bool:
    """Whether running this stage runs only relayspec's code, or that of the installed TVM."""
    if stage.get("kind") == "relax":
        passes = stage.get("passes")
        return (
            isinstance(passes, str)
            and bool(passes)
            and not any(
                call.is_users or call.name.startswith(WITH_OUTSIDE_EFFECTS) for call in parse_calls(passes)
            )
        )
    return stage.get("kind") in ("pass", "fault", "operators")


def declared_exactness(finding: Finding) -> bool | None:
    """Whether the user's own stages were held to every bit, or None if they were checked as by default."""
    own = [stage for stage in finding.subjects if not is_built_in(stage)]
    declared = (
        stage.get("exact", True) is not False
        for stage in own
        if (stage.get("exact") is False) != (stage.get("kind") == "relax")
    )
    return next(declared, None)


def stage_options(finding: Finding) -> list[str] | None:
    """The options that name the finding's stages. None if only a Python object can, as for a lambda."""
    stages = finding.subjects
    if all(map(is_built_in, stages)):
        return []

    def joined(*keys: str) -> str | None:
        parts = [next((stage[key] for key in keys if key in stage), None) for stage in stages]
        return ",".join(map(str, parts)) if all(parts) else None

    kinds = {str(stage.get("kind")) for stage in stages}
    options: dict[str, str | None] = {}
    if kinds <= {"pass", "python"}:
        options = {"--pipeline": joined("address", "name")}
    elif kinds == {"relax"}:
        options = {"--subject": "relax", "--pipeline": joined("passes")}
    elif kinds == {"relay"}:
        options = {"--subject": "relay", "--python": stages[0].get("python"), "--pipeline": joined("pass")}
    elif kinds == {"command"} and len(stages) == 1:
        options = {"--command": joined("command")}
    if not options or not all(options.values()):
        return None
    exactness = {True: ["--exact"], False: ["--inexact"], None: []}[declared_exactness(finding)]
    return [*(str(word) for option in options.items() for word in option), *exactness]


def replay_command(finding: Finding, place: Path | None) -> str | None:
    """The shell command that replays the finding that is stored at `place`, if there is one."""
    if (options := stage_options(finding)) is None:
        return None
    options += [word for file in finding.operator_files for word in ("--operators", file)]
    path = f"./{place}" if str(place).startswith("-") else str(place or "PATH")
    return shlex.join(["relayspec", "replay", path, *options])
