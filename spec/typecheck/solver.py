"""Solving the constraints that the typing rules generate, over a whole module."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from ..errors import RelayError, TypeCheckError
from ..syntax import Expr, Function, Match
from ..types import FunctionType, Type
from .messages import TypeErrors
from .unify import Hole, Mismatch, Unifier, resolve

T = TypeVar("T")


class Solver(Unifier):
    def __init__(self) -> None:
        super().__init__()
        self.types: dict[Expr, Type] = {}
        self.callees: dict[Expr, Type] = {}
        self.definitions: dict[Expr, Expr] = {}
        self.postponed: dict[Expr, str] = {}
        self.errors = TypeErrors(self.types, self.definitions)
        self._signatures: dict[Function, FunctionType] = {}
        self._running_postponed = False

    def signature(self, function: Function) -> FunctionType:
        """The function's type as written, with a hole for whatever is not."""
        if function not in self._signatures:
            parameters = [param.annotation or Hole() for param in function.params]
            self._signatures[function] = FunctionType(parameters, function.result_type or Hole())
        return self._signatures[function]

    def record(self, node: Expr, found: Type) -> Type:
        found = resolve(found)
        earlier = self.types.setdefault(node, found)
        if earlier is not found and not self._try_unify(earlier, found):
            message = f"a node that two definitions share is both {resolve(earlier)} and {found}"
            raise TypeCheckError(message, node.span, rule="T-Share")
        return found

    def expect(
        self, what: str, expected: Type, node: Expr, at: Expr, rule: str, widening: Collection[Hole] = ()
    ) -> Type:
        """Check that `node`, a child of `at`, is compatible with `expected`, and return their join."""
        try:
            join = self.unify(expected, self.types[node], widening)
        except Mismatch:
            raise self.errors.mismatch(what, expected, node, at, rule) from None
        self._run_postponed()
        return join

    def expect_arguments(
        self,
        callee: str,
        parameters: Sequence[Type],
        args: Sequence[Expr],
        at: Expr,
        rule: str,
        widening: Collection[Hole],
    ) -> None:
        if len(parameters) != len(args):
            message = f"{callee} takes {len(parameters)} argument(s), but got {len(args)}"
            raise TypeCheckError(message, at.span, rule=rule)
        for position, (parameter, arg) in enumerate(zip(parameters, args, strict=True), 1):
            self.expect(f"argument {position} of {callee}", parameter, arg, at, rule, widening)

    def expect_pattern(self, pattern: Type, matched: Type, at: Match) -> None:
        if not self._try_unify(pattern, matched):
            message = f"a pattern for {resolve(pattern)} is matched against {resolve(matched)}"
            raise TypeCheckError(message, at.span, rule="T-Pattern")

    def when_known(
        self, node: Expr, unknown: Callable[[], Hole | None], conclude: Callable[[], Type], rule: str
    ) -> Type:
        """The type that `conclude` gives `node`. While `unknown` finds a hole, the answer is postponed."""
        if unknown() is None:
            return self.located(node, conclude)
        result = Hole()

        def attempt() -> None:
            if hole := unknown():
                hole.waiting.append(attempt)
                return
            del self.postponed[node]
            if not self._try_unify(result, found := self.located(node, conclude)):
                message = f"this has type {resolve(found)}, but is used as {resolve(result)}"
                raise TypeCheckError(message, node.span, rule=rule, notes=self.errors.history(node))

        self.postponed[node] = rule
        attempt()
        return result

    def located(self, node: Expr, conclude: Callable[[], T]) -> T:
        """What `conclude` gives. An error that it raises is reported at `node`."""
        try:
            return conclude()
        except RelayError as error:
            notes = self.errors.history(node)
            raise type(error)(error.message, node.span, rule=error.rule, notes=notes) from None

    def _try_unify(self, first: Type, second: Type) -> bool:
        try:
            self.unify(first, second)
        except Mismatch:
            return False
        self._run_postponed()
        return True

    def _run_postponed(self) -> None:
        if self.ready and not self._running_postponed:
            self._running_postponed = True
            while self.ready:
                self.ready.pop()()
            self._running_postponed = False
