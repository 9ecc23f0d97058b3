"""The productions with their weights, and the generator that draws from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, NamedTuple

from ...spec.module import MAIN, Module
from ...spec.operators.choices import Choices
from ...spec.syntax import ATOMS, Expr, Function, Var, walk
from ...spec.types import UNIT, RefType, TensorType, Type
from . import (
    compositions,
    data,
    dynamic,
    effects,
    functions,
    histories,
    operators,
    palette,
    recursion,
    results,
    reuse,
    scale,
    values,
)
from .draft import Draft
from .graphs import Graph
from .options import FEATURES, Options, Profile
from .scope import Typed
from .tracing import Trace

_STRESS: Final = 3
_LIKELY: Final = 75
_MAX_DEPTH: Final = 10
_OPERATORS: Final = "operators"
_DEFAULT: Final = Options()


class Production(NamedTuple):
    """It is used when all of `needs` are on, and more often when the profile stresses the first."""

    make: Callable[..., Any]
    weight: int
    needs: tuple[str, ...] = ()


# `make(draft, size)` adds to the open sequence. The simplest come first, since choices shrink that way.
_STATEMENTS: Final = (
    Production(values.bind_value, 4),
    Production(values.bind_fields, 2, ("tuples",)),
    Production(values.bind_rebuilt, 1, ("tuples",)),
    Production(values.bind_alias, 1, ("let",)),
    Production(operators.bind_call, 3, (_OPERATORS,)),
    Production(values.bind_dead, 2, ("dead_code", "let")),
    Production(effects.bind_cell, 1, ("references",)),
    Production(effects.bind_write, 4, ("references",)),
    Production(effects.bind_read, 2, ("references",)),
    Production(histories.bind_history, 2, ("histories",)),
    Production(effects.bind_factory, 1, ("closures", "references", "let")),
    Production(dynamic.bind_other_size, 2, ("dynamic",)),
    Production(values.bind_branch, 3, ("if",)),
    Production(functions.bind_closure, 3, ("closures",)),
    Production(functions.bind_call, 2),
    Production(reuse.bind_shared, 2, ("sharing",)),
    Production(reuse.bind_repeated, 3, ("repeats",)),
    Production(reuse.bind_twins, 2, ("repeats",)),
    Production(reuse.bind_spread, 2, ("repeats",)),
    Production(reuse.bind_spread, 1, ("sharing",)),
    Production(compositions.bind_identity, 2, ("identities",)),
    Production(compositions.bind_composition, 1, ("compositions",)),
    Production(operators.bind_constant_call, 3, ("constants",)),
    Production(operators.bind_guarded_call, 2, ("guards",)),
    Production(data.bind_data, 1, ("data",)),
    Production(data.bind_match, 3, ("data",)),
    Production(functions.bind_global, 2, ("globals",)),
    Production(functions.bind_generic, 1, ("globals", "polymorphism")),
    Production(recursion.bind_loop, 3, ("recursion", "closures", "let")),
    Production(recursion.bind_recursive_globals, 2, ("recursion", "globals")),
    Production(recursion.bind_generic_fold, 2, ("recursion", "globals", "polymorphism", "data")),
    Production(compositions.bind_network, 2, ("networks",)),
)

# Under a profile that stresses the feature, @main consists mostly of this statement, so many to a part.
_BACKBONES: Final[Mapping[str, tuple[Callable[[Draft, int], None], int]]] = {
    "histories": (histories.bind_history, 1),
    _OPERATORS: (operators.bind_call, 3),
    "constants": (operators.bind_constant_call, 5),
    "identities": (compositions.bind_identity, 1),
    "compositions": (compositions.bind_composition, 1),
    "data": (data.bind_match, 1),
    "closures": (functions.bind_closure, 1),
    "nesting": (values.bind_nested, 1),
    "networks": (compositions.bind_network, 1),
}
_ONCE: Final = (("ladders", scale.bind_ladder), ("long_chains", scale.bind_chain))

# `make(draft, goal, size)` gives an expression of the goal's type, or None.
_ANY_TYPE: Final = (
    Production(values.eliminate, 4),
    Production(values.nested_let, 2, ("let",)),
    Production(values.projection, 1, ("tuples",)),
    Production(values.branch, 2, ("if",)),
    Production(effects.around_a_write, 2, ("references",)),
    Production(effects.through_a_cell, 1, ("references",)),
    Production(functions.applied_function, 1, ("closures",)),
    Production(data.match, 1, ("data",)),
    Production(reuse.shared, 3, ("sharing",)),
    Production(reuse.repeated, 2, ("repeats",)),
)
_TENSORS: Final = (
    Production(operators.arithmetic, 8),
    Production(operators.elementwise, 2, (_OPERATORS,)),
    Production(operators.comparison, 2),
    Production(operators.conversion, 1),
    Production(operators.converted_call, 1, (_OPERATORS,)),
    Production(operators.constant_arithmetic, 1, ("constants",)),
    Production(operators.checkpoint, 4, ("checkpoint",)),
    Production(dynamic.resized, 3, ("dynamic",)),
    *_ANY_TYPE,
)
_OTHERS: Final = (Production(values.introduce, 12), *_ANY_TYPE)
_UNITS: Final = (Production(effects.unit_write, 12, ("references",)), *_ANY_TYPE)
# With the feature `nesting`, every construct is about equally likely in every position.
_CONSTRUCTS: Final = (
    Production(values.single_let, 3, ("let",)),
    Production(values.branch, 3, ("if",)),
    Production(values.plain_value, 2),
    Production(values.eliminate, 1),
    Production(values.projection, 1, ("tuples",)),
    Production(effects.around_a_write, 2, ("references",)),
    Production(effects.through_a_cell, 1, ("references",)),
    Production(functions.applied_function, 2, ("closures",)),
    Production(data.match, 2, ("data",)),
    Production(reuse.shared, 1, ("sharing",)),
)


class Generator(Draft):
    def __init__(self, choices: Choices, options: Options, profile: Profile) -> None:
        super().__init__(choices, options, _swarm(choices, options, profile))
        self._stressed = profile.stressed
        # Sizes are only aims. These two make sure that generation ends, whatever the choices.
        self._depth = 0
        self._steps_left = options.size
        self._statements, self._units = self._urn(_STATEMENTS), self._urn(_UNITS)
        by_type = (_CONSTRUCTS, _CONSTRUCTS) if "nesting" in self.features else (_TENSORS, _OTHERS)
        self._tensors, self._others = map(self._urn, by_type)

    def _urn(self, productions: Sequence[Production]) -> list[Callable[..., Any]]:
        available = self.features | {_OPERATORS}
        urn: list[Callable[..., Any]] = []
        for make, weight, needs in productions:
            if available.issuperset(needs):
                urn += [make] * (weight * _STRESS if needs and needs[0] in self._stressed else weight)
        return urn

    def expression(self, goal: Type, size: int) -> Expr:
        self._depth += 1
        self._steps_left -= 1
        self.choices.begin_group()
        made = self._compound(goal, size + (goal is UNIT and size == 1)) or values.leaf(self, goal)
        self.choices.end_group()
        self._depth -= 1
        return made

    def _has_room(self) -> bool:
        return self._steps_left > 0 and self._depth < _MAX_DEPTH

    def _compound(self, goal: Type, size: int) -> Expr | None:
        if size <= 1 or not self._has_room():
            return None
        urn = self._tensors if isinstance(goal, TensorType) else self._units if goal is UNIT else self._others
        for _ in range(3):
            made: Expr | None = self.choices.pick(urn)(self, goal, size - 1)
            if made is not None:
                if not isinstance(made, ATOMS):
                    self.built.append(Typed(made, goal))
                return made
        return None

    def statements(self, size: int) -> None:
        self._depth += 1
        while size > 1 and self._has_room():
            self._steps_left -= 1
            self.choices.begin_group()
            spent = min(size, self.choices.integer(3, 9))
            before = self.progress()
            self.choices.pick(self._statements)(self, spent - 1)
            self.choices.end_group()
            size -= spent if self.progress() > before else 1
        self._depth -= 1

    def block(self, goal: Type, size: int, since: int | None = None) -> Expr:
        if "nesting" in self.features and not self.choices.chance(15):
            return self.sequence(lambda: self.expression(goal, size))
        return super().block(goal, size, since)

    def disturb(self) -> None:
        if self._has_room() and (effect := effects.write(self, 3)):
            effects.perform(self, effect)

    def conclusion(self, goal: Type, size: int, since: int) -> Expr:
        return results.conclusion(self, goal, size if self._has_room() else 0, since)


def _swarm(choices: Choices, options: Options, profile: Profile) -> frozenset[str]:
    """A random subset of the features: what is rare among all of them is common among a few."""
    stressed = options.usable_features.intersection(profile.stressed)
    chosen = set(stressed).union(*(FEATURES[name].needs for name in stressed))
    for name, feature in FEATURES.items():
        is_possible = name in options.usable_features and name not in profile.absent
        share = _LIKELY if name in profile.likely else feature.share
        if is_possible and chosen.issuperset(feature.needs) and choices.chance(share):
            chosen.add(name)
    return frozenset(chosen)


def _parameters(draft: Draft) -> list[Var]:
    types: list[Type] = [draft.tensor_types[0]]
    types += [palette.any_type(draft) for _ in range(draft.choices.pick((0, 0, 1, 1, 2)))]
    if draft.may("main_references", 50):
        # Two references of one type may be aliases.
        types += [RefType(palette.tensor_type(draft))] * draft.choices.integer(1, 2)
    if draft.may("main_functions", 50):
        types.append(palette.function_type(draft))
    if draft.may("main_data", 50):
        types.append(draft.choices.pick(draft.data_instances))
    return [draft.declare(each) for each in types if palette.may_cross_main(draft, each)]


def _fill_main(draft: Draft, profile: Profile) -> None:
    stressed = [name for name in profile.stressed if name in draft.features or name == _OPERATORS]
    backbone = next((_BACKBONES[name] for name in stressed if name in _BACKBONES), None)
    if (backbone is None or "nesting" in draft.features) and draft.may("references", 60):
        effects.bind_cell(draft, 2)
    # A gradient costs several times what other passes do, and grows with the program.
    length = profile.length // 2 if draft.options.differentiable else profile.length
    choices = draft.choices
    for at in range(math.ceil((1 + draft.options.size // 16) * length / 100)):
        choices.begin_group()
        goes_on = not at or choices.chance(85)
        if goes_on and backbone and not (at and choices.chance(20 if profile.length == 100 else 65)):
            for _ in range(backbone[1]):
                backbone[0](draft, choices.integer(3, 8))
        elif goes_on:
            draft.statements(choices.integer(3, 8))
        choices.end_group()
        if not goes_on:
            return


def generate(choices: Choices, options: Options | None = None, graph: Graph | None = None) -> Module:
    """A well-typed module whose @main ends on every input. It ends with `graph`, if its features allow."""
    options = options or _DEFAULT
    profile = choices.pick(options.usable_profiles)
    draft = Generator(choices, options, profile)
    palette.choose_palette(draft)
    declared = _parameters(draft)

    trace = Trace(draft) if "traces" in draft.features else None

    def fill() -> Expr:
        _fill_main(draft, profile)
        if graph and compositions.can_hold(draft, graph):
            compositions.bind_graph(draft, graph)
        for feature, bind in _ONCE:
            if feature in draft.features:
                bind(draft)
        result = results.main_result(draft)
        return trace.closing(result) if trace else result

    body = draft.sequence(fill)
    body = trace.scattered(body) if trace else body
    used = set(walk(body))
    added = [each.expr for each in draft.inputs or () if isinstance(each.expr, Var) and each.expr in used]
    draft.functions[MAIN] = Function((*declared, *added), body)
    return draft.module()
