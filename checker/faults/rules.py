"""Wrong gradient rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ...spec.operators import Backward, Operator, Settings, Term
from ...spec.operators.reductions import reduced_axes
from .fault import Fault, in_operator


def _rule(name: str, summary: str, op: str, rule: Callable[..., Sequence[Any]], report: str = "") -> Fault:
    return in_operator("rule", name, summary, op, lambda _: rule, report)


def _as_if(name: str, summary: str, op: str, **attrs: Any) -> Fault:
    """The right rule, for other attributes than the call has."""

    def change(right: Operator) -> Callable[..., Sequence[Any]]:
        def rule(call: Backward, *operands: Term) -> Sequence[Any]:
            assert right.gradient is not None
            return right.gradient(replace(call, attrs=Settings(**vars(call.attrs) | attrs)), *operands)

        return rule

    return in_operator("rule", name, summary, op, change)


def _with_axes_back(call: Backward, term: Term, data: Term) -> Term:
    for axis in () if call.attrs.keepdims else reduced_axes(call.attrs, data.rank):
        term = term.apply("expand_dims", axis=axis)
    return term


def _to_every_tie(call: Backward, data: Term) -> list[Term]:
    wins = data.apply("equal", _with_axes_back(call, call.result, data))
    return [wins.where(_with_axes_back(call, call.upstream, data), 0)]


def _bias_with_complemented_axes(call: Backward, data: Term, bias: Term) -> list[Term]:
    others = [axis for axis in range(data.rank) if axis != call.attrs.axis % data.rank]
    summed = call.upstream.apply("sum", axis=others, exclude=True) if others else call.upstream
    return [call.upstream, summed]


def _split_evenly(call: Backward, data: Term) -> list[Term]:
    return [call.upstream.apply("split", indices_or_sections=len(data.type.parts), axis=call.attrs.axis)]


def _strictly_inside(call: Backward, data: Term) -> list[Term]:
    inside = data.apply("greater", call.attrs.a_min).apply(
        "logical_and", data.apply("less", call.attrs.a_max)
    )
    return [inside.where(call.upstream, 0)]


def _about_its_own_mean(right: Operator) -> Callable[..., Sequence[Any]]:
    def rule(call: Backward, data: Term, mean: Term) -> Sequence[Any]:
        assert right.gradient is not None
        return [right.gradient(call, data, mean)[0], None]

    return rule


def _same_permutation(call: Backward, data: Term) -> list[Term]:
    return [call.upstream.apply("transpose", axes=call.attrs.axes)]


def _first_wins(call: Backward, lhs: Term, rhs: Term) -> list[Term]:
    first = lhs.apply("greater_equal", rhs)
    return [first.where(call.upstream, 0).collapse_to(lhs), first.where(0, call.upstream).collapse_to(rhs)]


def _mod_as_floor_mod(call: Backward, lhs: Term, rhs: Term) -> list[Term]:
    return [
        call.upstream.collapse_to(lhs),
        (-call.upstream * lhs.apply("floor_divide", rhs)).collapse_to(rhs),
    ]


FAULTS = (
    _rule(
        "add-does-not-collapse",
        "Does not sum the adjoint down to a broadcast operand.",
        "add",
        lambda call, lhs, rhs: [call.upstream, call.upstream],
    ),
    _rule(
        "sum-loses-axes",
        "Does not put the reduced axes back.",
        "sum",
        lambda call, data: [call.upstream.broadcast_to(data)],
    ),
    _rule("max-to-every-tie", "Gives the whole adjoint to every tie.", "max", _to_every_tie),
    _rule("maximum-first-wins", "Gives a tie's adjoint to the first operand.", "maximum", _first_wins),
    _rule(
        "bias-keeps-exclude",
        "Sums over the other axes, with exclude still set.",
        "nn.bias_add",
        _bias_with_complemented_axes,
        "bias shape",
    ),
    _as_if("bias-ignores-axis", "Always sums as for the last axis.", "nn.bias_add", axis=-1),
    _rule(
        "dense-elementwise",
        "Uses an elementwise product for a matrix product.",
        "nn.dense",
        lambda call, data, weight: [
            (call.upstream * weight).collapse_to(data),
            (data * call.upstream).collapse_to(weight),
        ],
    ),
    _rule(
        "sqrt-float32-constant",
        "Uses a float32 constant whatever the dtype.",
        "sqrt",
        lambda call, data: [call.upstream * call.builder.constant(0.5, "float32") / call.result],
    ),
    _rule(
        "tanh-misplaced-bracket",
        "Computes g*1 - y*y, which is right when g is 1.",
        "tanh",
        lambda call, data: [call.upstream * 1 - call.result * call.result],
    ),
    _rule("concatenate-placeholder", "Returns zeros.", "concatenate", lambda call, data: [None]),
    _rule(
        "concatenate-splits-evenly",
        "Splits the adjoint into equal parts.",
        "concatenate",
        _split_evenly,
        "concatenate",
    ),
    _rule("clip-open-bounds", "Passes nothing at the bounds.", "clip", _strictly_inside),
    _rule(
        "relu-zero-at-zero",
        "Passes nothing at 0.",
        "nn.relu",
        lambda call, data: [data.apply("greater", 0).where(call.upstream, 0)],
    ),
    _rule(
        "transpose-not-inverted",
        "Applies the permutation in place of its inverse.",
        "transpose",
        _same_permutation,
    ),
    _rule(
        "mod-rounds-down",
        "Rounds the quotient down: wrong for operands of unlike signs.",
        "mod",
        _mod_as_floor_mod,
    ),
    in_operator(
        "rule", "variance-own-mean", "Gives the mean operand no gradient.", "variance", _about_its_own_mean
    ),
    _as_if(
        "cumsum-ignores-exclusive", "Differentiates every cumsum as inclusive.", "cumsum", exclusive=False
    ),
    _as_if("take-ignores-mode", "Clips an index that the call wraps.", "take", mode="clip"),
    _as_if("softmax-last-axis", "Always normalises along the last axis.", "nn.softmax", axis=-1),
    _as_if(
        "avg-pool-counts-padding",
        "Always divides by the whole window.",
        "nn.avg_pool2d",
        count_include_pad=True,
    ),
    _as_if(
        "conv-ignores-dilation",
        "Differentiates every convolution as undilated.",
        "nn.conv2d",
        dilation=(1, 1),
    ),
)
