"""Running TVM: its passes, its compiler and its virtual machine."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from ....frontends.relax.mappings import PACKED
from ....interp.values import Value
from ....spec.errors import InputError
from ....spec.module import MAIN
from ....spec.syntax import RefNew, RefRead, RefWrite
from ...subjects.loading import load_function
from ...subjects.subject import Malformed, TranslationError
from .errors import WRONG_GRADIENT_TYPE, blaming
from .loss import ADJOINT
from .stages import BUILD, GRADIENT, LIFT, Stage

RelaxPass = Callable[[Any], Any]


def prepare(stages: Sequence[Stage]) -> None:
    """Raises `InputError` for a pass that cannot be made."""
    _register_references()
    for stage in stages:
        if stage.name not in (BUILD, GRADIENT):
            make_pass(stage)


@cache
def make_pass(stage: Stage) -> RelaxPass:
    """A user's is a pass, something that makes one, or a function from a module to a module."""
    if stage.is_users:
        found = load_function(stage.name)
        if not stage.arguments and not makes_a_pass(found):
            return found
    else:
        known = [name for name in dir(relax.transform) if name[0].isupper()]
        if stage.name not in known:
            close = get_close_matches(stage.name, [*known, BUILD], n=3)
            hint = f"did you mean {' or '.join(close)}?" if close else "name your own as module:name"
            raise InputError(f"tvm.relax.transform has no pass `{stage.name}`; {hint}")
        found = getattr(relax.transform, stage.name)
    args, named = stage.parsed_arguments()
    try:
        made: RelaxPass = found(*args, **named)
    except Exception as error:
        raise InputError(f"cannot make the pass {stage}: {error}") from None
    if not callable(made):
        raise InputError(f"{stage} gives {made!r}, which is not a pass")
    return made


def makes_a_pass(function: Callable[..., Any]) -> bool:
    """Whether it is to be called with nothing, and not with a module."""
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return not isinstance(function, tvm.transform.Pass)


def require_well_formed(module: Any) -> None:
    try:
        relax.analysis.well_formed(module)
    except Exception as error:
        raise TranslationError(f"what we wrote is not well-formed Relax\n{error}") from None


def are_alike(first: Any, second: Any) -> bool:
    return bool(tvm_ffi.structural_equal(first, second))


def apply(name: str, transform: RelaxPass, module: Any) -> Any:
    with blaming(name):
        # A pass written in Python may well change the module that it is given.
        output = transform(module.clone())
    if not isinstance(output, tvm.IRModule):
        raise Malformed(f"{name} returned a {type(output).__name__}, not an IRModule")
    with blaming(name, Malformed):
        relax.analysis.well_formed(output)
    return output


def differentiate(module: Any, positions: Sequence[int]) -> Any:
    params = [module[MAIN].params[position] for position in positions]
    output = apply(GRADIENT, relax.transform.Gradient(MAIN, params), module)
    for param, found in zip(params, output[ADJOINT].ret_ty.fields[1].fields, strict=True):
        if not are_alike(param.ty, found):
            message = f"a parameter of type {param.ty} gets a gradient of type {found}"
            raise Malformed(message, rule=WRONG_GRADIENT_TYPE)
    return output


def legalizing_changes_type(module: Any) -> bool:
    """Whether @main gives another type once its operators have become kernels."""
    try:
        return not are_alike(relax.transform.LegalizeOps()(module)[MAIN].body.ty, module[MAIN].body.ty)
    except Exception:
        return False


def build(module: Any, entry: str, *, lift: bool) -> Callable[[Sequence[Value]], Value]:
    """The default pipeline documents that it needs local functions lifted first."""
    if lift:
        module = apply(LIFT, relax.transform.LambdaLift(), module)
    with blaming(BUILD):
        machine = relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())

    def run(args: Sequence[Value]) -> Value:
        given = [_to_tvm(each) for each in args]
        with blaming(BUILD):
            return _from_tvm(machine[entry](*given))

    return run


def _to_tvm(value: Value) -> Any:
    return tuple(map(_to_tvm, value)) if isinstance(value, tuple) else tvm.runtime.tensor(value)


def _from_tvm(value: Any) -> Value:
    return np.asarray(value.numpy()) if hasattr(value, "numpy") else tuple(map(_from_tvm, value or ()))


def _copied(value: Any) -> Any:
    """The memory planner takes it that a packed function neither keeps nor shares a tensor."""
    if isinstance(value, tvm_ffi.Array):
        return [_copied(each) for each in value]
    return tvm.runtime.tensor(value.numpy()) if hasattr(value, "numpy") else value


class _Cell:
    def __init__(self, value: Any) -> None:
        self.write(value)

    def read(self) -> Any:
        return _copied(self.value)

    def write(self, value: Any) -> tuple[()]:
        self.value = tvm_ffi.convert(_copied(value))
        return ()


@cache
def _register_references() -> None:
    for kind, function in ((RefNew, _Cell), (RefRead, _Cell.read), (RefWrite, _Cell.write)):
        tvm.register_global_func(PACKED[kind], function, override=True)
