"""Keys by which failures are grouped: equal for one bug, whichever pipeline shows it."""

from __future__ import annotations

from typing import Final

from ....interp.comparison import first_difference
from ....spec.module import Module
from ....spec.syntax import Call, If, walk
from ....spec.typecheck import typecheck
from ....spec.types import FLOATS, TensorType, subtypes
from ...subjects.subject import Failure, Kind
from ..single_calls import operator_calls
from .errors import WRONG_GRADIENT_TYPE
from .stages import BUILD, FOLD

# Operators of ours that come to the same code in TVM.
_FAMILIES: Final = {
    "matmul": ("nn.dense", "nn.matmul", "nn.batch_matmul"),
    "reshape": ("reshape_like", "contrib_reverse_reshape", "nn.batch_flatten"),
    "cast": ("cast_like",),
    "full": ("full_like", "zeros", "zeros_like", "ones", "ones_like"),
    "broadcast_to": ("broadcast_to_like",),
    "collapse_sum_to": ("collapse_sum_like",),
    "strided_slice": ("slice_like",),
    "argmax": ("argmin",),
    "max": ("min",),
    "maximum": ("minimum",),
    "mean": ("variance",),
    "less": ("less_equal", "greater", "greater_equal", "equal", "not_equal"),
    "nn.adaptive_avg_pool2d": ("nn.global_avg_pool2d",),
}
_FAMILY_OF: Final = {member: family for family, members in _FAMILIES.items() for member in members}


def error_key(failure: Failure) -> str | None:
    """For an error that TVM raised: the stage, the place in TVM and its words. The program adds nothing."""
    is_error = failure.kind in (Kind.CRASH, Kind.INVALID) and ": " in failure.symptom
    return failure.symptom if is_error and failure.symptom != WRONG_GRADIENT_TYPE else None


def rule_key(failure: Failure) -> str:
    """For a failure of Gradient that shows without compiling."""
    return error_key(failure) or f"Gradient: {_what(failure)} for {_operators(failure)}"


def kernel_key(failure: Failure) -> str:
    """For a failure that needs compiled code. FoldConstant compiles the same kernels as a build does."""
    if key := error_key(failure):
        return key.replace(f"{FOLD}:", f"{BUILD}:", 1)
    if _has_control_flow(failure.program):
        return f"{BUILD}: {_what(failure)} that needs a branch or a call"
    operators = _operators(failure)
    if failure.kind is Kind.GRADIENT and failure.actual is not None:
        is_forward = first_difference(failure.expected[0], failure.actual[0], exact=False)
        operators += "" if is_forward else "_grad"
    return f"kernel: {_what(failure)} for {'an empty tensor' if _has_empty_operand(failure) else operators}"


def dtype_key(call: Module) -> str:
    """For a lone call whose kernel gives another dtype than its operator does."""
    tensors = [each for each in subtypes(typecheck(call).result) if isinstance(each, TensorType)]
    return f"kernel: a wrong dtype for {'floats' if tensors[0].dtype in FLOATS else 'integers'}"


def _has_control_flow(program: Module) -> bool:
    return any(isinstance(node, If | Call) for each in program.functions.values() for node in walk(each))


def _has_empty_operand(failure: Failure) -> bool:
    """Of a lone call. Kernels that share nothing else share the handling of empty loops."""
    calls = operator_calls(failure.program)
    types = map(failure.program.typing.type_of, calls[0].args if len(calls) == 1 else ())
    return any(isinstance(each, TensorType) and 0 in each.shape for each in types)


def _what(failure: Failure) -> str:
    wrong = {Kind.DIFFERS: "a wrong value", Kind.GRADIENT: "a wrong value", Kind.INVALID: "a wrong type"}
    return wrong.get(failure.kind, f"a {failure.kind}")


def _operators(failure: Failure) -> str:
    families = {_FAMILY_OF.get(call.op, call.op) for call in operator_calls(failure.program)}
    return ", ".join(sorted(families)) or "no operator"
