"""What programs may hold, and what they should have more of."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any, Final, NamedTuple

from ...spec.errors import InputError
from ...spec.module import Module
from ...spec.operators import OPERATORS, Axes, Axis, Operator, OperatorTable
from ...spec.syntax import Function, If, Let, Match, OpCall, RefNew, Tuple, walk
from ...spec.types import DTYPES, FLOATS, NUMPY_DTYPES, TensorType, subtypes

CHECKPOINT: Final = "annotation.checkpoint"


class Feature(NamedTuple):
    """`share` is the percentage of programs that may use it. It is never used without all of `needs`."""

    summary: str
    share: int
    needs: tuple[str, ...] = ()


_EFFECTS: Final = ("let", "tuples", "references")

# A feature stands after those that it needs.
FEATURES: Final[Mapping[str, Feature]] = {
    "let": Feature("let bindings, also as operands and as the values of lets", 94),
    "tuples": Feature("tuples, projections, and operators that take or give tuples", 92),
    "if": Feature("conditionals", 60),
    "references": Feature("ref, ref_read and ref_write", 60),
    "closures": Feature("local functions", 55),
    "globals": Feature("global functions besides @main", 35),
    "recursion": Feature("recursive local functions, and mutually recursive globals", 45),
    "higher_order": Feature("functions as arguments, results, fields and contents", 55, ("closures",)),
    "data": Feature("data types and match", 30),
    "partial_match": Feature("match?", 35, ("data",)),
    "polymorphism": Feature("type parameters on globals and on data types", 45, ("let",)),
    "dynamic": Feature("? sizes", 12, ("let",)),
    "empty": Feature("tensors with a size of 0", 50),
    "sharing": Feature("graph nodes with more than one use", 45),
    "shadowing": Feature("variables of the same name", 20),
    "checkpoint": Feature(CHECKPOINT, 12),
    "main_references": Feature("references in @main's parameters and result", 40, ("references",)),
    "main_functions": Feature("functions in @main's parameters and result", 40, ("higher_order",)),
    "main_data": Feature("data in @main's parameters and result", 60, ("data",)),
    "dead_code": Feature("bindings and globals left unused on purpose", 50),
    "repeats": Feature("equal and nearly equal subexpressions", 65),
    "constants": Feature("operators called on constants alone", 40),
    "identities": Feature("graphs of arithmetic with zeros and ones, casts and reshapes", 20),
    "compositions": Feature("small graphs of connected calls, with operands and attributes in common", 10),
    "guards": Feature("calls that can trap, behind a condition that rules it out", 25, ("if",)),
    "networks": Feature("graphs around a convolution or a pooling", 4),
    "histories": Feature(
        "many writes and reads of a few references, through aliases and inside other constructs", 25, _EFFECTS
    ),
    "traces": Feature("writes to a log that show the order of evaluation", 25, _EFFECTS),
    "nesting": Feature("any construct directly inside any other, only in the profile `nesting`", 0),
    "ladders": Feature("a graph that doubles its sharing at each of up to 24 levels", 2, ("sharing",)),
    "long_chains": Feature("a chain of 1,500 bindings, only in the profile `deep`", 0),
}

FEATURE_OF_NODE: Final[Mapping[type, str]] = {
    Let: "let",
    Tuple: "tuples",
    If: "if",
    RefNew: "references",
    Function: "closures",
    Match: "data",
}

# Features that `gradient` refuses, or that leave nothing to differentiate.
_NOT_DIFFERENTIABLE: Final = frozenset(
    {"main_references", "main_functions", "dynamic", "constants", "compositions", "guards", "traces"}
)
_CONTROL: Final = ("if", "references", "closures", "globals", "recursion", "data", "dynamic")


class Profile(NamedTuple):
    """`stressed` features are always on, and used more. "operators" stresses calls from the whole table.

    `likely` features are on in most programs. `length` scales the number of statements, in percent.
    """

    stressed: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    likely: tuple[str, ...] = ()
    length: int = 65


_INDIRECTION: Final = ("if", "closures", "higher_order", "recursion", "globals", "sharing")
_IDIOMS: Final = ("identities", "constants", "compositions", "guards", "networks", "checkpoint")

PROFILES: Final[Mapping[str, Profile]] = {
    "general": Profile(),
    "effects": Profile(("references",), ("networks",)),
    "stores": Profile(("histories",), (*_IDIOMS, "traces", "dynamic"), _INDIRECTION, length=30),
    "order": Profile(("traces",), _IDIOMS, ("if", "closures", "sharing", "dead_code"), length=50),
    "functions": Profile(("closures", "globals", "recursion"), _IDIOMS, length=50),
    "data": Profile(("data",), _IDIOMS, ("main_data",), length=50),
    "sharing": Profile(("sharing",)),
    "repeats": Profile(("repeats",)),
    "dynamic": Profile(("dynamic",), ("networks",)),
    "constants": Profile(("constants",), (*_CONTROL, "identities", "networks"), length=100),
    "operators": Profile(("operators",), (*_CONTROL, *_IDIOMS[:-1], "dead_code"), length=100),
    "algebra": Profile(
        ("identities",), ("recursion", "data", "globals", "networks", "references"), length=50
    ),
    "compositions": Profile(("compositions",), (*_CONTROL, *_IDIOMS, "dead_code"), length=50),
    "networks": Profile(("networks",), ("recursion", "data", "globals", "closures", "identities"), length=30),
    "nesting": Profile(
        ("nesting",), (*_IDIOMS, "dynamic", "histories"), ("if", "references", "closures", "data"), length=15
    ),
    "deep": Profile(("long_chains",)),
}

MIXED: Final = (
    *("general", "stores", "stores", "order") * 4,
    *("effects", "functions", "data", "repeats", "operators", "constants", "algebra") * 2,
    *("operators", "constants") * 2,
    *("compositions",) * 3,
    *("nesting",) * 6,
    *("algebra", "functions", "sharing", "dynamic", "networks"),
)


@dataclass(frozen=True)
class Options:
    """Filters are exact: a feature, operator or dtype that is left out never appears.

    - `operators` is None for the whole `table`. `focus` names operators to call far more often.
    - `differentiable` gives programs that `gradient` takes, with float parameters and results.
    - Each program follows one of `profiles`. Name one twice for twice the share.
    - `size` is about the largest number of nodes.
    """

    features: Collection[str] = frozenset(FEATURES)
    operators: Collection[str] | None = None
    dtypes: Collection[str] = NUMPY_DTYPES
    differentiable: bool = False
    table: OperatorTable = field(default_factory=lambda: OPERATORS, hash=False, repr=False)
    profiles: Collection[str] = MIXED
    focus: Collection[str] = ()
    size: int = 80

    def __post_init__(self) -> None:
        settle = partial(object.__setattr__, self)
        settle("features", frozenset(_known("feature", self.features, FEATURES)))
        if self.operators is not None:
            settle("operators", frozenset(_known("operator", self.operators, self.table)))
        dtypes = _known("dtype", self.dtypes, DTYPES)
        settle("dtypes", tuple(dtype for dtype in DTYPES if dtype in dtypes))
        settle("profiles", _known("profile", self.profiles, PROFILES))
        settle("focus", tuple(sorted(_known("operator", self.focus, self.table))))
        if not self.dtypes or not self.profiles:
            raise InputError("programs need at least one dtype and one profile")
        if self.differentiable and not any(dtype in FLOATS for dtype in self.dtypes):
            raise InputError(f"differentiable programs need a float dtype, not only {', '.join(self.dtypes)}")
        if not 1 <= self.size <= 2000:
            raise InputError(f"the size of a program must be from 1 to 2000, not {self.size}")

    def without(self, *features: str) -> Options:
        return replace(self, features=set(self.features) - set(_known("feature", features, FEATURES)))

    def within(self, *, operators: Iterable[str] | None = None, dtypes: Iterable[str] = DTYPES) -> Options:
        """These options, less any operator or dtype that is not named."""
        allowed = self.table if self.operators is None else self.operators
        kept = self.operators if operators is None else set(allowed).intersection(operators)
        return replace(self, operators=kept, dtypes=set(self.dtypes).intersection(dtypes))

    def allows(self, module: Module) -> bool:
        """Whether the module has only operators, dtypes and kinds of node that these options allow."""
        nodes = [node for function in module.functions.values() for node in walk(function.body)]
        types = {inner for node in nodes for inner in subtypes(module.typing.type_of(node))}
        return (
            all(node.op in self.usable_operators for node in nodes if isinstance(node, OpCall))
            and all(each.dtype in self.dtypes for each in types if isinstance(each, TensorType))
            and all(FEATURE_OF_NODE.get(type(node)) in (None, *self.usable_features) for node in nodes)
        )

    @cached_property
    def usable_features(self) -> frozenset[str]:
        """`features`, less those that the other options rule out."""
        usable = set(self.features) - (_NOT_DIFFERENTIABLE if self.differentiable else set())
        if "bool" not in self.dtypes:
            usable.discard("if")
        for name, feature in FEATURES.items():
            if not usable.issuperset(feature.needs):
                usable.discard(name)
        return frozenset(usable)

    @cached_property
    def usable_profiles(self) -> tuple[Profile, ...]:
        """`profiles`. One whose stressed features are off is replaced by `functions`, if that is named."""
        named = [PROFILES[name] for name in self.profiles]
        usable = self.usable_features | {"operators"}
        kept = [each for each in named if not each.stressed or usable.intersection(each.stressed)]
        substitutes = [PROFILES["functions"]] if PROFILES["functions"] in kept else []
        return tuple(kept + substitutes * (len(named) - len(kept)) or named)

    @cached_property
    def usable_operators(self) -> Mapping[str, Operator]:
        """An operator that the table does not list is drawn only if it is named."""
        names = [*self.table, *sorted(self.operators or ()), *self.focus]
        return {
            name: operator
            for name, operator in zip(names, map(self.table.__getitem__, names), strict=True)
            if (self.operators is None or name in self.operators)
            and (name != CHECKPOINT or "checkpoint" in self.features)
            and (operator.gradient is not None or not self.differentiable)
        }

    @cached_property
    def weighted_operators(self) -> tuple[Operator, ...]:
        """The operators to draw from, each as often as its weight."""
        usable = self.usable_operators
        weighted = [each for each in usable.values() for _ in range(_weight(each))]
        focused = [usable[name] for name in self.focus if name in usable]
        return (*focused * (2 * len(weighted) // max(len(focused), 1)), *weighted)

    @cached_property
    def algebraic_operators(self) -> tuple[Operator, ...]:
        """The operators with laws that rewrites rest on, each as often as it has such traits."""
        weighted = [each for each in self.usable_operators.values() for _ in range(_laws(each))]
        return tuple(weighted) or self.weighted_operators

    def __reduce__(self) -> tuple[Any, ...]:
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        if self.table is OPERATORS:
            del given["table"]
        return partial(Options, **given), ()


def _weight(operator: Operator) -> int:
    """How often to draw an operator: more often the more attributes, operands and axes it has."""
    kinds = [getattr(each.kind, "kind", each.kind) for each in operator.attributes]
    has_axes = any(isinstance(kind, Axis | Axes) for kind in kinds)
    return 2 + min(len(kinds) + len(operator.operands) // 2 + 2 * has_axes, 3)


def _laws(operator: Operator) -> int:
    traits = operator.traits
    is_arithmetic = traits.elementwise and bool(traits.linear_in) and len(operator.operands) == 2
    return (
        bool(traits.linear_in)
        + traits.commutative
        + traits.selects_maximum
        + 2 * traits.bilinear
        + 6 * is_arithmetic
    )


def _known(kind: str, names: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    given = (names,) if isinstance(names, str) else tuple(names)
    for name in given:
        if name not in known:
            close = get_close_matches(str(name), known, n=3)
            if close:
                raise InputError(f"there is no {kind} `{name}`; did you mean {' or '.join(close)}?")
            raise InputError(f"there is no {kind} `{name}`; there are {', '.join(known)}")
    return given
