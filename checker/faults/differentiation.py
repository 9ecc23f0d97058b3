"""Wrong variants of the gradient transformation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...passes.blocks import LetList, type_of
from ...passes.gradient import finish, gradient
from ...passes.gradient.higher_order import HigherOrder
from ...passes.gradient.request import make_request, without_calls_of_main
from ...passes.gradient.sweep import Adjoint, Sweep
from ...passes.typed_anf import lower
from ...spec.module import MAIN, Module
from ...spec.syntax import Call, Expr, Function, If, Let, Match, OpCall, Projection, RefWrite, Tuple, Var
from ...spec.trampoline import Step
from ...spec.types import RefType, TensorType, TupleType, Type
from .fault import Fault, in_pass


def _fault(name: str, summary: str, translation: type[HigherOrder], report: str = "") -> Fault:
    def run(module: Module) -> Module:
        request = make_request(module, None, upstream=False)
        return finish(translation.differentiate(lower(without_calls_of_main(module)), request))

    return in_pass(name, summary, run, report, differentiates=True)


class _PairAsCondition(HigherOrder):
    def branches(self, node: If | Match, out: LetList) -> Step[Expr]:
        result: Expr = yield super().branches(node, out)
        if isinstance(result, If):
            return replace(result, condition=out.pack([result.condition, out.ref(result.condition)]))
        return result


class _PairsInOperands(HigherOrder):
    def copy(self, var: Var, value: Expr, out: LetList) -> None:
        super().copy(var, value, out)
        if isinstance(value, OpCall) and value.args and isinstance(type_of(value.args[0]), TupleType):
            bound, call = out.bindings.pop()
            pairs = self.duals.lift(out, type_of(value.args[0]), self.primal(value.args[0]))
            out.append(bound, call.with_children([pairs, *call.operands()[1:]]))


class _OverwritesAdjoints(HigherOrder):
    def pass_back(self, adjoint: Adjoint, dual: Expr, source: Type, out: LetList) -> None:
        if isinstance(adjoint, Expr) and isinstance(source, TensorType):
            out.write(out.field(dual, 1), adjoint)
        else:
            super().pass_back(adjoint, dual, source, out)


class _WritesDetach(HigherOrder):
    def operation(self, value: Expr, out: LetList) -> Expr:
        if isinstance(value, RefWrite) and value.value in self.primals and value.ref in self.translated:
            detached = self.duals.lift(out, type_of(value.value), self.primal(value.value))
            return RefWrite(self.dual(value.ref, out), detached)
        return super().operation(value, out)


class _CapturesAreConstant(HigherOrder):
    def pass_back(self, adjoint: Adjoint, dual: Expr, source: Type, out: LetList) -> None:
        if dual not in self.captured:
            super().pass_back(adjoint, dual, source, out)

    captured: frozenset[Expr] = frozenset()

    def function(self, source: Function) -> Step[Function]:
        outer, self.captured = self.captured, frozenset(self.translated.values())
        result: Function = yield super().function(source)
        self.captured = outer
        return result


class _LastFieldWins(Sweep):
    def add(self, first: Adjoint | None, second: Adjoint, source: Type) -> Adjoint:
        if isinstance(first, dict) and isinstance(second, dict):
            return first | second
        return super().add(first, second, source)


class _TupleAdjointsReplace(HigherOrder):
    sweep_class = _LastFieldWins


class _OncePerOperand(Sweep):
    def apply_rule(self, call: OpCall, result: Expr, upstream: Expr) -> Sequence[object]:
        gradients = super().apply_rule(call, result, upstream)
        return [
            None if arg in call.args[:index] else each
            for index, (arg, each) in enumerate(zip(call.args, gradients, strict=True))
        ]


class _RepeatedOperandsCountOnce(HigherOrder):
    sweep_class = _OncePerOperand


class _OneTapePerFunction(HigherOrder):
    """Gives all calls of a function the adjoint cells of its first call's arguments."""

    def operation(self, value: Expr, out: LetList) -> Expr:
        call = super().operation(value, out)
        if not isinstance(value, Call) or not isinstance(call, Call):
            return call
        earlier = (each for _, each in out.bindings if isinstance(each, Call) and each.callee is call.callee)
        first = next(earlier, call)
        pairs = zip(call.args, first.args, strict=True)
        return Call(call.callee, tuple(_with_cell_of(arg, other, out) for arg, other in pairs))


def _with_cell_of(dual: Expr, other: Expr, out: LetList) -> Expr:
    parts = type_of(dual).parts
    if (
        dual is other
        or len(parts) != 2
        or parts[1] != RefType(parts[0])
        or not isinstance(type_of(dual), TupleType)
    ):
        return dual
    return out.pack([out.field(dual, 0), out.field(other, 1)])


def _value_for_gradient(module: Module) -> Module:
    """Hands back the value again, for a parameter that has the value's type."""
    derived, signature, both = gradient(module), module.typing.signatures[MAIN], Var("both")
    value, gradients = Projection(both, 0), Projection(both, 1)
    fields = (
        value if each == signature.result else Projection(gradients, index)
        for index, each in enumerate(signature.parameters)
    )
    body = Let(both, derived.main.body, Tuple((value, Tuple(tuple(fields)))))
    return derived.with_main(derived.main.with_children([body]))


FAULTS = (
    _fault(
        "gradient-pair-as-condition",
        "Uses a (value, adjoint) pair as a condition.",
        _PairAsCondition,
        "if and tuples",
    ),
    _fault(
        "gradient-pairs-in-operands",
        "Gives an operator a tuple of (value, adjoint) pairs.",
        _PairsInOperands,
        "concatenate",
    ),
    _fault(
        "gradient-overwrites-adjoints", "Sets an adjoint cell in place of adding to it.", _OverwritesAdjoints
    ),
    _fault("gradient-writes-detach", "Passes no gradient through a write.", _WritesDetach),
    _fault("gradient-ignores-captures", "Treats what a closure captures as constant.", _CapturesAreConstant),
    _fault(
        "gradient-replaces-fields",
        "Keeps one adjoint of a field that is projected twice.",
        _TupleAdjointsReplace,
    ),
    _fault("gradient-repeated-operand", "Counts x once in x * x.", _RepeatedOperandsCountOnce),
    _fault("gradient-caches-calls", "Sends the adjoints of f(p) + f(q) all to p.", _OneTapePerFunction),
    in_pass(
        "gradient-is-the-value",
        "Gives the function's value where its gradient belongs.",
        _value_for_gradient,
        "value for gradient",
        differentiates=True,
    ),
)
