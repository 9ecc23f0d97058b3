"""Steps that put a smaller expression in place of a node, or make a node the whole program."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import networkx as nx

from ...spec.module import Module
from ...spec.syntax import (
    ATOMS,
    Attrs,
    Constant,
    Construct,
    ConstructorPattern,
    Expr,
    Function,
    Let,
    Match,
    OpCall,
    Pattern,
    Projection,
    Tuple,
    Var,
    Wildcard,
    free_vars,
    pattern_vars,
)
from .cost import SIMPLE_OPERATORS
from .definitions import prune
from .editing import Edit, substitute, without
from .program import Program
from .strategy import Attempt, attempts, batched_edits, single_edits
from .values import simpler_tensors

# How many descendants, and how many variables in scope, are looked at for a node's replacement.
_MAX_NEARBY = 24
_MAX_REPLACEMENTS = 3

# A subgraph is large if it holds one part in this many of the program.
_LARGE_SHARE = 8


@attempts
def promote_to_result(program: Program) -> Iterator[Attempt]:
    """Make a node the result of @main, keeping the lets around it."""
    return (partial(_promoted, program, node, True) for node in reversed(program.compound))


@attempts
def extract_as_result(program: Program) -> Iterator[Attempt]:
    """Make a node the whole body of @main."""
    return (partial(_promoted, program, node, False) for node in reversed(program.compound))


def _promoted(program: Program, node: Expr, with_lets: bool) -> Module | None:
    body = node
    for scope in program.in_scope(node) if with_lets else ():
        if scope.let:
            body = Let(scope.var, scope.let.value, body)
    edit: dict[Expr, Expr] = {}
    for var in free_vars(body):
        placeholder = program.placeholder(var, in_main=True)
        if placeholder is None:
            return None
        edit[var] = placeholder
    return prune(program.with_result(substitute(body, edit)))


@batched_edits
def bypass_nodes(program: Program) -> Iterator[Edit]:
    """Replace a node by its first child of the same type."""
    for node in program.compound:
        same_type = (each for each in node.children() if program.type_of(each) == program.type_of(node))
        if not isinstance(node, Let) and (child := next(same_type, None)):
            yield {node: child}


@single_edits
def replace_by_descendants(program: Program) -> Iterator[Edit]:
    """Replace a node by a child of any type, which its parent may accept, or by a descendant of its type."""
    for node in program.compound:
        children = dict.fromkeys((node.value,) if isinstance(node, Let) else node.children())
        deeper = (each for each in _descendants(program, node) if each not in children)
        same_type = (each for each in deeper if program.type_of(each) == program.type_of(node))
        yield from ({node: each} for each in (*children, *islice(same_type, _MAX_REPLACEMENTS)))


def _descendants(program: Program, node: Expr) -> list[Expr]:
    """The nearest descendants, looking through variables to what they are bound to."""
    found = [node]
    for current in found:
        if len(found) > _MAX_NEARBY:
            break
        below = program.definition(current).children()
        found += [each for each in dict.fromkeys(below[:_MAX_NEARBY]) if each not in found]
    return found[1:]


@batched_edits
def project_tuples(program: Program) -> Iterator[Edit]:
    for node in program.compound:
        if isinstance(node, Projection) and isinstance(whole := program.definition(node.operand), Tuple):
            yield {node: whole.fields[node.index]}


@single_edits
def keep_one_operand(program: Program) -> Iterator[Edit]:
    """Replace a node by a branch or a simple value, but keep one operand for its effects."""
    for node in program.compound:
        operands = [each for each in node.operands() if not isinstance(each, ATOMS)]
        if isinstance(node, Let) or not operands:
            continue
        for result in node.blocks() or (program.simplest(program.type_of(node)),):
            if result:
                yield from ({node: Let(Var("unused"), each, result)} for each in operands)


def _placeholders(program: Program) -> Iterator[Edit]:
    return ({node: new} for node in program.compound if (new := program.placeholder(node)))


replace_by_parameters = batched_edits(_placeholders)


@single_edits
def cut_off_subgraphs(program: Program) -> Iterator[Edit]:
    """Replace a node that dominates a large part of the graph by a placeholder."""
    graph: nx.DiGraph[object] = nx.DiGraph()
    graph.add_edges_from((node, child) for node in program.owners for child in node.children())
    graph.add_edges_from((program, function) for function in program.module.functions.values())
    dominators = nx.immediate_dominators(graph, program)
    below = Counter[object]()
    for node in program.owners:
        below[dominators[node]] += below[node] + 1
    for node in sorted(program.compound, key=below.__getitem__, reverse=True):
        if below[node] * _LARGE_SHARE >= len(program.owners) and (new := program.placeholder(node)):
            yield {node: new}


@batched_edits
def replace_by_sampled_values(program: Program) -> Iterator[Edit]:
    nodes = (node for node in program.nodes if not isinstance(node, Constant))
    return ({node: new} for node in nodes if (new := program.constant_for(node)))


@single_edits
def replace_by_simple_values(program: Program) -> Iterator[Edit]:
    for node in program.compound:
        for number in (1, 0):
            if new := program.simplest(program.type_of(node), number):
                yield {node: new}


@single_edits
def replace_by_variables(program: Program) -> Iterator[Edit]:
    for node in program.nodes:
        nearest = (scope.var for scope in islice(program.in_scope(node), _MAX_NEARBY))
        same_type = (
            var for var in nearest if var is not node and program.type_of(var) == program.type_of(node)
        )
        yield from ({node: var} for var in islice(same_type, _MAX_REPLACEMENTS))


@single_edits
def collapse_matches(program: Program) -> Iterator[Edit]:
    for node in program.compound:
        if not isinstance(node, Match):
            continue
        for clause in node.clauses:
            edit = {node: clause.body, **dict(_matched(program, clause.pattern, node.scrutinee))}
            for var in pattern_vars(clause.pattern):
                if var not in edit and (placeholder := program.placeholder(var)):
                    edit[var] = placeholder
            yield edit


def _matched(program: Program, pattern: Pattern, scrutinee: Expr) -> Iterator[tuple[Expr, Expr]]:
    """What the pattern's variables stand for, as far as that is known statically."""
    if isinstance(pattern, Var):
        yield pattern, scrutinee
    elif not isinstance(pattern, Wildcard):
        built = program.definition(scrutinee)
        if not isinstance(pattern, ConstructorPattern):
            parts = [Projection(scrutinee, index) for index in range(len(pattern.fields))]
            fields = built.fields if isinstance(built, Tuple) else tuple(parts)
        elif isinstance(built, Construct) and built.constructor == pattern.constructor:
            fields = built.args
        else:
            return
        for inner, field in zip(pattern.fields, fields, strict=True):
            yield from _matched(program, inner, field)


@single_edits
def simplify_clauses(program: Program) -> Iterator[Edit]:
    for node in program.compound:
        if not isinstance(node, Match):
            continue
        yield {node: replace(node, complete=True)}
        for index, clause in enumerate(node.clauses):
            if others := without(node.clauses, index):
                yield {node: replace(node, clauses=others)}
                yield {node: replace(node, clauses=others, complete=False)}
            for pattern in _simpler_patterns(clause.pattern):
                clauses = (*others[:index], replace(clause, pattern=pattern), *others[index:])
                yield {node: replace(node, clauses=clauses)}


def _simpler_patterns(pattern: Pattern) -> Iterator[Pattern]:
    if not isinstance(pattern, Wildcard):
        yield Wildcard()
    if not isinstance(pattern, Wildcard | Var):
        fields = pattern.fields
        for index, field in enumerate(fields):
            for simpler in _simpler_patterns(field):
                yield replace(pattern, fields=(*fields[:index], simpler, *fields[index + 1 :]))


@attempts
def simplify_attributes(program: Program) -> Iterator[Attempt]:
    for node in program.owners:
        if isinstance(node, OpCall | Function):
            for attrs in _simpler_attributes(node.attrs, only_fewer=isinstance(node, Function)):
                yield partial(program.edited, {node: replace(node, attrs=attrs)})


def _simpler_attributes(attrs: Attrs, only_fewer: bool) -> Iterator[Attrs]:
    if len(attrs) > 1:
        yield {}
    for name in attrs:
        yield {other: value for other, value in attrs.items() if other != name}
    for name, value in () if only_fewer else attrs.items():
        yield from ({**attrs, name: simpler} for simpler in _simpler_settings(value))


def _simpler_settings(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            yield without(value, index)
            yield from ((*value[:index], each, *value[index + 1 :]) for each in _simpler_settings(item))
    elif isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        numbers = dict.fromkeys((0, 1, int(value / 2), int(value), abs(value)))
        yield from (type(value)(number) for number in numbers if number != value)


@single_edits
def simplify_operators(program: Program) -> Iterator[Edit]:
    """Replace operators by simple ones, so that only those that the failure depends on remain."""
    for node in program.compound:
        if isinstance(node, OpCall):
            for name in SIMPLE_OPERATORS:
                simple = program.module.operators.get(name)
                if simple and name != node.op and len(simple.operands) <= len(node.args):
                    yield {node: OpCall(name, node.args[: len(simple.operands)])}


@single_edits
def simplify_constants(program: Program) -> Iterator[Edit]:
    for node in program.nodes:
        if isinstance(node, Constant):
            for simpler in simpler_tensors(node.value):
                yield {node: Constant(simpler)}
