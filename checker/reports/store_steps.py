"""What a run does to the store, step by step."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Final, NamedTuple

from ...interp.display import show
from ...interp.evaluator import Evaluator
from ...interp.values import Data, Handle, Ref, Store, Value
from ...spec.errors import RelayError
from ...spec.module import Module
from ..compare.trial import Trial, observe

MAX_STEPS: Final = 200

_FUEL: Final = 5000
_SHOWN_CELLS: Final = 8
_SHOWN_DEPTH: Final = 12


class StoreStep(NamedTuple):
    """`cells` is the store after the action."""

    action: str
    cells: str


class _RecordingStore(Store):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[StoreStep] = []

    def adopt(self, ref: Ref) -> Ref:
        is_new = ref not in self.addresses
        super().adopt(ref)
        if is_new:
            self.record("new {} = {}", ref)
        return ref

    def read(self, ref: Ref) -> Value:
        self.record("read {} -> {}", self.adopt(ref))
        return super().read(ref)

    def write(self, ref: Ref, value: Value) -> None:
        super().write(self.adopt(ref), value)
        self.record("write {} := {}", ref)

    def record(self, action: str, ref: Ref) -> None:
        if len(self.steps) < MAX_STEPS:
            latest = list(self.addresses)[-_SHOWN_CELLS:]
            cells = [f"{self.named(each)} = {show(self.named(each.value))}" for each in latest]
            shown = action.format(self.named(ref), show(self.named(ref.value)))
            self.steps.append(
                StoreStep(shown, ", ".join(["..."] * (len(self.addresses) > len(latest)) + cells))
            )

    def named(self, value: Value, room: int = _SHOWN_DEPTH) -> Value:
        """The value with an address for each reference."""
        if isinstance(value, Ref):
            return Handle(f"r{self.addresses.get(value, '?')}")
        if not isinstance(value, tuple | Data):
            return value
        if not room:
            return Handle("...")
        if isinstance(value, Data):
            return Data(value.constructor, (self.named(each, room - 1) for each in value.fields))
        return tuple(self.named(each, room - 1) for each in value)


def store_steps(module: Module, trial: Trial) -> list[StoreStep]:
    """The steps of @main, followed by those of the calls that its caller makes afterwards."""
    store = _RecordingStore()
    with suppress(RelayError):
        evaluator = Evaluator(module, _FUEL)
        evaluator.store = store
        observe(evaluator, trial)
    return store.steps


def first_different_step(before: Sequence[StoreStep], after: Sequence[StoreStep]) -> int | None:
    return next(
        (index for index, (one, other) in enumerate(zip_longest(before, after)) if one != other), None
    )
