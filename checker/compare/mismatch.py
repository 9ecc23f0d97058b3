"""A difference between two runs, in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from ...interp.comparison import part_at
from ...interp.display import show
from ...interp.observation import Event, Observation
from ...interp.values import Data, Handle, Value
from ...spec.errors import OutOfFuel
from .status import Skip
from .tolerance import Excess

_SHOWN_STEPS: Final = 12
_SHOWN_PATH: Final = 8


@dataclass(frozen=True)
class Mismatch:
    """What the source and the target did differently on one input.

    `steps` counts what the caller did before it saw that. `stopped` says that the target gave no value, and
    `unfinished` that it was only cut off, which proves no difference. `upstream` belongs to a gradient.
    """

    message: str
    expected: Value = None
    actual: Value = None
    steps: int = 0
    stopped: bool = False
    unfinished: Skip | None = None
    upstream: Value = None


def describe_mismatch(owed: Sequence[Event], target: Observation, excess: Excess) -> Mismatch:
    """The path of `excess` starts with the index of an event, and enters its value through field 0."""
    path = excess.difference.path
    index, event = path[0], owed[path[0]]
    other = target.events[index] if index < len(target.events) else None
    steps = owed[: index + 1] if index else ()
    if other is None or other.seen is None:
        unfinished = Skip.TARGET_OUT_OF_FUEL if isinstance(target.stop, OutOfFuel) else None
        what = "runs out of fuel" if unfinished else "traps"
        actual = Handle(f"<{target.stop.message if target.stop else 'nothing'}>")
        message = _with_steps(f"the target {what} where the source returns", steps)
        return Mismatch(message, event.seen, actual, index, stopped=True, unfinished=unfinished)
    if other.action != event.action:
        message = _with_steps("the programs call back differently", owed[:index])
        return Mismatch(message, Handle(_step(event)), Handle(_step(other)), index, stopped=True)
    inner = excess._replace(difference=excess.difference._replace(path=path[2:]))
    message = f"{_what_differs(event, index)} differ{describe_excess(event.seen, inner)}"
    return Mismatch(_with_steps(message, steps), event.seen, other.seen, index)


def describe_excess(whole: Value, excess: Excess) -> str:
    """Where in `whole` the difference is, and the two values there."""
    path, expected, actual = excess.difference
    if isinstance(expected, Handle):
        return " in which references are aliases"
    places = [_place(whole, path)] if path else []
    if excess.wrong is not None and expected.size > 1:
        wrong = np.argwhere(excess.wrong)
        places.append(f"{len(wrong):,} of {expected.size:,} elements, the first at {wrong[0].tolist()}")
        expected, actual = expected[tuple(wrong[0])], actual[tuple(wrong[0])]
    elif excess.wrong is None and isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray):
        expected, actual = (Handle(f"{each.dtype} of shape {each.shape}") for each in (expected, actual))
    where = ",".join(f" in {place}" for place in places)
    return f"{where}: {show(expected)} against {show(actual)}"


def _what_differs(event: Event, index: int) -> str:
    if event.action.startswith("call "):
        return "the results of the last call" if index else "the results"
    return f"the contents of {event.action[5:]}" if event.action.startswith("read") else "the arguments"


def _place(value: Value, path: Sequence[int]) -> str:
    steps = []
    for index in path[:_SHOWN_PATH]:
        steps.append(f"{value.constructor}[{index}]" if isinstance(value, Data) else str(index))
        value = part_at(value, (index,))
    deeper = f" and {len(path) - _SHOWN_PATH:,} levels further" if len(path) > _SHOWN_PATH else ""
    return f"field {'.'.join(steps)}{deeper}"


def _step(event: Event) -> str:
    if event.action.startswith("write"):
        return event.action.format(show(event.given))
    if event.action.startswith("call "):
        return f"{event.action.format(_arguments(event.given))} -> {show(event.seen)}"
    if event.action.startswith("read"):
        return f"{event.action} -> {show(event.seen)}"
    return f"{event.action} with {_arguments(event.seen)}"


def _arguments(values: Sequence[Value]) -> str:
    return f"({', '.join(map(show, values))})"


def _with_steps(headline: str, events: Sequence[Event]) -> str:
    if not events:
        return headline
    left_out = [f"... {len(events) - _SHOWN_STEPS} earlier steps"] if len(events) > _SHOWN_STEPS else []
    steps = left_out + [_step(event) for event in events[-_SHOWN_STEPS:]]
    return "\n  ".join([f"{headline}; the caller's steps on the source:", *steps])
