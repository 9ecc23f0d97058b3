"""How far programs reach: what they execute, and how much of that shows in their results."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from ...interp.evaluator import Evaluator
from ...interp.observation import Observation
from ...interp.values import Closure, Frame, Ref, Store, Value
from ...spec.errors import InputError, LimitError
from ...spec.module import Module, size
from ...spec.operators.choices import SeededChoices
from ...spec.syntax import Expr, Let, Match, OpCall, Var
from ...spec.trampoline import Step
from ...spec.types import HAS_ANY, HAS_PARAMETER, UNIT, TensorType
from ..compare.trial import Trial, find_mismatch, observe
from ..generate.inputs import draw_value

_FUEL: Final = 5000
_MAX_PROBED: Final = 40
_PROBES: Final = 3


@dataclass
class Reach:
    """A tally. `constructs`, `operators`, `attributes` and `dtypes` count the programs that executed one.

    A parameter or binding influences the result if giving it another value changes what a caller sees.
    """

    totals: Counter[str] = field(default_factory=Counter)
    constructs: Counter[str] = field(default_factory=Counter)
    operators: Counter[str] = field(default_factory=Counter)
    attributes: Counter[str] = field(default_factory=Counter)
    dtypes: Counter[str] = field(default_factory=Counter)
    digests: set[bytes] = field(default_factory=set)
    known_operators: set[str] = field(default_factory=set)

    def add(self, module: Module, inputs: Sequence[Value]) -> None:
        self.digests.add(hashlib.blake2b(str(module).encode(), digest_size=8).digest())
        self.known_operators.update(module.operators)
        self.totals.update(programs=1, nodes=size(module))
        trial, tracer = Trial(tuple(inputs)), _Tracer(module)
        try:
            seen = observe(tracer, trial)
        except LimitError:
            return
        self._count_executed(tracer)
        if seen.stop is None:
            self.totals.update(returned=1, writes=tracer.cells.writes, writes_read=tracer.cells.writes_read)
            lets = [node.var for node in tracer.executed if isinstance(node, Let)]
            self._count_influence("parameters", module.main.params, module, trial, seen)
            self._count_influence("bindings", lets, module, trial, seen)

    def merge(self, other: Reach) -> None:
        for name, tally in vars(self).items():
            tally.update(getattr(other, name))

    def summary(self) -> dict[str, Any]:
        """Plain data, for a report."""
        totals = self.totals
        return {
            "programs": totals["programs"],
            "distinct_programs": len(self.digests),
            "returned": totals["returned"],
            "mean_nodes": round(totals["nodes"] / max(totals["programs"], 1), 1),
            "parameters": totals["parameters"],
            "parameters_influencing": totals["parameters_influencing"],
            "bindings": totals["bindings"],
            "bindings_influencing": totals["bindings_influencing"],
            "writes": totals["writes"],
            "writes_read": totals["writes_read"],
            "constructs": dict(self.constructs.most_common()),
            "dtypes": dict(self.dtypes.most_common()),
            "operators": dict(self.operators.most_common()),
            "operators_not_reached": sorted(self.known_operators.difference(self.operators)),
            "attributes": dict(sorted(self.attributes.items())),
        }

    def _count_executed(self, tracer: _Tracer) -> None:
        calls = [node for node in tracer.executed if isinstance(node, OpCall)]
        types = [tracer.typing.type_of(node) for node in tracer.executed]
        self.constructs.update({_construct(node) for node in tracer.executed} | tracer.events)
        self.operators.update({node.op for node in calls})
        self.attributes.update({f"{node.op}({name})" for node in calls for name in node.attrs})
        self.dtypes.update({each.dtype for each in types if isinstance(each, TensorType)})

    def _count_influence(
        self, kind: str, variables: Sequence[Var], module: Module, trial: Trial, seen: Observation
    ) -> None:
        for var in variables[:_MAX_PROBED]:
            type_ = module.typing.type_of(var)
            if type_ is not UNIT and not type_.contains & (HAS_ANY | HAS_PARAMETER):
                self.totals[kind] += 1
                probes = (_changes_result(module, trial, seen, var, seed) for seed in range(_PROBES))
                self.totals[f"{kind}_influencing"] += any(probes)


def _construct(node: Expr) -> str:
    return "PartialMatch" if isinstance(node, Match) and not node.complete else type(node).__name__


def _changes_result(module: Module, trial: Trial, seen: Observation, var: Var, seed: int) -> bool:
    try:
        return find_mismatch(seen, observe(_Meddler(module, var, seed), trial), exact=True) is not None
    except (InputError, LimitError):
        return False


class _CountingStore(Store):
    def __init__(self) -> None:
        super().__init__()
        self.unread: set[Ref] = set()
        self.writes = self.writes_read = 0

    def read(self, ref: Ref) -> Value:
        self.writes_read += ref in self.unread
        self.unread.discard(ref)
        return super().read(ref)

    def write(self, ref: Ref, value: Value) -> None:
        self.writes += 1
        self.unread.add(ref)
        super().write(ref, value)


class _Tracer(Evaluator):
    def __init__(self, module: Module) -> None:
        super().__init__(module, _FUEL)
        self.store = self.cells = _CountingStore()
        self.executed: dict[Expr, None] = {}
        self.events: set[str] = {"SizeCheck"} if self.typing.dynamic else set()
        self.active: list[Expr | None] = []

    def evaluate(self, node: Expr, frame: Frame) -> Step[Value] | Value:
        self.executed[node] = None
        if node in frame.sharing.shared:
            self.events.add("SharedNode")
        if frame.sharing.hoisted.get(node):
            self.events.add("HoistedNode")
        return super().evaluate(node, frame)

    def apply(self, function: Value, args: Sequence[Value]) -> Step[Value]:
        code = function.function if isinstance(function, Closure) else None
        if code is not None and code in self.active:
            self.events.add("RecursiveCall")
        if code is not None and code.type_params:
            self.events.add("PolymorphicCall")
        self.active.append(code)
        result = yield super().apply(function, args)
        self.active.pop()
        return result


class _Meddler(Evaluator):
    """Gives one variable a random value in place of its own."""

    def __init__(self, module: Module, victim: Var, seed: int) -> None:
        super().__init__(module, _FUEL)
        self.victim = victim
        self.choices = SeededChoices(seed)

    def bind(self, var: Var, value: Value, frame: Frame) -> None:
        if var is self.victim:
            value = draw_value(self.module, self.typing.type_of(var), self.choices, tame=True)
        super().bind(var, value, frame)
