"""A program under construction: its scope, its definitions, and the rules that keep it well-formed.

Scope. A node may be used again only while every variable that it mentions is in scope, so wherever
`spec/sharing.py` places it, its variables are bound.

Termination. Recursion is bounded by a counter or by the size of a data value. The other way to loop is a
function that finds itself in a reference. So a program stores functions of one type only, `stored`, and the
body of such a function sees no function but those of that type that were made before it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final, TypeVar

from ...spec.module import DataDefinition, Module
from ...spec.operators.choices import Choices
from ...spec.syntax import ATOMS, Call, Expr, Function, Global, Let, Projection, RefRead, Var, free_vars
from ...spec.types import ANY, DataType, FunctionType, RefType, TensorType, TupleType, Type, subtypes
from .options import Options
from .scope import Binding, Route, Typed, fresh_copy

T = TypeVar("T")

_STEMS: Final = {TensorType: "v", TupleType: "t", RefType: "r", FunctionType: "f", DataType: "d"}
_MAX_INPUTS: Final = 20
_MAX_ELEMENTS: Final = 400


class Builder(ABC):
    def __init__(self, choices: Choices, options: Options, features: frozenset[str]) -> None:
        self.choices = choices
        self.options = options
        self.features = features
        self.functions: dict[str, Function] = {}
        self.data_types: dict[str, DataDefinition] = {}
        self.globals: list[Binding] = []
        # The types that this program keeps coming back to, so that its values fit one another.
        self.tensor_types: list[TensorType] = []
        self.data_instances: list[DataType] = []
        self.stored: FunctionType | None = None
        # Every `?` stands for this size when the program runs.
        self.extent = 2
        self.max_elements = _MAX_ELEMENTS
        # @main's parameters that are added as they are needed. None inside another global.
        self.inputs: list[Binding] | None = []
        self.scope: list[Binding] = []
        # Nodes that may be shared or repeated here.
        self.built: list[Typed] = []
        self._lets: list[tuple[Var, Expr]] = []
        self._names = 0
        self._last_used: Binding | None = None
        self._graph_share = (
            choices.pick((0, 0, 30, 90)) if "sharing" in features else choices.pick((0, 0, 30))
        )

    @abstractmethod
    def expression(self, goal: Type, size: int) -> Expr:
        """An expression of exactly this type, of about `size` nodes."""

    @abstractmethod
    def statements(self, size: int) -> None:
        """Add bindings and effects to the open sequence."""

    @abstractmethod
    def add_write(self) -> None:
        """Add a write to the open sequence, if a reference is in scope."""

    @abstractmethod
    def block_result(self, goal: Type, size: int, since: int) -> Expr:
        """An expression that depends on what is still unused in `scope[since:]`."""

    def continue_from(self, module: Module) -> None:
        """Make code for a place in this module, whose parameters stay as they are."""
        self.functions, self.data_types, self.inputs = dict(module.functions), dict(module.data_types), None

    def may(self, feature: str, percent: int) -> bool:
        return feature in self.features and self.choices.chance(percent)

    def recent(self, options: Sequence[T]) -> T:
        """One of the options, more likely a late one."""
        last = len(options) - 1
        return (
            options[last - min(self.choices.integer(0, last), self.choices.integer(0, last))]
            if last
            else options[0]
        )

    def name(self, stem: str) -> str:
        self._names += 1
        name = f"{stem}{self._names}"
        return self.name(stem) if name in self.functions else name

    def variable(self, type_: Type, *, annotated: bool = True) -> Var:
        name = (
            self.choices.pick("ab")
            if "shadowing" in self.features
            else self.name(_STEMS.get(type(type_), "p"))
        )
        return Var(name, type_ if annotated else None)

    def declare(self, type_: Type, *, annotated: bool = True) -> Var:
        """A new variable, in scope from now on."""
        var = self.variable(type_, annotated=annotated)
        self.scope.append(Binding(var, type_))
        return var

    def new_input(self, type_: Type) -> Var | None:
        if self.inputs is None or len(self.inputs) >= _MAX_INPUTS:
            return None
        var = Var(self.name("x"), type_)
        self.inputs.append(Binding(var, type_))
        self.inputs[-1].used = True
        return var

    def module(self) -> Module:
        return Module(self.functions, self.data_types, self.options.table)

    # Types

    def types_within(self, root: Type) -> Sequence[Type]:
        return self.module().types_within(root) if self.data_types else list(subtypes(root))

    def is_storable(self, type_: Type) -> bool:
        return isinstance(type_, TensorType) or all(
            each is self.stored for each in subtypes(type_) if isinstance(each, FunctionType)
        )

    def at_run_time(self, type_: Type) -> Type:
        if isinstance(type_, TensorType):
            return TensorType((self.extent if size is ANY else size for size in type_.shape), type_.dtype)
        return type_.with_parts(map(self.at_run_time, type_.parts))

    # Sequences and blocks

    def bind(self, expr: Expr, type_: Type, *, as_let: bool = False) -> Binding:
        """Give a value a name in the open sequence: by a let, or as a graph node."""
        as_node = not as_let and self._graph_share and self.choices.chance(self._graph_share)
        if "let" in self.features and not as_node:
            var = self.variable(type_, annotated=self.choices.chance(12))
            self.let(var, expr)
            expr = var
        only_called = isinstance(type_, FunctionType) and "higher_order" not in self.features
        binding = Binding(expr, type_, only_called=only_called)
        self.scope.append(binding)
        return binding

    def progress(self) -> int:
        return len(self._lets) + len(self.scope)

    def let(self, var: Var, value: Expr) -> None:
        self._lets.append((var, value))

    def sequence(self, fill: Callable[[], Expr], *, is_private: bool = False) -> Expr:
        """What `fill` returns, under the lets that it adds. Its bindings end with it.

        One of its nodes may be used again outside, and so be evaluated earlier, unless it is `is_private`.
        """
        outer = self.scope, self.built, self._lets
        self.scope, self.built, self._lets = self.scope[:], self.built[:], []
        result = fill()
        for var, value in reversed(self._lets):
            result = Let(var, value, result)
        inner = [each for each in self.built[-3:] if each not in outer[1]]
        self.scope, self.built, self._lets = outer
        if inner and not is_private and ("sharing" in self.features or "repeats" in self.features):
            self._offer_outside(self.choices.pick(inner))
        return result

    def block(self, goal: Type, size: int, since: int | None = None) -> Expr:
        """The body of a function, a branch or a clause."""
        start = len(self.scope) if since is None else since

        def fill() -> Expr:
            spent = self.choices.integer(0, size - 2) if size > 3 else 0
            self.statements(spent)
            return self.block_result(goal, size - spent, start)

        return self.sequence(fill)

    def enter_function(self, type_: FunctionType) -> tuple[Var, ...]:
        """Declare a function's parameters, in a sequence that was opened for it."""
        if type_ is self.stored:
            self.scope = [each for each in self.scope if self._cannot_reach_itself(each)]
            self.built = []
        return tuple(self.declare(each) for each in type_.parameters)

    @contextmanager
    def at_top_level(self) -> Iterator[None]:
        outer = self.scope, self.built, self.inputs
        self.scope, self.built, self.inputs = [], [], None
        yield
        self.scope, self.built, self.inputs = outer

    def _offer_outside(self, node: Typed) -> None:
        visible = {binding.expr for binding in self.visible()}
        if visible.issuperset(free_vars(node.expr)):
            self.built.append(node)

    def _cannot_reach_itself(self, binding: Binding) -> bool:
        if not isinstance(binding.expr, Var):
            return False
        holds_function = any(isinstance(each, FunctionType) for each in self.types_within(binding.type))
        return binding.type is self.stored or not holds_function

    # Using what is in scope

    def visible(self) -> list[Binding]:
        bindings = [*self.globals, *(self.inputs or ()), *self.scope]
        if "sharing" in self.features:
            return bindings
        return [each for each in bindings if not each.used or isinstance(each.expr, ATOMS)]

    def prefer_unused(self, bindings: Sequence[Binding]) -> Binding:
        unused = [each for each in bindings if not each.used]
        return self.recent(unused if unused and not self.choices.chance(25) else bindings)

    def existing(self, goal: Type, size: int = 0) -> Expr | None:
        """A value from the scope: as it is, or projected, read and, if `size` allows, called.

        Seldom the one used last: equal branches, or a write of what is there already, would hide mistakes.
        """
        found = [each for each in self.visible() if goal in (each.routes if size > 0 else each.plain)]
        if self._last_used in found and isinstance(goal, TensorType) and not self.choices.chance(30):
            found.remove(self._last_used)
        if not found:
            return None
        binding = self.prefer_unused(found)
        routes = (binding.routes if size > 0 else binding.plain)[goal]
        return self.follow(binding, self.choices.pick(routes) if len(routes) > 1 else routes[0], size)

    def existing_of(self, kind: type[Type]) -> Typed | None:
        """A value from the scope, of any type of this kind."""
        found = [each for each in self.visible() if any(type(reached) is kind for reached in each.plain)]
        return self.part_of(self.prefer_unused(found), kind) if found else None

    def part_of(self, binding: Binding, kind: type[Type], size: int = 0) -> Typed | None:
        routes = binding.routes if size > 0 else binding.plain
        ways = [(reached, route) for reached in routes if type(reached) is kind for route in routes[reached]]
        if not ways:
            return None
        reached, route = self.choices.pick(ways) if len(ways) > 1 else ways[0]
        return Typed(self.follow(binding, route, size), reached)

    def follow(self, binding: Binding, route: Route = (), size: int = 0) -> Expr:
        expr = binding.expr
        if isinstance(expr, Global):
            expr = Global(expr.name)
        elif binding.used and "sharing" not in self.features:
            expr = self.again(expr)
        binding.used, self._last_used = True, binding
        first = binding.first_argument
        for step in route:
            if isinstance(step, FunctionType):
                given = (first(),) if first else ()
                expr, first = (
                    Call(expr, given + self.expressions(step.parameters[len(given) :], size - 1)),
                    None,
                )
            else:
                expr = Projection(expr, step) if isinstance(step, int) else RefRead(expr)
        return expr

    def expressions(self, goals: Sequence[Type], size: int) -> tuple[Expr, ...]:
        """One expression per goal. One of them gets most of the size."""
        large = self.choices.integer(0, len(goals) - 1) if len(goals) > 1 and size > 2 else 0
        small = size // (2 * len(goals) or 1)
        rest = size - small * (len(goals) - 1)
        return tuple([self.expression(goal, rest if at == large else small) for at, goal in enumerate(goals)])

    def again(self, expr: Expr) -> Expr:
        """A second use of an expression: the same node where sharing is allowed, or else a copy."""
        return expr if isinstance(expr, Var) or self.may("sharing", 70) else fresh_copy(expr)

    def checked(self, expr: Expr, type_: Type) -> Expr:
        """The expression under an annotation, which settles its type."""
        var = self.variable(type_)
        return Let(var, expr, var)
