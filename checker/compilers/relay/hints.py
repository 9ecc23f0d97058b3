"""The programs that a Relay pass of TVM takes, and the operators that its description speaks of."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Final

import numpy as np

from ....spec.errors import Trap
from ....spec.module import Module
from ....spec.operators import OPERATORS, Operand
from ....spec.operators.choices import Choices
from ....spec.syntax import Constant, Expr, OpCall, Tuple, rewrite
from ....spec.types import DTYPES, TensorType, Type
from ...generate import Options
from ...generate.options import FEATURES, MIXED
from ...subjects.compiler import GeneratorHints
from .bridge import bridge_to
from .dialect import UNWRITABLE
from .passes import RelayPass

# A script can pass only tensors and tuples. To TVM a `?` is no run-time check, and few kernels take a
# size of 0. On a ladder, a pass that walks a graph as a tree would spend the whole campaign on one hang.
_NEVER_GENERATED: Final = ("main_references", "main_functions", "main_data", "dynamic", "empty", "ladders")

# The prefix of a family of specialised operators, and how a description speaks of the family.
_FAMILIES: Final = {"dyn.": "dynamic", "qnn.": "quanti[sz](ation|ed?)|qnn"}
# These run FoldConstant over the whole program. Among effects and functions, a search finds only its bugs.
_FOLDING_FIRST: Final = ("FoldScaleAxis", "DynamicToStatic")
_GRAPHS: Final = ("tuples", "sharing", "compositions", "networks")
_SCALES: Final = (0.5, 0.25, 1.0, 0.1, 2.0, 0.3, 0.05)


class RelayHints(GeneratorHints):
    def __init__(self, definition: RelayPass, python: str) -> None:
        self.definition = definition
        self.python = python
        self.weight = definition.weight

    @cached_property
    def description(self) -> str:  # type: ignore[override]
        """The name, and the docstring's first sentence. Further on, words like "where" are only prose."""
        name = self.definition.name.rpartition(":")[2]
        return name if self.definition.profiles else f"{name} {self._docstring.partition('. ')[0]}"

    @cached_property
    def _docstring(self) -> str:
        docstrings = bridge_to(self.python).facts["passes"]
        return " ".join(
            docstrings.get(self.definition.name.partition("(")[0], "").split("Returns")[0].split()
        )

    @cached_property
    def _families(self) -> dict[str, str]:
        """Each specialised operator whose family the description speaks of, and the word that it uses."""
        found = {prefix: re.search(words, self.description, re.I) for prefix, words in _FAMILIES.items()}
        words = {prefix: match[0].lower() for prefix, match in found.items() if match}
        return {name: words[name[:4]] for name in OPERATORS.specialised if name[:4] in words}

    @cached_property
    def operator_names(self) -> Mapping[str, str]:  # type: ignore[override]
        """The word for a family stands for those that the docstring names, or else for all of them."""
        named = [name for name in self._families if name in self._docstring] or [*self._families]
        return {"scaling": "multiply"} | {f"{name}.{self._families[name]}": name for name in named}

    def restrict(self, options: Options) -> Options:
        definition = self.definition
        offered = bridge_to(self.python).facts["differentiable" if definition.cotangent_mode else "operators"]
        # TVM's kernels for the CPU compute float16 in steps of their own.
        dtypes = [dtype for dtype in DTYPES if definition.exact or dtype != "float16"]
        if definition.cotangent_mode:
            dtypes = ["float32", "float64", "int32", "bool"]
        options = options.without(*_NEVER_GENERATED, *definition.refuses)
        if definition.name.startswith(_FOLDING_FIRST):
            options = options.without(*(name for name in FEATURES if name not in _GRAPHS))
        if options.operators is None:
            options = replace(options, operators=[*options.table, *self._families, *options.focus])
        options = options.within(operators=set(offered) - UNWRITABLE, dtypes=dtypes)
        if definition.profiles and options.profiles == MIXED:
            options = replace(options, profiles=definition.profiles)
        if definition.size:
            options = replace(options, size=min(options.size, definition.size))
        return replace(options, differentiable=True) if definition.cotangent_mode else options

    def adapt(self, module: Module, choices: Choices) -> Module:
        """TVM needs each scale and zero point as a constant.

        A pass that folds constants on its way gets them folded, or the search would take that for its work.
        """
        folds = self.definition.name.startswith(_FOLDING_FIRST)
        originals: dict[Expr, Expr] = {}

        def rule(node: Expr) -> Expr:
            operands = module.operators[node.op].operands if isinstance(node, OpCall) else ()
            if not any(each.is_setting for each in operands):
                return _folded(module, node) if folds else node
            types = map(module.typing.type_of, originals.get(node, node).children())
            parts = zip(operands, node.children(), types, strict=True)
            return node.with_children(
                [_setting(choices, *each) if each[0].is_setting else each[1] for each in parts]
            )

        return module.with_functions(
            {
                name: replace(function, body=rewrite(function.body, rule, on_copy=originals.__setitem__))
                for name, function in module.functions.items()
            }
        )


def _folded(module: Module, node: Expr) -> Expr:
    if not isinstance(node, OpCall) or module.operators[node.op].specialised:
        return node
    operator, values = (
        module.operators[node.op],
        [each.value for each in node.args if isinstance(each, Constant)],
    )
    with suppress(Trap):
        if len(values) == len(node.args):
            result = operator.evaluate(operator.settings(node.attrs), values)
            return node if isinstance(result, tuple) else Constant(result)
    return node


def _setting(choices: Choices, operand: Operand, given: Expr | None, type_: Type) -> Expr:
    """`given` if it is a usual scale or zero point, and otherwise a drawn one."""
    if not isinstance(type_, TensorType):
        fields = given.fields if isinstance(given, Tuple) else [None] * len(type_.parts)
        return Tuple(
            tuple(_setting(choices, operand, *each) for each in zip(fields, type_.parts, strict=True))
        )
    options = _SCALES if type_.dtype == "float32" else range(10)
    if isinstance(given, Constant) and ((min(options) <= given.value) & (given.value <= max(options))).all():
        return given
    values = [choices.pick(options) for _ in np.ndindex(type_.shape)]
    return Constant(np.array(values, type_.dtype).reshape(type_.shape))
