"""Put a graph's program into a function or a branch, where a pass must find it too."""

from __future__ import annotations

from ....spec.module import MAIN, Module
from ....spec.operators.choices import Choices
from ....spec.substitution import fresh_copy
from ....spec.syntax import Call, Expr, Function, Global, If, Let, Var, rewrite
from ....spec.types import BOOL
from ..options import Options


def placed(module: Module, choices: Choices, options: Options) -> Module:
    """@main's body in a global, in a local function or in both branches of an `if`, if the options allow."""
    main, place = module.main, choices.pick(("globals", "closures", "if"))
    if not options.usable_features.issuperset((place, "let")):
        return module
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
