"""Put a graph's program into a function or a branch, or give it an empty or unknown size."""

from __future__ import annotations

from ....spec.errors import TypeCheckError
from ....spec.module import MAIN, Module
from ....spec.operators.choices import Choices
from ....spec.substitution import fresh_copy
from ....spec.syntax import Call, Expr, Function, Global, If, Let, Var, rewrite
from ....spec.typecheck import typecheck
from ....spec.types import ANY, BOOL, Size, TensorType
from ..options import Options


def placed(module: Module, choices: Choices, options: Options) -> Module:
    """The program in one of those settings, or as it is if the options or its types rule that one out."""
    main, place = module.main, choices.pick(("globals", "closures", "if", "dynamic", "dynamic", "empty"))
    if not options.usable_features.issuperset((place, "let")):
        return module
    if place in ("dynamic", "empty"):
        return _resized(module, choices, ANY if place == "dynamic" else 0)
    params = tuple(Var(each.name, each.annotation) for each in main.params)
    if place == "globals":
        return module.with_functions({"inner": main, MAIN: Function(params, Call(Global("inner"), params))})
    if place == "closures":
        inner = Var("inner")
        return module.with_main(Function(params, Let(inner, main, Call(inner, params))))
    # The other branch has inputs of its own, so that the branches differ.
    others: dict[Expr, Expr] = dict(zip(main.params, params, strict=True))
    otherwise = rewrite(fresh_copy(main.body), lambda node: others.get(node, node))
    condition = Var("condition", BOOL)
    return module.with_main(Function((condition, *main.params, *params), If(condition, main.body, otherwise)))


def _resized(module: Module, choices: Choices, new: Size) -> Module:
    """The program with one size of its parameters replaced, wherever they have it."""
    types = {each: each.annotation for each in module.main.params if isinstance(each.annotation, TensorType)}
    old = choices.pick([size for each in types.values() for size in each.shape] or [1])
    params: dict[Expr, Var] = {
        var: Var(var.name, TensorType((new if size == old else size for size in each.shape), each.dtype))
        for var, each in types.items()
    }
    body = rewrite(module.main.body, lambda node: params.get(node, node))
    resized = module.with_main(Function(tuple(params.values()), body))
    try:
        typecheck(resized)
    except TypeCheckError:
        return module
    return resized
