"""Turning static values into residual code."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...interp.observation import is_plain
from ...spec.module import Module
from ...spec.syntax import Construct, Expr, Function, Global, RefNew, Tuple, Var
from ...spec.trampoline import Step
from .values import Partial, Scope, Static, StaticData, StaticFunction, StaticRef, StaticTuple


class Reifier:
    """Each static value is bound once, so nothing is built twice and a reference keeps its identity."""

    def __init__(self, module: Module, residual_function: Callable[[StaticFunction], Step[Function]]) -> None:
        self.module = module
        self.residual_function = residual_function

    def atom(self, value: Partial) -> Step[Expr] | Expr:
        if not isinstance(value, Static):
            return value
        return value.residual or self._bind_with_writes(value)

    def atoms(self, values: Sequence[Partial]) -> Step[tuple[Expr, ...]]:
        atoms = []
        for value in values:
            atoms.append((yield self.atom(value)))
        return tuple(atoms)

    def _bind_with_writes(self, value: Static) -> Step[Expr]:
        home = value.home
        is_outermost, home.is_reifying = not home.is_reifying, True
        var = value.residual = Var(value.name, value.type)
        home.append(var, (yield self._definition(value)))
        if is_outermost:
            yield self._flush_writes(home)
            home.is_reifying = False
        return var

    def _flush_writes(self, home: Scope) -> Step[None]:
        while home.unwritten:
            ref = home.unwritten.pop()
            assert ref.residual is not None
            home.write(ref.residual, (yield self.atom(ref.contents)))

    def _definition(self, value: Static) -> Step[Expr]:
        if isinstance(value, StaticTuple):
            return Tuple((yield self.atoms(value.fields)))
        if isinstance(value, StaticData):
            return Construct(value.constructor, (yield self.atoms(value.fields)))
        if isinstance(value, StaticRef):
            return RefNew((yield self.atom(self._first_contents(value))))
        assert isinstance(value, StaticFunction)
        if value.global_name is not None:
            return Global(value.global_name)
        function: Function = yield self.residual_function(value)
        return function

    def _first_contents(self, ref: StaticRef) -> Partial:
        """What to allocate the reference with. Contents that might refer back to it are written later."""
        ref.home.store.learn(ref, ref.contents, ref.home)
        if ref.contents is ref.initial or not isinstance(ref.contents, Static):
            return ref.contents
        if is_plain(self.module, ref.contents.type):
            return ref.contents
        ref.home.unwritten.append(ref)
        return ref.initial
