"""Convolution and its two adjoints, in any number of dimensions. Each one's gradients are the other two."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Final

from ..types import NUMBERS, Size, TensorType
from . import window_formulas
from .attributes import Attribute, Integer, Optional
from .convolution_kernels import (
    convolve,
    convolve_transposed,
    out_layout,
    spatial,
    transposed_sizes,
    weight_gradient,
)
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .layouts import FITS_LAYOUT, LayoutName, draw_with_layout, parse_layout, relayout
from .products import FLOAT_RESULT, OUT_DTYPE, draw_dtypes, result_dtype
from .sizes import UNKNOWN, Condition, all_of, product, same_shape, select
from .terms import Backward, Term
from .traits import sum_of_products
from .windows import (
    WINDOW_FITS,
    Extents,
    image_layouts,
    spatial_names,
    window_attributes,
    window_counts,
    windows,
)

_SWAP_I_AND_O: Final = str.maketrans("IOio", "OIoi")


# Relations


def _sizes(
    require: Require, attrs: Settings, tensor: TensorType, layout: str, leading: str
) -> tuple[Size, ...]:
    """The sizes of the two `leading` dimensions, then those of the spatial ones."""
    parse_layout(layout).check(require, tensor.shape)
    return parse_layout(layout).sizes(tensor.shape, leading + spatial(attrs))


def _result(require: Require, sizes: Sequence[Size], layout: str, leading: str, dtype: str) -> TensorType:
    order = leading + spatial_names(len(sizes) - 2)
    require("full-blocks", parse_layout(layout).has_full_blocks(sizes, order))
    return TensorType(parse_layout(layout).shape(sizes, order), dtype)


def _kernel_size(require: Require, attrs: Settings, actual: Sequence[Size]) -> Sequence[Size]:
    stated = attrs.kernel_size or actual
    require("kernel-size", same_shape(stated, actual) & all_of(size >= 1 for size in actual))
    return stated


def _channels(require: Require, attrs: Settings, actual: Size) -> Size:
    if attrs.channels is None:
        return actual
    require("channels", attrs.channels == actual)
    return attrs.channels


def _divides(attrs: Settings, inputs: Size, outputs: Size) -> Condition:
    return (inputs % attrs.groups == 0) & (outputs % attrs.groups == 0)


def _conv_relation(require: Require, attrs: Settings, data: TensorType, weight: TensorType) -> TensorType:
    batch, inputs, *image = _sizes(require, attrs, data, attrs.data_layout, "NC")
    outputs, per_group, *kernel = _sizes(require, attrs, weight, attrs.kernel_layout, "OI")
    if window_formulas.may_be_folded(attrs):
        folded = (attrs.groups > 1) & (attrs.groups == inputs) & (attrs.groups == outputs)
        outputs, per_group = select(folded, outputs * per_group, outputs), select(folded, 1, per_group)
    require("input-channels", inputs == per_group * attrs.groups)
    outputs = _channels(require, attrs, outputs)
    require("groups", _divides(attrs, inputs, outputs))
    counts = window_counts(require, windows(attrs, _kernel_size(require, attrs, kernel)), image)
    dtype = result_dtype(require, attrs, data, weight)
    return _result(require, (batch, outputs, *counts), out_layout(attrs), "NC", dtype)


def _transpose_relation(
    require: Require, attrs: Settings, data: TensorType, weight: TensorType
) -> TensorType:
    batch, inputs, *counts = _sizes(require, attrs, data, attrs.data_layout, "NC")
    rows, per_group, *kernel = _sizes(require, attrs, weight, attrs.kernel_layout, "IO")
    require("input-channels", inputs == rows)
    outputs = _channels(require, attrs, per_group * attrs.groups)
    require("groups", _divides(attrs, inputs, outputs))
    extras = zip(attrs.output_padding, attrs.strides, strict=True)
    require("output-padding", all_of(extra < stride for extra, stride in extras))
    image = transposed_sizes(
        windows(attrs, _kernel_size(require, attrs, kernel)), counts, attrs.output_padding
    )
    require("image-size", all_of(count >= 1 for count in counts) & all_of(size >= 0 for size in image))
    dtype = result_dtype(require, attrs, data, weight)
    return _result(require, (batch, outputs, *image), out_layout(attrs), "NC", dtype)


def _weight_relation(require: Require, attrs: Settings, grad: TensorType, data: TensorType) -> TensorType:
    grad_batch, outputs, *given = _sizes(require, attrs, grad, attrs.data_layout, "NC")
    batch, inputs, *image = _sizes(require, attrs, data, attrs.kernel_layout, "NC")
    outputs = _channels(require, attrs, outputs)
    require("groups", _divides(attrs, inputs, outputs))
    counts = window_counts(require, windows(attrs, attrs.kernel_size), image)
    require("grad-shape", same_shape((grad_batch, *given), (batch, *counts)))
    sizes = (outputs, inputs // attrs.groups, *attrs.kernel_size)
    return _result(require, sizes, attrs.out_layout, "OI", result_dtype(require, attrs, grad, data))


def _weight_shape(leading: str, attrs: Settings, data: TensorType) -> Sequence[Size] | None:
    layout = parse_layout(attrs.data_layout)
    if attrs.channels is None or attrs.kernel_size is None or data.rank != len(layout.axes):
        return None
    sizes = {"O": attrs.channels, "I": layout.sizes(data.shape, "C")[0]}
    whole, grouped = (sizes[each] for each in leading)
    wanted = (whole, grouped // attrs.groups, *attrs.kernel_size)
    return parse_layout(attrs.kernel_layout).shape(wanted, leading + spatial(attrs))


def _window_terms(attrs: Settings, data: Sequence[int], weight: Sequence[int]) -> Size:
    (channels,) = parse_layout(attrs.data_layout).sizes(data, "C")
    return channels // attrs.groups * product(parse_layout(attrs.kernel_layout).sizes(weight, spatial(attrs)))


def _position_terms(attrs: Settings, grad: Sequence[int], data: Sequence[int]) -> Size:
    return product(parse_layout(attrs.data_layout).sizes(grad, "N" + spatial(attrs)))


# Gradients


class _Convolution:
    """One convolution `output = image * weight`, in which any two of the three give the third's gradient."""

    def __init__(self, call: Backward, image_layout: str, kernel_layout: str, output_layout: str) -> None:
        self.attrs = call.attrs
        self.dtype = call.upstream.dtype
        self.image_layout = image_layout
        self.kernel_layout = kernel_layout
        self.output_layout = output_layout

    def output(self, image: Term, weight: Term, like: Term) -> Term:
        layouts = self.image_layout, self.kernel_layout, self.output_layout
        return self._call("", image, weight, like, layouts)

    def image(self, output: Term, weight: Term, like: Term) -> Term:
        along = windows(self.attrs, self._kernel_size(weight))
        sizes = parse_layout(self.image_layout).sizes(like.shape, spatial(self.attrs))
        unread = [select(w.stride == 1, 0, w.slack(n) % w.stride) for w, n in zip(along, sizes, strict=True)]
        layouts = self.output_layout, self.kernel_layout.translate(_SWAP_I_AND_O), self.image_layout
        return self._call("_transpose", output, weight, like, layouts, output_padding=unread)

    def weight(self, output: Term, image: Term, like: Term) -> Term:
        layouts = self.output_layout, self.image_layout, self.kernel_layout
        (channels,) = parse_layout(self.kernel_layout).sizes(like.shape, "O")
        stated = {} if channels is UNKNOWN else {"channels": channels}
        size = self._kernel_size(like)
        return self._call("_backward_weight", output, image, like, layouts, kernel_size=size, **stated)

    def _kernel_size(self, weight: Term) -> Sequence[Size]:
        return self.attrs.kernel_size or parse_layout(self.kernel_layout).sizes(
            weight.shape, spatial(self.attrs)
        )

    def _call(
        self, suffix: str, first: Term, second: Term, like: Term, layouts: Sequence[str], **more: Any
    ) -> Term:
        more |= {name: getattr(self.attrs, name) for name in ("strides", "padding", "dilation", "groups")}
        more |= dict(zip(("data_layout", "kernel_layout", "out_layout"), layouts, strict=True))
        if more["out_layout"] == more["data_layout"]:
            del more["out_layout"]
        op = f"nn.conv{len(self.attrs.strides)}d{suffix}"
        return first.cast(self.dtype).apply(op, second.cast(self.dtype), **more).cast(like.dtype)


def _conv_gradient(call: Backward, data: Term, weight: Term) -> list[Term]:
    attrs, upstream = call.attrs, call.upstream
    order = "OI" + spatial(attrs)
    sizes = parse_layout(attrs.kernel_layout).sizes(weight.shape, order)
    if not (window_formulas.may_be_folded(attrs) and attrs.groups > 1 and attrs.channels != sizes[0]):
        conv = _Convolution(call, attrs.data_layout, attrs.kernel_layout, out_layout(attrs))
        return [conv.image(upstream, weight, data), conv.weight(upstream, data, weight)]
    conv = _Convolution(call, attrs.data_layout, order, out_layout(attrs))
    folded = relayout(weight, attrs.kernel_layout, order)
    plain = folded.apply("reshape", newshape=(-3, -2)).apply("expand_dims", axis=1)
    refolded = conv.weight(upstream, data, plain).apply("reshape_like", folded)
    return [conv.image(upstream, plain, data), relayout(refolded, order, attrs.kernel_layout)]


def _transpose_gradient(call: Backward, data: Term, weight: Term) -> list[Term]:
    kernel_layout = call.attrs.kernel_layout.translate(_SWAP_I_AND_O)
    conv = _Convolution(call, out_layout(call.attrs), kernel_layout, call.attrs.data_layout)
    return [conv.output(call.upstream, weight, data), conv.weight(data, call.upstream, weight)]


def _weight_gradient(call: Backward, grad: Term, data: Term) -> list[Term]:
    conv = _Convolution(call, call.attrs.kernel_layout, call.attrs.out_layout, call.attrs.data_layout)
    return [conv.output(data, call.upstream, grad), conv.image(grad, call.upstream, data)]


# Drawing


def _draw_common(source: Draw, min_size: int) -> tuple[TensorType, Sequence[int], str, dict[str, Any]]:
    """The first operand, its N, C and spatial sizes, the second one's dtype, and the shared attributes."""
    first, layout = draw_with_layout(source, "data_layout", min_size)
    dtype, out_dtype = draw_dtypes(source, first.dtype)
    attrs = {name: source.attribute(name) for name in ("strides", "padding")}
    sizes = parse_layout(layout).sizes(first.shape, "NC" + spatial(Settings(**attrs)))
    attrs["dilation"] = source.attribute("dilation") if source.chance(35) else (1,) * len(attrs["strides"])
    attrs["groups"] = source.pick([count for count in range(1, 5) if sizes[1] % count == 0])
    attrs["out_layout"] = source.attribute("out_layout") if source.chance(15) else None
    return first, sizes, dtype, {**attrs, "data_layout": layout, "out_dtype": out_dtype}


def _draw_weight(
    source: Draw, attrs: dict[str, Any], sizes: Sequence[int], leading: str, dtype: str
) -> TensorType:
    names = spatial_names(len(sizes) - 2)
    order = leading + names
    attrs["kernel_layout"] = source.pick((order, order, f"{names}IO", f"{names}OI", f"O{names}I"))
    attrs["kernel_size"] = tuple(sizes[2:]) if source.chance(60) else None
    return TensorType(parse_layout(attrs["kernel_layout"]).shape(sizes, order), dtype)


def _draw_conv(source: Draw) -> Proposal:
    data, (_, inputs, *image), dtype, attrs = _draw_common(source, 0)
    groups, multiplier = attrs["groups"], source.size()
    leading = (groups * multiplier, inputs // groups)
    if groups == inputs > 1 and source.chance(30):
        leading = (groups, multiplier)
    kernel = [source.integer(1, min(3, size + 1)) for size in image]
    attrs["channels"] = groups * multiplier if source.chance(60) else None
    return [data, _draw_weight(source, attrs, (*leading, *kernel), "OI", dtype)], attrs


def _draw_transpose(source: Draw) -> Proposal:
    data, (_, inputs, *counts), dtype, attrs = _draw_common(source, 1)
    sizes = (inputs, source.size(), *(source.integer(1, 3) for _ in counts))
    attrs["channels"] = attrs["groups"] * sizes[1] if source.chance(60) else None
    attrs["output_padding"] = tuple(source.integer(0, stride - 1) for stride in attrs["strides"])
    return [data, _draw_weight(source, attrs, sizes, "IO", dtype)], attrs


def _draw_backward_weight(source: Draw) -> Proposal:
    grad, (batch, outputs, *counts), dtype, attrs = _draw_common(source, 1)
    attrs |= {name: source.attribute(name) for name in ("kernel_size", "kernel_layout", "out_layout")}
    attrs["channels"] = outputs if source.chance(80) else None
    settings = source.operator.settings(attrs)
    unread = [source.integer(0, stride - 1) for stride in settings.strides]
    image = transposed_sizes(windows(settings, settings.kernel_size), counts, unread)
    sizes = (batch, attrs["groups"] * source.size(), *(max(size, 0) for size in image))
    shape = parse_layout(attrs["kernel_layout"]).shape(sizes, "NC" + spatial(settings))
    return [grad, TensorType(shape, dtype)], attrs


_CONSTRAINTS: Final = {
    **FITS_LAYOUT,
    "channels": "`channels`, if given, is the number of output channels.",
    "groups": "`groups` divides the numbers of input and output channels.",
    **FLOAT_RESULT,
    "full-blocks": "The result's dimensions are multiples of its layout's blocks.",
}
_KERNEL_SIZE: Final = {
    "kernel-size": "The weight's spatial sizes are at least 1, and equal `kernel_size` if given."
}


def _convolutions(dimensions: int) -> tuple[Operator, ...]:
    name, names = f"nn.conv{dimensions}d", spatial_names(dimensions)
    image = LayoutName(image_layouts(dimensions), f"NC{names}")
    kernel = LayoutName((f"OI{names}", f"{names}IO"), f"OI{names}")
    transposed = LayoutName((f"IO{names}", f"{names}OI"), f"IO{names}")
    shared = (
        *window_attributes(dimensions),
        Attribute("groups", Integer(1), 1, "The channels form this many independent convolutions."),
        Attribute("channels", Optional(Integer(0)), None, "The number of output channels."),
        OUT_DTYPE,
    )
    forward = (
        *shared,
        Attribute("kernel_size", Optional(Extents(dimensions)), None, "The weight's spatial sizes."),
        Attribute("data_layout", image, f"NC{names}", "The layout of `data`."),
        Attribute("out_layout", Optional(image), None, "The result's layout. By default that of `data`."),
    )
    return (
        Operator(
            name=name,
            summary="Cross-correlation of images with a weight, over zero padding. With `channels` and "
            "`kernel_size`, a depthwise weight may have O = `groups` and I = the outputs per group.",
            operands=(Operand("data", NUMBERS), Operand("weight", NUMBERS)),
            attributes=(
                *forward,
                Attribute("kernel_layout", kernel, f"OI{names}", "The layout of `weight`."),
            ),
            constraints={
                **_CONSTRAINTS,
                "input-channels": "The data's C is the weight's I times `groups`.",
                **_KERNEL_SIZE,
                **WINDOW_FITS,
            },
            relation=_conv_relation,
            weight_shape=partial(_weight_shape, "OI"),
            formula=window_formulas.convolution,
            kernel=convolve,
            gradient=_conv_gradient,
            draw=_draw_conv,
            traits=sum_of_products(_window_terms),
        ),
        Operator(
            name=f"{name}_transpose",
            summary=f"The adjoint of `{name}` in its data: each input element adds a scaled copy of the "
            "weight to the result, from whose sides `padding` is then cut.",
            operands=(Operand("data", NUMBERS), Operand("weight", NUMBERS)),
            attributes=(
                *forward,
                Attribute("kernel_layout", transposed, f"IO{names}", "The layout of `weight`."),
                Attribute(
                    "output_padding",
                    Extents(dimensions, 0),
                    (0,) * dimensions,
                    "Added after each spatial axis.",
                ),
            ),
            constraints={
                **_CONSTRAINTS,
                "input-channels": "The data's C is the weight's I.",
                **_KERNEL_SIZE,
                "output-padding": "`output_padding` is less than `strides`.",
                "image-size": "The data's spatial sizes are at least 1, and the result's at least 0.",
            },
            relation=_transpose_relation,
            weight_shape=partial(_weight_shape, "IO"),
            formula=window_formulas.transposed_convolution,
            kernel=convolve_transposed,
            gradient=_transpose_gradient,
            draw=_draw_transpose,
            traits=sum_of_products(_window_terms),
        ),
        Operator(
            name=f"{name}_backward_weight",
            summary=f"The adjoint of `{name}` in its weight, given the gradient of its result and its "
            "data. As in TVM, the three layouts describe the operands and the result in order.",
            operands=(Operand("grad", NUMBERS), Operand("data", NUMBERS)),
            attributes=(
                *shared,
                Attribute("kernel_size", Extents(dimensions), summary="The weight's spatial sizes."),
                Attribute("data_layout", image, f"NC{names}", "The layout of `grad`."),
                Attribute("kernel_layout", image, summary="The layout of `data`."),
                Attribute("out_layout", kernel, summary="The layout of the result."),
            ),
            constraints={
                **_CONSTRAINTS,
                **WINDOW_FITS,
                "grad-shape": "`grad` has the batch and spatial sizes of the convolution's result.",
            },
            relation=_weight_relation,
            formula=window_formulas.weight_gradient,
            kernel=weight_gradient,
            gradient=_weight_gradient,
            draw=_draw_backward_weight,
            traits=sum_of_products(_position_terms),
        ),
    )


OPERATORS: Final = (*_convolutions(1), *_convolutions(2), *_convolutions(3))
