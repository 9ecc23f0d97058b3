"""The memory of a running kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...spec.errors import LimitError, Trap
from ...spec.limits import MAX_TENSOR_BYTES
from ...spec.types import Tensor


class Memory:
    """A vector of elements. `written` says which were written, and is None once all are known to be."""

    def __init__(self, elements: Tensor, written: Tensor | None = None, *, read_only: bool = False) -> None:
        self.elements = elements
        self.written = written
        self.read_only = read_only

    def is_all_written(self) -> bool:
        if self.written is not None and self.written.all():
            self.written = None
        return self.written is None


class Array:
    """A buffer at run time: a row-major array that starts at element `start` of a memory."""

    def __init__(self, memory: Memory, shape: Sequence[int], start: int = 0) -> None:
        self.memory = memory
        self.shape = tuple(shape)
        self.start = start
        self.size = math.prod(shape)

    def part_of(self, vector: Tensor) -> Tensor:
        """This array's part of the memory's elements, or of its `written` flags."""
        return vector[self.start : self.start + self.size].reshape(self.shape)

    def read_all(self, name: str) -> Tensor:
        written = self.memory.written
        if written is not None and not (flags := self.part_of(written)).all():
            raise self.never_written(name, self.start + int(np.argmin(flags)))
        return self.part_of(self.memory.elements)

    def write_all(self, name: str, values: Tensor) -> None:
        self.check_writable(name)
        self.part_of(self.memory.elements)[...] = values
        if self.memory.written is not None:
            self.part_of(self.memory.written)[...] = True

    def check_writable(self, name: str) -> None:
        if self.memory.read_only:
            raise Trap(f"`{name}` is written, but it is an input", rule="K-Store")

    def out_of_bounds(self, name: str, index: int, size: int) -> Trap:
        message = f"index {index} is out of bounds for a size of {size} in `{name}` of shape {self.shape}"
        return Trap(message, rule="K-Element")

    def never_written(self, name: str, address: int) -> Trap:
        indices = ", ".join(map(str, np.unravel_index(address - self.start, self.shape)))
        return Trap(f"`{name}[{indices}]` was never written", rule="K-Load")


def allocate(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """A new array, none of it written."""
    if any(size < 0 for size in shape):
        raise Trap(f"a buffer cannot have the shape {tuple(shape)}", rule="K-Allocate")
    if math.prod(size or 1 for size in shape) * dtype.itemsize > MAX_TENSOR_BYTES:
        raise LimitError(f"a buffer of shape {tuple(shape)} is past the limit of {MAX_TENSOR_BYTES:,} bytes")
    size = math.prod(shape)
    return Array(Memory(np.zeros(size, dtype), np.zeros(size, bool)), shape)
