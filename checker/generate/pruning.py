"""Choices that cut parts out of a finished program, so that Hypothesis can shrink it as a program.

Changing one of the generator's choices often changes all that follows it. These choices are independent of
each other. Each keeps its node when a program is drawn, and cuts it when Hypothesis shrinks the choice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

from ...spec.errors import TypeCheckError
from ...spec.module import MAIN, Module
from ...spec.syntax import ATOMS, Expr, Function, Global, Let, Tuple, Var, binders, rewrite, walk
from ...spec.typecheck import typecheck
from ...spec.types import FLOATS, HAS_ANY, UNIT, TensorType, TupleType, Type
from .options import Options
from .termination import loop_control


def pruned(module: Module, options: Options, keep: Callable[[], bool]) -> Module | None:
    """The module without the parts for which `keep()` is false, or None if that is no valid program.

    `keep` is called equally often whatever it answers, so that no answer shifts the later ones.
    """
    body, type_of = module.main.body, module.typing.type_of
    lets, result = _split(body)
    replacements: dict[Expr, Expr] = {}
    for rest, value in [*((each, each.value) for each in lets), (result, result)]:
        for operand in _operands_within(value):
            if operand is not result and _may_be_returned(type_of(operand), options) and not keep():
                replacements.setdefault(rest, operand)
    if isinstance(result, Tuple):
        fields = tuple(each for each in result.fields if keep())
        if fields != result.fields:
            replacements.setdefault(result, fields[0] if len(fields) == 1 else Tuple(fields))
    fixed = loop_control(module)
    nodes = [node for node in reversed(walk(body)) if not isinstance(node, ATOMS) and node not in fixed]
    cut_lets = [node.var for node in nodes if isinstance(node, Let) and not keep()]
    for node in nodes:
        for candidate in () if isinstance(node, Let) else _of_equal_type(node, type_of):
            if not keep():
                replacements.setdefault(node, candidate)
    keeps_unused = keep()
    if keeps_unused and not replacements and not cut_lets:
        return module
    body = reduce(_without_let, cut_lets, _replaced(body, replacements))
    smaller = _rebuilt(module, body, keeps_unused)
    return smaller if _is_valid(smaller, options) else None


def _split(body: Expr) -> tuple[list[Let], Expr]:
    """The chain of lets that a body starts with, and what follows it."""
    lets = []
    while isinstance(body, Let):
        lets.append(body)
        body = body.body
    return lets, body


def _operands_within(root: Expr) -> list[Expr]:
    """The root, its operands, theirs, and so on, innermost first. All have the root's scope."""
    found = {root: None}
    for node in (pending := [root]):
        operands = [] if isinstance(node, Let) else [each for each in node.operands() if each not in found]
        found.update(dict.fromkeys(operands))
        pending += operands
    return [each for each in reversed(found) if not isinstance(each, ATOMS)]


def _may_be_returned(type_: Type, options: Options) -> bool:
    return isinstance(type_, TensorType) or (type_ is UNIT and "tuples" in options.usable_features)


def _of_equal_type(node: Expr, type_of: Callable[[Expr], Type]) -> Iterator[Expr]:
    """What can take the node's place: a new parameter, or a child."""
    own = type_of(node)
    if isinstance(own, TensorType) and not own.contains & HAS_ANY:
        yield Var("x", own)
    yield from (child for child in node.children() if type_of(child) == own)


def _replaced(root: Expr, replacements: dict[Expr, Expr]) -> Expr:
    new: dict[Expr, Expr] = {}
    for node in walk(root):
        chosen = replacements.get(node, node)
        new[node] = new.get(chosen) or chosen.with_children([new[each] for each in chosen.children()])
    return new[root]


def _without_let(root: Expr, var: Var) -> Expr:
    """Drops the variable's let if it is unused, and inlines it if it is used once."""

    def inline(node: Expr) -> Expr:
        if not isinstance(node, Let) or node.var is not var:
            return node
        uses = Counter(child for each in walk(node.body) for child in each.children())[var]
        if uses > 1 and not isinstance(node.value, ATOMS):
            return node
        return rewrite(node.body, lambda each: node.value if each is var else each)

    return rewrite(root, inline)


def _rebuilt(module: Module, body: Expr, keeps_unused: bool) -> Module:
    """The module with this body for @main, which gains the new parameters and may lose what is unused."""
    used = walk(body)
    old = {var for node in walk(module.main) for var in binders(node)}
    params = [each for each in module.main.params if keeps_unused or each in used]
    params += [each for each in used if isinstance(each, Var) and each not in old]
    functions = {**module.functions, MAIN: Function(tuple(params), body)}
    if not keeps_unused and not any(isinstance(each, Global) for each in used):
        functions = {MAIN: functions[MAIN]}
    return replace(module, functions=functions)


def _is_valid(module: Module, options: Options) -> bool:
    try:
        signature = typecheck(module)
    except TypeCheckError:
        return False
    sides = TupleType(signature.parameters), signature.result
    return not options.differentiable or all(_holds_floats(module, each) for each in sides)


def _holds_floats(module: Module, type_: Type) -> bool:
    return any(isinstance(each, TensorType) and each.dtype in FLOATS for each in module.types_within(type_))
