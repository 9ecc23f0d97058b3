"""Variants of a given module, of the same type."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Final

from ...spec.errors import TypeCheckError
from ...spec.module import Module
from ...spec.operators.choices import Choices
from ...spec.syntax import (
    Constant,
    Expr,
    Function,
    Global,
    If,
    Let,
    Match,
    OpCall,
    Var,
    pattern_vars,
    rewrite,
    walk,
)
from ...spec.typecheck import typecheck
from ...spec.types import HAS_ANY, RefType, TensorType, TupleType, Type, subtypes, type_of_tensor
from . import calls, program_types
from .grammar import Generator
from .operators import drawn_call
from .options import Options
from .scope import Binding, fresh_copy
from .tensors import draw_constant
from .termination import loop_control

_ATTEMPTS: Final = 12
_MAX_SCOPE: Final = 12
_MAX_COPIED: Final = 200


@dataclass(frozen=True)
class _Site:
    """A node of one global, and a generator that can make code for its place."""

    module: Module
    function: Function
    node: Expr
    builder: Generator

    @property
    def type(self) -> Type:
        return self.module.typing.type_of(self.node)


def mutate(module: Module, choices: Choices, options: Options | None = None) -> Module:
    """The module after one to three edits. It is well-typed, and @main keeps its type.

    `options` limit what the edits add, not what the module has already.
    """
    signature = typecheck(module)
    # The module's own `?` sizes and constructors could clash with the generator's.
    options = (options or Options()).without("dynamic", "data")
    if options.table is not module.operators:
        known = None if options.operators is None else set(options.operators).intersection(module.operators)
        options = replace(options, table=module.operators, operators=known, focus=())
    edits = choices.pick((1, 1, 2, 3))
    for _ in range(_ATTEMPTS):
        edited = _edit(module, choices, options)
        if edited is not None and _has_type(edited, signature):
            module, edits = edited, edits - 1
            if not edits:
                break
    return module


def _has_type(module: Module, signature: Type) -> bool:
    try:
        return typecheck(module) == signature
    except TypeCheckError:
        return False


def _edit(module: Module, choices: Choices, options: Options) -> Module | None:
    fixed = loop_control(module)
    sites = [
        (name, node)
        for name, function in module.functions.items()
        for node in walk(function)[:-1]
        if node not in fixed and (not isinstance(node, Var | Global) or node is function.body)
    ]
    if not sites:
        return None
    name, node = choices.pick(sites)
    builder = Generator(choices, options, choices.pick(options.usable_profiles))
    builder.continue_from(module)
    site = _Site(module, module.functions[name], node, builder)
    if isinstance(site.type, TensorType) and _is_simple(site.type):
        builder.max_elements = max(builder.max_elements, math.prod(site.type.shape))
    fitting = [edit for kind, edit in _EDITS if isinstance(node, kind)]
    new = choices.pick(fitting)(site)
    if new is None:
        return None
    changed = rewrite(site.function, lambda each: new if each is node else each)
    assert isinstance(changed, Function)
    return Module({**builder.functions, name: changed}, builder.data_types, module.operators)


def _is_simple(type_: Type) -> bool:
    """The generator can make a value of it, and using one starts no call."""
    kinds = (TensorType, TupleType, RefType)
    return not type_.contains & HAS_ANY and all(isinstance(each, kinds) for each in subtypes(type_))


def _variables_at(site: _Site) -> list[Var]:
    """Variables bound wherever the node is evaluated, innermost first."""
    parents: dict[Expr, list[Expr]] = {}
    for parent in walk(site.function):
        for child in parent.children():
            parents.setdefault(child, []).append(parent)
    found: list[Var] = []
    node = site.node
    # Above a shared node, the way up depends on the use.
    while len(parents.get(node, ())) == 1 and (parent := parents[node][0]) is not site.function:
        if isinstance(parent, Let) and node is parent.body:
            found.append(parent.var)
        elif isinstance(parent, Function):
            found += parent.params
        elif isinstance(parent, Match):
            found += [
                var for each in parent.clauses if each.body is node for var in pattern_vars(each.pattern)
            ]
        node = parent
    return [*found, *site.function.params]


def _with_new_code(site: _Site) -> Expr | None:
    """New code in the node's place, which mostly goes on from the node's value."""
    builder, goal = site.builder, site.type
    if not _is_simple(goal):
        return None
    known = [Binding(var, site.module.typing.type_of(var)) for var in _variables_at(site)]
    builder.scope = [each for each in known if _is_simple(each.type)][:_MAX_SCOPE][::-1]
    for binding in builder.scope:
        binding.used = True
    program_types.choose_types(builder)
    own = [
        each for each in subtypes(goal) if isinstance(each, TensorType) and calls.is_allowed(builder, each)
    ]
    builder.tensor_types += own[:2] * 3

    def fill() -> Expr:
        since = len(builder.scope)
        if not builder.choices.chance(12):
            builder.bind(site.node, goal, as_let=True)
        return builder.block(goal, builder.choices.integer(2, 18), since)

    return builder.sequence(fill)


def _other_constant(site: _Site) -> Expr:
    assert isinstance(site.node, Constant)
    return Constant(draw_constant(type_of_tensor(site.node.value), site.builder.choices))


def _other_call(site: _Site) -> Expr | None:
    """The same operands, under other attributes or another operator."""
    node, builder = site.node, site.builder
    assert isinstance(node, OpCall)
    operands = tuple(map(site.module.typing.type_of, node.args))
    usable = builder.options.usable_operators
    if not operands or not usable or not _is_simple(TupleType(operands)):
        return None
    keep = node.op in usable and bool(usable[node.op].attributes) and builder.choices.chance(70)
    for _ in range(_ATTEMPTS):
        operator = usable[node.op] if keep else builder.choices.pick(builder.options.weighted_operators)
        drawn = (
            drawn_call(builder, operator, operands[0]) if len(operator.operands) == len(operands) else None
        )
        if drawn is None or (operator.name, drawn[1]) == (node.op, node.attrs):
            continue
        if calls.call_type(builder, operator.name, operands, drawn[1]) == site.type:
            return calls.node(operator.name, node.args, drawn[1])
    return None


def _swapped(site: _Site) -> Expr | None:
    """Its last two operands, or its branches, in the other order."""
    children = site.node.children()
    return site.node.with_children((*children[:-2], *children[:-3:-1])) if len(children) > 1 else None


def _let_as_node(site: _Site) -> Expr | None:
    """The bound expression itself at each use, or a copy of it at all of them."""
    node = site.node
    assert isinstance(node, Let)
    inside = walk(node.value)
    if "sharing" not in site.builder.options.usable_features or node.var in inside:
        return None
    is_copied = len(inside) <= _MAX_COPIED and site.builder.choices.chance(50)
    value = fresh_copy(node.value) if is_copied else node.value
    body = rewrite(node.body, lambda each: value if each is node.var else each)
    return Let(node.var, node.value, body) if is_copied else body


_EDITS: Final[tuple[tuple[type[Expr], Callable[[_Site], Expr | None]], ...]] = (
    (Expr, _with_new_code),
    (Expr, _with_new_code),
    (Constant, _other_constant),
    (OpCall, _other_call),
    (OpCall, _swapped),
    (If, _swapped),
    (Let, _let_as_node),
)
