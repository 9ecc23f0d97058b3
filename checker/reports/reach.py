"""How far programs reach: what they execute, and how much of that shows in their results."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from ...interp.evaluator import Evaluator
from ...interp.observation import Observation
from ...interp.recorder import Recorder
from ...interp.values import Frame, Ref, Value
from ...spec.errors import InputError, LimitError
from ...spec.module import Module, size
from ...spec.operators.choices import SeededChoices
from ...spec.syntax import Expr, Let, Match, OpCall, Var
from ...spec.types import HAS_ANY, HAS_PARAMETER, UNIT, TensorType
from ..compare.mismatch import Mismatch
from ..compare.run_both import compare_observations
from ..compare.trial import Trial, observe
from ..generate.inputs import Style, draw_value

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
        trial, recorder = Trial(tuple(inputs)), Recorder(module, _FUEL)
        try:
            seen = observe(recorder, trial)
        except LimitError:
            return
        self._count_executed(recorder)
        if seen.stop is None:
            self.totals.update(_count_writes(recorder), returned=1)
            lets = [node.var for node in recorder.reached if isinstance(node, Let)]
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

    def _count_executed(self, recorder: Recorder) -> None:
        calls = [node for node in recorder.reached if isinstance(node, OpCall)]
        types = [recorder.typing.type_of(node) for node in recorder.reached]
        self.constructs.update({_construct(node) for node in recorder.reached} | _events(recorder))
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
        return isinstance(compare_observations(seen, observe(_Meddler(module, var, seed), trial)), Mismatch)
    except (InputError, LimitError):
        return False


def _events(run: Recorder) -> set[str]:
    """What happened in a run, beyond the kinds of node that it evaluated."""
    sharings = run.typing.sharing.values()
    happened = {
        "SizeCheck": run.typing.dynamic,
        "SharedNode": any(node in run.reached for each in sharings for node in each.shared),
        "HoistedNode": any(
            early and node in run.reached for each in sharings for node, early in each.hoisted.items()
        ),
        "RecursiveCall": bool(run.recursive),
        "PolymorphicCall": any(function.type_params for function in run.called),
    }
    return {name for name, did in happened.items() if did}


def _count_writes(run: Recorder) -> dict[str, int]:
    """How many writes there were, and how many of them were read before the next write."""
    unread: set[Ref] = set()
    writes = writes_read = 0
    for ref, is_write in run.accesses:
        if is_write:
            writes += 1
            unread.add(ref)
        elif ref in unread:
            writes_read += 1
            unread.remove(ref)
    return {"writes": writes, "writes_read": writes_read}


class _Meddler(Evaluator):
    """Gives one variable a random value in place of its own."""

    def __init__(self, module: Module, victim: Var, seed: int) -> None:
        super().__init__(module, _FUEL)
        self.victim = victim
        self.choices = SeededChoices(seed)

    def bind(self, var: Var, value: Value, frame: Frame) -> None:
        if var is self.victim:
            value = draw_value(self.module, self.typing.type_of(var), self.choices, Style.ORDINARY)
        super().bind(var, value, frame)
