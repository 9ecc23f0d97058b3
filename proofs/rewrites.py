"""Each rewrite of `simplify` and `layout` keeps the type."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import starmap

from ..passes import layout, simplify
from ..passes.rewriting import Rule, Site
from ..spec.operators import TensorType, Term
from .case import Call, Case
from .theorem import Theorem


def _site(case: Case, call: Call, producers: Sequence[Site | None] = ()) -> Site:
    return Site(call.operator.name, call.attrs, call.operands, case.given(call), tuple(producers))


def _among_others(case: Case, field: Term) -> Term:
    other = case.parameter("other", TensorType(case.unknowns.within("other").shape(), field.dtype))
    return case.pack(case.each(([field], [field, other], [other, field])))


def _keeps_type(rule: Rule, ops: Sequence[str], case: Case) -> None:
    op = case.each(ops)
    if rule.after:
        positions = range(len(case.operators[op].operands))
        position = case.each(positions)
        inner = _site(case, case.any_call(case.each(list(rule.after)), prefix="inner"))
        producers = [inner if index == position else None for index in positions]
        is_tuple = case.operators[op].operands[position].is_tuple
        operand = _among_others(case, inner.result) if is_tuple else inner.result
        site = _site(case, case.any_call(op, {position: operand}), producers)
    else:
        site = _site(case, case.any_call(op))
    rewritten = rule.rewrite(site)
    case.assume(rewritten is not None)
    assert rewritten is not None
    case.claim_type(rewritten, site.result.type, "the rewritten call")


def rewrite_theorem(pass_name: str, rule: Rule, ops: Sequence[str]) -> Theorem:
    statement = "Where the rewrite applies, what it gives is well-typed and has the call's type."
    return Theorem(f"{pass_name}/{rule.name}", statement, tuple(ops), partial(_keeps_type, rule, ops))


def rules_about(ops: Collection[str]) -> Iterator[tuple[str, Rule, list[str]]]:
    """Each rule for some of these operators, with the name of its pass and those operators."""
    tables = {"simplify": simplify.RULES, "layout": layout.RULES, "layout-nchw": layout.RULES_TO_NCHW}
    for name, rules in tables.items():
        for rule in rules:
            if covered := [op for op in rule.ops if op in ops]:
                yield name, rule, covered


def rewrite_theorems(ops: Collection[str]) -> Iterator[Theorem]:
    return starmap(rewrite_theorem, rules_about(ops))
