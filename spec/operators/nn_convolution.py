"""Convolution and its two adjoints. Each one's gradients are the other two."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from ..types import NUMBERS, Size, Tensor, TensorType
from .attributes import Attribute, Integer, Optional
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .layouts import FITS_LAYOUT, Layout, LayoutName, draw_laid_out, parse_layout, relayout
from .products import FLOAT_RESULT, OUT_DTYPE, draw_dtypes, factors, result_dtype
from .sizes import UNKNOWN, Condition, all_of, product, same_shape, select
from .terms import Backward, Term
from .traits import sum_of_products
from .windows import DILATION, PADDING, STRIDES, WINDOW_FITS, Pair, Window, taps, window_counts, windows

_IMAGE: Final = LayoutName(("NCHW", "NHWC", "NCHW2c"), "NCHW")
_KERNEL: Final = LayoutName(("OIHW", "HWIO"), "OIHW")
_TRANSPOSED_KERNEL: Final = LayoutName(("IOHW", "HWOI"), "IOHW")
_SWAP_I_AND_O: Final = str.maketrans("IOio", "OIoi")


def _out_layout(attrs: Settings) -> str:
    return attrs.out_layout or attrs.data_layout  # type: ignore[no-any-return]


# Relations


def _sizes(require: Require, tensor: TensorType, layout: str, order: str) -> tuple[Size, ...]:
    parse_layout(layout).check(require, tensor.shape)
    return parse_layout(layout).sizes(tensor.shape, order)


def _result(require: Require, sizes: Sequence[Size], layout: str, order: str, dtype: str) -> TensorType:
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


def _may_be_folded(attrs: Settings) -> bool:
    """TVM also writes a depthwise weight as (groups, multiplier, H, W), if these two attributes are given."""
    return attrs.channels is not None and attrs.kernel_size is not None


def _conv_relation(require: Require, attrs: Settings, data: TensorType, weight: TensorType) -> TensorType:
    batch, inputs, *image = _sizes(require, data, attrs.data_layout, "NCHW")
    outputs, per_group, *kernel = _sizes(require, weight, attrs.kernel_layout, "OIHW")
    if _may_be_folded(attrs):
        folded = (attrs.groups > 1) & (attrs.groups == inputs) & (attrs.groups == outputs)
        outputs, per_group = select(folded, outputs * per_group, outputs), select(folded, 1, per_group)
    require("input-channels", inputs == per_group * attrs.groups)
    outputs = _channels(require, attrs, outputs)
    require("groups", _divides(attrs, inputs, outputs))
    counts = window_counts(require, windows(attrs, _kernel_size(require, attrs, kernel)), image)
    dtype = result_dtype(require, attrs, data, weight)
    return _result(require, (batch, outputs, *counts), _out_layout(attrs), "NCHW", dtype)


def _transposed_sizes(attrs: Settings, along: Sequence[Window], counts: Sequence[Size]) -> list[Size]:
    return [
        (count - 1) * window.stride + window.span - window.before - window.after + extra
        for window, count, extra in zip(along, counts, attrs.output_padding, strict=True)
    ]


def _transpose_relation(
    require: Require, attrs: Settings, data: TensorType, weight: TensorType
) -> TensorType:
    batch, inputs, *counts = _sizes(require, data, attrs.data_layout, "NCHW")
    rows, per_group, *kernel = _sizes(require, weight, attrs.kernel_layout, "IOHW")
    require("input-channels", inputs == rows)
    outputs = _channels(require, attrs, per_group * attrs.groups)
    require("groups", _divides(attrs, inputs, outputs))
    extras = zip(attrs.output_padding, attrs.strides, strict=True)
    require("output-padding", all_of(extra < stride for extra, stride in extras))
    image = _transposed_sizes(attrs, windows(attrs, _kernel_size(require, attrs, kernel)), counts)
    require("image-size", all_of(count >= 1 for count in counts) & all_of(size >= 0 for size in image))
    dtype = result_dtype(require, attrs, data, weight)
    return _result(require, (batch, outputs, *image), _out_layout(attrs), "NCHW", dtype)


def _weight_relation(require: Require, attrs: Settings, grad: TensorType, data: TensorType) -> TensorType:
    grad_batch, outputs, *given = _sizes(require, grad, attrs.data_layout, "NCHW")
    batch, inputs, *image = _sizes(require, data, attrs.kernel_layout, "NCHW")
    outputs = _channels(require, attrs, outputs)
    require("groups", _divides(attrs, inputs, outputs))
    counts = window_counts(require, windows(attrs, attrs.kernel_size), image)
    require("grad-shape", same_shape((grad_batch, *given), (batch, *counts)))
    sizes = (outputs, inputs // attrs.groups, *attrs.kernel_size)
    return _result(require, sizes, attrs.out_layout, "OIHW", result_dtype(require, attrs, grad, data))


# Kernels: each is one matrix product per group, with images held as CNHW.


def _unfold(image: Tensor, along: Sequence[Window], counts: Sequence[int], groups: int) -> Tensor:
    """Per group, a matrix with a row for each channel and tap, and a column for each image and window."""
    channels, batch, *sizes = image.shape
    height, width = (window.taps for window in along)
    columns = np.zeros((channels, height, width, batch, *counts), image.dtype)
    for row, column, written, read in taps(along, sizes, counts):
        columns[:, row, column][written] = image[read]
    return columns.reshape(groups, channels // groups * height * width, batch * counts[0] * counts[1])


def _fold(columns: Tensor, along: Sequence[Window], sizes: Sequence[int]) -> Tensor:
    """The adjoint of `_unfold`, from columns with one axis for each of its six indices."""
    channels, _, _, batch, *counts = columns.shape
    image = np.zeros((channels, batch, *sizes), columns.dtype)
    for row, column, read, written in taps(along, sizes, counts):
        image[written] += columns[:, row, column][read]
    return image


def _matrices(tensor: Tensor, groups: int) -> Tensor:
    """Per group, a row for each index of the first axis."""
    rows, *rest = tensor.shape
    return np.ascontiguousarray(tensor).reshape(groups, rows // groups, rest[0] * rest[1] * rest[2])


def _layouts(*names: str) -> list[Layout]:
    return [parse_layout(name) for name in names]


def _conv(attrs: Settings, data: Tensor, weight: Tensor) -> Tensor:
    data, weight, dtype = factors(attrs, data, weight)
    data_layout, kernel_layout, out_layout = _layouts(
        attrs.data_layout, attrs.kernel_layout, _out_layout(attrs)
    )
    image, weight = data_layout.unpack(data, "CNHW"), kernel_layout.unpack(weight, "OIHW")
    outputs = weight.shape[0] if attrs.channels is None else attrs.channels
    weight = weight.reshape(outputs, image.shape[0] // attrs.groups, *weight.shape[2:])
    along = windows(attrs, weight.shape[2:])
    counts = [window.count(size) for window, size in zip(along, image.shape[2:], strict=True)]
    result = _matrices(weight, attrs.groups) @ _unfold(image, along, counts, attrs.groups)
    return out_layout.pack(result.reshape(outputs, image.shape[1], *counts), "CNHW").astype(dtype, copy=False)


def _transpose(attrs: Settings, data: Tensor, weight: Tensor) -> Tensor:
    data, weight, dtype = factors(attrs, data, weight)
    data_layout, kernel_layout, out_layout = _layouts(
        attrs.data_layout, attrs.kernel_layout, _out_layout(attrs)
    )
    image, weight = data_layout.unpack(data, "CNHW"), kernel_layout.unpack(weight, "IOHW")
    along = windows(attrs, weight.shape[2:])
    columns = _matrices(weight, attrs.groups).mT @ _matrices(image, attrs.groups)
    columns = columns.reshape(weight.shape[1] * attrs.groups, *weight.shape[2:], *image.shape[1:])
    result = _fold(columns, along, _transposed_sizes(attrs, along, image.shape[2:]))
    return out_layout.pack(result, "CNHW").astype(dtype, copy=False)


def _backward_weight(attrs: Settings, grad: Tensor, data: Tensor) -> Tensor:
    grad, data, dtype = factors(attrs, grad, data)
    grad_layout, data_layout, kernel_layout = _layouts(
        attrs.data_layout, attrs.kernel_layout, attrs.out_layout
    )
    grad, image = grad_layout.unpack(grad, "CNHW"), data_layout.unpack(data, "CNHW")
    columns = _unfold(image, windows(attrs, attrs.kernel_size), grad.shape[2:], attrs.groups)
    result = _matrices(grad, attrs.groups) @ columns.mT
    result = result.reshape(grad.shape[0], image.shape[0] // attrs.groups, *attrs.kernel_size)
    return kernel_layout.pack(result, "OIHW").astype(dtype, copy=False)


def _window_terms(attrs: Settings, data: Sequence[int], weight: Sequence[int]) -> Size:
    (channels,) = parse_layout(attrs.data_layout).sizes(data, "C")
    return channels // attrs.groups * product(parse_layout(attrs.kernel_layout).sizes(weight, "HW"))


def _position_terms(attrs: Settings, grad: Sequence[int], data: Sequence[int]) -> Size:
    return product(parse_layout(attrs.data_layout).sizes(grad, "NHW"))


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
        return self._call("nn.conv2d", image, weight, like, layouts)

    def image(self, output: Term, weight: Term, like: Term) -> Term:
        along = windows(self.attrs, self._kernel_size(weight))
        sizes = parse_layout(self.image_layout).sizes(like.shape, "HW")
        unread = [select(w.stride == 1, 0, w.slack(n) % w.stride) for w, n in zip(along, sizes, strict=True)]
        layouts = self.output_layout, self.kernel_layout.translate(_SWAP_I_AND_O), self.image_layout
        return self._call("nn.conv2d_transpose", output, weight, like, layouts, output_padding=unread)

    def weight(self, output: Term, image: Term, like: Term) -> Term:
        layouts = self.output_layout, self.image_layout, self.kernel_layout
        (channels,) = parse_layout(self.kernel_layout).sizes(like.shape, "O")
        stated = {} if channels is UNKNOWN else {"channels": channels}
        size = self._kernel_size(like)
        return self._call(
            "nn.conv2d_backward_weight", output, image, like, layouts, kernel_size=size, **stated
        )

    def _kernel_size(self, weight: Term) -> Sequence[Size]:
        return self.attrs.kernel_size or parse_layout(self.kernel_layout).sizes(weight.shape, "HW")

    def _call(
        self, op: str, first: Term, second: Term, like: Term, layouts: Sequence[str], **more: Any
    ) -> Term:
        more |= {name: getattr(self.attrs, name) for name in ("strides", "padding", "dilation", "groups")}
        more |= dict(zip(("data_layout", "kernel_layout", "out_layout"), layouts, strict=True))
        if more["out_layout"] == more["data_layout"]:
            del more["out_layout"]
        return first.cast(self.dtype).apply(op, second.cast(self.dtype), **more).cast(like.dtype)


def _conv_gradient(call: Backward, data: Term, weight: Term) -> list[Term]:
    attrs, upstream = call.attrs, call.upstream
    sizes = parse_layout(attrs.kernel_layout).sizes(weight.shape, "OIHW")
    if not (_may_be_folded(attrs) and attrs.groups > 1 and attrs.channels != sizes[0]):
        conv = _Convolution(call, attrs.data_layout, attrs.kernel_layout, _out_layout(attrs))
        return [conv.image(upstream, weight, data), conv.weight(upstream, data, weight)]
    conv = _Convolution(call, attrs.data_layout, "OIHW", _out_layout(attrs))
    folded = relayout(weight, attrs.kernel_layout, "OIHW")
    plain = folded.apply("reshape", newshape=(-3, -2)).apply("expand_dims", axis=1)
    refolded = conv.weight(upstream, data, plain).apply("reshape_like", folded)
    return [conv.image(upstream, plain, data), relayout(refolded, "OIHW", attrs.kernel_layout)]


def _transpose_gradient(call: Backward, data: Term, weight: Term) -> list[Term]:
    kernel_layout = call.attrs.kernel_layout.translate(_SWAP_I_AND_O)
    conv = _Convolution(call, _out_layout(call.attrs), kernel_layout, call.attrs.data_layout)
    return [conv.output(call.upstream, weight, data), conv.weight(data, call.upstream, weight)]


def _weight_gradient(call: Backward, grad: Term, data: Term) -> list[Term]:
    conv = _Convolution(call, call.attrs.kernel_layout, call.attrs.out_layout, call.attrs.data_layout)
    return [conv.output(data, call.upstream, grad), conv.image(grad, call.upstream, data)]


# Drawing


def _draw_common(source: Draw, min_size: int) -> tuple[TensorType, Sequence[int], str, dict[str, Any]]:
    """The first operand, its sizes as NCHW, the second operand's dtype, and the shared attributes."""
    first, layout = draw_laid_out(source, _IMAGE, min_size)
    sizes = parse_layout(layout).sizes(first.shape, "NCHW")
    dtype, out_dtype = draw_dtypes(source, first.dtype)
    attrs = {name: source.attribute(name) for name in ("strides", "padding")}
    attrs["dilation"] = source.attribute("dilation") if source.chance(35) else (1, 1)
    attrs["groups"] = source.pick([count for count in range(1, 5) if sizes[1] % count == 0])
    attrs["out_layout"] = source.attribute("out_layout") if source.chance(15) else None
    return first, sizes, dtype, {**attrs, "data_layout": layout, "out_dtype": out_dtype}


def _draw_weight(
    source: Draw, attrs: dict[str, Any], sizes: Sequence[int], order: str, dtype: str
) -> TensorType:
    attrs["kernel_layout"] = source.pick((order, order, "HWIO", "HWOI", "OHWI"))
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
    return [data, _draw_weight(source, attrs, (*leading, *kernel), "OIHW", dtype)], attrs


def _draw_transpose(source: Draw) -> Proposal:
    data, (_, inputs, *_), dtype, attrs = _draw_common(source, 1)
    sizes = (inputs, source.size(), source.integer(1, 3), source.integer(1, 3))
    attrs["channels"] = attrs["groups"] * sizes[1] if source.chance(60) else None
    attrs["output_padding"] = tuple(source.integer(0, stride - 1) for stride in attrs["strides"])
    return [data, _draw_weight(source, attrs, sizes, "IOHW", dtype)], attrs


def _draw_backward_weight(source: Draw) -> Proposal:
    grad, (batch, outputs, *counts), dtype, attrs = _draw_common(source, 1)
    attrs |= {name: source.attribute(name) for name in ("kernel_size", "kernel_layout", "out_layout")}
    attrs["channels"] = outputs if source.chance(80) else None
    settings = source.operator.settings(attrs)
    unread = Settings(output_padding=[source.integer(0, stride - 1) for stride in settings.strides])
    image = _transposed_sizes(unread, windows(settings, settings.kernel_size), counts)
    sizes = (batch, attrs["groups"] * source.size(), *(max(size, 0) for size in image))
    return [grad, TensorType(parse_layout(attrs["kernel_layout"]).shape(sizes, "NCHW"), dtype)], attrs


_SHARED: Final = (
    STRIDES,
    PADDING,
    DILATION,
    Attribute("groups", Integer(1), 1, "The channels form this many independent convolutions."),
    Attribute("channels", Optional(Integer(0)), None, "The number of output channels."),
    OUT_DTYPE,
)
_FORWARD: Final = (
    *_SHARED,
    Attribute("kernel_size", Optional(Pair()), None, "The height and width of the weight."),
    Attribute("data_layout", _IMAGE, "NCHW", "The layout of `data`."),
    Attribute("out_layout", Optional(_IMAGE), None, "The result's layout. By default that of `data`."),
)
_CONSTRAINTS: Final = {
    **FITS_LAYOUT,
    "channels": "`channels`, if given, is the number of output channels.",
    "groups": "`groups` divides the numbers of input and output channels.",
    **FLOAT_RESULT,
    "full-blocks": "The result's dimensions are multiples of its layout's blocks.",
}
_KERNEL_SIZE: Final = {
    "kernel-size": "The weight's H and W are at least 1, and equal `kernel_size` if given."
}

OPERATORS: Final = (
    Operator(
        name="nn.conv2d",
        summary="Cross-correlation of images with a weight, over zero padding. With `channels` and "
        "`kernel_size`, a depthwise weight may also have O = `groups` and I = the outputs per group.",
        operands=(Operand("data", NUMBERS), Operand("weight", NUMBERS)),
        attributes=(*_FORWARD, Attribute("kernel_layout", _KERNEL, "OIHW", "The layout of `weight`.")),
        constraints={
            **_CONSTRAINTS,
            "input-channels": "The data's C is the weight's I times `groups`.",
            **_KERNEL_SIZE,
            **WINDOW_FITS,
        },
        relation=_conv_relation,
        kernel=_conv,
        gradient=_conv_gradient,
        draw=_draw_conv,
        traits=sum_of_products(_window_terms),
    ),
    Operator(
        name="nn.conv2d_transpose",
        summary="The adjoint of `nn.conv2d` in its data: each input element adds a scaled copy of the weight "
        "to the result, from whose sides `padding` is then cut.",
        operands=(Operand("data", NUMBERS), Operand("weight", NUMBERS)),
        attributes=(
            *_FORWARD,
            Attribute("kernel_layout", _TRANSPOSED_KERNEL, "IOHW", "The layout of `weight`."),
            Attribute(
                "output_padding", Pair(0), (0, 0), "Extra rows at the bottom and columns at the right."
            ),
        ),
        constraints={
            **_CONSTRAINTS,
            "input-channels": "The data's C is the weight's I.",
            **_KERNEL_SIZE,
            "output-padding": "`output_padding` is less than `strides`.",
            "image-size": "The data's H and W are at least 1, and the result's are at least 0.",
        },
        relation=_transpose_relation,
        kernel=_transpose,
        gradient=_transpose_gradient,
        draw=_draw_transpose,
        traits=sum_of_products(_window_terms),
    ),
    Operator(
        name="nn.conv2d_backward_weight",
        summary="The adjoint of `nn.conv2d` in its weight, given the gradient of its result and its data. "
        "As in TVM, the three layout attributes describe the operands and the result in order.",
        operands=(Operand("grad", NUMBERS), Operand("data", NUMBERS)),
        attributes=(
            *_SHARED,
            Attribute("kernel_size", Pair(), summary="The height and width of the weight."),
            Attribute("data_layout", _IMAGE, "NCHW", "The layout of `grad`."),
            Attribute("kernel_layout", _IMAGE, summary="The layout of `data`."),
            Attribute("out_layout", _KERNEL, summary="The layout of the result."),
        ),
        constraints={
            **_CONSTRAINTS,
            **WINDOW_FITS,
            "grad-shape": "`grad` has the N, H and W of the convolution's result.",
        },
        relation=_weight_relation,
        kernel=_backward_weight,
        gradient=_weight_gradient,
        draw=_draw_backward_weight,
        traits=sum_of_products(_position_terms),
    ),
)
