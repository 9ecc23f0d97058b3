"""Rewrites from the literature on tensor compilers, each with a false twin of the same type.

Most are rules of TASO, XLA's algebraic simplifier or TVM's passes.
"""

import re
from typing import NamedTuple

import relayspec as rs

BITS, REALS = True, False


class Rewrite(NamedTuple):
    """`params` is like `x:2x3 y:3`. A rewrite that is not `exact` holds over the reals."""

    exact: bool
    params: str
    before: str
    after: str
    twin: str
    dtype: str = "float32"

    def modules(self):
        """The source, the true target and the false one."""
        return [program(self.params, body, self.dtype) for body in (self.before, self.after, self.twin)]


def program(params, body, dtype="float32"):
    typed = (
        f"%{name}: Tensor[({shape.replace('x', ', ')}), {dtype}]"
        for name, shape in re.findall(r"(\w+):(\S*)", params)
    )
    return rs.parse(f"def @main({', '.join(typed)}) {{ {body} }}")


def cut(tensor, axis, begin, end):
    return f"strided_slice({tensor}, begin=[{begin}], end=[{end}], strides=[1], axes=[{axis}])"


def join(axis, *tensors):
    return f"concatenate(({', '.join(tensors)}), axis={axis})"


def conv(data, weight, more=""):
    return f"nn.conv2d({data}, {weight}, padding=[1, 1]{more})"


def pool(kind, data, size=2, stride=2):
    return f"nn.{kind}_pool2d({data}, pool_size=[{size}, {size}], strides=[{stride}, {stride}])"


def pad(data, value, width=1):
    return f"nn.pad({data}, {value}, pad_width=[[0, 0], [0, 0], [{width}, {width}], [{width}, {width}]])"


def per_channel(vector, axes):
    return f"expand_dims({vector}, axis=1, num_newaxis={axes})"


def folded_batch_norm(epsilon):
    return f"""let %s = %g / sqrt(%v + {epsilon}f);
        nn.bias_add({conv("%x", "%w * " + per_channel("%s", 3))}, %b - %m * %s)"""


def softmax_by_hand(axis):
    return f"let %e = exp(%x); %e / sum(%e, axis=[{axis}], keepdims=True)"


IMAGE = "x:1x4x8x8"
NHWC = "axes=[0, 2, 3, 1]"

REWRITES = {
    "add commutes": Rewrite(BITS, "x:8x8 y:8x8", "%x + %y", "%y + %x", "%y - %x"),
    "transposes compose": Rewrite(
        BITS, "x:4x4x4",
        "transpose(transpose(%x, axes=[1, 2, 0]), axes=[0, 2, 1])",
        "transpose(%x, axes=[1, 0, 2])", "transpose(%x, axes=[2, 1, 0])",
    ),
    "transpose through add": Rewrite(
        BITS, "x:6x6 y:6x6", "transpose(%x + %y)", "transpose(%x) + transpose(%y)", "transpose(%x) + %y"
    ),
    "transpose through concatenate": Rewrite(
        BITS, "x:3x5 y:3x5", f"transpose({join(0, '%x', '%y')})",
        join(1, "transpose(%x)", "transpose(%y)"), join(1, "transpose(%y)", "transpose(%x)"),
    ),
    "reshapes merge": Rewrite(
        BITS, "x:4x6", "reshape(reshape(%x, newshape=[3, 8]), newshape=[2, 12])",
        "reshape(%x, newshape=[2, 12])", "reshape(transpose(%x), newshape=[2, 12])",
    ),
    "reshape through tanh": Rewrite(
        BITS, "x:4x6", "tanh(reshape(%x, newshape=[6, 4]))", "reshape(tanh(%x), newshape=[6, 4])", "transpose(tanh(%x))"
    ),
    "slices merge": Rewrite(
        BITS, "x:16x4", cut(cut("%x", 0, 2, 12), 0, 3, 7), cut("%x", 0, 5, 9), cut("%x", 0, 3, 7)
    ),
    "slice of a concatenation": Rewrite(BITS, "x:4x5 y:4x5", cut(join(0, "%x", "%y"), 0, 4, 8), "%y", "%x"),
    "slice through multiply": Rewrite(
        BITS, "x:8x4 y:8x4", cut("%x * %y", 0, 2, 6),
        f"{cut('%x', 0, 2, 6)} * {cut('%y', 0, 2, 6)}", f"{cut('%x', 0, 2, 6)} * {cut('%y', 0, 1, 5)}",
    ),
    "split then concatenate": Rewrite(
        BITS, "x:4x6", "concatenate(split(%x, indices_or_sections=3, axis=1), axis=1)", "%x", "reverse(%x, axis=1)"
    ),
    "relu through concatenate": Rewrite(
        BITS, "x:3x4 y:5x4", f"nn.relu({join(0, '%x', '%y')})",
        join(0, "nn.relu(%x)", "nn.relu(%y)"), join(0, "nn.relu(%x)", "%y"),
    ),
    "pads merge": Rewrite(BITS, IMAGE, pad(pad("%x", "0f"), "0f"), pad("%x", "0f", 2), pad(pad("%x", "0f"), "1f")),
    "reverse through concatenate": Rewrite(
        BITS, "x:5 y:5", f"reverse({join(0, '%x', '%y')}, axis=0)",
        join(0, "reverse(%y, axis=0)", "reverse(%x, axis=0)"), join(0, "reverse(%x, axis=0)", "reverse(%y, axis=0)"),
    ),
    "tile is a concatenation": Rewrite(
        BITS, "x:3x4", "tile(%x, reps=[2, 1])", join(0, "%x", "%x"), "repeat(%x, repeats=2, axis=0)"
    ),
    "bias_add broadcasts": Rewrite(
        BITS, "x:2x4x4 b:4", "nn.bias_add(%x, %b)", f"%x + {per_channel('%b', 1)}", "%x + %b"
    ),
    "maximum of a concatenation": Rewrite(
        BITS, "x:4x6 y:4x3", f"max({join(1, '%x', '%y')}, axis=[1])",
        "maximum(max(%x, axis=[1]), max(%y, axis=[1]))", "minimum(max(%x, axis=[1]), max(%y, axis=[1]))",
    ),
    "relu through max pooling": Rewrite(
        BITS, IMAGE, pool("max", "nn.relu(%x)"), f"nn.relu({pool('max', '%x')})", f"abs({pool('max', '%x')})"
    ),
    "max poolings merge": Rewrite(
        BITS, IMAGE, pool("max", pool("max", "%x")), pool("max", "%x", 4, 4), pool("max", "%x", 3, 4)
    ),
    "max pooling in another layout": Rewrite(
        BITS, "x:1x4x4x4", f"transpose({pool('max', '%x', 3, 1)}, {NHWC})",
        f'nn.max_pool2d(transpose(%x, {NHWC}), pool_size=[3, 3], layout="NHWC")',
        'nn.max_pool2d(%x, pool_size=[3, 3], layout="NHWC")',
    ),
    "where with the condition negated": Rewrite(
        BITS, "x:4x4 y:4x4", "where(less(%x, %y), %x, %y)",
        "where(logical_not(less(%x, %y)), %y, %x)", "where(less(%y, %x), %x, %y)",
    ),
    "integer products distribute": Rewrite(
        BITS, "x:4x8 v:6x8 w:6x8", "nn.dense(%x, %v) + nn.dense(%x, %w)",
        "nn.dense(%x, %v + %w)", "nn.dense(%x, %v * %w)", "int32",
    ),
    "integer sums split": Rewrite(
        BITS, "x:6x8", "sum(%x)", "sum(sum(%x, axis=[0]))", "sum(max(%x, axis=[0]))", "int8"
    ),
    "add associates": Rewrite(REALS, "x:8 y:8 z:8", "(%x + %y) + %z", "%x + (%y + %z)", "%x + (%y - %z)"),
    "sum of a concatenation": Rewrite(
        REALS, "x:4x6 y:4x3", f"sum({join(1, '%x', '%y')}, axis=[1])",
        "sum(%x, axis=[1]) + sum(%y, axis=[1])", "sum(%x, axis=[1]) + mean(%y, axis=[1])",
    ),
    "sum of a transpose": Rewrite(
        REALS, "x:6x6", "sum(transpose(%x), axis=[0])", "sum(%x, axis=[1])", "sum(%x, axis=[0])"
    ),
    "means merge": Rewrite(REALS, "x:3x5", "mean(mean(%x, axis=[1]))", "sum(%x) / 15f", "sum(%x) / 8f"),
    "matrix products associate": Rewrite(
        REALS, "a:16x16 b:16x16 c:16x16", "nn.matmul(nn.matmul(%a, %b), %c)",
        "nn.matmul(%a, nn.matmul(%b, %c))", "nn.matmul(%a, nn.matmul(%c, %b))",
    ),
    "transpose of a matrix product": Rewrite(
        REALS, "a:8x8 b:8x8", "transpose(nn.matmul(%a, %b))",
        "nn.matmul(transpose(%b), transpose(%a))", "nn.matmul(transpose(%a), transpose(%b))",
    ),
    "block matrix product": Rewrite(
        REALS, "a:4x6 b:4x6 c:6x5 d:6x5", f"nn.matmul({join(1, '%a', '%b')}, {join(0, '%c', '%d')})",
        "nn.matmul(%a, %c) + nn.matmul(%b, %d)", "nn.matmul(%a, %d) + nn.matmul(%b, %c)",
    ),
    "parallel dense layers combine": Rewrite(
        REALS, "x:8x256 v:128x256 w:128x256", "(nn.dense(%x, %v), nn.dense(%x, %w))",
        f"split(nn.dense(%x, {join(0, '%v', '%w')}), indices_or_sections=2, axis=1)",
        f"split(nn.dense(%x, {join(0, '%w', '%v')}), indices_or_sections=2, axis=1)",
    ),
    "parallel convolutions combine": Rewrite(
        REALS, f"{IMAGE} v:6x4x3x3 w:6x4x3x3", join(1, conv("%x", "%v"), conv("%x", "%w")),
        conv("%x", join(0, "%v", "%w")), conv("%x", join(0, "%w", "%v")),
    ),
    "convolutions of two images add": Rewrite(
        REALS, f"{IMAGE} y:1x4x8x8 v:6x4x3x3 w:6x4x3x3", f"{conv('%x', '%v')} + {conv('%y', '%w')}",
        conv(join(1, "%x", "%y"), join(1, "%v", "%w")), conv(join(1, "%x", "%y"), join(1, "%w", "%v")),
    ),
    "grouped convolution splits": Rewrite(
        REALS, f"{IMAGE} v:3x2x3x3 w:3x2x3x3", conv("%x", join(0, "%v", "%w"), ", groups=2"),
        join(1, conv(cut("%x", 1, 0, 2), "%v"), conv(cut("%x", 1, 2, 4), "%w")),
        join(1, conv(cut("%x", 1, 0, 2), "%v"), conv(cut("%x", 1, 1, 3), "%w")),
    ),
    "pad folds into a convolution": Rewrite(
        REALS, f"{IMAGE} w:6x4x3x3", f"nn.conv2d({pad('%x', '0f')}, %w)",
        conv("%x", "%w"), "nn.conv2d(%x, %w, padding=[2, 2, 0, 0])",
    ),
    "a kernel is enlarged": Rewrite(
        REALS, f"{IMAGE} w:6x4x1x1", "nn.conv2d(%x, %w)", conv("%x", pad("%w", "0f")), conv("%x", pad("%w", "1f"))
    ),
    "batch norm folds": Rewrite(
        REALS, f"{IMAGE} w:6x4x3x3 g:6 b:6 m:6 v:6",
        f"nn.batch_norm({conv('%x', '%w')}, %g, %b, %m, %v, epsilon=0.001f).0",
        folded_batch_norm(0.001), folded_batch_norm(0.1),
    ),
    "average poolings merge": Rewrite(
        REALS, IMAGE, pool("avg", pool("avg", "%x")), pool("avg", "%x", 4, 4), pool("avg", "%x", 2, 4)
    ),
    "global pooling is a mean": Rewrite(
        REALS, IMAGE, "nn.global_avg_pool2d(%x)",
        "mean(%x, axis=[2, 3], keepdims=True)", "max(%x, axis=[2, 3], keepdims=True)",
    ),
    "a positive scale passes relu": Rewrite(
        REALS, "x:4x8", "nn.relu(%x * 3f)", "nn.relu(%x) * 3f", "nn.relu(%x * -3f) * -1f"
    ),
    "softmax by its definition": Rewrite(REALS, "x:6x6", "nn.softmax(%x)", softmax_by_hand(1), softmax_by_hand(0)),
}  # fmt: skip
