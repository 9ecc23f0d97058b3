"""Keys by which failures are grouped: equal for one bug, whichever pipeline shows it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Final

import tvm_ffi
from tvm import relax

from ....interp.leaves import leaves
from ....interp.values import Handle, Value
from ....spec.errors import RelayError
from ....spec.module import MAIN, Module
from ...subjects.compiler import Grouping
from ...subjects.failure import Failure, Kind, Malformed
from ...subjects.program import Program
from ..single_calls import calls_alone
from .contents import (
    constructs_in,
    has_empty_operand,
    modules_of_one_call,
    oddities_in,
    operators_in,
    options_of_last_call,
)
from .errors import WRONG_GRADIENT_TYPE, as_failure_of
from .names import BUILD, FOLD, LEGALIZE
from .passes import run_pipeline
from .program import RelaxProgram

# Operators that come to the same code in TVM.
_FAMILIES: Final = {
    "full": ("full_like", "zeros", "zeros_like", "ones", "ones_like"),
    "collapse_sum_to": ("collapse_sum_like",),
    "argmax": ("argmin",),
    "max": ("min",),
    "maximum": ("minimum",),
    "cumsum": ("cumprod",),
    "tril": ("triu",),
    "eye": ("eye_like",),
    "variance": ("std",),
    "nn.attention": ("nn.attention_bias",),
    "less": ("less_equal", "greater", "greater_equal", "equal", "not_equal"),
}
_FAMILY_OF: Final = {member: family for family, members in _FAMILIES.items() for member in members}

# Many of TVM's passes end by running one of these.
_CLEAN_UPS: Final = ("CanonicalizeBindings", "DeadCodeElimination")


class ErrorGrouping(Grouping):
    """Groups the errors that TVM raises by their place and their words, and other failures by what they need.

    `builtin` is the name of one of TVM's own passes, or None for a user's.
    """

    def __init__(self, builtin: str | None) -> None:
        self.builtin = builtin

    def cause(self, failure: Failure) -> str | None:
        key = _error_key(failure)
        if key and self.builtin and failure.kind is Kind.INVALID:
            words = key.partition(": ")[2]
            alike = (name for name in _CLEAN_UPS if _symptom_after(name, _ir(failure)) == f"{name}: {words}")
            return f"{next(alike, self.builtin)}: {words}"
        if self.builtin and failure.kind is Kind.DIFFERS:
            return f"{self.builtin}: {'a trap' if isinstance(failure.actual, Handle) else 'a wrong value'}"
        return key

    def needs(self, failure: Failure) -> Iterable[str]:
        """A crash has words of its own, but the same few describe every ill-formed or wrong output."""
        if failure.kind is Kind.CRASH:
            return ()
        module = _ir(failure)
        operators = operators_in(module) if failure.kind is Kind.DIFFERS else []
        return {*operators, *constructs_in(module), *oddities_in(module)}


class _OperatorGrouping(Grouping):
    """For a stage with a rule for each operator. The last call of a minimal program is the one to blame.

    The calls before it are only there to give it operands that it accepts.
    """

    on_constants = False

    def narrow(self, failure: Failure) -> Iterable[tuple[Module, tuple[Value, ...]]]:
        return calls_alone(failure.program, failure.inputs, on_constants=self.on_constants)

    def parts(self, failure: Failure) -> Iterable[Program]:
        return map(RelaxProgram, modules_of_one_call(_ir(failure)))

    def needs(self, failure: Failure) -> Iterable[str]:
        """One rule may be wrong in several ways, each for an attribute or a dtype of its own."""
        if _error_key(failure) or _is_about_emptiness(failure):
            return ()
        return [*_families(failure)[:-1], *options_of_last_call(_ir(failure))]


class RuleGrouping(_OperatorGrouping):
    """Groups failures of `Gradient` by operator."""

    def cause(self, failure: Failure) -> str | None:
        return _error_key(failure) or f"Gradient: {_what(failure)} for {_families(failure)[-1]}"


class KernelGrouping(_OperatorGrouping):
    """Groups failures of kernels by operator. `on_constants` is for a pass that folds constants."""

    def __init__(self, *, on_constants: bool) -> None:
        self.on_constants = on_constants

    def cause(self, failure: Failure) -> str | None:
        module = _ir(failure)
        # A kernel of the wrong type breaks whatever comes next, each time with another error.
        if call := next(filter(_legalizing_changes_type, modules_of_one_call(module)), None):
            return f"kernel: a wrong type for {_family(operators_in(call)[-1])}"
        if key := _error_key(failure):
            # A build, and the folding of constants, make the same kernels as legalisation.
            return re.sub(rf"^({FOLD}|{LEGALIZE}):", f"{BUILD}:", key)
        if _is_about_emptiness(failure):
            # Kernels that share nothing else share the handling of empty loops.
            return f"kernel: {_what(failure)} for an empty tensor"
        if constructs_in(module) & {"branches", "local functions", "several functions"}:
            return f"{BUILD}: {_what(failure)} that needs a branch or a call"
        return f"kernel: {_what(failure)} for {_families(failure)[-1]}"


def _ir(failure: Failure) -> Any:
    assert isinstance(failure.before, RelaxProgram)
    return failure.before.ir


def _is_about_emptiness(failure: Failure) -> bool:
    is_empty = (getattr(each, "size", 1) == 0 for each in leaves(tuple(failure.inputs or ())))
    return failure.kind is Kind.DIFFERS and (has_empty_operand(_ir(failure)) or any(is_empty))


def _symptom_after(name: str, module: Any) -> str | None:
    """How this pass of TVM's fails on the module, if it does."""
    try:
        with as_failure_of(name, Malformed):
            relax.analysis.well_formed(run_pipeline(name, module))
    except RelayError as error:
        return error.rule
    return None


def _legalizing_changes_type(call: Any) -> bool:
    with suppress(Exception):
        old, new = (each[MAIN].body.ty for each in (call, run_pipeline(LEGALIZE, call)))
        # A kernel may say more, or less, about sizes that are known only at run time.
        fit = relax.analysis.type_base_check(old, new)
        return not tvm_ffi.structural_equal(old, new) and bool(fit == relax.analysis.BaseCheckResult.FAIL_L0)
    return False


def _error_key(failure: Failure) -> str | None:
    """For an error that TVM raised: the stage, the place in TVM and its words. The program adds nothing."""
    is_error = failure.kind in (Kind.CRASH, Kind.INVALID) and ": " in failure.symptom
    return failure.symptom if is_error and failure.symptom != WRONG_GRADIENT_TYPE else None


def _what(failure: Failure) -> str:
    wrong = {Kind.DIFFERS: "a wrong value", Kind.GRADIENT: "a wrong value", Kind.INVALID: "a wrong type"}
    return wrong.get(failure.kind, f"a {failure.kind}")


def _family(operator: str) -> str:
    name = re.sub(r"(pool|conv)\dd", r"\1", operator)
    return _FAMILY_OF.get(name, name)


def _families(failure: Failure) -> list[str]:
    return [_family(each) for each in operators_in(_ir(failure))] or ["no operator"]
