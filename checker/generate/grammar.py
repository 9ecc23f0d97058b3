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
    large_programs,
    operators,
    program_types,
    recursion,
    reference_accesses,
    repetition,
    results,
    values,
)
from .builder import Builder
from .evaluation_order import Trace
from .graphs import Graph
from .options import FEATURES, Options, Profile
from .scope import Typed

_STRESS: Final = 3
_LIKELY: Final = 75
_MAX_DEPTH: Final = 10
_OPERATORS: Final = "operators"
_DEFAULT: Final = Options()


class Production(NamedTuple):
    """A way to make code. It needs all the features in `needs`, and a profile can stress the first."""

    make: Callable[..., Any]
    weight: int
    needs: tuple[str, ...] = ()


# `make(builder, size)` adds to the open sequence. The simplest come first, since choices shrink that way.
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
    Production(reference_accesses.bind_history, 2, ("histories",)),
    Production(effects.bind_factory, 2, ("closures", "references", "let")),
    Production(dynamic.bind_other_size, 2, ("dynamic",)),
    Production(values.bind_branch, 3, ("if",)),
    Production(functions.bind_closure, 3, ("closures",)),
    Production(functions.bind_call, 2),
    Production(repetition.bind_shared, 2, ("sharing",)),
    Production(repetition.bind_repeated, 3, ("repeats",)),
    Production(repetition.bind_similar_calls, 2, ("repeats",)),
    Production(repetition.bind_spread, 2, ("repeats",)),
    Production(repetition.bind_spread, 1, ("sharing",)),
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

# Under a profile that stresses the feature, @main consists mostly of this statement, this many at a time.
_MAIN_STATEMENTS: Final[Mapping[str, tuple[Callable[[Builder, int], None], int]]] = {
    "histories": (reference_accesses.bind_history, 1),
    _OPERATORS: (operators.bind_call, 3),
    "constants": (operators.bind_constant_call, 5),
    "identities": (compositions.bind_identity, 1),
    "compositions": (compositions.bind_composition, 1),
    "data": (data.bind_match, 1),
    "closures": (functions.bind_closure, 1),
    "nesting": (values.bind_nested, 1),
    "networks": (compositions.bind_network, 1),
}
_ONCE: Final = (("ladders", large_programs.bind_doubling_graph), ("long_chains", large_programs.bind_chain))

# `make(builder, goal, size)` gives an expression of the goal's type, or None.
_ANY_TYPE: Final = (
    Production(values.eliminate, 4),
    Production(values.nested_let, 2, ("let",)),
    Production(values.projection, 1, ("tuples",)),
    Production(values.branch, 2, ("if",)),
    Production(effects.around_a_write, 2, ("references",)),
    Production(effects.through_a_cell, 1, ("references",)),
    Production(functions.applied_function, 1, ("closures",)),
    Production(data.match, 1, ("data",)),
    Production(repetition.shared, 3, ("sharing",)),
    Production(repetition.repeated, 2, ("repeats",)),
)
_TENSORS: Final = (
    Production(operators.arithmetic, 8),
    Production(operators.elementwise, 2, (_OPERATORS,)),
    Production(operators.comparison, 2),
    Production(operators.conversion, 1),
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
    Production(repetition.shared, 1, ("sharing",)),
)


class Generator(Builder):
    def __init__(self, choices: Choices, options: Options, profile: Profile) -> None:
        super().__init__(choices, options, _random_features(choices, options, profile))
        self._stressed = profile.stressed
        # Sizes are only aims. These two make sure that generation ends, whatever the choices.
        self._depth = 0
        self._steps_left = options.size
        self._statements, self._units = self._weighted(_STATEMENTS), self._weighted(_UNITS)
        by_type = (_CONSTRUCTS, _CONSTRUCTS) if "nesting" in self.features else (_TENSORS, _OTHERS)
        self._tensors, self._others = map(self._weighted, by_type)

    def _weighted(self, productions: Sequence[Production]) -> list[Callable[..., Any]]:
        available = self.features | {_OPERATORS}
        weighted: list[Callable[..., Any]] = []
        for make, weight, needs in productions:
            if available.issuperset(needs):
                weighted += [make] * (weight * _STRESS if needs and needs[0] in self._stressed else weight)
        return weighted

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
        weighted = (
            self._tensors if isinstance(goal, TensorType) else self._units if goal is UNIT else self._others
        )
        for _ in range(3):
            made: Expr | None = self.choices.pick(weighted)(self, goal, size - 1)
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

    def add_write(self) -> None:
        if self._has_room() and (effect := effects.write(self, 3)):
            effects.perform(self, effect)

    def block_result(self, goal: Type, size: int, since: int) -> Expr:
        return results.block_result(self, goal, size if self._has_room() else 0, since)


def _random_features(choices: Choices, options: Options, profile: Profile) -> frozenset[str]:
    """A random subset of the features, which makes rare combinations common in some programs."""
    stressed = options.usable_features.intersection(profile.stressed)
    chosen = set(stressed).union(*(FEATURES[name].needs for name in stressed))
    for name, feature in FEATURES.items():
        is_possible = name in options.usable_features and name not in profile.absent
        share = _LIKELY if name in profile.likely else feature.share
        if is_possible and chosen.issuperset(feature.needs) and choices.chance(share):
            chosen.add(name)
    return frozenset(chosen)


def _parameters(builder: Builder) -> list[Var]:
    types: list[Type] = [builder.tensor_types[0]]
    types += [program_types.any_type(builder) for _ in range(builder.choices.pick((0, 0, 1, 1, 2)))]
    if builder.may("main_references", 50):
        # Two references of one type may be aliases.
        types += [RefType(program_types.tensor_type(builder))] * builder.choices.integer(1, 2)
    if builder.may("main_functions", 50):
        types.append(program_types.function_type(builder))
    if builder.may("main_data", 50):
        types.append(builder.choices.pick(builder.data_instances))
    return [builder.declare(each) for each in types if program_types.may_cross_main(builder, each)]


def _fill_main(builder: Builder, profile: Profile) -> None:
    stressed = [name for name in profile.stressed if name in builder.features or name == _OPERATORS]
    statement = next((_MAIN_STATEMENTS[name] for name in stressed if name in _MAIN_STATEMENTS), None)
    if (statement is None or "nesting" in builder.features) and builder.may("references", 60):
        effects.bind_cell(builder, 2)
    # A gradient costs several times what other passes do, and grows with the program.
    length = profile.length // 2 if builder.options.differentiable else profile.length
    choices = builder.choices
    for at in range(math.ceil((1 + builder.options.size // 16) * length / 100)):
        choices.begin_group()
        goes_on = not at or choices.chance(85)
        if goes_on and statement and not (at and choices.chance(20 if profile.length == 100 else 65)):
            for _ in range(statement[1]):
                statement[0](builder, choices.integer(3, 8))
        elif goes_on:
            builder.statements(choices.integer(3, 8))
        choices.end_group()
        if not goes_on:
            return


def generate(choices: Choices, options: Options | None = None, graph: Graph | None = None) -> Module:
    """A well-typed module whose @main ends on every input. It ends with `graph`, if its features allow."""
    options = options or _DEFAULT
    profile = choices.pick(options.usable_profiles)
    builder = Generator(choices, options, profile)
    program_types.choose_types(builder)
    declared = _parameters(builder)

    trace = Trace(builder) if "traces" in builder.features else None

    def fill() -> Expr:
        _fill_main(builder, profile)
        if graph and compositions.can_hold(builder, graph):
            compositions.bind_graph(builder, graph)
        for feature, bind in _ONCE:
            if feature in builder.features:
                bind(builder)
        result = results.main_result(builder)
        return trace.closing(result) if trace else result

    body = builder.sequence(fill)
    body = trace.scattered(body) if trace else body
    used = set(walk(body))
    added = [each.expr for each in builder.inputs or () if isinstance(each.expr, Var) and each.expr in used]
    builder.functions[MAIN] = Function((*declared, *added), body)
    return builder.module()
