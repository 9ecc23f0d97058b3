"""The model of a program's caller: the code that calls @main and owns the functions passed to it.

Control goes to the caller on a return, and on a call of a function that was passed in. The caller is then
shown a value and the heap. Its response is an uninterpreted function of everything it has been shown.

A closure is shown by its behaviour: it is run on arbitrary arguments, in an arbitrary state of the heap.
The cells that it uses are published first, as if the caller could reach them, which only makes the claim
stronger. If two programs differ in a closure then they do so in one call of one closure. So one set of
arbitrary arguments serves all closures, and a free variable picks the one that is called. A trap of the
source in that closure then excuses the target in that closure only.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Final, NamedTuple

import z3

from ...interp.values import Closure, Data, Value
from ...spec.errors import Trap
from ...spec.module import MAIN, Module
from ...spec.trampoline import Step
from ...spec.types import HAS_PARAMETER, DataType, FunctionType, TupleType, Type, without_sizes
from .encoding import first_that_holds
from .evaluator import Shared, SymbolicEvaluator
from .logic import NOTHING, TRUE, VALUE, Term, both, choose, either, equal, implies, negation
from .store import Cell, Write, in_order, may_alias
from .values import Choice, Unknown, UnknownFunction, UnknownRef

_DEEPEST_CLOSURE: Final = 6


class CutOff(NamedTuple):
    """A path that was not followed to its end, and why."""

    path: Term
    reason: str


class Callback(NamedTuple):
    path: Term
    function: UnknownFunction
    result: Value


class OpenEvaluator(SymbolicEvaluator):
    """A symbolic evaluator with a model of the caller.

    `depth` counts the function bodies that are being run on arbitrary arguments. It names their variables.
    """

    def __init__(self, module: Module, shared: Shared) -> None:
        super().__init__(module, shared)
        self.depth = 0
        self.cuts: list[CutOff] = []
        self.callbacks: list[Callback] = []

    def cut_off(self, reason: str) -> Trap:
        self.cuts.append(CutOff(both(*self.path), reason))
        return Trap(reason)

    def run_main(self, signature: FunctionType, args: Sequence[Value]) -> Step[Term]:
        return self._call_and_return(self.instance(MAIN, signature), args, signature.result)

    def apply(self, function: Value, args: Sequence[Value]) -> Step[Value]:
        return (
            self._call_out(function, args)
            if isinstance(function, UnknownFunction)
            else super().apply(function, args)
        )

    def _call_out(self, function: UnknownFunction, args: Sequence[Value]) -> Step[Value]:
        message = yield self.show(tuple(args), TupleType(function.type.parameters), TRUE)
        world = yield self.yield_to_caller(self.theory.apply("call", [function.term, message]))
        self.store.enter_world(world, sized=self.shared.sized)
        result = self.encoding.decode(
            self.theory.apply("answer", [world]), function.type.result, self.store.state.origin
        )
        self.callbacks.append(Callback(both(*self.path), function, result))
        return result

    def _call_and_return(self, function: Closure, args: Sequence[Value], result_type: Type) -> Step[Term]:
        result = yield self.apply(function, args)
        return (yield self.yield_to_caller((yield self.show(result, result_type, TRUE))))

    def yield_to_caller(self, message: Term) -> Step[Term]:
        """The world once the caller has seen the message and the heap."""
        heap = yield self._heap()
        return self.theory.apply("turn", [self.store.state.world, message, heap])

    def _heap(self) -> Step[Term]:
        shown: list[tuple[Write, Term]] = []
        # Showing a value can publish more cells, which lengthens the log.
        while len(shown) < len(self.store.state.log):
            write, *later = self.store.state.log[len(shown) :]
            shown.append((write, (yield self._show_written(write, later))))
        if not any(write.contents.contains & HAS_PARAMETER for write, _ in shown):
            shown.sort(key=lambda each: str(without_sizes(each[0].contents)))  # These cannot alias.
        heap = self.store.callers_heap(self.store.state.world)
        for write, term in shown:
            heap = z3.Store(heap, write.address, choose(write.guard, term, heap[write.address]))
        return heap

    def _show_written(self, write: Write, later: Sequence[Write]) -> Step[Term]:
        if not self.encoding.is_plain(write.contents):
            aliases = (each for each in later if may_alias(each.contents, write.contents))
            lost = either(*(both(each.guard, equal(each.address, write.address)) for each in aliases))
            return (yield self.show(write.value, write.contents, both(write.guard, negation(lost))))
        # Writing back what was there is the same as not writing.
        state, term = self.store.state, self.encoding.encode(write.value)
        old = self.store.callers_heap(state.world)[write.address]
        unchanged = equal(term, self.encoding.encode(self.encoding.decode(old, write.contents, state.origin)))
        return choose(unchanged, old, term)

    def show(self, value: Value, type_: Type, guard: Term) -> Step[Term]:
        """The term for a value that the caller gets where the guard holds."""
        if self.encoding.is_plain(type_):
            return self.encoding.encode(value)
        self.theory.seconds_left()
        terms = []
        if isinstance(value, Choice):
            for inner, option in value.options:
                terms.append((inner, (yield self.show(option, type_, both(guard, inner)))))
            return first_that_holds(terms)
        if isinstance(value, tuple | Data):
            name, fields = (value.constructor, value.fields) if isinstance(value, Data) else ("", value)
            types = self.module.variants(type_)[name] if isinstance(type_, DataType) else type_.parts
            for field, field_type in zip(fields, types, strict=True):
                terms.append((yield self.show(field, field_type, guard)))
            return self.encoding.compound(name, terms)
        if isinstance(value, UnknownRef):
            return self.theory.apply("reference", [value.term])
        if isinstance(value, Unknown):
            return value.term
        return (yield self.show_own(value, type_, guard))

    def show_own(self, value: Cell | Closure, type_: Type, guard: Term) -> Step[Term]:
        if isinstance(value, Cell):
            return self.theory.apply("reference", [self.store.publish(value, guard)])
        assert isinstance(type_, FunctionType)
        called = both(guard, z3.Int(f"closure called at {self.depth}") == self.store.take_address(guard))
        published: list[Cell] = []
        while True:
            cuts = len(self.cuts)
            ending, private = yield self._try_closure(value, type_, called, published)
            if not private:
                break
            del self.cuts[cuts:]
            for cell in private:
                self.store.publish(cell, guard)
            published += private
        self.require(implies(called, ending.returns))
        return self.theory.apply(
            "function", [choose(called, ending.value if ending.state else NOTHING, NOTHING)]
        )

    def _try_closure(
        self, closure: Closure, type_: FunctionType, called: Term, published: Sequence[Cell]
    ) -> Step[tuple[Value, list[Cell]]]:
        """The outcome of an arbitrary call, and the private cells that it used, which must be published."""
        state = self.store.state.branch()
        state.slots |= {cell: state.slots[cell]._replace(public=TRUE) for cell in published}
        touched_before, self.store.touched = self.store.touched, set()
        self.depth += 1
        try:
            ending = yield self.branch(called, partial(self._call_arbitrarily, closure, type_), state)
            return ending, in_order(self.store.touched & self.store.state.slots.keys())
        finally:
            self.depth -= 1
            self.store.touched = touched_before

    def _call_arbitrarily(self, closure: Closure, type_: FunctionType) -> Step[Term]:
        if self.depth > _DEEPEST_CLOSURE:
            raise self.cut_off(f"closures that hand out closures were cut off {_DEEPEST_CLOSURE} levels deep")
        self.store.enter_world(z3.Const(f"world at {self.depth}", VALUE), sized=self.shared.sized)
        arbitrary = z3.Const(f"arguments at {self.depth}", VALUE)
        args = self.encoding.decode(arbitrary, TupleType(type_.parameters), self.store.state.origin)
        return self._call_and_return(closure, args, type_.result)
