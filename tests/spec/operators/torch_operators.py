"""Relay's operators in PyTorch, whose autograd is then an outside oracle. Each takes attributes and operands."""

import re

import torch
from torch.nn import functional


def fresh(tensor):
    """With plain strides, and so has its gradient. The backward of a convolution refuses some others."""
    return tensor.flatten().view(tensor.shape)


def unpack(tensor, layout, order):
    """Drawn layouts split at most one dimension, in their last axis."""
    names = re.sub(r"\d", "", layout)
    spelled = "".join(name + name.lower() * (name.lower() in names) for name in order)
    tensor = fresh(tensor.permute([names.index(name) for name in spelled]))
    block = spelled.index(names[-1])
    return tensor.flatten(block - 1, block) if names[-1].islower() else tensor


def pack(tensor, order, layout):
    if split := re.search(r"(\d+)([a-z])", layout):
        axis, block = order.index(split[2].upper()), int(split[1])
        tensor = functional.pad(tensor.movedim(axis, -1), (0, -tensor.shape[axis] % block)).movedim(-1, axis)
        tensor = tensor.unflatten(axis, (tensor.shape[axis] // block, block))
        order = order[: axis + 1] + split[2] + order[axis + 1 :]
    return fresh(tensor).permute([order.index(name) for name in re.sub(r"\d", "", layout)])


def spelled(a, leading):
    """The plain layout: the two leading dimensions, then the spatial ones."""
    return leading + "DHW"[-len(a.strides) :]


def sides(before, after):
    return [width for pair in zip(before[::-1], after[::-1], strict=True) for width in pair]


def padding(a):
    return sides(a.padding[: len(a.strides)], a.padding[len(a.strides) :])


def conv(a, data, weight):
    data, weight = (
        unpack(data, a.data_layout, spelled(a, "NC")),
        unpack(weight, a.kernel_layout, spelled(a, "OI")),
    )
    weight = weight.reshape(-1, data.shape[1] // a.groups, *weight.shape[2:])
    convolve = getattr(torch, f"conv{len(a.strides)}d")
    result = convolve(functional.pad(data, padding(a)), weight, None, a.strides, 0, a.dilation, a.groups)
    return pack(result, spelled(a, "NC"), a.out_layout or a.data_layout)


def conv_transpose(a, data, weight):
    data, weight = (
        unpack(data, a.data_layout, spelled(a, "NC")),
        unpack(weight, a.kernel_layout, spelled(a, "IO")),
    )
    convolve = getattr(torch, f"conv_transpose{len(a.strides)}d")
    result = convolve(data, weight, None, a.strides, 0, a.output_padding, a.groups, a.dilation)
    cut = functional.pad(result, [-each for each in padding(a)])
    return pack(cut, spelled(a, "NC"), a.out_layout or a.data_layout)


def backward_weight(a, grad, data):
    grad, data = (
        unpack(grad, a.data_layout, spelled(a, "NC")),
        unpack(data, a.kernel_layout, spelled(a, "NC")),
    )
    size = (grad.shape[1], data.shape[1] // a.groups, *a.kernel_size)
    of_weight = getattr(torch.nn.grad, f"conv{len(a.strides)}d_weight")
    result = of_weight(functional.pad(data, padding(a)), size, grad, a.strides, 0, a.dilation, a.groups)
    return pack(result, spelled(a, "OI"), a.out_layout)


def pooled(a, data, filler, reduce):
    """`reduce` gets each window's taps along the last axis, and which of them count."""
    data = unpack(data, a.layout, spelled(a, "NC"))
    overhang = sides([0] * len(a.strides), [(stride - 1) * a.ceil_mode for stride in a.strides])

    def windows(tensor, inside, beyond):
        padded = functional.pad(functional.pad(tensor, padding(a), value=inside), overhang, value=beyond)
        for axis, (size, stride, step) in enumerate(zip(a.pool_size, a.strides, a.dilation, strict=True), 2):
            padded = padded.unfold(axis, (size - 1) * step + 1, stride)[..., ::step]
        return padded.flatten(-len(a.strides))

    counted = windows(torch.ones_like(data), float(getattr(a, "count_include_pad", False)), 0)
    return pack(reduce(windows(data, filler, filler), counted), spelled(a, "NC"), a.layout)


def max_pool(a, data):
    return pooled(a, data, torch.finfo(data.dtype).min, lambda taps, _: taps.max(-1).values)


def avg_pool(a, data):
    return pooled(a, data, 0, lambda taps, counted: taps.sum(-1) / counted.sum(-1).clamp(min=1))


def adjoint(forward):
    return lambda a, grad, data: torch.autograd.grad(forward(a, data), data, grad, create_graph=True)[0]


def adaptive_pool(a, data):
    order = "NC" + "".join(name for name in "DHW" if name in a.layout)
    size = getattr(a, "output_size", 1) or unpack(data, a.layout, order).shape[2:]
    pool = getattr(functional, f"adaptive_avg_pool{len(order) - 2}d")
    return pack(pool(unpack(data, a.layout, order), size), order, a.layout)


def pad(a, data, value):
    for axis, (before, after) in enumerate(a.pad_width):
        rows = data.movedim(axis, -1)
        lines, added = rows.reshape(1, -1, rows.shape[-1]), (max(before, 0), max(after, 0))
        if a.pad_mode == "constant":
            lines = functional.pad(lines - value, added) + value
        else:
            lines = functional.pad(lines, added, {"edge": "replicate", "reflect": "reflect"}[a.pad_mode])
        lines = functional.pad(lines, (min(before, 0), min(after, 0)))
        data = lines.reshape(*rows.shape[:-1], -1).movedim(-1, axis)
    return data


def matmul(a, first, second):
    return (first.mT if a.transpose_a else first) @ (second.mT if a.transpose_b else second)


def affine(a, normalised, gamma, beta):
    scaled = normalised * gamma if a.scale else normalised
    return (scaled + beta if a.center else scaled).movedim(-1, a.axis)


def batch_norm(a, data, gamma, beta, mean, variance):
    return (
        affine(a, (data.movedim(a.axis, -1) - mean) / (variance + a.epsilon).sqrt(), gamma, beta),
        mean,
        variance,
    )


def layer_norm(a, data, gamma, beta):
    return affine(a, functional.layer_norm(data.movedim(a.axis, -1), gamma.shape, eps=a.epsilon), gamma, beta)


def reduction(function):
    def reduce(a, data):
        listed = [axis % data.ndim for axis in a.axis or ()]
        axes = [axis for axis in range(data.ndim) if not listed or (axis in listed) != a.exclude]
        for axis in reversed(axes):
            data = function(data, axis, keepdim=a.keepdims)
        return data

    return reduce


def plain(function):
    return lambda a, *operands: function(*operands)


def layout_transform(a, data):
    order = re.sub("[^A-Z]", "", a.src_layout)
    return pack(unpack(data, a.src_layout, order), order, a.dst_layout)


SAME_NAME = (
    "negative abs exp log log2 log10 sqrt rsqrt sigmoid erf sin cos tan asin acos atan sinh cosh tanh "
    "asinh acosh atanh add subtract multiply divide maximum minimum"
)

SLIDING = {
    "nn.conv{}d": conv,
    "nn.conv{}d_transpose": conv_transpose,
    "nn.conv{}d_backward_weight": backward_weight,
    "nn.max_pool{}d": max_pool,
    "nn.avg_pool{}d": avg_pool,
    "nn.max_pool{}d_grad": adjoint(max_pool),
    "nn.avg_pool{}d_grad": adjoint(avg_pool),
    "nn.adaptive_avg_pool{}d": adaptive_pool,
}

REFERENCES = {
    **{name: plain(getattr(torch, name)) for name in SAME_NAME.split()},
    **{name: reduction(getattr(torch, name)) for name in ("sum", "mean", "prod")},
    "max": reduction(torch.amax),
    "min": reduction(torch.amin),
    "power": plain(torch.pow),
    "mod": plain(torch.fmod),
    "floor_mod": plain(torch.remainder),
    "clip": lambda a, data: data.clamp(max=a.a_max).clamp(min=a.a_min),
    "transpose": lambda a, data: data.permute([*range(data.ndim)][::-1] if a.axes is None else a.axes),
    "reverse": lambda a, data: data.flip(a.axis),
    "repeat": lambda a, data: data.repeat_interleave(a.repeats, a.axis),
    "tile": lambda a, data: data.tile(a.reps),
    "broadcast_to_like": lambda a, data, like: data.expand_as(like),
    "collapse_sum_like": lambda a, data, like: data.sum_to_size(like.shape),
    "layout_transform": layout_transform,
    "nn.relu": plain(torch.relu),
    **{f"nn.{name}": plain(getattr(functional, name)) for name in ("gelu", "silu", "selu")},
    "nn.gelu_tanh": lambda a, data: functional.gelu(data, approximate="tanh"),
    "nn.softplus": lambda a, data: functional.softplus(data, a.beta, a.threshold),
    "nn.leaky_relu": lambda a, data: functional.leaky_relu(data, a.alpha),
    **{pattern.format(n): reference for pattern, reference in SLIDING.items() for n in (1, 2, 3)},
    "nn.dense": plain(functional.linear),
    "nn.matmul": matmul,
    "nn.batch_matmul": matmul,
    "nn.global_avg_pool2d": adaptive_pool,
    "nn.pad": pad,
    "nn.batch_flatten": lambda a, data: data.reshape(len(data), -1),
    "nn.bias_add": lambda a, data, bias: (data.movedim(a.axis, -1) + bias).movedim(-1, a.axis),
    "nn.prelu": lambda a, x, alpha: x.movedim(a.axis, 0)[None].prelu(alpha)[0].movedim(0, a.axis),
    "nn.batch_norm": batch_norm,
    "nn.layer_norm": layer_norm,
    "nn.dropout": lambda a, data: (data, torch.ones_like(data)),
    "nn.softmax": lambda a, data: data.softmax(a.axis),
    "nn.log_softmax": lambda a, data: data.log_softmax(a.axis),
    "nn.cross_entropy": lambda a, data, targets: -torch.xlogy(targets, data).sum(1).mean(),
    "nn.cross_entropy_with_logits": lambda a, data, targets: -(data * targets).sum(1).mean(),
}
