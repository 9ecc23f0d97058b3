"""The symbolic store.

A reference that the program makes is a `Cell`, whose contents are simply known. Once a caller can reach
it, it is published: it gets the next address and lives in the heap, like the references that were passed
in. The heap is what the caller last left there, and a log of the writes since.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Final, NamedTuple

import z3

from ...interp.values import Ref, Store, Value
from ...spec.types import HAS_PARAMETER, UNIT, Type, without_sizes
from .encoding import Encoding
from .logic import FALSE, INT, TRUE, VALUE, GaveUp, Term, both, choose, equal, negation
from .values import Origin, UnknownRef, merge, merge_all, options_of

_HEAP: Final = z3.ArraySort(INT, VALUE)
_NO_ADDRESS: Final = z3.IntVal(-1)


class Cell(Ref):
    """A reference that the program made. Its contents differ by branch, so they are in a `State`."""

    __slots__ = ("contents", "number")

    def __init__(self, number: int) -> None:
        self.number = number
        self.contents: Type = UNIT


class Slot(NamedTuple):
    """A cell's state. Where `public` holds, the cell is in the heap at `address`, and `value` is unused."""

    value: Value
    public: Term = FALSE
    address: Term = _NO_ADDRESS


class Write(NamedTuple):
    guard: Term
    address: Term
    value: Value
    contents: Type


@dataclass
class State:
    """The store on one path.

    `world` stands for the history of the program and its caller, and determines the caller's heap.
    `returns` is the condition under which nothing has trapped since the innermost branch began.
    """

    slots: dict[Cell, Slot]
    world: Term
    origin: Origin
    log: tuple[Write, ...]
    next_address: Term
    returns: Term = TRUE

    def branch(self) -> State:
        return replace(self, slots=dict(self.slots), returns=TRUE)


def merge_states(condition: Term, then: State, otherwise: State) -> State:
    slots = then.slots | otherwise.slots
    for cell, slot in then.slots.items():
        if (other := slots[cell]) is not slot:
            slots[cell] = Slot(
                merge(condition, slot.value, other.value),
                choose(condition, slot.public, other.public),
                choose(condition, slot.address, other.address),
            )
    bound = choose(condition, then.origin.bound, otherwise.origin.bound)
    return State(
        slots,
        choose(condition, then.world, otherwise.world),
        Origin(bound, then.origin.sized and otherwise.origin.sized),
        _merge_logs(condition, then.log, otherwise.log),
        choose(condition, then.next_address, otherwise.next_address),
        choose(condition, then.returns, otherwise.returns),
    )


def _merge_logs(condition: Term, then: tuple[Write, ...], otherwise: tuple[Write, ...]) -> tuple[Write, ...]:
    if then is otherwise:
        return then
    common = sum(first is second for first, second in zip(then, otherwise, strict=False))
    sides = (condition, then), (negation(condition), otherwise)
    guarded = (
        write._replace(guard=both(guard, write.guard)) for guard, log in sides for write in log[common:]
    )
    return (*then[:common], *guarded)


def may_alias(first: Type, second: Type) -> bool:
    """Whether one reference can have both types of contents. A type parameter of @main may be any type."""
    return without_sizes(first) == without_sizes(second) or bool(
        (first.contains | second.contains) & HAS_PARAMETER
    )


class SymbolicStore(Store):
    """The store of a symbolic run. `touched` collects the cells used while they might be private."""

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        self.encoding = encoding
        self.theory = encoding.theory
        self.state = State({}, z3.Const("start", VALUE), Origin(z3.IntVal(0), sized=True), (), z3.IntVal(0))
        self.touched: set[Cell] = set()
        self._numbers = count()

    def allocate(self, value: Value) -> Ref:
        cell = Cell(next(self._numbers))
        self.state.slots[cell] = Slot(value)
        return cell

    def read(self, ref: Value) -> Value:
        return merge_all([(guard, self._read_one(each)) for guard, each in options_of(ref)])

    def write(self, ref: Value, value: Value) -> None:
        for guard, each in options_of(ref):
            if isinstance(each, UnknownRef):
                self._log(Write(guard, each.term, value, each.contents))
                continue
            slot = self._slot(each)
            self._log(Write(both(guard, slot.public), slot.address, value, each.contents))
            if slot.public is not TRUE:
                self.state.slots[each] = slot._replace(value=merge(guard, value, slot.value))

    def publish(self, cell: Cell, guard: Term) -> Term:
        """The cell's address, which it is given where the guard holds if it has none yet."""
        slot = self._slot(cell)
        newly = both(guard, negation(slot.public))
        address = choose(newly, self.take_address(newly), slot.address)
        self._log(Write(newly, address, slot.value, cell.contents))
        self.state.slots[cell] = Slot(slot.value, choose(guard, TRUE, slot.public), address)
        return address

    def take_address(self, guard: Term) -> Term:
        address = self.state.next_address
        self.state.next_address = choose(guard, address + 1, address)
        return address

    def enter_world(self, world: Term, *, sized: bool) -> None:
        """Take control back from the caller, which may have written to the heap, and added to it."""
        state, claimed = self.state, self.theory.apply("addresses in use", [world], INT)
        state.next_address = z3.If(claimed > state.next_address, claimed, state.next_address)
        state.world, state.origin, state.log = world, Origin(state.next_address, sized), ()

    def callers_heap(self, world: Term) -> Term:
        return self.theory.apply("heap", [world], _HEAP)

    def _slot(self, cell: Cell) -> Slot:
        slot = self.state.slots[cell]
        if slot.public is not TRUE:
            self.touched.add(cell)
        return slot

    def _log(self, write: Write) -> None:
        if write.guard is not FALSE:
            self.state.log += (write,)

    def _read_one(self, ref: UnknownRef | Cell) -> Value:
        if isinstance(ref, UnknownRef):
            return self._read_heap(ref.term, ref.contents)
        slot = self._slot(ref)
        if slot.public is FALSE:
            return slot.value
        return merge(slot.public, self._read_heap(slot.address, ref.contents), slot.value)

    def _read_heap(self, address: Term, contents: Type) -> Value:
        options = []
        for write in reversed(self.state.log):
            if may_alias(write.contents, contents):
                options.append((both(write.guard, equal(write.address, address)), self._as(write, contents)))
                if options[-1][0] is TRUE:
                    return merge_all(options)
        left_there = self.callers_heap(self.state.world)[address]
        return merge_all([*options, (TRUE, self.encoding.decode(left_there, contents, self.state.origin))])

    def _as(self, write: Write, contents: Type) -> Value:
        if without_sizes(write.contents) == without_sizes(contents):
            return write.value
        if not self.encoding.is_plain(write.contents):
            raise GaveUp(f"a ref({write.contents}) may alias a ref({contents}), which is not modelled")
        origin = Origin(self.state.next_address, sized=False)
        return self.encoding.decode(self.encoding.encode(write.value), contents, origin)


def in_order(cells: Sequence[Cell] | set[Cell]) -> list[Cell]:
    """The cells in order of allocation, which passes usually keep."""
    return sorted(cells, key=lambda cell: cell.number)
