"""The passes by name, and pipelines of them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from types import MappingProxyType

from ..spec.errors import InputError
from ..spec.module import Module
from ..spec.trampoline import collector_paused
from .anf import ANF
from .cse import CSE
from .dce import DCE, DCE_INLINE
from .definition import Pass
from .fold import FOLD
from .fuse import FUSE
from .gnf import GNF
from .gradient import GRADIENT, GRADIENT_FIRST_ORDER
from .inline import INLINE
from .layout import LAYOUT, LAYOUT_NCHW
from .partial import PARTIAL_EVALUATION
from .pipeline_text import parse_calls
from .simplify import SIMPLIFY

_ALL = (
    ANF,
    GNF,
    PARTIAL_EVALUATION,
    DCE,
    DCE_INLINE,
    FOLD,
    CSE,
    INLINE,
    SIMPLIFY,
    FUSE,
    LAYOUT,
    LAYOUT_NCHW,
    GRADIENT,
    GRADIENT_FIRST_ORDER,
)

PASSES: Mapping[str, Pass] = MappingProxyType({each.name: each for each in _ALL})

# InferType has nothing to do, since every pass checks its input.
TVM_NAMES: Mapping[str, str | None] = MappingProxyType(
    {
        "ToANormalForm": "anf",
        "ToGraphNormalForm": "gnf",
        "PartialEvaluate": "pe",
        "DeadCodeElimination": "dce",
        "DeadCodeElimination(inline_once)": "dce-inline",
        "DeadCodeElimination(inline_once=True)": "dce-inline",
        "DeadCodeElimination(inline_once=False)": "dce",
        "FoldConstant": "fold",
        "EliminateCommonSubexpr": "cse",
        "Inline": "inline",
        "SimplifyExpr": "simplify",
        "FuseOps": "fuse",
        "ConvertLayout": "layout",
        "FirstOrderGradient": "gradient-first-order",
        "InferType": None,
    }
)


def parse_pipeline(pipeline: str) -> list[Pass]:
    """The passes in a list of names with commas between them."""
    written = [re.sub(r"\s+|\(\s*\)", "", str(call)) for call in parse_calls(pipeline)]
    return [_find(name) for each in written if (name := TVM_NAMES.get(each, each)) is not None]


def _find(name: str) -> Pass:
    if name not in PASSES:
        close = difflib.get_close_matches(name, [*PASSES, *TVM_NAMES], n=1)
        hint = f"did you mean {close[0]}? " if close else ""
        raise InputError(f"there is no pass {name!r}; {hint}the passes are {', '.join(PASSES)}")
    return PASSES[name]


def transform(module: Module, pipeline: str) -> Module:
    """The module after each pass of `pipeline` in turn, for example "anf,pe,dce"."""
    passes = parse_pipeline(pipeline)
    module.typing  # noqa: B018 (an ill-typed module is refused even if no pass would look at it)
    with collector_paused():
        for each in passes:
            module = each.run(module)
    return module
