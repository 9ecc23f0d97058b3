"""What `call_tir` and `call_tir_inplace` compute."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, NamedTuple

import numpy as np

from ...spec.errors import LimitError, Trap
from ...spec.operators.kernel_calls import is_widened
from ...spec.tir.syntax import Kernel
from ...spec.types import DTYPE_NAMES, Tensor
from .machine import Machine
from .memory import Array, Memory, allocate
from .vectorised import VectorisedMachine

Tensors = Sequence[Tensor]
# A class of machines, or anything else that makes one, given `widened`.
NewMachine = Callable[..., Machine]


def call_tir(
    kernel: Kernel, inputs: Tensors, outputs: Tensors, new_machine: NewMachine = VectorisedMachine
) -> tuple[Tensor, ...]:
    machine = _machine(kernel, [*inputs, *outputs], new_machine)
    params = kernel.params[len(inputs) :]
    results = [allocate(like.shape, machine.dtypes[p.dtype]) for p, like in zip(params, outputs, strict=True)]
    try:
        machine.run(kernel, [*(_input(kernel, machine, *each) for each in enumerate(inputs)), *results])
        return tuple(array.read_all(param.name) for param, array in zip(params, results, strict=True))
    except (Trap, LimitError) as error:
        raise _naming(kernel, error) from None


class _Argument(NamedTuple):
    """A tensor that lies in the bytes from `start` to `end` of a storage."""

    storage: int
    start: int
    end: int
    position: int


def call_tir_inplace(
    kernel: Kernel,
    values: Tensors,
    written: Tensors,
    storages: Tensors,
    offsets: Tensors,
    new_machine: NewMachine = VectorisedMachine,
) -> tuple[Tensor, ...]:
    machine = _machine(kernel, values, new_machine)
    arguments = []
    for position, (param, value) in enumerate(zip(kernel.params, values, strict=True)):
        start, length = int(offsets[position]), value.size * np.dtype(param.dtype).itemsize
        arguments.append(_Argument(int(storages[position]), start, start + length, position))
    try:
        if any(flags.shape not in ((), value.shape) for value, flags in zip(values, written, strict=True)):
            raise Trap("a value and its flags differ in shape")
        arrays: dict[int, Array] = {}
        for group in _overlapping(arguments):
            positions = [each.position for each in group]
            if any(at in kernel.written_params for at in positions):
                arrays |= _in_one_memory(kernel, machine, group, values, written)
            else:
                arrays |= {at: _input(kernel, machine, at, values[at], written[at]) for at in positions}
        machine.run(kernel, [arrays[position] for position in range(len(values))])
    except (Trap, LimitError) as error:
        raise _naming(kernel, error) from None
    changed = [arrays[position] for position in kernel.written_params]
    return *(each.part_of(each.memory.elements) for each in changed), *map(_flags, changed)


def _input(kernel: Kernel, machine: Machine, position: int, value: Tensor, written: Any = np.True_) -> Array:
    elements = np.ascontiguousarray(value, machine.dtypes[kernel.params[position].dtype]).reshape(-1)
    flags = None if written.all() else np.broadcast_to(written, value.shape).flatten()
    return Array(Memory(elements, flags, read_only=True), value.shape)


def _overlapping(arguments: Sequence[_Argument]) -> list[list[_Argument]]:
    """The arguments in groups, such that no byte is in two groups."""
    groups: list[list[_Argument]] = []
    for argument in sorted(arguments):
        last = groups[-1] if groups else []
        if any(each.storage == argument.storage and argument.start < each.end for each in last):
            last.append(argument)
        else:
            groups.append([argument])
    return groups


def _in_one_memory(
    kernel: Kernel, machine: Machine, group: Sequence[_Argument], values: Tensors, written: Tensors
) -> dict[int, Array]:
    first = kernel.params[group[0].position]
    start, width = group[0].start, np.dtype(first.dtype).itemsize
    memory = allocate(
        [(max(each.end for each in group) - start) // width], machine.dtypes[first.dtype]
    ).memory
    assert memory.written is not None
    arrays = {}
    for each in group:
        if (param := kernel.params[each.position]).dtype != first.dtype or (each.start - start) % width:
            raise Trap(f"`{first.name}` and `{param.name}` overlap, but their elements do not line up")
        array = arrays[each.position] = Array(
            memory, values[each.position].shape, (each.start - start) // width
        )
        array.part_of(memory.elements)[...] = values[each.position]
        array.part_of(memory.written)[...] = written[each.position]
    memory.is_all_written()
    return arrays


def _flags(array: Array) -> Tensor:
    return np.ones(array.shape, bool) if array.memory.written is None else array.part_of(array.memory.written)


def _machine(kernel: Kernel, tensors: Tensors, new_machine: NewMachine) -> Machine:
    return new_machine(widened=is_widened(kernel, [DTYPE_NAMES[each.dtype] for each in tensors]))


def _naming(kernel: Kernel, error: Trap | LimitError) -> Exception:
    rule = (error.rule or "K-Call") if isinstance(error, Trap) else None
    return type(error)(f"in the kernel @{kernel.name}, {error.message}", rule=rule)


KERNEL_CALLS: Final[Mapping[str, Callable[..., Any]]] = {
    "call_tir": call_tir,
    "call_tir_inplace": call_tir_inplace,
}
