"""Operators that stand for an effect on memory while a module is read. They have types, and cannot run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final, NoReturn

from ....spec.errors import Stuck
from ....spec.operators import Attribute, Operand, Operator, Term
from ....spec.operators.kernel_calls import KERNEL
from ....spec.syntax import OpCall
from ....spec.tir.syntax import Kernel
from ....spec.types import UNIT, TensorType, TupleType, Type
from ..builder import BlockBuilder, Size

ALLOCATE: Final = "memory.allocate"
VIEW: Final = "memory.view"
ASSIGN: Final = "memory.assign"
CALL: Final = "memory.call"
KILL: Final = "memory.kill"


class NeedsMemory(Exception):
    """The module must be read again, with `PLACEHOLDERS` among the operators."""


def has_memory(builder: BlockBuilder) -> bool:
    return VIEW in builder.operators


def allocate(builder: BlockBuilder, like: Term) -> Term:
    """A tensor of the type of `like` in a new storage, none of it written."""
    return _emit(builder, ALLOCATE, like)


def view(builder: BlockBuilder, data: Term, offset: Size, like: Term) -> Term:
    """A tensor of the type of `like` that shares memory with `data`, from `offset` bytes on."""
    return _emit(builder, VIEW, data, builder.scalar(offset), like)


def assign(builder: BlockBuilder, target: Term, value: Term) -> Term:
    """Overwrite `target` with a value of the same shape and dtype."""
    return _emit(builder, ASSIGN, target, value)


def call(builder: BlockBuilder, kernel: Kernel, arguments: Sequence[Term]) -> Term:
    """Run a kernel on the arguments' own memory."""
    return _emit(builder, CALL, builder.pack(arguments), kernel=kernel)


def kill(builder: BlockBuilder, variable: Term) -> Term:
    """Make any later use of this variable a trap. Other variables with the same value are not affected."""
    return _emit(builder, KILL, variable)


def as_new_tensor(builder: BlockBuilder, result: Term) -> Term:
    """An operator's result, copied where its reading is an operand or a constant, since it may be written."""
    if not has_memory(builder) or isinstance(result.expr, OpCall):
        return result
    if isinstance(result.type, TupleType):
        whole = builder.bind(result)
        return builder.pack([as_new_tensor(builder, whole[at]) for at in range(len(result.type.fields))])
    return result.apply("copy") if isinstance(result.type, TensorType) else result


def _emit(builder: BlockBuilder, name: str, *operands: Term, **attrs: Any) -> Term:
    if not has_memory(builder):
        raise NeedsMemory
    return builder.bind(builder.call(name, *operands, **attrs))


class _AnyValue(Operand):
    def admits(self, given: Type) -> bool:
        return True


def _not_lowered(*_: Any) -> NoReturn:
    raise Stuck("a placeholder for memory was not lowered")


def _placeholder(
    name: str, operands: Sequence[Operand], result: Callable[..., Type], *attributes: Attribute
) -> Operator:
    return Operator(
        name=name,
        summary="A placeholder.",
        operands=tuple(operands),
        attributes=attributes,
        relation=lambda require, attrs, *types: result(*types),
        kernel=_not_lowered,
        listed=False,
    )


PLACEHOLDERS: Final = (
    _placeholder(ALLOCATE, [Operand("like")], lambda like: like),
    _placeholder(
        VIEW, [Operand("data"), Operand("offset"), Operand("like")], lambda data, offset, like: like
    ),
    _placeholder(ASSIGN, [Operand("target"), Operand("value")], lambda *_: UNIT),
    _placeholder(CALL, [_AnyValue("arguments")], lambda _: UNIT, KERNEL),
    _placeholder(KILL, [_AnyValue("variable")], lambda _: UNIT),
)
