"""What a stage's output must satisfy before anything is run: its type and its size."""

from __future__ import annotations

from typing import Final

from ...spec.errors import InputError, TypeCheckError
from ...spec.module import Module
from ...spec.syntax import Constant, OpCall, walk
from ...spec.typecheck import typecheck
from ...spec.types import ANY, FLOATS, FunctionType, TensorType, TupleType, Type, subtypes
from ..compare.interface import interface_change
from ..subjects.failure import Malformed
from ..subjects.messages import gist
from ..subjects.program import Program
from ..subjects.subject import CotangentMode

CHANGED_TYPE: Final = "changed type"

_GROWTH_ALLOWED: Final = 100
_SIZE_ALWAYS_ALLOWED: Final = 3000


def require_well_typed(output: Program) -> None:
    """Raises `Malformed` if the output's reading is ill-scoped or ill-typed."""
    try:
        if not output.why_unreadable:
            typecheck(output.module)
    except (TypeCheckError, InputError) as error:
        symptom = error.rule or gist(error.message)
        raise Malformed(f"the output is not a valid program: {error}", rule=symptom) from None


def reading_if_any(output: Program) -> Module | None:
    """The output's reading, or None if it has none or is too ill-formed to be read."""
    try:
        return None if output.why_unreadable else output.module
    except TypeCheckError:
        return None


def wrong_signature(
    source: Module, output: Module, cotangent_mode: CotangentMode | None, *, sizes_are_inferred: bool
) -> str | None:
    """A complaint if @main does not have the type that the stage owes.

    In the reading of another compiler's IR, it is our own inference that decides where a size is `?`.
    """
    if sizes_are_inferred:
        owed = gradient_type(source, cotangent_mode) if cotangent_mode else typecheck(source)
        if _compatible(owed, typecheck(output)):
            return None
    if cotangent_mode is None:
        return interface_change(source, output)
    owed, found = gradient_type(source, cotangent_mode), typecheck(output)
    return None if found == owed else f"the gradient has the type {found}, and should have {owed}"


def _compatible(first: Type, second: Type) -> bool:
    if isinstance(first, TensorType) and isinstance(second, TensorType):
        sizes = zip(first.shape, second.shape, strict=False)
        return (first.dtype, first.rank) == (second.dtype, second.rank) and all(
            a == b or ANY in (a, b) for a, b in sizes
        )
    alike = type(first) is type(second) and len(first.parts) == len(second.parts)
    return alike and all(map(_compatible, first.parts, second.parts))


def gradient_type(source: Module, cotangent_mode: CotangentMode) -> FunctionType:
    signature = typecheck(source)
    upstream = (signature.result,) if cotangent_mode is CotangentMode.PARAMETER else ()
    result = TupleType((signature.result, TupleType(signature.parameters)))
    return FunctionType(signature.parameters + upstream, result)


def narrower_floats(source: Module, output: Module) -> set[str]:
    """The float types in which `output` computes that are narrower than any in `source`."""
    narrowest = min(map(_bits, _float_types(source)), default=0)
    return {each for each in _float_types(output) if _bits(each) < narrowest}


def _float_types(module: Module) -> set[str]:
    nodes = (node for function in module.functions.values() for node in walk(function))
    types = {module.typing.type_of(node) for node in nodes if isinstance(node, OpCall | Constant)}
    tensors = (each for type_ in {*types, typecheck(module)} for each in subtypes(type_))
    return {each.dtype for each in tensors if isinstance(each, TensorType) and each.dtype in FLOATS}


def _bits(dtype: str) -> int:
    return int(dtype[-2:])


def count_kernel_calls(module: Module) -> int:
    nodes = (node for function in module.functions.values() for node in walk(function))
    return sum(isinstance(node, OpCall) and node.op == "call_tir" for node in nodes)


def excessive_growth(before: Program, after: Program) -> str | None:
    """A complaint if the output is far larger than the input."""
    too_large = after.size > _SIZE_ALWAYS_ALLOWED + _GROWTH_ALLOWED * before.size
    return f"{before.size:,} nodes became {after.size:,}" if too_large else None
