"""How far autograd's results may be from ours through rounding alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Final

from ...interp import run
from ...interp.evaluator import DEFAULT_FUEL
from ...interp.values import Value
from ...passes.gradient import vjp
from ...spec.module import MAIN, Module
from ...spec.operators import Backward, Term
from ...spec.operators.terms import Builder
from ...spec.syntax import Expr, Function, OpCall, rewrite
from ...spec.types import Tensor
from ..compare.perturb import perturbations
from ..compare.tolerance import Tolerance, perturbed_result


def _softmax_gradient(call: Backward, data: Term) -> list[Term]:
    total = (call.upstream * call.result).apply("sum", axis=(call.attrs.axis,), keepdims=True)
    return [(call.upstream - total) * call.result]


# Autograd computes these from the rounded result, and so loses digits that our own rules keep.
_AUTOGRAD_RULES: Final = {
    "tanh": lambda call, data: [call.upstream * (1 - call.result * call.result)],
    "sigmoid": lambda call, data: [call.upstream * (1 - call.result) * call.result],
    "nn.softmax": _softmax_gradient,
}


def _with_pytorchs_formulas(module: Module) -> Module:
    """The same function, computed with the steps at which PyTorch rounds."""

    def expand_log_softmax(node: Expr) -> Expr:
        if not (isinstance(node, OpCall) and node.op == "nn.log_softmax"):
            return node
        along: dict[str, Any] = {"axis": (node.attrs["axis"],), "keepdims": True}
        data = Builder(module.operators).term(node.args[0], module.typing.type_of(node.args[0]))
        if 0 in data.shape:
            return node
        shifted = data - data.apply("max", **along).apply("stop_gradient")
        return (shifted - shifted.apply("exp").apply("sum", **along).apply("log")).expr

    rules = (replace(module.operators[name], gradient=rule) for name, rule in _AUTOGRAD_RULES.items())
    main = rewrite(module.main, expand_log_softmax)
    assert isinstance(main, Function)
    return Module({MAIN: main}, operators=module.operators.extend(*rules))


def with_gradients(module: Module, names: Sequence[str], mode: str = "higher_order") -> Module:
    """The module's vector-Jacobian product in these parameters, or the module if there are none."""
    return vjp(module, mode=mode, wrt=list(names)) if names else module


def rounding_bounds(module: Module, names: Sequence[str], arguments: Sequence[Value]) -> list[Tensor]:
    """A tolerance for each element of each tensor that `with_gradients(module, names)` returns."""
    derived = with_gradients(_with_pytorchs_formulas(module), names)
    plain = run(derived, *arguments)
    tolerance = Tolerance(plain)
    for perturbation in perturbations(unknown_kernels=True):
        # PyTorch's elementary functions are accurate relative to their result, so a tiny one is checked too.
        perturbation.has_absolute_errors = False
        tolerance.widen(plain, perturbed_result(derived, arguments, DEFAULT_FUEL, perturbation))
    return tolerance.bounds
