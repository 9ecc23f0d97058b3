"""Rewrites that need only a call's types. `simplify` applies them, and so does `gradient` as it builds."""

from __future__ import annotations

from typing import Any, Final

from ..spec.operators import OPERATORS
from ..spec.operators.axes import padded
from ..spec.operators.sizes import UNKNOWN, same_shape
from ..spec.operators.terms import Builder, Term
from .rewriting import Rule, Site, surely

RESHAPES: Final = tuple(
    name
    for name, each in OPERATORS.items()
    if each.traits.keeps_order and not each.traits.elementwise and len(each.operands) == 1
)
# These take the result's shape or dtype from their second operand.
_LIKES: Final = tuple(
    name for name, each in OPERATORS.items() if each.traits.type_only == (1,) and name.endswith("_like")
)
_CONVERSIONS: Final = (*RESHAPES, *_LIKES, "broadcast_to", "collapse_sum_to", "cast")


def is_static(*terms: Term) -> bool:
    return not any(size is UNKNOWN for term in terms for size in term.shape)


def filled(site: Site, op: str) -> Term | None:
    """`zeros` or `ones` of the call's type."""
    result = site.result
    return result.builder.call(op, shape=result.shape, dtype=result.dtype) if is_static(result) else None


def reshaped(data: Term, like: Term) -> Term:
    literal_zero = {} if all(isinstance(size, int) and size for size in like.shape) else {"allowzero": True}
    return data.apply("reshape", newshape=like.shape, **literal_zero)


def _same_type(site: Site) -> Term | None:
    """These operators do nothing if they keep the type. A cast never changes the shape."""
    data, result = site.data, site.result
    same = site.op in ("cast", "cast_like") or surely(same_shape(data.shape, result.shape))
    return data if same and data.dtype == result.dtype else None


def _static_full(site: Site) -> Term | None:
    like, value = site.operands
    return value.apply("full", shape=like.shape, dtype=like.dtype) if is_static(like) else None


def _static_broadcast(site: Site) -> Term | None:
    return site.data.apply("broadcast_to", shape=site.result.shape) if is_static(*site.operands) else None


def _static_reshape(site: Site) -> Term | None:
    return reshaped(site.data, site.result) if is_static(*site.operands) else None


def _static_collapse(site: Site) -> Term | None:
    data, like = site.operands
    if not is_static(data, like):
        return None
    pairs = enumerate(zip(data.shape, padded(like.shape, data.rank), strict=True))
    axes = [axis for axis, (size, target) in pairs if size != target]
    if axes == list(range(data.rank - like.rank)) and axes:
        return data.apply("sum", axis=axes)
    summed = data.apply("sum", axis=axes, keepdims=True) if axes else data
    return summed if data.rank == like.rank else reshaped(summed, like)


SAME_TYPE: Final = Rule("same-type", _CONVERSIONS, _same_type)
STATIC_FORMS: Final = (
    Rule("static-zeros", ("zeros_like",), lambda site: filled(site, "zeros")),
    Rule("static-ones", ("ones_like",), lambda site: filled(site, "ones")),
    Rule("static-full", ("full_like",), _static_full),
    Rule("static-cast", ("cast_like",), lambda site: site.data.cast(site.result.dtype)),
    Rule("static-broadcast", ("broadcast_to_like",), _static_broadcast),
    Rule("static-reshape", ("reshape_like",), _static_reshape),
    Rule("static-collapse", ("collapse_sum_like",), _static_collapse),
)
_STATIC_FORM_OF: Final = {op: rule for rule in STATIC_FORMS for op in rule.ops}


class StaticShapeBuilder(Builder):
    """Builds the static form of a `*_like` call, so that no tensor is kept alive for its shape alone."""

    def call(self, op: str, *operands: Term, **attrs: Any) -> Term:
        term = super().call(op, *operands, **attrs)
        if op not in _STATIC_FORM_OF:
            return term
        site = Site(op, self.operators[op].complete(attrs), operands, term)
        unchanged = _same_type(site) if op in _CONVERSIONS else None
        return unchanged or _STATIC_FORM_OF[op].rewrite(site) or term
