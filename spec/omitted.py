"""Omitted constants: those of a text without its metadata section, which are parameters of @main."""

from __future__ import annotations

import re
from dataclasses import replace

from .module import MAIN, Module
from .syntax import Var

_NAME = re.compile(r"meta\.Constant_([0-9]+)")


def parameter_name(index: int) -> str:
    """The name of the parameter that stands for `meta[relay.Constant][index]`."""
    return f"meta.Constant_{index}"


def is_omitted(var: Var) -> bool:
    return _NAME.fullmatch(var.name) is not None


def omitted_constants(module: Module) -> list[Var]:
    return [*filter(is_omitted, module.main.params)] if MAIN in module.functions else []


def omission_note(module: Module) -> str | None:
    """What a result on this module has to say about its omitted constants, if it has any."""
    if not (count := len(omitted_constants(module))):
        return None
    if count == 1:
        return "1 constant has no metadata, so it is treated as an input"
    return f"{count:,} constants have no metadata, so they are treated as inputs"


def sharing_omitted(before: Module, after: Module) -> tuple[Module, Module]:
    """Both modules with the omitted constants of either. Those of one index and type are one input."""
    every = {(var.name, var.annotation): var for each in (before, after) for var in omitted_constants(each)}

    def with_every(module: Module) -> Module:
        own = {(var.name, var.annotation): var for var in omitted_constants(module)}
        if list(own) == list(every) or MAIN not in module.functions:
            return module
        inputs = [var for var in module.main.params if not is_omitted(var)]
        constants = [own.get(key) or Var(*key) for key in every]
        return module.with_main(replace(module.main, params=(*inputs, *constants)))

    return with_every(before), with_every(after)
