"""Rewriting operator calls by a table of small rules.

A rule sees only terms and attributes, so it runs the same on a program and, in the proofs, on symbolic types.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from ..spec.module import Module
from ..spec.operators import OperatorTable, Settings, Term
from ..spec.operators.sizes import MAYBE, Condition
from ..spec.operators.terms import Builder
from ..spec.syntax import Constant, Expr, OpCall, Projection, Tuple, Var
from ..spec.trampoline import Step
from .blocks import LetList, Rewriter, type_of
from .dce import sweep_dead_code
from .restore import restore_analysed
from .typed_anf import lower


@dataclass(frozen=True, slots=True)
class Site:
    """A well-typed call. `producers[i]` is the call that made operand `i`, if the rule asked for it.

    For a tuple, it is that of the first field that has one.
    """

    op: str
    attrs: Settings
    operands: tuple[Term, ...]
    result: Term
    producers: tuple[Site | None, ...] = ()

    @property
    def data(self) -> Term:
        return self.operands[0]

    @property
    def inner(self) -> Site:
        """The first of the producers."""
        return next(each for each in self.producers if each)

    def repeat(self, *operands: Term, **changed: Any) -> Term:
        """The same call on other operands, with some attributes changed."""
        operator = self.result.builder.operators[self.op]
        # TVM cannot read every default spelled out.
        given = operator.without_defaults({**vars(self.attrs), **changed})
        return self.result.builder.call(self.op, *operands, **given)


@dataclass(frozen=True)
class Rule:
    """`rewrite(site)` gives an equal term of the same type for a call of one of `ops`, or None.

    With `after`, it is tried only if an operand comes from one of those operators, and gets that call.
    With `filled`, it is tried only if every element of the operand at that position is that number.
    """

    name: str
    ops: Collection[str]
    rewrite: Callable[[Site], Term | None]
    after: Collection[str] = ()
    filled: tuple[int, int] | None = None


def surely(condition: Condition) -> bool:
    """False if the condition depends on a `?`. A proof takes both sides."""
    return condition is not MAYBE and bool(condition)


_FILLERS = {"zeros": 0, "zeros_like": 0, "ones": 1, "ones_like": 1}
_FILL_OPERAND = {"full": 0, "full_like": 1}


class RuleRewriter(Rewriter):
    """One sweep. What a rule emits is rewritten in its turn, so no rule applies to the result."""

    def __init__(self, operators: OperatorTable, rules: Iterable[Rule]) -> None:
        super().__init__()
        self.builder = Builder(operators)
        self.rules: defaultdict[str, list[Rule]] = defaultdict(list)
        for rule in rules:
            for op in rule.ops:
                self.rules[op].append(rule)
        self.values: dict[Expr, Expr] = {}
        self.fills: dict[Expr, int | None] = {}
        self.changed = False

    def binding(self, var: Var, value: Expr, out: LetList) -> Step[None]:
        value = yield self.value(value)
        if isinstance(value, Projection) and isinstance(packed := self.values.get(value.operand), Tuple):
            self.replace(var, packed.fields[value.index], out)
        elif isinstance(value, OpCall) and (term := self.rewritten(var, value)) is not None:
            self.changed = True
            emitted = LetList()
            result = emitted.term(term)
            for each, node in emitted.bindings:
                yield self.binding(
                    var if each is result and each.annotation == var.annotation else each, node, out
                )
            if not emitted.bindings or type_of(result) != var.annotation:
                self.replace(var, self.atom(result), out)
        else:
            self.values[out.append(var, value)] = value
            self.fills[var] = self.fill_of_value(value)

    def rewritten(self, var: Var, call: OpCall) -> Term | None:
        for rule in self.rules.get(call.op, ()):
            if rule.filled and self.fill(call.args[rule.filled[0]]) != rule.filled[1]:
                continue
            producers = tuple(self.producer(arg, rule.after) for arg in call.args) if rule.after else ()
            if rule.after and not any(producers):
                continue
            if (term := rule.rewrite(self.site(var, call, producers))) is not None:
                return term
        return None

    def producer(self, atom: Expr, ops: Collection[str]) -> Site | None:
        value = self.values.get(atom)
        if isinstance(value, Tuple):
            return next(filter(None, (self.producer(field, ops) for field in value.fields)), None)
        return self.site(atom, value) if isinstance(value, OpCall) and value.op in ops else None

    def site(self, result: Expr, call: OpCall, producers: tuple[Site | None, ...] = ()) -> Site:
        attrs = self.builder.operators[call.op].settings(call.attrs)
        return Site(call.op, attrs, tuple(map(self.term, call.args)), self.term(result), producers)

    def term(self, atom: Expr) -> Term:
        return self.builder.term(atom, type_of(atom))

    def fill(self, atom: Expr) -> int | None:
        """0 or 1, if every element is known to be that."""
        if isinstance(atom, Constant) and atom not in self.fills:
            self.fills[atom] = next((number for number in (0, 1) if (atom.value == number).all()), None)
        return self.fills.get(atom)

    def fill_of_value(self, value: Expr) -> int | None:
        if not isinstance(value, OpCall):
            return self.fill(value)
        return (
            self.fill(value.args[_FILL_OPERAND[value.op]])
            if value.op in _FILL_OPERAND
            else _FILLERS.get(value.op)
        )


def apply_rules(module: Module, rules: Iterable[Rule]) -> Module:
    """Rewrite until no rule applies, and remove the code that is then dead."""
    rewriter = RuleRewriter(module.operators, rules)
    rewritten = rewriter.functions(lower(module))
    return restore_analysed(sweep_dead_code(rewritten)) if rewriter.changed else module
