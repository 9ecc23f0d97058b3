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

from ...spec.errors import TooManyIterations, Trap
from ...spec.limits import MAX_KERNEL_ITERATIONS
from ...spec.tir.syntax import For, Kernel, Load
from ...spec.types import FLOATS, Tensor
from .distribution import Distribution, find_distribution, is_valid
from .lanes import MAX_LANES, Affine, Lanes
from .machine import Machine
from .memory import Array
from .nests import Nest, Reduction, find_nest
from .primitives import FUNCTIONS

# Fewer iterations than this are quicker one by one.
_MIN_LANES: Final = 4
# A sum of products with this many terms in all goes to `np.matmul`, which is this much faster for each.
_MIN_MATMUL_TERMS: Final = 1 << 16
_MATMUL_SPEEDUP: Final = 64
# Starting the lanes costs about as much as this many steps of `Machine`.
_STEPS_PER_START: Final = 2

Box = tuple[range, ...]
# How each loop may be run, by the loop's identity.
_Plans = dict[int, Nest | Distribution | None]


class VectorisedMachine(Machine):
    def __init__(self, *, widened: bool = False) -> None:
        super().__init__(widened=widened)
        self.plans: _Plans = {}
        self.iterations = 0

    def run(self, kernel: Kernel, arguments: Sequence[Array]) -> None:
        kernel, self.plans = _plans_of(kernel)
        super().run(kernel, arguments)

    def run_loop(self, loop: For) -> None:
        if id(loop) not in self.plans:
            self.plans[id(loop)] = find_nest(loop) or find_distribution(loop)
        match self.plans[id(loop)]:
            case Nest() as nest if self.run_nest(nest):
                pass
            case Distribution() as distribution if self.can_distribute(distribution):
                self.run_body(distribution.pieces)
            case _:
                super().run_loop(loop)

    def can_distribute(self, distribution: Distribution) -> bool:
        try:
            return is_valid(self, distribution)
        except Trap:
            return False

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
        reduction = nest.reduction if serial else None
        if (
            not reduction
            or self.reads_what_it_writes(reduction)
            or not self.reduce(nest, reduction, box, serial)
        ):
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
            raise TooManyIterations(f"the limit on a kernel's loops is {MAX_KERNEL_ITERATIONS:,} iterations")

    def serial_axes(self, nest: Nest, box: Box) -> list[int] | None:
        """The serial loops, or None if the other loops' iterations may touch one another's elements."""
        if not nest.targets or not self.aliases_agree(nest):
            return None
        lanes, parallel = Lanes(self, nest.variables, box), set()
        for target in nest.targets.values():
            used = nest.target_axes[target.buffer]
            if _volume([box[axis] for axis in used]) > 2 * self.arrays[target.buffer].size + MAX_LANES:
                return None
            parallel.add(_distinct_axes(lanes, target))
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

    def reduce(self, nest: Nest, reduction: Reduction, box: Box, serial: Sequence[int]) -> bool:
        """False if the target is initialised after the first iteration. Then nothing has been written."""
        is_product = reduction.combine == "add" and len(reduction.factors) == 2
        is_matmul = is_product and _volume(box) >= _MIN_MATMUL_TERMS
        is_blas = is_matmul and reduction.target.dtype in FLOATS
        self.count_iterations(_volume(box) // (_MATMUL_SPEEDUP if is_blas else 1))
        factors = [sorted({*axes, *serial}) for axes in reduction.factor_axes]
        arrays = [*factors, *reduction.other_axes]
        parts = list(_split_for_matmul(box, arrays) if is_matmul else _split(box, serial))
        if not all(self.initialises_only_at_start(nest, reduction, part, serial) for part in parts):
            return False
        for part in parts:
            first = Lanes(self, nest.variables, _fixed(part, serial, [part[axis].start for axis in serial]))
            first.run(nest.body[:-1])
            start = first.load(reduction.target, None)
            lanes = Lanes(self, nest.variables, part)
            lanes.run(reduction.lets)
            if is_matmul:
                left, right = map(lanes.evaluate, reduction.factors)
                result = (start + _sum_of_products(left, right, lanes.extents, serial)).astype(start.dtype)
            else:
                terms = np.broadcast_to(lanes.evaluate(reduction.term), lanes.extents)
                result = _fold(FUNCTIONS[reduction.combine], start, terms, serial)
            first.store(reduction.target, result, None)
        return True

    def initialises_only_at_start(
        self, nest: Nest, reduction: Reduction, part: Box, serial: Sequence[int]
    ) -> bool:
        """Whether the `if` before the update is skipped, in this part, unless every serial loop is at 0."""
        if reduction.initial is None:
            return True
        lanes = Lanes(self, nest.variables, part)
        lanes.run(reduction.lets)
        holds = lanes.evaluate(reduction.initial.condition)
        if not holds.any():
            return True
        holds = holds if holds.ndim else holds.reshape([1] * len(part))
        if any(part[axis].start or holds.shape[axis] < len(part[axis]) for axis in serial):
            return False
        at_start = holds[tuple(0 if axis in serial else slice(None) for axis in range(len(part)))]
        return bool(np.count_nonzero(at_start) == np.count_nonzero(holds))


@lru_cache(maxsize=1024)
def _plans_of(kernel: Kernel) -> tuple[Kernel, _Plans]:
    """An equal kernel, and the plans made so far for its loops."""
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
    if _volume(box) <= MAX_LANES:
        yield box
        return
    axis = min((axis for axis, span in enumerate(box) if len(span) > 1), key=serial.__contains__)
    for half in _halves(box, axis):
        yield from _split(half, serial)


def _split_for_matmul(box: Box, arrays: Sequence[Sequence[int]]) -> Iterator[Box]:
    """Parts of the box in which each array, given by its axes, fits in memory."""
    largest = max(arrays, key=lambda axes: _volume([box[axis] for axis in axes]))
    if _volume([box[axis] for axis in largest]) <= MAX_LANES:
        yield box
        return
    for half in _halves(box, max(largest, key=lambda axis: len(box[axis]))):
        yield from _split_for_matmul(half, arrays)


def _distinct_axes(lanes: Lanes, target: Load) -> tuple[int, ...] | None:
    """The axes along which a target varies, or None if two points along them may be the same element."""
    address = lanes.address(target, None, checked=False)
    if isinstance(address, Affine) and _steps_never_meet(address.steps, lanes.extents):
        return tuple(axis for axis, step in enumerate(address.steps) if step)
    address = np.asarray(lanes.address_if_within(target))
    ordered = np.sort(address[address >= 0], kind="stable")
    is_distinct = (ordered[1:] != ordered[:-1]).all()
    return tuple(axis for axis, size in enumerate(address.shape) if size > 1) if is_distinct else None


def _steps_never_meet(steps: Sequence[int], extents: Sequence[int]) -> bool:
    """Whether each step is longer than all the shorter ones can go together."""
    reach = 0
    for step, extent in sorted(zip(map(abs, steps), extents, strict=True)):
        if 0 < step <= reach:
            return False
        reach += step * (extent - 1)
    return True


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
