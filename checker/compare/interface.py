"""Whether two programs can be called in the same way."""

from __future__ import annotations

from ...spec.module import Module
from ...spec.syntax import OpCall, walk
from ...spec.typecheck import typecheck
from ...spec.types import ANY, DataType, FunctionType, TensorType, TupleType, Type, substitute


def interface_change(before: Module, after: Module) -> str | None:
    """A complaint if @main's type is not the same in both, with the data types that it mentions.

    Making a `dyn` call static may put a number in the place of a `?` in the result.
    """
    old, new = _signature(before), _signature(after)
    if old != new and not (
        old.parameters == new.parameters and _has_dynamic_calls(before) and _refines(new.result, old.result)
    ):
        return f"the type of @main changed from {typecheck(before)} to {typecheck(after)}"
    for each in before.types_within(old):
        if isinstance(each, DataType) and before.variants(each) != after.variants(each):
            return f"the definition of {each.name}, which @main's type mentions, changed"
    return None


def _refines(new: Type, old: Type) -> bool:
    if isinstance(new, TensorType) and isinstance(old, TensorType):
        alike = (new.dtype, new.rank) == (old.dtype, old.rank)
        return alike and all(b is ANY or a == b for a, b in zip(new.shape, old.shape, strict=True))
    if new != old and isinstance(new, TupleType) and isinstance(old, TupleType):
        return len(new.fields) == len(old.fields) and all(map(_refines, new.fields, old.fields))
    return new == old


def _has_dynamic_calls(module: Module) -> bool:
    nodes = (node for function in module.functions.values() for node in walk(function))
    return any(isinstance(node, OpCall) and node.op.startswith("dyn.") for node in nodes)


def _signature(module: Module) -> FunctionType:
    by_position = {name: TensorType((), f"#{index}") for index, name in enumerate(module.main.type_params)}
    signature = substitute(typecheck(module), by_position)
    assert isinstance(signature, FunctionType)
    return signature
