"""The definition of what a kernel does: one statement and one element at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from ...spec.errors import TooManyIterations, Trap
from ...spec.limits import MAX_KERNEL_STEPS
from ...spec.operators.numerics import convert
from ...spec.rules import RuleRegistry
from ...spec.tir.syntax import (
    Alias,
    Allocate,
    Apply,
    Assert,
    Body,
    Buffer,
    For,
    If,
    Kernel,
    Let,
    Literal,
    Load,
    Scalar,
    Sort,
    Store,
    Variable,
    While,
)
from ...spec.types import DTYPES, FLOATS
from .memory import Array, allocate
from .primitives import DIVISIONS, FUNCTIONS, division_by_zero

_AS_DECLARED: Final = {name: np.dtype(name) for name in DTYPES}
_WIDENED: Final = {**_AS_DECLARED, **dict.fromkeys(FLOATS, np.dtype("float64"))}

_STEPS_THAT_SHOW_A_PACE: Final = MAX_KERNEL_STEPS // 100
# The primitives that do not evaluate all their operands.
LAZY: Final = ("if_then_else", "and", "or")

rule = RuleRegistry()


class Machine:
    """One run of a kernel. With `widened`, every float of any width is computed as a float64."""

    def __init__(self, *, widened: bool = False) -> None:
        self.dtypes = _WIDENED if widened else _AS_DECLARED
        self.scalars: dict[str, Any] = {}
        self.arrays: dict[str, Array] = {}
        self.steps = 0
        self.rules = rule.dispatch(self)

    @rule("K-Call")
    def run(self, kernel: Kernel, arguments: Sequence[Array]) -> None:
        """A scalar argument is an array of rank 0. Raises `Trap` or `LimitError`."""
        with np.errstate(all="ignore"):
            self.bind_parameters(kernel, arguments)
            self.run_body(kernel.body)

    def bind_parameters(self, kernel: Kernel, arguments: Sequence[Array]) -> None:
        buffers = []
        for param, argument in zip(kernel.params, arguments, strict=True):
            if isinstance(param, Buffer):
                buffers.append((param, argument))
                self.arrays[param.name] = argument
            else:
                self.scalars[param.name] = argument.read_all(param.name)[()]
        for buffer, array in buffers:
            for declared, size in zip(buffer.shape, array.shape, strict=False):
                if isinstance(declared, Variable) and declared.name not in self.scalars:
                    self.scalars[declared.name] = np.int64(size).astype(declared.dtype)
        if any(len(buffer.shape) != len(array.shape) for buffer, array in buffers):
            raise Trap("an argument has another rank than its buffer")
        for buffer, array in buffers:
            if (shape := self.shape_of(buffer)) != array.shape:
                raise Trap(f"`{buffer.name}` has the shape {shape}, but is given {array.shape}")

    def shape_of(self, buffer: Buffer) -> tuple[int, ...]:
        return tuple(int(self.evaluate(size)) for size in buffer.shape)

    def count_steps(self, steps: int, expected: int = 0) -> None:
        """`expected` more are likely to follow, so that a hopeless run can be refused early."""
        self.steps += steps
        if self.steps + expected > MAX_KERNEL_STEPS:
            raise TooManyIterations(f"the limit on a kernel's loops is {MAX_KERNEL_STEPS:,} steps")

    def run_body(self, body: Body) -> None:
        for statement in body:
            self.rules[type(statement)](statement)

    @rule("K-Let", Let)
    def let(self, let: Let) -> None:
        self.scalars[let.variable.name] = self.evaluate(let.value)

    @rule("K-If", If)
    def branch(self, branch: If) -> None:
        self.run_body(branch.then if self.evaluate(branch.condition) else branch.otherwise)

    @rule("K-Assert", Assert)
    def check(self, assertion: Assert) -> None:
        if not self.evaluate(assertion.condition):
            raise failed_assertion()

    @rule("K-While", While)
    def run_while(self, loop: While) -> None:
        while self.evaluate(loop.condition):
            self.count_steps(1)
            self.run_body(loop.body)

    @rule("K-For", For)
    def run_loop(self, loop: For) -> None:
        number = self.dtypes[loop.variable.dtype].type
        extent = max(int(self.evaluate(loop.extent)), 0)
        self.count_steps(extent)
        before = self.steps
        for index in range(extent):
            self.scalars[loop.variable.name] = number(index)
            self.run_body(loop.body)
            if (used := self.steps - before) > _STEPS_THAT_SHOW_A_PACE:
                self.count_steps(0, expected=used * (extent - index - 1) // (index + 1))

    @rule("K-Allocate", Allocate)
    def allocate(self, allocation: Allocate) -> None:
        buffer = allocation.buffer
        self.arrays[buffer.name] = allocate(self.shape_of(buffer), self.dtypes[buffer.dtype])

    @rule("K-Alias", Alias)
    def alias(self, alias: Alias) -> None:
        source, offset = self.arrays[alias.source], int(self.evaluate(alias.offset))
        array = Array(source.memory, self.shape_of(alias.buffer), source.start + offset)
        if min((offset, *array.shape)) < 0 or offset + array.size > source.size:
            raise Trap(f"the alias `{alias.buffer.name}` reaches outside `{alias.source}`", rule="K-Alias")
        self.arrays[alias.buffer.name] = array

    @rule("K-Sort", Sort)
    def sort(self, sort: Sort) -> None:
        data = self.arrays[sort.source].read_all(sort.source)
        if sort.descending:
            # Reversing before and after keeps equal elements in their order.
            backwards = np.argsort(np.flip(data, sort.axis), sort.axis, kind="stable")
            order = data.shape[sort.axis] - 1 - np.flip(backwards, sort.axis)
        else:
            order = np.argsort(data, sort.axis, kind="stable")
        for name, whole in ((sort.values, np.take_along_axis(data, order, sort.axis)), (sort.indices, order)):
            if name is not None:
                output = self.arrays[name]
                kept = whole[(slice(None),) * sort.axis + (slice(output.shape[sort.axis]),)]
                if kept.shape != output.shape:
                    message = f"`{name}` has the shape {output.shape}, but sorting gives {kept.shape}"
                    raise Trap(message, rule="K-Sort")
                output.write_all(name, kept)

    @rule("K-Element")
    def element(self, access: Load) -> tuple[Array, int]:
        array, address = self.arrays[access.buffer], 0
        for node, size in zip(access.indices, array.shape, strict=True):
            if not 0 <= (index := int(self.evaluate(node))) < size:
                raise array.out_of_bounds(access.buffer, index, size)
            address = address * size + index
        return array, array.start + address

    @rule("K-Store", Store)
    def store(self, store: Store) -> None:
        value = self.evaluate(store.value)
        array, address = self.element(store.target)
        array.check_writable(store.target.buffer)
        array.memory.elements[address] = value
        if array.memory.written is not None:
            array.memory.written[address] = True

    @rule("K-Load")
    def load(self, load: Load) -> Any:
        array, address = self.element(load)
        if array.memory.written is not None and not array.memory.written[address]:
            raise array.never_written(load.buffer, address)
        return array.memory.elements[address]

    def evaluate(self, node: Scalar) -> Any:
        if isinstance(node, Variable):
            return self.scalars[node.name]
        if isinstance(node, Literal):
            return self.literal(node)
        if isinstance(node, Load):
            return self.load(node)
        return self.choose(node) if node.primitive in LAZY else self.apply(node)

    @rule("K-Choose")
    def choose(self, node: Apply) -> Any:
        condition, then, otherwise = as_conditional(node)
        return self.evaluate(then if self.evaluate(condition) else otherwise)

    @rule("K-Apply")
    def apply(self, node: Apply) -> Any:
        values = [self.evaluate(operand) for operand in node.operands]
        if node.primitive in DIVISIONS and node.dtype not in FLOATS and not values[1]:
            raise division_by_zero()
        return self.compute(node, values)

    def literal(self, node: Literal) -> Any:
        return self.dtypes[node.dtype].type(node.value)

    def compute(self, node: Apply, values: Sequence[Any]) -> Any:
        """A primitive's result, given the values of all its operands: scalars or arrays."""
        if node.primitive == "cast":
            return convert(np.asarray(values[0]), self.dtypes[node.dtype])[()]
        if node.primitive == "reinterpret":
            bits = np.array(values[0], node.operands[0].dtype)
            return bits.view(node.dtype).astype(self.dtypes[node.dtype])[()]
        return FUNCTIONS[node.primitive](*values)


def as_conditional(node: Apply) -> tuple[Scalar, ...]:
    """The condition and the two alternatives of one of `LAZY`."""
    if node.primitive == "and":
        return *node.operands, Literal(False, "bool")
    if node.primitive == "or":
        return node.operands[0], Literal(True, "bool"), node.operands[1]
    return node.operands


def failed_assertion() -> Trap:
    return Trap("an assertion fails", rule="K-Assert")
