"""One input, run through two programs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...interp.comparison import Difference, first_difference, mismatches, part_at
from ...interp.display import show
from ...interp.evaluator import Evaluator
from ...interp.observation import Caller, Event, Observation
from ...interp.values import Data, Handle, Value
from ...spec.errors import OutOfFuel
from ...spec.module import Module
from ...spec.operators.choices import Choices, SeededChoices
from ...spec.typecheck import typecheck
from ...spec.types import DataType, FunctionType, TensorType, substitute
from ..generate.inputs import draw_inputs, draw_value

SOURCE_OUT_OF_FUEL = "the source ran out of fuel"

_SHOWN_STEPS = 12
_SHOWN_PATH = 8


@dataclass(frozen=True, eq=False)
class Trial:
    """@main's arguments, and the seed of what the caller does with functions and references afterwards."""

    inputs: tuple[Value, ...]
    seed: int = 0


@dataclass(frozen=True)
class Mismatch:
    """The first event in which two observations differ. `difference` is None if the target stopped."""

    index: int
    difference: Difference | None
    message: str
    expected: Value
    actual: Value
    out_of_fuel: bool = False


def draw_trial(module: Module, choices: Choices, *, tame: bool = False) -> Trial:
    return Trial(draw_inputs(module, choices, tame=tame), choices.integer(0, 1 << 30))


def observe(evaluator: Evaluator, trial: Trial) -> Observation:
    module = evaluator.module
    signature = substitute(typecheck(module), dict.fromkeys(module.main.type_params, TensorType((), "int32")))
    assert isinstance(signature, FunctionType)
    caller = Caller(evaluator, SeededChoices(trial.seed), partial(draw_value, module))
    return caller.observe(trial.inputs, signature)


def fuel_for_target(source: Observation, target_size: int) -> int:
    """Enough even if the target has made a call of every node. Only an explosion or a loop needs more."""
    return 1000 + source.most_fuel * max(20, target_size)


def why_not_compared(source: Observation) -> str | None:
    """Why an observation of a source gives its target nothing to match, or None if it does."""
    if source.stop is None or source.returned > 1:
        return None
    return SOURCE_OUT_OF_FUEL if isinstance(source.stop, OutOfFuel) else "the source trapped"


def interface_change(before: Module, after: Module) -> str | None:
    """A complaint if @main's type is not the same in both, with the data types that it mentions."""
    old, new = _signature(before), _signature(after)
    if old != new:
        return f"the type of @main changed from {typecheck(before)} to {typecheck(after)}"
    for each in before.types_within(old):
        if isinstance(each, DataType) and before.variants(each) != after.variants(each):
            return f"the definition of {each.name}, which @main's type mentions, changed"
    return None


def _signature(module: Module) -> FunctionType:
    by_position = {name: TensorType((), f"#{index}") for index, name in enumerate(module.main.type_params)}
    signature = substitute(typecheck(module), by_position)
    assert isinstance(signature, FunctionType)
    return signature


def find_mismatch(source: Observation, target: Observation, *, exact: bool) -> Mismatch | None:
    """The target owes every event up to the call in which the source stopped, if it did."""
    owed = source.events if source.stop is None else source.events[:-1] if source.returned else ()
    for index, event in enumerate(owed):
        other = target.events[index] if index < len(target.events) else None
        if other is None or other.seen is None:
            return _stopped(owed, index, target)
        if other.action != event.action:
            message = _with_steps("the programs call back differently", owed[:index])
            return Mismatch(index, None, message, Handle(describe(event)), Handle(describe(other)))
        if difference := first_difference(event.seen, other.seen, exact=exact):
            message = _with_steps(
                _headline(event, difference, index, exact), owed[: index + 1] if index else ()
            )
            return Mismatch(index, difference, message, event.seen, other.seen)
    return None


def _stopped(owed: Sequence[Event], index: int, target: Observation) -> Mismatch:
    out_of_fuel = isinstance(target.stop, OutOfFuel)
    what = "runs out of fuel" if out_of_fuel else "traps"
    message = _with_steps(f"the target {what} where the source returns", owed[: index + 1] if index else ())
    actual = Handle(f"<{target.stop.message if target.stop else 'nothing'}>")
    return Mismatch(index, None, message, owed[index].seen, actual, out_of_fuel)


def _headline(event: Event, difference: Difference, index: int, exact: bool) -> str:
    if not event.action.startswith("call "):
        subject = (
            f"the contents of {event.action[5:]}" if event.action.startswith("read") else "the arguments"
        )
    else:
        subject = "the results of the last call" if index else "the results"
    if isinstance(difference.expected, Handle):
        return f"{subject} differ in which references are aliases"
    path, expected, actual = difference
    places = [_place(event.seen, path)] if path else []
    tensors = isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray)
    if tensors and (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        expected, actual = (Handle(f"{each.dtype} of shape {each.shape}") for each in (expected, actual))
    elif tensors and expected.size > 1:
        wrong = np.argwhere(mismatches(expected, actual, exact=exact))
        places.append(f"{len(wrong):,} of {expected.size:,} elements, the first at {wrong[0].tolist()}")
        expected, actual = expected[tuple(wrong[0])], actual[tuple(wrong[0])]
    where = ",".join(f" in {place}" for place in places)
    return f"{subject} differ{where}: {show(expected)} against {show(actual)}"


def _place(value: Value, path: Sequence[int]) -> str:
    steps = []
    for index in path[:_SHOWN_PATH]:
        steps.append(f"{value.constructor}[{index}]" if isinstance(value, Data) else str(index))
        value = part_at(value, (index,))
    deeper = f" and {len(path) - _SHOWN_PATH:,} levels further" if len(path) > _SHOWN_PATH else ""
    return f"field {'.'.join(steps)}{deeper}"


def describe(event: Event) -> str:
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
    steps = left_out + [describe(event) for event in events[-_SHOWN_STEPS:]]
    return "\n  ".join([f"{headline}; the caller's steps on the source:", *steps])
