"""Calls of PyTorch that between them reach every converter and every tested decomposition.

The letters of a case's parameters give their types: see `PARAMETERS`.
"""

import math
import re
from functools import cache

import torch
import torch.nn.functional as F

# A shape and what the elements are: floats, probabilities, integers, bytes, booleans or indices below 3.
PARAMETERS = {
    "x": ((4, 3), "float"),
    "y": ((4, 3), "float"),
    "z": ((4, 3), "float"),
    "v": ((3,), "float"),
    "w": ((3,), "float"),
    "s": ((), "float"),
    "m": ((3, 3), "float"),
    "e": ((0, 3), "float"),
    "image": ((2, 4, 3, 4), "float"),
    "kernel": ((4, 2, 2, 2), "float"),
    "c": ((4,), "float"),
    "p": ((4, 3), "probability"),
    "q": ((4, 3), "probability"),
    "d": ((), "float64"),
    "n": ((4, 3), "int32"),
    "k": ((), "int64"),
    "u": ((4, 3), "uint8"),
    "a": ((4, 3), "bool"),
    "b": ((4, 3), "bool"),
    "i": ((4,), "index"),
    "j": ((4, 3), "index"),
}


def written(tensor, index, value):
    copy = tensor.clone()
    copy[index] = value
    return copy


def without_gradient(function, *args):
    with torch.no_grad():
        return function(*args)


def each(template, names):
    return [template.replace("@", name) for name in names.split()]


# Each element of the result and of the gradients must be right to a few units in its last place.
ACCURATE = [
    *each("x.@()", "abs neg sign sgn floor ceil trunc round frac exp log log2 log10 log1p sqrt rsqrt erf"),
    *each("x.@()", "sin cos tan atan sinh cosh asinh acosh asin acos atanh reciprocal relu deg2rad rad2deg"),
    *each("x.@()", "isnan isinf isneginf isposinf isfinite nan_to_num logical_not"),
    *each("x.@(y)", "add sub mul div maximum minimum max min fmod remainder pow xlogy eq ne lt le gt ge"),
    *each("x.@(y)", "logical_and logical_or logical_xor clamp_min clamp_max"),
    *each("x.@(0.1)", "add sub mul div fmod remainder eq lt ge clamp_min clamp_max"),
    *each("x.@(1e5)", "add mul div gt"),
    *each("x ** @", "0 2 3 0.5 -0.5 -1 1.5"),
    *each("x.div(@, rounding_mode='floor')", "y 0.1"),
    *each("x.div(@, rounding_mode='trunc')", "y 0.1"),
    *each("x.clamp(@)", "-1,2 2,-1 1,1 y,z None,0"),
    *each("F.@(x)", "hardtanh relu6 leaky_relu elu selu celu softplus logsigmoid hardsigmoid hardshrink"),
    *("2 ** x", "1 - x", "1 / x", "2 % x.detach()", "x.detach() // y.detach()", "F.softplus(x, 2, 3)"),
    *("F.softshrink(x)", "F.threshold(x, 1, -2)", "F.celu(x, 2)", "x.detach().heaviside(y.detach())"),
    *("torch.where(a, x, y)", "torch.where(a, x, 0.1)", "x.masked_fill(a, -math.inf)", "p.logit(0.125)"),
    *(
        "x.half()",
        "x.double()",
        "x.bool()",
        "p.int()",
        "x.detach() * x",
        "without_gradient(torch.sin, x) * y",
    ),
    *("x.clone().detach_() * x", "x.log().detach() + x", "(x.sqrt() > 1) * x"),
    # Promotion.
    *(
        "x == d",
        "x < d",
        "s + d",
        "x * n",
        "x + a",
        *each("x @ d.detach()", "+ * /"),
        "d.detach() * x",
        "n * s.detach()",
        "n * 0.1",
    ),
    *("n == x", "n < 0.5", "n == k", "n + k", "n / n", "n.sqrt()", "n.sigmoid()", "n.log1p()", "n.round()"),
    *(
        "u == 257",
        "u > -1",
        "u + 257",
        "u < n",
        "u - 3",
        "a == 2",
        "a > 0.5",
        "a < b",
        "a + b",
        "a * b",
        "a + 1",
    ),
    *("a & b", "a | b", "a ^ b", "~a", "a.sum()", "a.cumsum(0)", "a.max()", "a.sign()", "u.sum()", "u.any()"),
    *("n // -3", "n % -3", "n.fmod(-3)", "n.div(-3, rounding_mode='trunc')", "n ** 5", "n.abs()", "n.relu()"),
    *("n.clamp(-1, 2)", "n.clamp(0.5)", "n.long().clamp(max=2**60 + 1) + 0", "n.prod(1)", "n.isinf()"),
    *("torch.cat([x, n])", "torch.stack([n, x])", "torch.full_like(n, 2.5)"),
    # Extrema and their ties.
    *each("x.@()", "max min argmax argmin any all count_nonzero"),
    *each("x.@(1)", "max min amax amin argmax argmin any all"),
    *each("s.@(0)", "max amax argmax sum cumsum prod softmax flip any logsumexp"),
    *("x.any(())", "x.detach().aminmax(dim=0)", "x.norm(0)", "x.norm(math.inf)", "x.norm(-math.inf, 1)"),
    *("F.max_pool2d(image, 2)", "F.max_pool1d(x, 2, 2, 1, ceil_mode=True)"),
    # Moving elements.
    *(
        "x.view(2, 6)",
        "x.reshape(-1)",
        "x.T.reshape(-1)",
        "x.t()",
        "image.flatten(1)",
        "x.unflatten(0, (2, 2))",
    ),
    *("x[None].squeeze()", "x.T.contiguous()", "x[...]", "image.permute(3, 0, 2, 1)", "x.transpose(0, -1)"),
    *(
        "s.transpose(0, 0)",
        "s.permute(())",
        "x[1::2, -2:]",
        "x[3:1]",
        "x[-1]",
        "x.flip(0, 1)",
        "x.roll(1, 0)",
        "torch.constant_pad_nd(x, (1, 0), 2)",
    ),
    *(
        "torch.cat([x, e, y])",
        "x.split(3)",
        "x.split([1, 3])",
        "x.unbind(1)",
        "x.unsafe_split(2)",
        "x.rot90()",
    ),
    *("x.tril()", "x.triu(1)", "v.diag_embed()", "torch.block_diag(x, m)", "F.channel_shuffle(image, 2)"),
    *("F.pixel_shuffle(image, 2)", "F.pixel_unshuffle(kernel, 2)", "F.pad(x, (1, -1, 0, 2), value=0.1)"),
    *("written(x, 0, 1)", "written(x, (slice(None), slice(0, 3, 2)), y[:, :2])", "written(x, -1, v)"),
    *("x.clone().fill_(2)", "x.clone().zero_()", "x.clone().relu_()", "x.new_full((2,), 3)", "x.new_ones(2)"),
    *("x.new_zeros(2)", "torch.ones_like(x)", "torch.zeros_like(x)", "x * torch.tensor([1, 2, 3])"),
    *("F.dropout(x, 0.5, False)", "torch.native_dropout(x, 0.5, False)[0]", "s.gather(0, i[0] * 0)"),
    *("s.index_select(0, i[:1] * 0)", "torch.ops.aten._unsafe_view(x * 1, [12])", "torch.ops.aten.alias(x)"),
]

# These add terms that may cancel, so an error is relative to the largest input to this power.
CANCELLING = {
    0: [
        *each("x.@()", "tanh sigmoid expm1"),
        *each("F.@(x)", "gelu silu mish hardswish"),
        *(
            "F.gelu(x, approximate='tanh')",
            "x.softmax(1)",
            "x.softmax(0, torch.float64)",
            "x.expand(2, 4, 3)",
        ),
        *("torch.ops.aten._safe_softmax(x.masked_fill(a, -math.inf), 1)", "torch._softmax(x, 1, False)"),
        *(
            "x.repeat(2, 1, 2)",
            "x.gather(1, j[:2])",
            "x.index_select(1, i)",
            "x.take(j)",
            "x[i - 2]",
            "x[:, i]",
        ),
        *("x[i, i - 3]", "image[:, j, i[:, None]]", "image[j % 2, :, j]", "F.embedding(j, x)"),
        *("F.embedding(j, x, padding_idx=1)", "F.unfold(image, 2)"),
        *each("F.pad(image, (1, 2, 2, 0), '@')", "reflect replicate circular"),
        *("x.norm()", "x.norm(1, 0)", "x.norm(4, 1)", "torch.ops.aten.norm(x)", "F.normalize(x)"),
        *("x.prod(1)", "e.sum(0)", "e.norm()", "F.binary_cross_entropy(p, q, reduction='none')"),
        *("F.binary_cross_entropy(p, q, q.detach())", "F.interpolate(image[0], 6)", "(x + x.sign()).sinc()"),
        *each("F.interpolate(image@, mode='nearest-exact')", "[0],5 ,(2,7) [None],(2,4,3)"),
        *each("F.interpolate(image@, scale_factor=1.5)", "[:] [None]"),
        *("F.interpolate(u[None, None], scale_factor=2)", "F.embedding(j, x, padding_idx=-3)"),
        *("x.topk(2)[0].detach()", "x.topk(3, 0, False)[0].detach()", "x.topk(0)", "s.topk(1)"),
        "torch.ops.aten._unsafe_index(x, [i])",
        *("torch.special.entr(p)", "torch.special.xlog1py(x, p)", "torch.isin(n, i)"),
    ],
    1: [
        *each("x.@(0)", "sum mean nansum cumsum std logsumexp log_softmax"),
        *("x.sum()", "x.mean()", "x * d", "x.add(y, alpha=3)", "torch.rsub(x, y, alpha=2)", "x.logaddexp(y)"),
        *(
            "x.lerp(y, 0.25)",
            "x.std(1, correction=0)",
            "torch.std_mean(x, 1)",
            "F.glu(x, 0)",
            "F.prelu(x, v)",
        ),
        *(
            "torch._log_softmax(x, 1, False)",
            "x.renorm(2, 0, 1)",
            "F.cross_entropy(x, i)",
            "F.nll_loss(x, i)",
        ),
        *("F.cross_entropy(x, i, ignore_index=1, label_smoothing=0.25)", "F.cross_entropy(x, p)"),
        *("F.nll_loss(image, j.T.expand(2, 3, 4))", "F.kl_div(x, p, reduction='none')", "F.l1_loss(x, y)"),
        *("F.smooth_l1_loss(x, y, reduction='none')", "F.smooth_l1_loss(x, y, beta=0)", "F.huber_loss(x, y)"),
        "F.binary_cross_entropy_with_logits(x, p, reduction='none')",
        "F.binary_cross_entropy_with_logits(x, p, q.detach(), pos_weight=q[0].detach() * 2)",
        *("F.soft_margin_loss(x, p.detach())", "F.multi_margin_loss(x.float(), i)"),
        "F.interpolate(image[0], 6, mode='linear')",
        *each("F.interpolate(image, (5, 3), mode='@')", "bilinear bicubic area"),
        *each("F.interpolate(image.float(), (2, 3), mode='@', antialias=True)", "bilinear bicubic lanczos"),
        *each("F.interpolate(image[None], (3, 2, 5), mode='@')", "trilinear area"),
        "torch._adaptive_avg_pool3d(image, (2, 2, 3))",
        *("F.avg_pool2d(image, 2, 2, 1, True)", "F.avg_pool2d(image, 3, 2, 1, True, False)"),
        *("F.max_pool2d(image, 2, 1, 1, 2)", "F.max_pool2d(image, 2, return_indices=True)[0]"),
        *("F.adaptive_avg_pool2d(image, (2, 3))", "torch._adaptive_avg_pool2d(image, (1, 2))"),
        *("x.std()", "F.affine_grid(x.view(2, 2, 3), (2, 1, 2, 2), True)"),
    ],
    2: [
        *("x.var()", "x.var(0, False)", "x.var(0, correction=2)", "torch.var_mean(x, 1)", "F.mse_loss(x, y)"),
        *("x.mm(m)", "x.mv(v)", "v.dot(w)", "v.vdot(w)", "x[None].bmm(m[None])", "x.addmm(y, m, beta=0)"),
        *(
            "torch.addmm(v, y, m, beta=2, alpha=0.5)",
            "x[None].baddbmm(y[None], m[None], beta=0)",
            "m.addr(v, w)",
        ),
        *("x.addcmul(y, z)", "x.addcdiv(y, p + 1)", "torch.linalg.cross(x, y)", "x.lerp(y, z)"),
        *(
            "F.linear(x, m, v)",
            "F.linear(x, v)",
            "F.linear(x, m, s)",
            "F.conv2d(image, kernel, c, 2, 1, groups=2)",
        ),
        *("F.conv2d(image, kernel, padding='same', groups=2)", "F.conv1d(x, kernel[:, :, 0], groups=2)"),
        *("F.conv_transpose2d(image, kernel, None, 2, 1, 1)", "torch._weight_norm(p + 1, c[:, None], 0)"),
        *("F.layer_norm(x, (3,), v, w, 0.5)", "torch.native_layer_norm(x, (4, 3), None, None, 0.5)[0]"),
        *(
            "F.group_norm(image, 2, c, c, 0.5)",
            "F.instance_norm(image, eps=0.5)",
            "F.rms_norm(x, (3,), v, 0.5)",
        ),
        "F.batch_norm(x, y[0].detach(), p[0].detach(), v, w, eps=0.5)",
        "F.batch_norm(x, y[0].detach().clone(), p[0].detach().clone(), v, w, True, eps=0.5)",
        "F.scaled_dot_product_attention(p[None], q[None, :3], m[None], a)",
        "F.scaled_dot_product_attention(p[None, None], q[None, None], x[None, None], is_causal=True)",
        "torch._scaled_dot_product_flash_attention_for_cpu(p[None, None], q[None, None], x[None, None])[0]",
    ],
}
# A graph of only these is not decomposed, and so keeps operators that decomposition would replace.
UNDECOMPOSED = [
    *("x.reshape(2, -1)", "x.flatten()", "x.unflatten(1, (3, 1))", "x.transpose(0, 1).contiguous()"),
    *("F.dropout(x, 0.25, False)", "torch.ops.aten.lift_fresh_copy(n)"),
]
CASES = {
    **dict.fromkeys(ACCURATE + UNDECOMPOSED),
    **{text: power for power, texts in CANCELLING.items() for text in texts},
}


@cache
def function_of(text):
    """The names of the case's parameters, and the function."""
    names = [name for name in PARAMETERS if re.search(rf"(?<![\w.']){name}\b", text)]
    helpers = {"torch": torch, "F": F, "math": math, "written": written, "without_gradient": without_gradient}
    return names, eval(f"lambda {', '.join(names)}: {text}", helpers)
