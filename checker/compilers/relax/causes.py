"""Keys by which failures are grouped: equal for one bug, whichever pipeline shows it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Final

import tvm_ffi
from tvm import relax

from ....frontends.relax import to_relax
from ....interp.values import Value
from ....spec.module import MAIN, Module
from ....spec.syntax import Call, If, walk
from ....spec.typecheck import typecheck
from ....spec.types import FLOATS, TensorType, subtypes
from ...subjects.compiler import Grouping
from ...subjects.failure import Failure, Kind
from ..single_calls import calls_alone, operator_calls
from .errors import WRONG_GRADIENT_TYPE
from .names import BUILD, FOLD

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


class ErrorGrouping(Grouping):
    """Groups the errors that TVM raises by their place and their words."""

    def cause(self, failure: Failure) -> str | None:
        return _error_key(failure)


class RuleGrouping(Grouping):
    """Groups failures of `Gradient` by operator, since a wrong rule shows in one call by itself."""

    def narrow(self, failure: Failure) -> Iterable[tuple[Module, tuple[Value, ...]]]:
        return calls_alone(failure.program, failure.inputs, on_constants=False)

    def cause(self, failure: Failure) -> str | None:
        return _error_key(failure) or f"Gradient: {_what(failure)} for {_operators(failure)}"


class KernelGrouping(Grouping):
    """Groups failures of compiled code by operator. `on_constants` is for a pass that folds constants."""

    def __init__(self, *, on_constants: bool) -> None:
        self.on_constants = on_constants

    def narrow(self, failure: Failure) -> Iterable[tuple[Module, tuple[Value, ...]]]:
        return calls_alone(failure.program, failure.inputs, on_constants=self.on_constants)

    def cause(self, failure: Failure) -> str | None:
        # A kernel of the wrong dtype breaks whatever comes next, each time with another error.
        calls = (call for call, _ in calls_alone(failure.program, failure.inputs, on_constants=False))
        call = next(filter(_legalizing_changes_type, calls), None)
        return _dtype_key(call) if call else _kernel_key(failure)


def _legalizing_changes_type(call: Module) -> bool:
    with suppress(Exception):
        module = to_relax(call)
        return not tvm_ffi.structural_equal(
            relax.transform.LegalizeOps()(module)[MAIN].body.ty, module[MAIN].body.ty
        )
    return False


def _error_key(failure: Failure) -> str | None:
    """For an error that TVM raised: the stage, the place in TVM and its words. The program adds nothing."""
    is_error = failure.kind in (Kind.CRASH, Kind.INVALID) and ": " in failure.symptom
    return failure.symptom if is_error and failure.symptom != WRONG_GRADIENT_TYPE else None


def _kernel_key(failure: Failure) -> str:
    """For a failure that needs compiled code. FoldConstant compiles the same kernels as a build does."""
    if key := _error_key(failure):
        return key.replace(f"{FOLD}:", f"{BUILD}:", 1)
    if _has_control_flow(failure.program):
        return f"{BUILD}: {_what(failure)} that needs a branch or a call"
    operators = _operators(failure)
    return f"kernel: {_what(failure)} for {'an empty tensor' if _has_empty_operand(failure) else operators}"


def _dtype_key(call: Module) -> str:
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
