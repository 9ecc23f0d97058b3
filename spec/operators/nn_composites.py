"""Further normalisations, maximum pools and a loss, as decompositions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

from ..types import FLOATS, INTEGERS, NUMBERS, TensorType
from .attributes import Attribute, Axes, Axis, Choice, Count, Flag, Integer, Integers, Number, Optional
from .axes import AXIS_IN_RANGE, SAME_DTYPE, axis_index, channel_vector, without_axis
from .composite import along, composite
from .definition import Operand, Operator, Settings
from .drawing import Draw, Proposal
from .resizing import spatial_axes
from .sizes import ceil_div, same_shape
from .terms import Term

_CHANNELS: Final = Attribute("axis", Axis(), 1, "The axis of channels.")


def _standardised(data: Term, axes: Sequence[int], epsilon: float) -> Term:
    over: dict[str, Any] = {"axis": axes, "keepdims": True}
    mean = data.apply("mean", **over)
    return (data - mean) / (data.apply("variance", mean, **over) + epsilon).apply("sqrt")


def _normalise(attrs: Settings, data: Term, gamma: Term, beta: Term) -> Term:
    require = data.builder.constrain
    axis = axis_index(require, attrs.axis, data.rank)
    require("same-dtype", data.dtype == gamma.dtype == beta.dtype)
    require("batch", axis > 0 and data.rank >= 3 - hasattr(attrs, "num_groups"))
    for each in (gamma, beta):
        require("per-channel", same_shape(each.shape, (data.shape[axis],)))
    result = data.widened()
    if hasattr(attrs, "num_groups"):
        result = result.apply("reshape", newshape=(*[0] * axis, -4, attrs.num_groups, -1, -2))
    # For groups, TVM leaves out any axes between the batch and the channels.
    first = axis if hasattr(attrs, "num_groups") else 1
    others = [each for each in range(first, result.rank) if each != axis]
    result = _standardised(result, others, attrs.epsilon).apply("reshape_like", data)
    result = result * along(gamma.widened(), axis, data.rank) if attrs.scale else result
    return (result + along(beta.widened(), axis, data.rank) if attrs.center else result).cast(data.dtype)


def _draw_norm(source: Draw) -> Proposal:
    data = source.first(3, 4, 1)
    axis = source.integer(1, data.rank - 1)
    return [data, *[TensorType((data.shape[axis],), data.dtype)] * 2], {"axis": axis}


def _norm(name: str, each: str, *attributes: Attribute) -> Operator:
    return composite(
        name,
        f"Gives each {each} of each sample a mean of 0 and a variance of 1, then scales and shifts it.",
        [Operand(operand, FLOATS) for operand in ("data", "gamma", "beta")],
        _normalise,
        *attributes,
        _CHANNELS,
        Attribute("epsilon", Number(0, None, (1e-5, 0.25)), 1e-5, "Added to the variance."),
        Attribute("center", Flag(), True, "Add `beta`."),
        Attribute("scale", Flag(), True, "Multiply by `gamma`."),
        constraints={
            "batch": "The first axis is the batch, and there is another to normalise over.",
            "per-channel": "`gamma` and `beta` have one element for each channel.",
            **SAME_DTYPE,
            **AXIS_IN_RANGE,
        },
        draw=_draw_norm,
        weight_shape=channel_vector,
    )


def _l2_normalize(attrs: Settings, data: Term) -> Term:
    x = data.widened()
    squares = (x * x).apply("sum", axis=attrs.axis, keepdims=True)
    return (x / squares.apply("maximum", attrs.eps).apply("sqrt")).cast(data.dtype)


def _lrn(attrs: Settings, data: Term) -> Term:
    data.builder.constrain("window", data.rank == 4 and attrs.size % 2 == 1)
    x, half = data.widened(), attrs.size // 2
    squares = (x * x).apply("expand_dims", axis=0)
    # Pooling along W, with the channels there, and every other axis taken for D, H or a batch.
    order = [0, *(each for each in range(1, 5) if each != attrs.axis % 4 + 1), attrs.axis % 4 + 1]
    means = squares.apply("transpose", axes=order).apply(
        "nn.avg_pool3d", pool_size=(1, 1, attrs.size), padding=(0, 0, half), count_include_pad=True
    )
    means = means.apply("transpose", axes=[order.index(each) for each in range(5)]).apply(
        "squeeze", axis=(0,)
    )
    base: Term = attrs.bias + attrs.alpha * means
    return (x / base.apply("power", attrs.beta)).cast(data.dtype)


def _max_pool(attrs: Settings, data: Term) -> Term:
    axes, require = spatial_axes(attrs.layout), data.builder.constrain
    require("layout", data.rank == len(attrs.layout) and attrs.out_layout in ("", attrs.layout))
    if not hasattr(attrs, "output_size"):
        return data.apply("max", axis=axes, keepdims=True)
    sizes = attrs.output_size or [data.shape[axis] for axis in axes]
    for axis, count in (
        zip(axes, sizes, strict=False) if len(sizes) > 1 else ((each, sizes[0]) for each in axes)
    ):
        size = data.shape[axis]
        require("not-empty", (size >= 1) & (count >= 1))
        steps = along(data.builder.iota(count, "int64"), 0, 2) * size
        read = steps // count + data.builder.iota(ceil_div(size, count) + 1, "int64")
        windows = data.apply("take", read.apply("minimum", (steps + size - 1) // count), axis=axis)
        data = windows.apply("max", axis=(axis + 1,))
    return data


def _draw_pool(source: Draw) -> Proposal:
    layout = source.attribute("layout")
    return [source.first(len(layout), len(layout), 1)], {"layout": layout}


def _pool(name: str, names: str, summary: str, *attributes: Attribute) -> Operator:
    layouts = f"NC{names}", f"N{names}C"
    return composite(
        name,
        summary,
        [Operand("data", NUMBERS)],
        _max_pool,
        *attributes,
        Attribute("layout", Choice(*layouts), layouts[0], "The layout of `data`."),
        Attribute("out_layout", Choice("", *layouts), "", "The same, if it is given."),
        constraints={
            "layout": "The data and the result have the layout.",
            **({"not-empty": "The spatial sizes are at least 1."} if attributes else {}),
        },
        draw=_draw_pool,
        may_trap=lambda *_: False,
    )


def _adaptive_pool(names: str) -> Operator:
    sizes = Optional(Integers(1, tuple(sorted({0, 1, len(names)}))))
    return _pool(
        f"nn.adaptive_max_pool{len(names)}d",
        names,
        f"The maximum of each window of `nn.adaptive_avg_pool{len(names)}d`.",
        Attribute("output_size", sizes, None, "The result's spatial sizes. By default the data's."),
    )


def _nll_loss(attrs: Settings, predictions: Term, targets: Term, weights: Term) -> Term:
    require, axis = predictions.builder.constrain, min(predictions.rank - 1, 1)
    require("same-dtype", predictions.dtype == weights.dtype)
    require("shapes", axis >= 0 and same_shape(targets.shape, without_axis(predictions.shape, axis)))
    require("shapes", same_shape(weights.shape, (predictions.shape[axis],)))
    targets = targets.cast("int64")
    counts = targets.apply("not_equal", attrs.ignore_index)
    classes = counts.where(targets, 0)
    chosen = predictions.apply("gather", classes.apply("expand_dims", axis=axis), axis=axis)
    weight = counts.where(weights.apply("take", classes, axis=0, mode="fast"), 0)
    losses = counts.where(-chosen.apply("squeeze", axis=(axis,)) * weight, 0)
    if attrs.reduction == "none":
        return losses
    return losses.apply("sum") / weight.apply("sum") if attrs.reduction == "mean" else losses.apply("sum")


def _draw_nll_loss(source: Draw) -> Proposal:
    data = source.first(2, 3, 1)
    return [
        data,
        TensorType(without_axis(data.shape, 1), "int32"),
        TensorType(data.shape[1:2], data.dtype),
    ], {}


OPERATORS: Final = (
    _norm("nn.instance_norm", "channel"),
    _norm(
        "nn.group_norm", "group of channels", Attribute("num_groups", Count(1), summary="How many groups.")
    ),
    composite(
        "nn.l2_normalize",
        "`data / sqrt(maximum(sum(data * data), eps))`, with the sum over `axis`.",
        [Operand("data", FLOATS)],
        _l2_normalize,
        Attribute("eps", Number(0, None, (1e-3, 0.25)), summary="The least sum of squares."),
        Attribute("axis", Optional(Axes()), None, "The axes to sum over. By default all."),
    ),
    composite(
        "nn.lrn",
        "`data / (bias + alpha * m) ** beta`, where `m` is the mean square over `size` channels around.",
        [Operand("data", FLOATS)],
        _lrn,
        Attribute("size", Integer(1), 5, "The number of channels in a window, which is padded with zeros."),
        Attribute("axis", Choice(1, 3), 1, "The axis of channels."),
        Attribute("bias", Number(typical=(2.0, 1.0)), 2.0, "The constant term."),
        Attribute("alpha", Number(typical=(1e-4, 0.5)), 1e-4, "The factor."),
        Attribute("beta", Number(typical=(0.75, 0.5)), 0.75, "The exponent."),
        constraints={"window": "The data has four axes, and `size` is odd."},
        draw=lambda source: ([source.first(4, 4, 1)], {}),
    ),
    _pool("nn.global_max_pool2d", "HW", "The maximum over H and W, which keep size 1."),
    *map(_adaptive_pool, ("W", "HW", "DHW")),
    composite(
        "nn.nll_loss",
        "Minus the prediction for each target's class, times the weight of that class.",
        [
            Operand("predictions", FLOATS),
            Operand("targets", INTEGERS, domain=lambda attrs, *types: (0, types[2].shape[0] - 1)),
            Operand("weights", FLOATS),
        ],
        _nll_loss,
        Attribute("reduction", Choice("mean", "sum", "none"), "mean", "The mean is over the weights used."),
        Attribute("ignore_index", Integer(), -100, "A target that counts for nothing."),
        constraints={
            "shapes": "`weights` has the size of the class axis, which is the second or only one of "
            "`predictions`, and `targets` the other sizes.",
            **SAME_DTYPE,
        },
        draw=_draw_nll_loss,
    ),
)
