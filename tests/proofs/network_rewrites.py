"""Rewrites of whole layers, at the shapes of real networks, each with a false twin of the same type.

They are from TASO, XLA's algebraic simplifier, and TVM's SimplifyInference, SimplifyExpr and layout passes.
"""

from tests.proofs.rewrite_pairs import BITS, REALS, Rewrite, conv, cut, join, pad, per_channel, pool
from tests.proofs.scaled_rewrites import over, reshape, transpose

IMAGE, KERNEL = "x:2x32x14x14", "48x32x3x3"
TOKENS = "x:2x20x64"


def nhwc(tensor):
    return transpose(tensor, 0, 2, 3, 1)


def nchw(tensor):
    return transpose(tensor, 0, 3, 1, 2)


def heads(tensor):
    return reshape(transpose(reshape(tensor, 2, 20, 4, 16), 0, 2, 1, 3), 8, 20, 16)


def norm(tensor, more=""):
    return f"nn.batch_norm({tensor}, %g, %b, %m, %v, epsilon=0.25{more}).0"


def statistics(channels):
    return " ".join(f"{name}:{channels}" for name in "gbmv")


def either(template, true, false):
    return template.replace("$", str(true)), template.replace("$", str(false))


# fmt: off
REWRITES = {
    "a 1x1 kernel is enlarged": Rewrite(
        REALS, f"{IMAGE} w:48x32x1x1", "nn.conv2d(%x, %w)", *either(conv("%x", pad("%w", "$f")), 0, 1)),
    "a pad folds into a convolution": Rewrite(
        REALS, f"{IMAGE} w:{KERNEL}", conv("%x", "%w"), *either(f"nn.conv2d({pad('%x', '$f')}, %w)", 0, 1)),
    "convolutions add by concatenation": Rewrite(
        REALS, f"{IMAGE} y:2x20x14x14 w:{KERNEL} v:48x20x3x3", f"{conv('%x', '%w')} + {conv('%y', '%v')}",
        conv(join(1, "%x", "%y"), join(1, "%w", "%v")), conv(join(1, "%x", "%y"), join(1, "%v", "%w"))),
    "a grouped convolution splits": Rewrite(
        REALS, f"{IMAGE} w:48x16x3x3", conv("%x", "%w", ", groups=2"),
        *either("let %p = split(%x, indices_or_sections=2, axis=1); let %q = split(%w, indices_or_sections=2);"
                + join(1, conv("%p.0", "%q.0"), conv("%p.$", "%q.1")), 1, 0)),
    "a depthwise 1x1 convolution is a scale": Rewrite(
        REALS, f"{IMAGE} w:32x1x1x1", "nn.conv2d(%x, %w, groups=32)",
        *either(f"%x $ {reshape('%w', 32, 1, 1)}", "*", "+")),
    "a convolution changes layout": Rewrite(
        REALS, f"{IMAGE} w:{KERNEL}", f"nn.relu({conv('%x', '%w')})",
        *either(nchw("nn.relu(" + conv(nhwc("%x"), "transpose(%w, axes=[$, 1, 0])",
                                       ', data_layout="NHWC", kernel_layout="HWIO"') + ")"), "2, 3", "3, 2")),
    "a convolution is blocked": Rewrite(
        REALS, f"{IMAGE} w:{KERNEL}", conv("%x", "%w"),
        *either('layout_transform(nn.conv2d(layout_transform(%x, src_layout="NCHW", dst_layout="NCHW16c"),'
                'layout_transform(%w, src_layout="$", dst_layout="OIHW16i16o"), padding=[1, 1],'
                'data_layout="NCHW16c", kernel_layout="OIHW16i16o"), src_layout="NCHW16c", dst_layout="NCHW")',
                "OIHW", "OIWH")),
    "a patch embedding is a dense layer": Rewrite(
        REALS, "x:1x3x32x32 w:24x3x16x16", reshape(nhwc("nn.conv2d(%x, %w, strides=[16, 16])"), 4, 24),
        *either("nn.dense(" + reshape(transpose(reshape("%x", 3, 2, 16, 2, 16), 1, 3, 0, 2, 4), 4, 768) + ","
                + reshape("transpose(%w, axes=[0, 1, $])", 24, 768) + ")", "2, 3", "3, 2")),
    "a full-size convolution is a dense layer": Rewrite(
        REALS, "x:2x32x7x7 w:10x32x7x7", "nn.batch_flatten(nn.conv2d(%x, %w))",
        *either("nn.dense(nn.batch_flatten($), nn.batch_flatten(%w))", "%x", nhwc("%x"))),
    "a dilated kernel is a spread one": Rewrite(
        REALS, f"{IMAGE} w:48x32x1x2", "nn.conv2d(%x, %w, dilation=[1, 2])",
        *either("nn.conv2d(%x, " + join(3, cut("%w", 3, 0, 1), f"{cut('%w', 3, 0, 1)} * $f", cut("%w", 3, 1, 2))
                + ")", 0, 1)),
    "conv1d is conv2d": Rewrite(
        REALS, "x:2x32x50 w:48x32x5", "nn.conv1d(%x, %w, padding=[2, 2])",
        *either("squeeze(nn.conv2d(expand_dims(%x, axis=2), expand_dims(%w, axis=2), padding=[$]), axis=[2])",
                "0, 2, 0, 2", "0, 1, 0, 3")),
    "a batch norm folds through a bias": Rewrite(
        REALS, f"{IMAGE} w:{KERNEL} c:48 {statistics(48)}", norm(f"nn.bias_add({conv('%x', '%w')}, %c)"),
        *either("let %s = %g / sqrt(%v + 0.25f);"
                f"nn.bias_add({conv('%x', '%w * ' + per_channel('%s', 3))}, (%c $ %m) * %s + %b)", "-", "+")),
    "a batch norm folds into the next layer": Rewrite(
        REALS, f"{IMAGE} w:{KERNEL} {statistics(32)}", f"nn.conv2d({norm('%x')}, %w)",
        *either(f"let %s = %g / sqrt(%v + 0.25f); nn.bias_add(nn.conv2d(%x, %w * {per_channel('%s', 2)}),"
                + over("sum", f"%w * {per_channel('%b $ %m * %s', 2)}", 1, 2, 3) + ")", "-", "+")),
    "a batch norm passes a transpose": Rewrite(
        REALS, f"x:2x14x14x14 {statistics(14)}", nhwc(norm("%x")), *either(norm(nhwc("%x"), ", axis=$"), 3, 2)),
    "a batch norm is a power": Rewrite(
        REALS, f"{IMAGE} {statistics(32)}", norm("%x"),
        *either(f"let %s = %g * power(%v + 0.25f, $f); %x * {per_channel('%s', 2)}"
                f" + {per_channel('%b - %m * %s', 2)}", -0.5, 0.5)),
    "global pooling is a mean": Rewrite(
        REALS, IMAGE, "nn.batch_flatten(nn.global_avg_pool2d(%x))",
        *either(over("$", reshape("%x", 2, 32, 196), 2), "mean", "max")),
    "adaptive pooling is plain": Rewrite(
        REALS, IMAGE, "nn.adaptive_avg_pool2d(%x, output_size=[7, 7])", pool("avg", "%x"), pool("max", "%x")),
    "average pools merge": Rewrite(
        REALS, "x:2x32x16x16", pool("avg", pool("avg", "%x")), pool("avg", "%x", 4, 4), pool("avg", "%x", 2, 4)),
    "max pools merge": Rewrite(
        BITS, IMAGE, pool("max", pool("max", "%x", 3, 1), 3, 1), pool("max", "%x", 5, 1), pool("avg", "%x", 5, 1)),
    "a pad folds into average pooling": Rewrite(
        REALS, IMAGE, pool("avg", pad("%x", "0f"), 3, 1),
        *either("nn.avg_pool2d(%x, pool_size=[3, 3], padding=[1, 1], count_include_pad=$)", True, False)),
    "a bias passes max pooling": Rewrite(
        REALS, f"{IMAGE} b:32", pool("max", "nn.bias_add(%x, %b)", 3, 2),
        *either(f"nn.bias_add({pool('$', '%x', 3, 2)}, %b)", "max", "avg")),
    "a sigmoid passes max pooling": Rewrite(
        REALS, IMAGE, pool("max", "sigmoid(%x)"), *either(f"sigmoid({pool('$', '%x')})", "max", "avg")),
    "global pooling passes a dense layer": Rewrite(
        REALS, f"{TOKENS} w:30x64 b:30", over("mean", "nn.dense(%x, %w) + %b", 1),
        *either(f"nn.dense({over('$', '%x', 1)}, %w) + %b", "mean", "sum")),
    "query, key and value combine": Rewrite(
        REALS, f"{TOKENS} q:64x64 k:64x64 v:64x64",
        f"nn.batch_matmul(nn.softmax(nn.batch_matmul({heads('nn.dense(%x, %q)')}, {heads('nn.dense(%x, %k)')},"
        f"transpose_b=True)), {heads('nn.dense(%x, %v)')})",
        *either(f"let %p = split(nn.dense(%x, {join(0, '%q', '%k', '%v')}), indices_or_sections=3, axis=2);"
                f"nn.batch_matmul(nn.softmax(nn.batch_matmul({heads('%p.0')}, {heads('%p.1')},"
                f"transpose_b=True)), {heads('%p.$')})", 2, 1)),
    "attention divides last": Rewrite(
        REALS, "s:4x50x50 v:4x50x16", "nn.batch_matmul(nn.softmax(%s), %v)",
        *either("nn.batch_matmul(exp(%s), %v) / sum(exp(%s), axis=[$], keepdims=True)", 2, "1, 2")),
    "a low-rank update merges": Rewrite(
        REALS, "x:16x128 w:96x128 a:8x128 b:96x8", "nn.dense(%x, %w) + nn.dense(nn.dense(%x, %a), %b) * 2f",
        *either("nn.dense(%x, %w + nn.matmul(%b, %a) * $f)", 2, 1)),
    "a matrix product is a broadcast sum": Rewrite(
        REALS, "x:32x100 w:100x40", "nn.matmul(%x, %w)",
        *either(over("$", "expand_dims(%x, axis=2) * %w", 1), "sum", "mean")),
    "a matrix product is tiled": Rewrite(
        REALS, "x:32x96 w:40x96", "nn.dense(%x, %w)",
        *either("$(nn.batch_matmul(" + transpose(reshape("%x", 32, 8, 12), 1, 0, 2) + ","
                + transpose(reshape("%w", 40, 8, 12), 1, 2, 0) + "), axis=[0])", "sum", "max")),
    "a product of padded matrices is the same": Rewrite(
        REALS, "x:32x100 w:40x100", "nn.dense(%x, %w)",
        *either("nn.dense(nn.pad(%x, 0f, pad_width=[[0, 0], [0, 28]]), nn.pad(%w, 0f, pad_width=[[0, 0], [$]]))",
                "0, 28", "28, 0")),
    "a gather passes a dense layer": Rewrite(
        REALS, "e:100x64 w:30x64 i:12", 'nn.dense(take(%e, cast(%i, dtype="int32"), axis=0), %w)',
        *either('take(nn.dense(%e, %w), cast($, dtype="int32"), axis=0)', "%i", "%i + 1f")),
    "a variance is two means": Rewrite(
        REALS, "x:16x200", "variance(%x, mean(%x, axis=[1], keepdims=True), axis=[1])",
        *either("let %m = mean(%x, axis=[1]); mean(%x * %x, axis=[1]) $ %m * %m", "-", "+")),
    "a layer norm's scale folds": Rewrite(
        REALS, f"{TOKENS} g:64 b:64 w:30x64", "nn.dense(nn.layer_norm(%x, %g, %b), %w)",
        *either("nn.dense(nn.layer_norm(%x, %g, %b, scale=False, center=False), %w * %g) $ nn.dense(%b, %w)",
                "+", "-")),
    "log-softmax is a log-sum": Rewrite(
        REALS, "x:16x1000", "nn.log_softmax(%x)",
        *either("%x - log($(exp(%x), axis=[1], keepdims=True))", "sum", "mean")),
    "a maximum splits": Rewrite(
        BITS, "x:16x1000", over("max", "%x", 1),
        *either(f"maximum({over('max', cut('%x', 1, 0, 400), 1)}, {over('max', cut('%x', 1, '$', 1000), 1)})",
                400, 700)),
    "a maximum is taken in two stages": Rewrite(
        BITS, "x:16x1024", over("max", "%x", 1),
        *either(over("max", over("$", reshape("%x", 16, 32, 32), 1), 1), "max", "min")),
    "a sum of a broadcast is a product": Rewrite(
        REALS, "x:16x1", over("sum", "broadcast_to(%x, shape=[16, 300])", 1),
        *either("squeeze(%x, axis=[1]) * $f", 300, 16)),
    "a sum of a tile is a multiple": Rewrite(
        BITS, "x:16x50", over("sum", "tile(%x, reps=[1, 12])", 1), *either(over("sum", "%x * $", 1), 12, 11), "int32"),
    "a running total ends in the sum": Rewrite(
        BITS, "x:16x50", "sum(%x, axis=[1], keepdims=True)",
        *either(cut("cumsum(%x, axis=1, exclusive=$)", 1, 49, 50), False, True), "int32"),
    "a mask passes a scale": Rewrite(
        REALS, "x:16x50 y:16x50 s:50", "where(less(%y, 0f), %x, 0f) * %s",
        *either("where(less(%y, 0f), %x * %s, $f)", 0, 1)),
    "a product splits": Rewrite(
        BITS, "x:16x30 y:16x20", over("prod", join(1, "%x", "%y"), 1),
        *either(f"{over('prod', '%x', 1)} $ {over('prod', '%y', 1)}", "*", "+"), "int64"),
}
# fmt: on
