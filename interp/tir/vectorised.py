"""A machine that runs perfect nests of loops with numpy.

The loops of a nest are *parallel* if they choose the element that an iteration writes, and *serial* if they
do not. When different parallel iterations touch different elements, they can run at once. Results have the
bits that `Machine` gives, except that a large sum of products is added in the order that `np.matmul` likes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, Final

import numpy as np

from ...spec.errors import LimitError, Trap
from ...spec.limits import MAX_KERNEL_ITERATIONS
from ...spec.tir.syntax import For, Kernel
from ...spec.types import FLOATS, Tensor
from .lanes import Affine, Lanes
from .machine import Machine
from .memory import Array
from .nests import Nest, Reduction, find_nest
from .primitives import FUNCTIONS

# Fewer iterations than this are quicker one by one.
_MIN_LANES: Final = 4
# No temporary array has more elements than this.
_MAX_LANES: Final = 1 << 22
# A sum of products with this many terms in all goes to `np.matmul`, which is this much faster for each.
_MIN_MATMUL_TERMS: Final = 1 << 16
_MATMUL_SPEEDUP: Final = 64
# Starting the lanes costs about as much as this many steps of `Machine`.
_STEPS_PER_START: Final = 2

Box = tuple[range, ...]


class VectorisedMachine(Machine):
    def __init__(self, *, widened: bool = False) -> None:
        super().__init__(widened=widened)
        self.nests: dict[int, Nest | None] = {}
        self.iterations = 0

    def run(self, kernel: Kernel, arguments: Sequence[Array]) -> None:
        kernel, self.nests = _nests_of(kernel)
        super().run(kernel, arguments)

    def run_loop(self, loop: For) -> None:
        if id(loop) not in self.nests:
            self.nests[id(loop)] = find_nest(loop)
        nest = self.nests[id(loop)]
        if nest is None or not self.run_nest(nest):
            super().run_loop(loop)

    def run_nest(self, nest: Nest) -> bool:
        """False if the nest must run one iteration at a time. Then nothing has been written."""
        try:
            box = tuple(range(int(self.evaluate(extent))) for extent in nest.extents)
            serial = self.serial_axes(nest, box) if _volume(box) >= _MIN_LANES else None
        except Trap:
            # The expression that trapped may be one that the loops never reach.
            return False
        if serial is None:
            return False
        self.count_steps(_STEPS_PER_START)
        reduction = nest.reduction
        if serial and reduction and not self.reads_what_it_writes(reduction):
            self.reduce(nest, reduction, box, serial)
        else:
            self.count_iterations(_volume(box))
            for part in _split(box, serial):
                self.run_in_order(nest, part, serial)
        for name in nest.targets:
            if 4 * _volume(box) >= (memory := self.arrays[name].memory).elements.size:
                memory.is_all_written()
        return True

    def count_iterations(self, iterations: int) -> None:
        self.iterations += iterations
        if self.iterations > MAX_KERNEL_ITERATIONS:
            raise LimitError(f"the limit on a kernel's loops is {MAX_KERNEL_ITERATIONS:,} iterations")

    def serial_axes(self, nest: Nest, box: Box) -> list[int] | None:
        """The serial loops, or None if the other loops' iterations may touch one another's elements."""
        if not nest.targets or not self.aliases_agree(nest):
            return None
        lanes, parallel = Lanes(self, nest.variables, box), set()
        for target in nest.targets.values():
            used = nest.target_axes[target.buffer]
            if _volume([box[axis] for axis in used]) > 2 * self.arrays[target.buffer].size + _MAX_LANES:
                return None
            parallel.add(_distinct_axes(lanes.address(target, None, checked=False), lanes.extents))
        axes, *others = parallel
        if axes is None or others:
            return None
        return [axis for axis, span in enumerate(box) if len(span) > 1 and axis not in axes]

    def aliases_agree(self, nest: Nest) -> bool:
        """Whether every buffer that shares memory with a written one is read at the written element only."""
        for name, target in nest.targets.items():
            written = self.arrays[name]
            if any(other != name and self.arrays[other].memory is written.memory for other in nest.targets):
                return False
            for other, loads in nest.sources.items():
                array = self.arrays[other]
                if array.memory is written.memory and (
                    (array.start, array.shape) != (written.start, written.shape)
                    or any(load.indices != target.indices for load in loads)
                ):
                    return False
        return True

    def reads_what_it_writes(self, reduction: Reduction) -> bool:
        written = self.arrays[reduction.target.buffer].memory
        return any(self.arrays[name].memory is written for name in reduction.sources)

    def run_in_order(self, nest: Nest, box: Box, serial: Sequence[int]) -> None:
        """Run the serial loops one iteration at a time, and the parallel ones at once."""
        self.count_steps(_STEPS_PER_START * _volume([box[axis] for axis in serial]))
        for point in product(*(box[axis] for axis in serial)):
            Lanes(self, nest.variables, _fixed(box, serial, point)).run(nest.body)

    def reduce(self, nest: Nest, reduction: Reduction, box: Box, serial: Sequence[int]) -> None:
        is_matmul = (
            reduction.combine == "add" and len(reduction.factors) == 2 and _volume(box) >= _MIN_MATMUL_TERMS
        )
        if is_matmul:
            factors = [sorted({*axes, *serial}) for axes in reduction.factor_axes]
            parts = _split_for_matmul(box, [*factors, *reduction.other_axes])
        else:
            parts = _split(box, serial)
        is_blas = is_matmul and reduction.target.dtype in FLOATS
        self.count_iterations(_volume(box) // (_MATMUL_SPEEDUP if is_blas else 1))
        for part in parts:
            lanes = Lanes(self, nest.variables, part)
            lanes.run(reduction.lets)
            moving = [axis for axis in serial if len(part[axis]) > 1]
            if reduction.initial and not _only_at_first(lanes.evaluate(reduction.initial.condition), moving):
                self.run_in_order(nest, part, serial)
                continue
            first = Lanes(self, nest.variables, _fixed(part, serial, [part[axis].start for axis in serial]))
            first.run(nest.body[:-1])
            start = first.load(reduction.target, None)
            if is_matmul:
                left, right = map(lanes.evaluate, reduction.factors)
                result = (start + _sum_of_products(left, right, lanes.extents, serial)).astype(start.dtype)
            else:
                terms = np.broadcast_to(lanes.evaluate(reduction.term), lanes.extents)
                result = _fold(FUNCTIONS[reduction.combine], start, terms, serial)
            first.store(reduction.target, result, None)


@lru_cache(maxsize=1024)
def _nests_of(kernel: Kernel) -> tuple[Kernel, dict[int, Nest | None]]:
    """An equal kernel, and the nests found so far at its loops, by the loops' identity."""
    return kernel, {}


def _volume(box: Sequence[range]) -> int:
    return math.prod(map(len, box))


def _fixed(box: Box, axes: Sequence[int], point: Sequence[int]) -> Box:
    fixed = list(box)
    for axis, position in zip(axes, point, strict=True):
        fixed[axis] = range(position, position + 1)
    return tuple(fixed)


def _halves(box: Box, axis: int) -> list[Box]:
    span, middle = box[axis], len(box[axis]) // 2
    return [(*box[:axis], half, *box[axis + 1 :]) for half in (span[:middle], span[middle:])]


def _split(box: Box, serial: Sequence[int]) -> Iterator[Box]:
    """Parts of the box that fit in memory, in an order that keeps the order of the serial loops."""
    if _volume(box) <= _MAX_LANES:
        yield box
        return
    axis = min((axis for axis, span in enumerate(box) if len(span) > 1), key=serial.__contains__)
    for half in _halves(box, axis):
        yield from _split(half, serial)


def _split_for_matmul(box: Box, arrays: Sequence[Sequence[int]]) -> Iterator[Box]:
    """Parts of the box in which each array, given by its axes, fits in memory."""
    largest = max(arrays, key=lambda axes: _volume([box[axis] for axis in axes]))
    if _volume([box[axis] for axis in largest]) <= _MAX_LANES:
        yield box
        return
    for half in _halves(box, max(largest, key=lambda axis: len(box[axis]))):
        yield from _split_for_matmul(half, arrays)


def _distinct_axes(address: Any, extents: Sequence[int]) -> tuple[int, ...] | None:
    """The axes along which an address varies, or None if two points along them may have the same one."""
    if not isinstance(address, Affine):
        ordered = np.sort(address, axis=None, kind="stable")
        is_distinct = (ordered[1:] != ordered[:-1]).all()
        return tuple(axis for axis, size in enumerate(address.shape) if size > 1) if is_distinct else None
    reach = 0
    for step, extent in sorted(zip(map(abs, address.steps), extents, strict=True)):
        if 0 < step <= reach:
            return None
        reach += step * (extent - 1)
    return tuple(axis for axis, step in enumerate(address.steps) if step)


def _only_at_first(condition: Any, serial: Sequence[int]) -> bool:
    """Whether the condition is false after the first iteration of the serial loops."""
    if not serial or not condition.any():
        return True
    if not condition.ndim or any(condition.shape[axis] == 1 for axis in serial):
        return False
    first = condition[tuple(0 if axis in serial else slice(None) for axis in range(condition.ndim))]
    return bool(np.count_nonzero(first) == np.count_nonzero(condition))


def _fold(combine: Any, start: Any, terms: Tensor, serial: Sequence[int]) -> Any:
    """`start` combined with the terms along the serial axes, from first to last."""
    if terms.dtype.kind in "iub" or combine in (np.minimum, np.maximum):
        return combine(start, combine.reduce(terms, tuple(serial), terms.dtype, keepdims=True))
    shape = [1 if axis in serial else size for axis, size in enumerate(terms.shape)]
    rows = np.moveaxis(terms, serial, range(-len(serial), 0)).reshape(math.prod(shape), -1)
    sequence = np.concatenate([np.broadcast_to(start, shape).reshape(-1, 1), rows], axis=1)
    # `reduce` would add in pairs, and round differently from the loop.
    return combine.accumulate(sequence, axis=1, out=sequence)[:, -1].reshape(shape)


def _sum_of_products(left: Any, right: Any, extents: Sequence[int], serial: Sequence[int]) -> Any:
    """The sum of `left * right` along the serial axes, as one batched product of matrices."""
    left, right = (each if each.ndim else each.reshape([1] * len(extents)) for each in (left, right))
    parallel = [axis for axis in range(len(extents)) if axis not in serial]
    rows = [axis for axis in parallel if right.shape[axis] == 1]
    columns = [axis for axis in parallel if right.shape[axis] > 1 and left.shape[axis] == 1]
    batch = [axis for axis in parallel if axis not in rows and axis not in columns]
    dtype = np.float32 if left.dtype.kind not in "iub" and left.itemsize < 4 else left.dtype

    def matrices(factor: Any, *groups: Sequence[int]) -> Any:
        shape = [extents[axis] if axis in serial else size for axis, size in enumerate(factor.shape)]
        order = [axis for group in groups for axis in group]
        order += [axis for axis in range(len(shape)) if axis not in order]
        arranged = np.broadcast_to(factor, shape).transpose(order)
        sizes = [math.prod(shape[axis] for axis in group) for group in groups]
        return np.ascontiguousarray(arranged, dtype).reshape(sizes)

    result = matrices(left, batch, rows, serial) @ matrices(right, batch, columns, serial).swapaxes(1, 2)
    order = [*batch, *rows, *columns, *serial]
    sizes = [1 if axis in serial else max(left.shape[axis], right.shape[axis]) for axis in order]
    return result.reshape(sizes).transpose(np.argsort(order))
