"""Algebraic clean-up, above all of gradients.

Float policy: the sign of a zero may change, since `x + 0` becomes `x` although -0 + 0 is +0. Nothing else
does. Arithmetic is never reassociated, and `x * 0` and `x - x` stay, because `x` may be infinite or NaN.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

import numpy as np

from ..spec.module import Module
from ..spec.operators import Term
from ..spec.operators.axes import broadcasts_to
from ..spec.syntax import Constant, Expr, OpCall
from ..spec.types import HAS_ANY
from .blocks import type_of
from .def_use import DefUse
from .definition import Pass
from .rewriting import Rule, Site, apply_rules, surely
from .static_shapes import RESHAPES, SAME_TYPE, STATIC_FORMS, filled, is_static, reshaped
from .typed_anf import lower

_KEEP_ONES: Final = (*RESHAPES, "transpose", "broadcast_to", "cast")
_KEEP_ZEROS: Final = (*_KEEP_ONES, "collapse_sum_to", "sum", "negative")


def _other_operand(site: Site, neutral: int) -> Term | None:
    """The operand that is not at position `neutral`, broadcast as the call would have."""
    kept = site.operands[1 - neutral]
    if surely(broadcasts_to(site.operands[neutral].shape, kept.shape)):
        return kept
    return kept.apply("broadcast_to", shape=site.result.shape) if is_static(*site.operands) else None


def _left(site: Site) -> Term | None:
    return _other_operand(site, 1)


def _right(site: Site) -> Term | None:
    return _other_operand(site, 0)


def _merge_reshapes(site: Site) -> Term | None:
    return reshaped(site.inner.data, site.result) if is_static(site.inner.data, site.result) else None


def _permutation(site: Site) -> list[int]:
    rank, axes = site.data.rank, site.attrs.axes
    return list(reversed(range(rank))) if axes is None else [axis % rank for axis in axes]


def _identity_transpose(site: Site) -> Term | None:
    return site.data if _permutation(site) == list(range(site.data.rank)) else None


def _merge_transposes(site: Site) -> Term:
    first = _permutation(site.inner)
    return site.inner.data.apply("transpose", axes=[first[axis] for axis in _permutation(site)])


def _holds_every_value(wide: str, narrow: str) -> bool:
    # numpy calls it safe to cast a 64-bit integer to float64, which rounds.
    return bool(np.can_cast(narrow, wide)) and not (wide == "float64" and narrow.endswith("int64"))


def _merge_casts(site: Site) -> Term | None:
    source = site.inner.data
    return source.cast(site.result.dtype) if _holds_every_value(site.data.dtype, source.dtype) else None


RULES: Final = (
    Rule("plus-zero", ("add", "subtract"), _left, filled=(1, 0)),
    Rule("zero-plus", ("add",), _right, filled=(0, 0)),
    Rule("times-one", ("multiply", "divide"), _left, filled=(1, 1)),
    Rule("one-times", ("multiply",), _right, filled=(0, 1)),
    Rule("copy", ("copy",), lambda site: site.data),
    SAME_TYPE,
    Rule("idle-transpose", ("transpose",), _identity_transpose),
    Rule("moved-zeros", _KEEP_ZEROS, lambda site: filled(site, "zeros"), filled=(0, 0)),
    Rule("moved-ones", _KEEP_ONES, lambda site: filled(site, "ones"), filled=(0, 1)),
    *STATIC_FORMS,
    Rule("double-negation", ("negative",), lambda site: site.inner.data, after=("negative",)),
    Rule("merge-reshapes", RESHAPES, _merge_reshapes, after=RESHAPES),
    Rule("merge-transposes", ("transpose",), _merge_transposes, after=("transpose",)),
    Rule("merge-casts", ("cast",), _merge_casts, after=("cast",)),
)


def simplify(module: Module, rules: Iterable[Rule] = RULES) -> Module:
    return apply_rules(module, rules)


def check_simplified(module: Module) -> str | None:
    def_use = DefUse(lower(module))

    def holds_only(atom: Expr, number: int) -> bool:
        value = def_use.values.get(atom, atom)
        if isinstance(value, Constant):
            return bool(value.value.size and (value.value == number).all())
        return isinstance(value, OpCall) and value.op == ("zeros", "ones")[number]

    for _, value in def_use.bindings():
        if not isinstance(value, OpCall) or any(type_of(arg).contains & HAS_ANY for arg in value.args):
            continue
        if value.op.endswith("_like") and value.op != "slice_like":
            return f"a call of {value.op} on known shapes remains"
        for op, number, what in (("add", 0, "an added zero"), ("multiply", 1, "a multiplied one")):
            if value.op == op and any(holds_only(arg, number) for arg in value.args):
                return f"{what} remains"
    return None


SIMPLIFY = Pass(
    "simplify",
    "Remove added zeros, multiplied ones and needless conversions. May change the sign of a zero.",
    simplify,
    check_simplified,
    exact=False,
)
