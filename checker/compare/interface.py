"""Whether two programs can be called in the same way."""

from __future__ import annotations

from ...spec.module import Module
from ...spec.typecheck import typecheck
from ...spec.types import DataType, FunctionType, TensorType, substitute


def interface_change(before: Module, after: Module) -> str | None:
    """A complaint if @main's type is not the same in both, with the data types that it mentions."""
    old, new = _signature(before), _signature(after)
    if old != new:
        return f"the type of @main changed from {typecheck(before)} to {typecheck(after)}"
    for each in before.types_within(old):
        if isinstance(each, DataType) and before.variants(each) != after.variants(each):
            return f"the definition of {each.name}, which @main's type mentions, changed"
    return None


def _signature(module: Module) -> FunctionType:
    by_position = {name: TensorType((), f"#{index}") for index, name in enumerate(module.main.type_params)}
    signature = substitute(typecheck(module), by_position)
    assert isinstance(signature, FunctionType)
    return signature
