"""An `fn` with type parameters, which the abstract syntax allows only on a global."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Container, Iterator
from dataclasses import replace
from itertools import count

from ..syntax import ATOMS, Expr, Function, Global, Let, Var, binders, free_vars, rewrite, walk, with_binders
from ..types import Type, TypeParameter, subtypes


def without_local_generics(name: str, function: Function, taken: Container[str]) -> dict[str, Function]:
    """The global `name`, and a new global for each generic `fn` in it that can stand alone.

    Any other generic `fn` gets the one type that its uses give it.
    """
    lifted: dict[str, Function] = {}
    fresh = (each for number in count() if (each := f"{name}_fn{number}") not in taken)
    while generic := next((each for each in walk(function.body) if _is_generic(each)), None):
        assert isinstance(generic, Function)
        names = [each.var for each in walk(function) if isinstance(each, Let) and each.value is generic]
        if _stands_alone(generic, names, function):
            new = next(fresh)
            lifted[new] = _naming_global(generic, {*names}, new)
            function = _naming_global(function, {generic, *names}, new)
        else:
            function = _inferring(generic, function)
    return {**lifted, name: function}


def _is_generic(node: Expr) -> bool:
    return isinstance(node, Function) and bool(node.type_params)


def _annotations(root: Expr) -> Iterator[Type | None]:
    for node in walk(root):
        yield from (var.annotation for var in binders(node))
        if isinstance(node, Function):
            yield node.result_type


def _parameters_in(written: Type | None) -> set[str]:
    return {each.name for each in subtypes(written) if isinstance(each, TypeParameter)} if written else set()


def _stands_alone(generic: Function, names: Collection[Var], whole: Function) -> bool:
    """Whether it takes no variable, type parameter or shared node from around it."""

    def uses(root: Expr) -> Counter[Expr]:
        return Counter(each for node in walk(root) for each in node.children() if not isinstance(each, ATOMS))

    everywhere = uses(whole)
    return (
        all(var in names for var in free_vars(generic))
        and all(param.annotation for param in generic.params)
        and all(_parameters_in(each) <= {*generic.type_params} for each in _annotations(generic))
        and all(everywhere[node] == times for node, times in uses(generic).items())
    )


def _naming_global(function: Function, replaced: set[Expr], name: str) -> Function:
    """Each use gets a `Global` node of its own, since each may have another type."""

    def use(node: Expr) -> Expr:
        return Global(name, span=node.span) if node in replaced else node

    def rule(node: Expr) -> Expr:
        if isinstance(node, Let) and node.var in replaced:
            return use(node.body)
        if any(each in replaced for each in node.children()):
            return node.with_children([use(each) for each in node.children()])
        return node

    result = rewrite(function, rule)
    assert isinstance(result, Function)
    return result


def _inferring(generic: Function, whole: Function) -> Function:
    """`whole`, with the annotations that mention the type parameters of `generic` left to inference."""

    def is_open(written: Type | None) -> bool:
        return not _parameters_in(written).isdisjoint(generic.type_params)

    bound = (var for node in walk(generic) for var in binders(node))
    plain = {var: replace(var, annotation=None) for var in bound if is_open(var.annotation)}
    inside = set(walk(generic))

    def rule(node: Expr) -> Expr:
        if isinstance(node, Var):
            return plain.get(node, node)
        if node not in inside:
            return node
        if isinstance(node, Function):
            result_type = None if is_open(node.result_type) else node.result_type
            node = replace(node, result_type=result_type, type_params=())
        return with_binders(node, lambda var: plain.get(var, var))

    result = rewrite(whole, rule, on_copy=lambda copy, node: inside.add(copy) if node in inside else None)
    assert isinstance(result, Function)
    return result
