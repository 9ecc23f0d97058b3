"""Running a body without loops for many iterations at once. Each iteration is a lane.

A value is a numpy scalar, an array with one axis per loop (of size 1 where it does not vary), or `Affine`.
A mask says which lanes are running, and is None if all are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from ...spec.tir.syntax import Apply, Assert, Body, If, Let, Literal, Load, Scalar, Store, Variable
from ...spec.types import FLOATS, Tensor
from .machine import LAZY, Machine, as_conditional, failed_assertion
from .memory import Array
from .primitives import DIVISIONS, division_by_zero

Mask: TypeAlias = Any

# No temporary array has many more elements than this, or than a buffer.
MAX_LANES: Final = 1 << 22
# Fewer evenly spaced elements than this are quicker to fetch by their addresses.
_MIN_BLOCK: Final = 64

_INDEX_BOUNDS: Final = {"int32": 2**31, "int64": 2**63}


class Affine(NamedTuple):
    """The integer `base + sum(steps[axis] * position[axis])`. As an index, it needs no array of addresses."""

    base: int
    steps: tuple[int, ...]

    def plus(self, other: Affine, times: int = 1) -> Affine:
        steps = [own + times * added for own, added in zip(self.steps, other.steps, strict=True)]
        return Affine(self.base + times * other.base, tuple(steps))

    def lies_within(self, low: int, high: int, extents: Sequence[int]) -> bool:
        """Whether `low <= value < high` in every lane."""
        least = most = self.base
        for step, extent in zip(self.steps, extents, strict=True):
            if step > 0:
                most += step * (extent - 1)
            elif step:
                least += step * (extent - 1)
        return low <= least and most < high


class Lanes:
    """The iterations in which each of `variables` is in its range. No range is empty."""

    def __init__(self, machine: Machine, variables: Sequence[Variable], ranges: Sequence[range]) -> None:
        self.machine = machine
        self.extents = tuple(map(len, ranges))
        self.zero = Affine(0, (0,) * len(ranges))
        self.values = dict(machine.scalars)
        for axis, (variable, span) in enumerate(zip(variables, ranges, strict=True)):
            steps = (*self.zero.steps[:axis], int(len(span) > 1), *self.zero.steps[axis + 1 :])
            self.values[variable.name] = Affine(span.start, steps)

    def run(self, body: Body, mask: Mask = None) -> None:
        for statement in body:
            match statement:
                case Store(target, value):
                    self.store(target, self.evaluate(value, mask), mask)
                case Let(variable, value):
                    bound = self.evaluate_index(value, mask)
                    # A load may be a view of memory that a later statement writes.
                    self.values[variable.name] = bound.copy() if isinstance(bound, np.ndarray) else bound
                case If(condition, then, otherwise):
                    holds = np.array(self.evaluate(condition, mask))
                    for branch, taken in ((then, holds), (otherwise, ~holds)):
                        if branch and (narrowed := _narrow(mask, taken)) is not False:
                            self.run(branch, narrowed)
                case Assert(condition):
                    if _in_any_lane(~self.evaluate(condition, mask), mask):
                        raise failed_assertion()

    def evaluate(self, node: Scalar, mask: Mask = None) -> Any:
        """A scalar or an array. Lanes that are not running hold anything."""
        return self.materialise(self.evaluate_index(node, mask), node.dtype)

    def evaluate_index(self, node: Scalar, mask: Mask) -> Any:
        """As `evaluate`, but the result may be `Affine`."""
        if isinstance(node, Variable):
            return self.values[node.name]
        if isinstance(node, Literal):
            return self.machine.literal(node)
        if isinstance(node, Load):
            return self.load(node, mask)
        if node.primitive in LAZY:
            return self.choose(node, mask)
        values = [self.evaluate_index(operand, mask) for operand in node.operands]
        if node.dtype in _INDEX_BOUNDS and (affine := self.combine(node, values)):
            return affine
        values = [self.materialise(v, each.dtype) for v, each in zip(values, node.operands, strict=True)]
        if node.primitive in DIVISIONS and node.dtype not in FLOATS and _in_any_lane(values[1] == 0, mask):
            raise division_by_zero()
        return self.machine.compute(node, values)

    def combine(self, node: Apply, values: Sequence[Any]) -> Affine | None:
        """The result of a primitive, if it is affine and does not wrap around."""
        first, second = self.as_affine(values[0]), self.as_affine(values[-1])
        if first is None or second is None:
            return None
        if node.primitive in ("add", "subtract"):
            result = first.plus(second, 1 if node.primitive == "add" else -1)
        elif node.primitive == "multiply" and not any(second.steps):
            result = self.zero.plus(first, second.base)
        elif node.primitive == "multiply" and not any(first.steps):
            result = self.zero.plus(second, first.base)
        elif node.primitive == "cast":
            result = first
        else:
            return None
        bound = _INDEX_BOUNDS[node.dtype]
        return result if result.lies_within(1 - bound, bound, self.extents) else None

    def as_affine(self, value: Any) -> Affine | None:
        if isinstance(value, Affine):
            return value
        return Affine(int(value), self.zero.steps) if isinstance(value, np.integer) else None

    def materialise(self, value: Any, dtype: str) -> Any:
        if not isinstance(value, Affine):
            return value
        total: Any = np.int64(value.base)
        for axis, step in enumerate(value.steps):
            if step:
                shape = [1] * len(self.extents)
                shape[axis] = -1
                total = total + (np.arange(self.extents[axis]) * np.int64(step)).reshape(shape)
        return total.astype(dtype, copy=False)

    def choose(self, node: Apply, mask: Mask) -> Any:
        """A primitive that evaluates an operand only in the lanes that need it."""
        first, then, otherwise = as_conditional(node)
        holds = self.evaluate(first, mask)
        where_true, where_false = _narrow(mask, holds), _narrow(mask, ~holds)
        if where_true is False or where_false is False:
            return self.evaluate(otherwise if where_true is False else then, mask)
        return np.where(holds, self.evaluate(then, where_true), self.evaluate(otherwise, where_false))

    def address(self, access: Load, mask: Mask, *, checked: bool = True) -> Any:
        """Where each lane's element is in memory: `Affine`, or int64. If `checked`, it is within bounds."""
        affine, rest = self.address_parts(access, mask, checked=checked)
        return affine if rest is None else rest + self.materialise(affine, "int64")

    def address_parts(self, access: Load, mask: Mask, *, checked: bool = True) -> tuple[Affine, Any]:
        """The address as a sum: what the affine indices add, and what the others do, if there are any."""
        array = self.machine.arrays[access.buffer]
        affine, rest, stride = Affine(array.start, self.zero.steps), None, 1
        for node, size in zip(access.indices[::-1], array.shape[::-1], strict=True):
            index = self.evaluate_index(node, mask)
            form = self.as_affine(index)
            if form and (not checked or form.lies_within(0, size, self.extents)):
                affine = affine.plus(form, stride)
            else:
                index = self.materialise(index, "int64").astype(np.int64, copy=False)
                index = _within_bounds(index, size, array, access.buffer, mask) if checked else index
                rest = index * stride if rest is None else rest + index * stride
            stride *= size
        return affine, rest

    def address_if_within(self, access: Load) -> Any:
        """Each lane's address, or -1 where an index is out of bounds. Such a lane is stopped, or traps."""
        address = self.materialise(self.address(access, None, checked=False), "int64")
        for node, size in zip(access.indices, self.machine.arrays[access.buffer].shape, strict=True):
            index = self.evaluate(node).astype(np.int64, copy=False)
            if index.min() < 0 or index.max() >= size:
                address = np.where((index < 0) | (index >= size), -1, address)
        return address

    def load(self, load: Load, mask: Mask) -> Any:
        array, parts = self.machine.arrays[load.buffer], self.address_parts(load, mask)
        if array.memory.written is not None:
            missing = ~self.gather(array.memory.written, *parts)
            if _in_any_lane(missing, mask):
                address = self.materialise(self.address(load, mask), "int64")
                raise array.never_written(load.buffer, _first(address, missing, mask))
        return self.gather(array.memory.elements, *parts)

    def store(self, target: Load, value: Any, mask: Mask) -> None:
        array, address = self.machine.arrays[target.buffer], self.address(target, mask)
        array.check_writable(target.buffer)
        self.scatter(array.memory.elements, address, value, mask)
        if array.memory.written is not None:
            self.scatter(array.memory.written, address, np.True_, mask)

    def gather(self, vector: Tensor, affine: Affine, rest: Any) -> Any:
        if rest is None:
            return self.view(vector, affine) if any(affine.steps) else vector[affine.base]
        indexed = [axis for axis, size in enumerate(rest.shape) if size > 1]
        strided = Affine(0, tuple(step * (axis not in indexed) for axis, step in enumerate(affine.steps)))
        block = [extent if step else 1 for step, extent in zip(strided.steps, self.extents, strict=True)]
        if math.prod(block) < _MIN_BLOCK or min(strided.steps) < 0:
            return vector[rest + self.materialise(affine, "int64")]
        # Along the other axes the elements are evenly spaced, so those need no array of addresses.
        starts = rest + self.materialise(affine.plus(strided, -1), "int64")
        span = sum(step * (size - 1) for step, size in zip(strided.steps, block, strict=True))
        strides = [step * vector.itemsize for step in (1, *strided.steps)]
        blocks = np.ndarray((len(vector) - span, *block), vector.dtype, vector, 0, strides)[starts.ravel()]
        others = [size for axis, size in enumerate(block) if axis not in indexed]
        grouped = blocks.reshape([*(starts.shape[axis] for axis in indexed), *others])
        return np.moveaxis(grouped, range(len(indexed)), indexed)

    def scatter(self, vector: Tensor, address: Any, value: Any, mask: Mask) -> None:
        """No two running lanes have the same address."""
        if isinstance(address, Affine):
            np.copyto(self.view(vector, address), value, where=True if mask is None else mask)
        elif mask is None:
            address, value = np.broadcast_arrays(address, value)
            vector[address] = value.copy()
        else:
            address, value, mask = np.broadcast_arrays(address, value, mask)
            vector[address[mask]] = value[mask]

    def view(self, vector: Tensor, address: Affine) -> Tensor:
        width = vector.itemsize
        shape = [extent if step else 1 for step, extent in zip(address.steps, self.extents, strict=True)]
        strides = [step * width for step in address.steps]
        return np.ndarray(shape, vector.dtype, vector, address.base * width, strides)


def _narrow(mask: Mask, condition: Any) -> Mask:
    """The mask of the running lanes in which the condition holds, or False if there are none."""
    if condition.all():
        return mask
    narrowed = condition if mask is None else mask & condition
    return narrowed if narrowed.any() else False


def _in_any_lane(condition: Any, mask: Mask) -> bool:
    return bool(condition.any() and (mask is None or (condition & mask).any()))


def _first(values: Any, condition: Any, mask: Mask) -> int:
    """The value in the first running lane in which the condition holds."""
    values, chosen = np.broadcast_arrays(values, condition if mask is None else condition & mask)
    return int(values[chosen][0])


def _within_bounds(index: Any, size: int, array: Array, name: str, mask: Mask) -> Any:
    """The index, with 0 in the stopped lanes where it is out of bounds."""
    if index.min() >= 0 and index.max() < size:
        return index
    outside = (index < 0) | (index >= size)
    if _in_any_lane(outside, mask):
        raise array.out_of_bounds(name, _first(index, outside, mask), size)
    return np.where(outside, 0, index)
