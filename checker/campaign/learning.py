"""What a campaign's search learnt: in the report, and in the file that the next run starts from."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Final

from ..findings.files import require_writable
from ..reports.report import Report
from ..search import Feedback, Progress, load_progress, save_progress
from .plan import Plan

_SHOWN_PLACES: Final = 8


def read_state(state: str | os.PathLike[str] | None) -> dict[str, Progress]:
    if state is None:
        return {}
    require_writable(Path(state), directory=False)
    return load_progress(Path(state))


def conclude(
    report: Report, plan: Plan, feedback: Mapping[str, Feedback], state: str | os.PathLike[str] | None
) -> Report:
    """Save the state, and add to the report how far the programs got into each pass that the user wrote."""
    if state is not None:
        progress = {row.name: plan.progress_of(row).after(feedback[row.name]) for row in plan.rows}
        save_progress(Path(state), {**plan.progress, **progress})
    notes: list[str] = []
    for row in plan.rows:
        tally = report.rows[row.name]
        if all(stage.hints.implementation is None for stage in row.observed_stages):
            continue
        if tally.lets_only:
            notes.append(
                f"{row.name} rewrote {tally.rewritten:,} of the {tally.changed:,} programs that it changed; "
                "in the others it only added, removed or moved lets"
            )
        tally.unreached_lines = places = list(_places(feedback[row.name].unreached_lines()))
        if places and not report.findings:
            more = f" and {len(places) - _SHOWN_PLACES} more" * (len(places) > _SHOWN_PLACES)
            notes.append(f"no program was seen to reach {', '.join(places[:_SHOWN_PLACES])}{more}")
    return replace(report, notes=[*report.notes, *notes])


def _places(lines: Sequence[tuple[str, int]]) -> Iterator[str]:
    """Runs of consecutive lines, such as `my_pass.py:12-15`."""
    for (file, _), run in groupby(enumerate(lines), key=lambda each: (each[1][0], each[1][1] - each[0])):
        first, *rest = (line for _, (_, line) in run)
        shown = os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file
        yield f"{shown}:{first}-{rest[-1]}" if rest else f"{shown}:{first}"
