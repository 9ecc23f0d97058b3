"""The reverse sweep over straight-line code, which both modes use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, TypeAlias

from ...spec.errors import TypeCheckError, Unsupported
from ...spec.operators.sizes import SizeNeeded
from ...spec.operators.terms import Backward, Term
from ...spec.syntax import Expr, OpCall, Projection, Tuple, Var
from ...spec.typecheck.unify import Mismatch, Unifier
from ...spec.types import TensorType, Type, check_written_size
from ..blocks import Binding, LetList, type_of
from ..def_use import DefUse
from .traversal import Arithmetic
from .unused import any_nonzero, guard, needs_guard, uses_every_element

CHECKPOINT = "annotation.checkpoint"

# An atom or, for a tuple, the adjoints of just those fields that have one. A missing adjoint is zero.
Adjoint: TypeAlias = Expr | dict[int, "Adjoint"]


def is_straight(value: Expr) -> bool:
    return isinstance(value, OpCall | Tuple | Projection)


class Sweep:
    """Appends to `out` the code for the adjoints of `active` variables. `primal` finds an atom's value.

    `fully_used` holds the adjoints of values that the result is sure to use in every element. The others may
    need a guard: see `unused.py`.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        def_use: DefUse,
        out: LetList,
        active: Container[Expr],
        primal: Callable[[Expr], Expr],
    ) -> None:
        self.arithmetic = arithmetic
        self.def_use = def_use
        self.out = out
        self.active = active
        self.adjoints: dict[Expr, Adjoint] = {}
        self.fully_used: set[Expr] = set()
        self._forward_value = primal
        self._recomputed: dict[Expr, Expr] = {}

    def seed(self, result: Expr, upstream: Expr) -> None:
        """Add the upstream gradient of @main's result, all of which counts as used."""
        self.fully_used.add(upstream)
        self.accumulate(result, upstream)

    def run(self, bindings: Sequence[Binding]) -> None:
        here = dict(bindings)
        for var, value in reversed(bindings):
            if var in self.adjoints:
                if isinstance(value, OpCall) and value.op == CHECKPOINT:
                    self.recompute(self.checkpointed(value, here))
                self.step(var, value, self.adjoints.pop(var))

    def step(self, var: Var, value: Expr, adjoint: Adjoint) -> None:
        if isinstance(value, OpCall):
            self.operator(var, value, adjoint)
        elif isinstance(value, Tuple):
            for index, part in self.by_field(adjoint).items():
                self.accumulate(value.fields[index], part)
        elif isinstance(value, Projection):
            self.accumulate(value.operand, {value.index: adjoint})
        else:
            self.accumulate(value, adjoint)

    def primal(self, atom: Expr) -> Expr:
        return self._recomputed.get(atom) or self._forward_value(atom)

    def accumulate(self, target: Expr, adjoint: Adjoint) -> None:
        if target in self.active:
            self.adjoints[target] = self.add(self.adjoints.get(target), adjoint, type_of(target))

    def add(self, first: Adjoint | None, second: Adjoint, source: Type) -> Adjoint:
        if first is None:
            return dict(second) if isinstance(second, dict) else second
        if isinstance(first, Expr) and isinstance(second, Expr):
            both = self.arithmetic.add(self.out, source, first, second)
            if first in self.fully_used or second in self.fully_used:
                self.fully_used.add(both)
            return both
        total = self.by_field(first)
        for index, part in self.by_field(second).items():
            total[index] = self.add(total.get(index), part, source.parts[index])
        return total

    def by_field(self, adjoint: Adjoint) -> dict[int, Adjoint]:
        if isinstance(adjoint, dict):
            return adjoint
        fields = self.out.fields(adjoint)
        if adjoint in self.fully_used:
            self.fully_used.update(fields)
        return dict(enumerate(fields))

    def gradient_of(self, source: Expr) -> Expr:
        """All that has reached a source variable, as one value of its type."""
        return self.whole(self.adjoints.get(source), self.primal(source))

    def whole(self, adjoint: Adjoint | None, like: Expr) -> Expr:
        wanted = type_of(like)
        if adjoint is None or not self.arithmetic.context.has_floats(wanted):
            return self.arithmetic.zeros(self.out, wanted, like)
        if isinstance(adjoint, Expr):
            return self.out.coerce(adjoint, wanted)
        check_written_size(wanted)
        return self.out.pack(
            [self.whole(adjoint.get(i), each) for i, each in enumerate(self.out.fields(like))]
        )

    def operator(self, var: Var, call: OpCall, adjoint: Adjoint) -> None:
        operator, result = self.def_use.module.operators[call.op], self.primal(var)
        upstream = self.whole(adjoint, result)
        # An index map uses an operand's element only for the result elements that are copies of it.
        if self.is_used(adjoint, type_of(var), all if operator.traits.moves else any):
            self.fully_used.add(upstream)
        uses_all = upstream in self.fully_used and uses_every_element(
            operator, operator.settings(call.attrs), tuple(map(type_of, call.args)), type_of(var)
        )
        emitted: dict[Expr, Expr] = {}
        for operand, gradient in zip(call.args, self.apply_rule(call, result, upstream), strict=True):
            if gradient is not None and operand in self.active:
                part = self.emit(gradient, type_of(operand), call, emitted)
                if uses_all:
                    self.fully_used.update([part] if isinstance(part, Expr) else _atoms(part))
                self.accumulate(operand, part)

    def is_used(
        self, adjoint: Adjoint | None, source: Type, combine: Callable[[Iterable[bool]], bool]
    ) -> bool:
        """Whether the result is sure to use every element of `all` or of `any` of a value's fields."""
        if not isinstance(adjoint, dict):
            return adjoint in self.fully_used
        return combine(self.is_used(adjoint.get(i), each, combine) for i, each in enumerate(source.parts))

    def apply_rule(self, call: OpCall, result: Expr, upstream: Expr) -> Sequence[Any]:
        """A gradient for each operand, guarded if the call's result may be unused."""
        operator, builder = self.def_use.module.operators[call.op], self.arithmetic.context.builder()
        forward = [result, *map(self.primal, call.args)]
        adjoint, value, *operands = (builder.term(atom, type_of(atom)) for atom in [upstream, *forward])
        backward = Backward(builder, operator.settings(call.attrs), value, adjoint)
        gradients = self.call_rule(call, backward, operands)
        if upstream in self.fully_used or not any(needs_guard(each, forward) for each in gradients):
            return gradients
        if not operator.traits.elementwise or not isinstance(adjoint.type, TensorType):
            is_used = any_nonzero(adjoint)
            return [guard(each, is_used, forward) for each in gradients]
        is_used = adjoint.apply("not_equal", 0)
        # The guard must come before the sum over a broadcast axis, which would spread a NaN.
        expanded = [each.broadcast_to(value) for each in operands] if operator.broadcasts else operands
        guarded = (guard(each, is_used, forward) for each in self.call_rule(call, backward, expanded))
        return [each and each.collapse_to(operand) for each, operand in zip(guarded, operands, strict=True)]

    def call_rule(self, call: OpCall, backward: Backward, operands: Sequence[Term]) -> Sequence[Any]:
        operator = self.def_use.module.operators[call.op]
        if operator.gradient is None:
            raise Unsupported(f"{call.op} has no gradient rule", call.span)
        try:
            gradients = operator.gradient(backward, *operands)
        except SizeNeeded:
            types = ", ".join(str(type_of(arg)) for arg in call.args)
            raise Unsupported(
                f"the gradient of {call.op}({types}) needs a size that is ?", call.span
            ) from None
        except TypeCheckError as error:
            raise _bad_rule(call, f"is ill-typed: {error.message}") from None
        if len(gradients) != len(call.args):
            raise _bad_rule(call, f"gives {len(gradients)} gradient(s) for {len(call.args)} operand(s)")
        return gradients

    def emit(self, gradient: Any, wanted: Type, call: OpCall, emitted: dict[Expr, Expr]) -> Adjoint:
        if not isinstance(gradient, Term):
            if len(gradient) != len(wanted.parts):
                raise _bad_rule(call, f"gives {len(gradient)} gradient(s) for {wanted}")
            present = ((index, each) for index, each in enumerate(gradient) if each is not None)
            return {index: self.emit(each, wanted.parts[index], call, emitted) for index, each in present}
        atom = self.out.term(gradient, emitted)
        try:
            Unifier().unify(wanted, type_of(atom))
        except Mismatch:
            raise _bad_rule(call, f"gives {type_of(atom)} for an operand of type {wanted}") from None
        return self.out.coerce(atom, wanted)

    def checkpointed(self, checkpoint: OpCall, here: dict[Var, Expr]) -> list[Binding]:
        """The bindings that exist only to feed a checkpoint, back to the checkpoints before it."""
        region: list[Binding] = []
        uses_inside: Counter[Expr] = Counter()
        pending = list(checkpoint.args)
        while pending:
            var = pending.pop()
            uses_inside[var] += 1
            if isinstance(var, Var) and var in here and uses_inside[var] == len(self.def_use.uses[var]):
                value = here[var]
                if is_straight(value) and not (isinstance(value, OpCall) and value.op == CHECKPOINT):
                    region.append((var, value))
                    pending += value.operands()
        return region[::-1]

    def recompute(self, region: Sequence[Binding]) -> None:
        """The region's inputs pass through a checkpoint, or `cse` would merge it with the first run."""
        fresh: dict[Expr, Expr] = {}
        for var, value in region:
            for operand in value.operands():
                if operand not in fresh:
                    fresh[operand] = self._opaque(self.primal(operand))
            again = value.with_children([fresh[operand] for operand in value.operands()])
            fresh[var] = self._recomputed[var] = self.out.bind(again, type_of(var))

    def _opaque(self, atom: Expr) -> Expr:
        if isinstance(atom, Var) and isinstance(atom.annotation, TensorType):
            return self.arithmetic.context.operator(self.out, CHECKPOINT, atom)
        return atom


def _atoms(adjoint: dict[int, Adjoint]) -> list[Expr]:
    return [each for each in adjoint.values() if isinstance(each, Expr)]


def _bad_rule(call: OpCall, problem: str) -> TypeCheckError:
    return TypeCheckError(f"the gradient rule of {call.op} {problem}", call.span)
