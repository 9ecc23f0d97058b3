"""Loop distribution: `for i { a; b }` as `for i { a } for i { b }`, which may be perfect nests.

Tiled kernels need it. It keeps the meaning if no written element is touched by two iterations of `i`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from ...spec.tir.syntax import (
    Alias,
    Allocate,
    Body,
    For,
    If,
    Let,
    Load,
    Node,
    Sort,
    Store,
    Variable,
    While,
    directly_nested,
    walk,
)
from ...spec.types import Tensor
from .lanes import MAX_LANES, Lanes
from .machine import Machine
from .memory import Memory
from .nests import has_fixed_extents

_OPAQUE: Final = (Allocate, Alias, While, Sort)


class _Access(NamedTuple):
    """A load or a store, with the loops and the lets around it."""

    element: Load
    loops: tuple[For, ...]
    lets: tuple[Let, ...]


@dataclass(frozen=True)
class Distribution:
    """`pieces` are `loops` around each statement of their body."""

    loops: tuple[For, ...]
    lets: tuple[Let, ...]
    pieces: tuple[For, ...]
    accesses: tuple[_Access, ...]
    written: frozenset[str]


def find_distribution(loop: For) -> Distribution | None:
    loops = directly_nested(loop)
    body = loops[-1].body
    nodes = list(walk(body))
    if not any(isinstance(each, For) for each in body) or any(isinstance(each, _OPAQUE) for each in nodes):
        return None
    lets, pieces = tuple[Let, ...](), []
    for statement in body:
        if isinstance(statement, Let):
            lets += (statement,)
        elif isinstance(statement, For):
            inner = directly_nested(statement)
            pieces.append(_nest([*loops, *inner], (*lets, *inner[-1].body)))
        else:
            pieces.append(_nest(loops, (*lets, statement)))
    bound = [each.variable for each in nodes if isinstance(each, Let)]
    all_loops = [*loops, *(each for each in nodes if isinstance(each, For))]
    if _reads([*lets, loop.extent]) or not has_fixed_extents(all_loops, bound):
        return None
    written = frozenset(each.target.buffer for each in nodes if isinstance(each, Store))
    return Distribution(loops, lets, tuple(pieces), tuple(_accesses(body, loops, ())), written)


def _reads(nodes: Sequence[Node]) -> bool:
    return any(isinstance(each, Load) for each in walk(nodes))


def _nest(loops: Sequence[For], body: Body) -> For:
    for loop in reversed(loops):
        body = (outermost := loop._replace(body=body),)
    return outermost


def _accesses(body: Body, loops: tuple[For, ...], lets: tuple[Let, ...]) -> Iterator[_Access]:
    for statement in body:
        if isinstance(statement, For):
            yield from _accesses(statement.body, (*loops, statement), lets)
            continue
        own: Node = statement.condition if isinstance(statement, If) else statement
        yield from (_Access(each, loops, lets) for each in walk([own]) if isinstance(each, Load))
        if isinstance(statement, If):
            yield from _accesses(statement.then, loops, lets)
            yield from _accesses(statement.otherwise, loops, lets)
        elif isinstance(statement, Let):
            lets += (statement,)


def is_valid(machine: Machine, distribution: Distribution) -> bool:
    """Whether the pieces do what the loops do, given these buffers. May raise `Trap`."""
    outer = [range(int(machine.evaluate(loop.extent))) for loop in distribution.loops]
    if not 1 < math.prod(map(len, outer)) <= MAX_LANES:
        return False
    # A piece evaluates the lets only if its own loops run, so any trap in them must be found here.
    Lanes(machine, [loop.variable for loop in distribution.loops], outer).run(distribution.lets)
    if len(distribution.pieces) == 1:
        return True
    written = {machine.arrays[name].memory for name in distribution.written}
    # For each element, the iteration that touches it. The last stands for those out of bounds.
    owners = {memory: np.full(memory.elements.size + 1, -1, np.int32) for memory in written}
    machine.count_steps(sum(each.size for each in owners.values()) // 10_000)
    return all(_claims(machine, access, len(outer), owners) for access in distribution.accesses)


def _claims(machine: Machine, access: _Access, outer: int, owners: Mapping[Memory, Tensor]) -> bool:
    """Record which iteration makes an access. False if another one touches the same element."""
    owner = owners.get(machine.arrays[access.element.buffer].memory)
    box = [range(int(machine.evaluate(loop.extent))) for loop in access.loops]
    if owner is None or not all(box):
        return True
    lets, used = _needed(access)
    box = [
        span if at < outer or access.loops[at].variable in used else span[:1] for at, span in enumerate(box)
    ]
    if _reads([*lets, *access.element.indices]) or math.prod(map(len, box)) > 2 * owner.size + MAX_LANES:
        return False
    lanes = Lanes(machine, [loop.variable for loop in access.loops], box)
    lanes.run(lets)
    shape = [size if at < outer else 1 for at, size in enumerate(lanes.extents)]
    iterations = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    address, iteration = np.broadcast_arrays(lanes.address_if_within(access.element), iterations)
    earlier = owner[address]
    owner[address] = iteration
    return bool(
        ((address < 0) | (owner[address] == iteration) & ((earlier < 0) | (earlier == iteration))).all()
    )


def _needed(access: _Access) -> tuple[tuple[Let, ...], set[Node]]:
    """The lets and the variables on which an access's indices depend."""
    used: set[Node] = {each for each in walk(access.element.indices) if isinstance(each, Variable)}
    lets = []
    for let in reversed(access.lets):
        if let.variable in used:
            lets.append(let)
            used.update(each for each in walk([let.value]) if isinstance(each, Variable))
    return tuple(reversed(lets)), used
