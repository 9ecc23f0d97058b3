"""Reverse-mode differentiation of @main."""

from __future__ import annotations

from functools import partial

from ...interp.observation import is_plain
from ...spec.errors import InputError, Unsupported
from ...spec.module import MAIN, Module
from ...spec.syntax import OpCall, RefNew, RefRead, RefWrite, walk
from ...spec.trampoline import collector_paused
from ...spec.types import TupleType
from ..dce import sweep_once
from ..definition import Pass
from ..restore import restore
from ..typed_anf import lower
from .first_order import FirstOrder
from .higher_order import HigherOrder
from .preparation import first_order_form
from .request import Request, Wrt, make_request, without_calls_of_main
from .splitting import Split, cut, cut_by_recomputing

__all__ = ["GRADIENT", "GRADIENT_FIRST_ORDER", "MODES", "Split", "gradient", "split", "vjp"]

MODES = ("higher_order", "first_order")


def gradient(module: Module, mode: str = "higher_order", wrt: Wrt = None) -> Module:
    """Turn `@main(args) -> r` into `@main(args) -> (r, (d arg, ...))`, seeding each float of `r` with 1.

    `wrt` picks parameters by name or position; the gradients come in that order.
    """
    return _differentiate(module, mode, make_request(module, wrt, upstream=False))


def vjp(module: Module, mode: str = "higher_order", wrt: Wrt = None) -> Module:
    """Like `gradient`, but `@main(args, upstream)` takes the seed, a value of the result's type."""
    return _differentiate(module, mode, make_request(module, wrt, upstream=True))


def split(module: Module, wrt: Wrt = None) -> Split:
    """`vjp` as two modules, of which the first hands the second only the values that it needs.

    If the first-order mode refuses the program, what is saved are inputs, and `backward` runs it again.
    """
    request, source = make_request(module, wrt, upstream=True), _source(module)
    with collector_paused():
        try:
            halves = cut(FirstOrder.differentiate(first_order_form(source), request))
        except Unsupported:
            _refuse_changing_inputs(module)
            lowered = lower(source)
            halves = cut_by_recomputing(lowered, HigherOrder.differentiate(lowered, request))
        return Split(*map(finish, halves))


def _source(module: Module) -> Module:
    """Refuses storages: they hold floats as bytes, which would pass for values without a derivative."""
    for node in (node for function in module.functions.values() for node in walk(function)):
        if isinstance(node, OpCall) and node.op.startswith("storage."):
            raise Unsupported(f"{node.op} has no gradient rule", node.span)
    return without_calls_of_main(module)


def _refuse_changing_inputs(module: Module) -> None:
    for param in module.main.params:
        if not is_plain(module, module.typing.type_of(param)):
            message = f"cannot split: running again would repeat the effects of @main on %{param.name}"
            raise Unsupported(message, param.span)


def _differentiate(module: Module, mode: str, request: Request) -> Module:
    if mode not in MODES:
        raise InputError(f"there is no gradient mode {mode!r}; the modes are {' and '.join(MODES)}")
    with collector_paused():
        source = _source(module)
        if mode == "first_order":
            return finish(FirstOrder.differentiate(first_order_form(source), request).module)
        return finish(HigherOrder.differentiate(lower(source), request))


def finish(lowered: Module) -> Module:
    """Remove the generated code that turned out to be unused, and make the rest readable."""
    return restore(sweep_once(lowered))


def _check_signature(module: Module) -> str | None:
    signature = module.typing.signatures[MAIN]
    result = signature.result
    if isinstance(result, TupleType) and result.fields[1:] == (TupleType(signature.parameters),):
        return None
    return f"the type {signature} does not pair a result with one gradient per parameter"


def _check_first_order(module: Module) -> str | None:
    for name, function in module.functions.items():
        if any(isinstance(node, RefNew | RefRead | RefWrite) for node in walk(function)):
            return f"@{name} uses a reference"
    return _check_signature(module)


GRADIENT = Pass(
    "gradient",
    "Differentiate @main, with references and a backpropagator.",
    gradient,
    _check_signature,
    gradient_mode="higher_order",
)
GRADIENT_FIRST_ORDER = Pass(
    "gradient-first-order",
    "Differentiate @main without references.",
    partial(gradient, mode="first_order"),
    _check_first_order,
    gradient_mode="first_order",
)
